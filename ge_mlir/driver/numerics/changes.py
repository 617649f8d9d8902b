"""Copies of a module from before a pass and after it, and which of their values correspond."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from ge_mlir.analysis.calls import callees_first
from ge_mlir.dialects.ge.location import node_name
from ge_mlir.dialects.ge.signature import functions, input_names
from ge_mlir.transforms.rewrite.editing import clone_module


class Snapshot:
    """A copy of a module, which knows the originals of its ops and values."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = clone_module(module)
        self.originals: dict[Operation | SSAValue, Hashable] = {}
        self.meanings: dict[Operation, Hashable] = {}
        """For each op, all that decides what its original computes."""
        for copy, op in zip(self.module.walk(), module.walk(), strict=True):
            self.originals.update(zip((copy, *copy.results), (op, *op.results), strict=True))
            self.meanings[copy] = op, *op.operands, *op.properties.items()
        runnable = (f for f in functions(self.module) if len(f.body.blocks) == 1)
        self.functions = {f.sym_name.data: f for f in runnable if f.get_return_op()}


def ancestors(values: Iterable[SSAValue]) -> set[SSAValue]:
    """These values, and all that they are computed from."""
    found, waiting = set(), list(values)
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += value.op.operands if isinstance(value, OpResult) else ()
    return found


def descendants(function: FuncOp, values: Iterable[SSAValue]) -> set[SSAValue]:
    """These values, and all that the function computes from them."""
    found = set(values)
    for op in function.body.block.ops if found else ():
        if not found.isdisjoint(op.operands):
            found.update(op.results)
    return found


class Change:
    """One function, before a pass and after it."""

    def __init__(self, before: Snapshot, after: Snapshot, name: str) -> None:
        self.old, self.new = before.functions[name], after.functions[name]
        self.values: dict[SSAValue, SSAValue] = {}
        """For a new value, the old one whose place it has. Its elements may well be others."""
        self.kept: dict[Operation, Operation] = {}
        """For a new op, the old one in its place, if that did the same to its operands."""
        self._pair(before, after)
        unchanged = set(before.meanings.values())
        self.edited = [op for op in self._live_ops() if after.meanings[op] not in unchanged]
        """The ops that are new, or have other operands or attributes, at any depth."""

    def _pair(self, before: Snapshot, after: Snapshot) -> None:
        olds, news = (list(function.body.block.ops) for function in (self.old, self.new))
        items: list[Operation | SSAValue] = [*olds, *(y for op in olds for y in op.results)]
        known = {key: item for item in items for key in _keys(item, before)}
        inputs = dict(zip(input_names(self.old), self.old.args, strict=True))
        named = map(inputs.get, input_names(self.new))
        sources = self.old.args if len(self.old.args) == len(self.new.args) else named
        self.values |= {new: old for new, old in zip(self.new.args, sources, strict=True) if old}
        places: dict[SSAValue, SSAValue] = {}
        for op in reversed(news):
            for y in op.results:
                own, *names = (known.get(key) for key in _keys(y, after))
                if isinstance(
                    old := own or places.get(y) or next(filter(None, names), None), SSAValue
                ):
                    self.values[y] = old
            owners = [self.values[y].owner for y in op.results if y in self.values]
            rivals = [olds[-1]] if op is news[-1] else [known.get(after.originals[op]), *owners]
            if twin := next(
                (x for x in rivals if isinstance(x, Operation) and _alike(op, x)), None
            ):
                self.kept[op] = twin
                places |= zip(op.operands, twin.operands, strict=True)

    def _live_ops(self) -> Iterator[Operation]:
        *ops, terminator = self.new.body.block.ops
        roots = [terminator, *(op for op in ops if not op.results)]
        live = ancestors(x for op in roots for x in op.operands)
        for op in (*roots, *(op for op in ops if not live.isdisjoint(op.results))):
            yield from op.walk()
            yield from (inner for callee in callees_first(op) for inner in callee.body.walk())


def _keys(item: Operation | SSAValue, snapshot: Snapshot) -> list[Hashable]:
    """What finds an op or a result again after a pass: its original, and then its names."""
    if not isinstance(item, OpResult):
        return [snapshot.originals[item]]
    names = [(name, item.index) for name in [node_name(item.op)] if name]
    return [snapshot.originals[item], *names, *filter(None, [item.name_hint])]


def _alike(a: Operation, b: Operation) -> bool:
    return (a.name, a.properties, len(a.operands)) == (b.name, b.properties, len(b.operands))
