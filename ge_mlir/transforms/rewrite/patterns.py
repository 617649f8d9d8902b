"""The driver for `RewritePattern`s, and the helpers that keep each pattern short."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from contextvars import ContextVar

from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at, location_of
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError
from ge_mlir.support.post_order import post_order
from ge_mlir.transforms.rewrite.editing import (
    inherit,
    is_dead,
    replace_uses,
    swap_results,
    takes_any_type,
)

_REWRITES_PER_EDGE = 20
_SPARE_REWRITES = 1000

_misses: ContextVar[list[tuple[Operation, str]] | None] = ContextVar("misses", default=None)


def apply_patterns(root: Operation, patterns: Sequence[RewritePattern]) -> bool:
    """Rewrite the ops under `root` until no pattern matches; say whether any did.

    Ops that a rewrite leaves unused are erased. Those that were unused before are not.
    """
    return _PatternDriver(root, patterns).run()


def missed(op: Operation, reason: str) -> None:
    """Say why a pattern leaves `op` alone. It becomes a remark if that is still so at the end."""
    if (misses := _misses.get()) is not None:
        misses.append((op, reason))


def replace(
    rewriter: PatternRewriter,
    old: Operation,
    new_ops: Operation | Sequence[Operation] = (),
    results: Sequence[SSAValue] | None = None,
    *,
    before: Operation | None = None,
) -> None:
    """Put `new_ops` in the place of `old`, with its location and name.

    `results` stand for those of `old`, and default to the last new op's. Where one is new, the old
    value lives on as that result, with its readers, name and type. Ops that these depend on and
    that are in no block yet are inserted too, so a replacement can be written as one expression.
    """
    new_ops = [new_ops] if isinstance(new_ops, Operation) else list(new_ops)
    results = list(new_ops[-1].results if results is None else results)
    new_ops = loose_ops(results, first=new_ops)
    fresh, repeats = set(new_ops), Counter(results)
    inherit(new_ops, old)
    rewriter.insert(new_ops, InsertPoint.before(before or old))
    for value, new in zip(list(old.results), results, strict=False):
        readers: Iterable[Operation]
        if _can_stand_in(new, value, fresh) and repeats[new] == 1:
            assert isinstance(new, OpResult)
            swap_results(value, new)
            readers = [use.operation for use in value.uses]
        else:
            if new.owner in fresh:
                new.name_hint = new.name_hint or value.name_hint
            readers = replace_uses({value: _with_type_of(value, new, rewriter)})
        for reader in readers:
            rewriter.notify_op_modified(reader)
    rewriter.erase(old)


def forward(rewriter: PatternRewriter, old: Operation, value: SSAValue) -> None:
    """Replace an op's only result by the existing `value`, unless a reader needs the op's type."""
    if not is_type_adapter(old, value.type):
        replace(rewriter, old, results=[value])


def is_type_adapter(op: Operation, type: Attribute) -> bool:
    """Whether `op` is an Identity that must stay, since a reader would not take `type`."""
    return isinstance(op, ge.Identity) and not _accepts(op.y, type)


def loose_ops(
    values: Iterable[SSAValue | None], first: Iterable[Operation] = ()
) -> list[Operation]:
    """Sort `first` and the detached ops that `values` depend on, each after its operands."""
    roots = [*first, *(value.op for value in values if isinstance(value, OpResult))]
    ops = post_order(roots, lambda op: _sources(op) if op.parent is None else ())
    return [op for op in ops if op.parent is None]


def end_with(block: Block, results: Sequence[SSAValue]) -> None:
    """Append to `block` the detached ops that compute `results`, and a yield of those."""
    block.add_ops([*loose_ops(results), ge.Yield(*results)])


def _can_stand_in(new: SSAValue, old: SSAValue, fresh: set[Operation]) -> bool:
    if new.owner not in fresh or new.first_use is not None:
        return False
    return new.type == old.type or not isinstance(new.owner, ge.Const)


def _with_type_of(old: OpResult, new: SSAValue, rewriter: PatternRewriter) -> SSAValue:
    """Return `new`, or an Identity of it if a reader of `old` needs exactly the old type."""
    if _accepts(old, new.type):
        return new
    identity = ge.Identity.typed([old.type], new)
    identity.location = old.op.location
    return rewriter.insert(identity, InsertPoint.before(old.op)).y


def _accepts(value: SSAValue, type: Attribute) -> bool:
    """Whether every reader of `value` would take the same tensor under this type."""
    return type == value.type or all(takes_any_type(use.operation) for use in value.uses)


class _PatternDriver:
    def __init__(self, root: Operation, patterns: Sequence[RewritePattern]) -> None:
        self._root = root
        self._patterns = patterns
        self._pending: dict[Operation, None] = {}
        self._later: dict[Operation, None] = {}
        self._maybe_dead: list[Operation] = []
        self._rewrites = 0
        self._limit = _SPARE_REWRITES + sum(
            _REWRITES_PER_EDGE * (1 + len(op.operands)) for op in root.walk()
        )

    def run(self) -> bool:
        misses: list[tuple[Operation, str]] = []
        token = _misses.set(misses if reporting.reporter().wants_remarks else None)
        try:
            while self._sweep():
                misses.clear()
        finally:
            _misses.reset(token)
        for op, reason in misses:
            reporting.remark(reason, location_of(op))
        return self._rewrites > 0

    def _sweep(self) -> bool:
        """Visit every op in order, and each one again when a rewrite touches it."""
        before = self._rewrites
        self._pending = dict.fromkeys(reversed(list(self._root.walk())[1:]))
        if not self._pending:
            return False
        rewriter = PatternRewriter(next(iter(self._pending)))
        rewriter.operation_insertion_handler.append(self._inserted)
        rewriter.operation_modification_handler.append(self._revisit)
        rewriter.operation_removal_handler.append(self._removed)
        # Producers wait, so that one with many readers is not visited again for each.
        while queue := self._pending or self._later:
            op, _ = queue.popitem()
            if op.parent is not None:
                self._rewrite(op, rewriter)
        return self._rewrites > before

    def _rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        rewriter.has_done_action = False
        rewriter.current_operation = op
        rewriter.insertion_point = InsertPoint.before(op)
        for pattern in self._patterns:
            try:
                pattern.match_and_rewrite(op, rewriter)
            except GeError as error:
                # A shape that has just become known may not suit a region that never runs.
                if rewriter.has_done_action or not _may_not_run(op):
                    raise
                missed(op, error.message)
            if rewriter.has_done_action:
                break
        else:
            return
        name = type(pattern).__name__
        reporting.count(name)
        self._rewrites += 1
        if self._rewrites > self._limit:
            raise error_at(op, f"is still being rewritten by {name} after {self._limit} rewrites")
        self._revisit(op)
        while self._maybe_dead:
            source = self._maybe_dead.pop()
            if source.parent is not None and is_dead(source):
                rewriter.erase(source)

    def _revisit(self, op: Operation) -> None:
        self._pending[op] = None

    def _inserted(self, op: Operation) -> None:
        self._pending.update(dict.fromkeys(op.walk()))
        self._later.update(dict.fromkeys(_sources(op)))

    def _removed(self, op: Operation) -> None:
        for inner in op.walk():
            self._pending.pop(inner, None)
        sources = _sources(op)
        self._maybe_dead += sources
        self._later.update(dict.fromkeys(sources))


def _may_not_run(op: Operation) -> bool:
    parent = op.parent_op()
    is_conditional = isinstance(parent, ge.Branching | ge.LoopLike)
    return is_conditional or (parent is not None and _may_not_run(parent))


def _sources(op: Operation) -> list[Operation]:
    return [operand.op for operand in op.operands if isinstance(operand, OpResult)]
