"""Gathering ops into the groups that become kernels.

A group has one result, and every other op in it is read only inside it. So nothing is computed in
two groups, and no path can leave a group and come back: fusion never makes a cycle.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from ge_mlir.analysis.groups import (
    data_operands,
    is_anchor,
    is_attention,
    is_pointwise,
    keeps_order,
    kind_of,
    rereads_operands,
    rewrites_result,
)
from ge_mlir.analysis.quantized import is_decoder, is_read_as_weights
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import FusionKind
from ge_mlir.dialects.ge.foreign import users_code
from ge_mlir.support import reporting
from ge_mlir.support.errors import require
from ge_mlir.tensors.symbolic import roughly
from ge_mlir.transforms.rewrite.editing import (
    erase,
    escaping_results,
    is_dead,
    only_reader,
    swap_results,
)

Policy = Callable[[Operation, Operation, bool], bool]
"""Whether a producer shares its reader's kernel, given what would usually be decided."""

MOST_OPS_IN_A_GROUP = 48
"""An epilogue is unrolled over a register tile, and LLVM is slow on long straight code."""
_MOST_STACKED_MOVES = 8
"""An op that moves elements can double the size of the index expression that it is given."""


@dataclass(eq=False)
class _Group:
    root: Operation
    frames: dict[Operation, Hashable]
    """The ops. Those of one frame are evaluated at the same indices, and so share their work."""
    anchor: Operation | None = None
    is_open: bool = True
    repeated: set[Operation] = field(default_factory=set)
    """The ops whose elements are each asked for several times. Arithmetic stays out of those."""
    moves: dict[Operation, int] = field(default_factory=dict)
    """How many ops that move elements lie from an op to the kernel's loops, itself included."""


def fuse_block(
    block: Block,
    has_kernel: Callable[[Operation], bool],
    stays: Callable[[Operation], bool],
    policy: Policy | None = None,
) -> None:
    """Fuse the ops of `block` into groups. Those that `stays` accepts, and lone views, stay out.

    An op for which `has_kernel` is false gets a group to itself.
    """
    ops = [op for op in block.ops if not op.has_trait(IsTerminator) and not stays(op)]
    groups = _Fusion(ops, has_kernel, policy).run()
    for members in groups:
        wrap_in_group(members)
    reporting.count("groups", len(groups))


class _Fusion:
    def __init__(
        self, ops: list[Operation], has_kernel: Callable[[Operation], bool], policy: Policy | None
    ) -> None:
        self._ops, self._policy = ops, policy
        self._order = {op: position for position, op in enumerate(ops)}
        self._native = set(filter(has_kernel, ops))
        self._groups: dict[Operation, _Group] = {}

    def run(self) -> list[list[Operation]]:
        anchors = [op for op in self._ops if op in self._native and is_anchor(op)]
        # From the back, so that a residual Add goes to the branch that finishes last.
        for anchor in reversed(anchors):
            self._start_with_epilogue(anchor)
        for anchor in anchors:
            self._merge_attention(anchor)
        for op in reversed(self._ops):
            if (
                op not in self._groups
                and not self._join_readers(op)
                and kind_of(op) is not FusionKind.VIEW
            ):
                self._groups[op] = _Group(op, {op: op}, is_open=op in self._native)
        groups = dict.fromkeys(self._groups[op] for op in self._ops if op in self._groups)
        return [sorted(group.frames, key=self._order.__getitem__) for group in groups]

    def _may_join(self, producer: Operation, reader: Operation, usual: bool = True) -> bool:
        """Ask the policy. It is not asked about a view, which is no work of its own."""
        if self._policy is None or kind_of(producer) is FusionKind.VIEW:
            return usual
        if kind_of(reader) is FusionKind.VIEW:
            return all(self._may_join(producer, each, usual) for each in _readers(reader))
        a, b = (op.original() if isinstance(op, ge.Proxy) else op for op in (producer, reader))
        with users_code("the fusion policy"):
            answer = self._policy(a, b, usual)
            require(answer in (False, True), "True or False from the fusion policy", repr(answer))
        return bool(answer)

    def _start_with_epilogue(self, anchor: Operation) -> None:
        """Make a group of `anchor` and the longest epilogue after it that has a single result."""
        chain, length = [anchor], 1
        unread = {anchor.results[0]: set(_readers(anchor))}
        waiting = [] if rewrites_result(anchor) else self._positions(anchor)
        while waiting and len(chain) < MOST_OPS_IN_A_GROUP // 2:
            op = self._ops[heapq.heappop(waiting)]
            if op is chain[-1]:
                continue
            taken = unread.keys() & set(op.operands)
            if (
                op in self._groups
                or op not in self._native
                or not all(keeps_order(op, x) for x in taken)
                or not all(self._may_join(each, op) for each in chain if each.results[0] in taken)
            ):
                break
            chain.append(op)
            for value in taken:
                unread[value].remove(op)
                if not unread[value]:
                    del unread[value]
            unread[op.results[0]] = set(_readers(op))
            for position in self._positions(op):
                heapq.heappush(waiting, position)
            if len(unread) == 1 and is_pointwise(op) and not _widens_codes(op, chain[length - 1]):
                length = len(chain)
        group = _Group(chain[length - 1], dict.fromkeys(chain[:length], anchor), anchor)
        group.is_open = not rereads_operands(anchor)
        self._groups.update(dict.fromkeys(group.frames, group))

    def _positions(self, op: Operation) -> list[int]:
        return sorted(self._order[reader] for reader in _readers(op) if reader in self._order)

    def _merge_attention(self, scoring: Operation) -> None:
        parts = [self._groups[scoring]]
        while len(parts) < 3 and parts[-1].root.results[0].has_one_use():
            reader = next(_readers(parts[-1].root))
            if reader not in self._groups or self._groups[reader].anchor is not reader:
                return
            parts.append(self._groups[reader])
        chain = [part.anchor for part in parts if part.anchor is not None]
        if (
            len(chain) == 3
            and chain[0] is scoring
            and is_attention(chain, [part.root.results[0] for part in parts[:2]])
            and all(map(self._may_join, (part.root for part in parts), chain[1:]))
        ):
            merged = _Group(parts[2].root, parts[0].frames | parts[1].frames | parts[2].frames)
            self._groups.update(dict.fromkeys(merged.frames, merged))

    def _join_readers(self, op: Operation) -> bool:
        if op not in self._native:
            return False
        value = op.results[0]
        readers = set(_readers(op))
        homes = {self._groups.get(reader) for reader in readers}
        group = homes.pop() if len(homes) == 1 else None
        if group is None or not group.is_open or len(group.frames) >= MOST_OPS_IN_A_GROUP:
            return False
        frames = {self._frame(reader, value, group) for reader in readers}
        is_repeated = any(_repeats(reader, value) or reader in group.repeated for reader in readers)
        if len(frames) > 1 and kind_of(op) is not FusionKind.VIEW:
            return False
        usual = not (is_repeated and is_pointwise(op) and not _is_part_of_a_load(op))
        if not all(self._may_join(op, reader, usual) for reader in dict.fromkeys(_readers(op))):
            return False
        moves = max(group.moves.get(reader, 0) for reader in readers) + (not is_pointwise(op))
        if moves > _MOST_STACKED_MOVES:
            return False
        group.moves[op] = moves
        group.frames[op] = frames.pop() if len(frames) == 1 else op
        if is_repeated or frames:
            group.repeated.add(op)
        self._groups[op] = group
        return True

    def _frame(self, reader: Operation, value: SSAValue, group: _Group) -> Hashable:
        if isinstance(reader, ge.Quantization) and value in reader.operands[1:]:
            return group.frames[reader] if reader.is_per_tensor else (reader, value)
        if is_pointwise(reader) or kind_of(reader) is FusionKind.VIEW:
            return group.frames[reader]
        return reader, value


def _widens_codes(op: Operation, root: Operation) -> bool:
    """Whether to store the codes that `root` gives, and leave `op` to the kernels that read it."""
    if isinstance(op, ge.DequantizeLinear):
        return True
    if not isinstance(root, ge.QuantizeLinear):
        return False
    is_wider = ge.spec_of(op.results[0]).dtype.size > ge.spec_of(root.y).dtype.size
    return is_wider and isinstance(only_reader(op.results[0]), ge.GeOp)


def _repeats(reader: Operation, value: SSAValue) -> bool:
    """Whether the kernel would ask for each element of `value` many times."""
    if is_anchor(reader):
        # These are copied to scratch memory first, once for all their uses.
        return (
            value not in data_operands(reader)[: 2 if isinstance(reader, ge.MatrixProduct) else 1]
        )
    return 2 * roughly(ge.spec_of(value).size) <= roughly(ge.spec_of(reader.results[0]).size)


def _is_part_of_a_load(op: Operation) -> bool:
    """Whether `op` decodes weights, or widens 16-bit floats, as loading them does anyway."""
    if not is_decoder(op):
        return False
    widens = isinstance(op, ge.Cast) and all(map(is_pointwise, _readers(op)))
    return widens or is_read_as_weights(op.y)


def _readers(op: Operation) -> Iterator[Operation]:
    return (use.operation for use in op.results[0].uses)


def wrap_in_group(members: list[Operation]) -> None:
    """Move the ops into a new group at the last one's place. No op before that may read them.

    Formulas, and constants that shape an op, are copied in. All others are operands, so that groups
    which differ only in their weights are equal.
    """
    root, inside = members[-1], set(members)
    block = Block()
    arguments: dict[SSAValue, SSAValue] = {}
    copies: dict[SSAValue, SSAValue] = {}
    for op in members:
        operands = []
        ports = op.operand_ports() if isinstance(op, ge.GeOp) else [None] * len(op.operands)
        for value, port in zip(op.operands, ports, strict=True):
            source = value.owner
            is_inline = isinstance(source, ge.Const) and source.is_inline
            if source in inside:
                operands.append(value)
            elif isinstance(source, ge.Sizes) or (is_inline and port and port.structural):
                if value not in copies:
                    assert isinstance(source, Operation)
                    block.add_op(copy := source.clone())
                    copies[value] = copy.results[0]
                operands.append(copies[value])
            else:
                if value not in arguments:
                    arguments[value] = block.insert_arg(value.type, len(block.args))
                operands.append(arguments[value])
        op.operands = operands
    results = escaping_results(members, inside) or list(root.results[:1])
    group = ge.FusionGroup.typed(
        [result.type for result in results], list(arguments), Region(block)
    )
    group.location = next(filter(is_anchor, members), root).location
    assert root.parent is not None
    root.parent.insert_op_after(group, root)
    for op in members:
        op.detach()
        block.add_op(op)
    inner = list(group.results)
    for old, new in zip(results, inner, strict=True):
        swap_results(old, new)
        old.replace_uses_with_if(new, lambda use: use.operation in inside)
        new.name_hint = None
    block.add_op(ge.Yield(*inner))
    for value in copies:
        if isinstance(value.owner, Operation) and is_dead(value.owner):
            erase(value.owner)
