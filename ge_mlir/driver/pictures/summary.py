"""The table of what a run of passes did to a model."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.traits import IsTerminator

from ge_mlir.dialects import ge
from ge_mlir.support.files import PathArg

_MOST_ROWS = 15


@dataclass(frozen=True)
class OpCounts:
    """A module's ops by type, constants apart, and the bytes that those hold."""

    ops: Counter[str]
    constant_bytes: int

    @staticmethod
    def of(module: ModuleOp) -> OpCounts:
        ops: Counter[str] = Counter()
        constants = {}
        for op in module.walk():
            if isinstance(op, ge.Const):
                constants[op.value] = op.blob.size
            elif isinstance(op, ge.Opaque | ge.Composite):
                ops[op.type] += 1
            elif not isinstance(op, ModuleOp | FuncOp) and not op.has_trait(IsTerminator):
                ops[op.name.removeprefix("ge.")] += 1
        return OpCounts(ops, sum(constants.values()))

    def with_nodes_of(self, path: PathArg) -> OpCounts:
        """The counts with an ONNX file's nodes in place of the ops, which differ from them."""
        from ge_mlir.formats.onnx.reading import node_types

        return OpCounts(Counter(node_types(path)), self.constant_bytes)


def summary_table(before: OpCounts, after: OpCounts) -> str:
    """The op types whose number changed most, then the totals."""
    old, new = before.ops, after.ops
    changed = [name for name in sorted(old | new) if old[name] != new[name]]
    shown = sorted(changed, key=lambda name: -abs(old[name] - new[name]))[:_MOST_ROWS]
    rows = [("op", "before", "after"), *((name, old[name], new[name]) for name in shown)]
    others = [sum(n for name, n in ops.items() if name not in shown) for ops in (old, new)]
    if shown and any(others):
        rows.append(("others", others[0], others[1]))
    rows.append(("total ops", old.total(), new.total()))
    rows.append(("constants size", _size(before.constant_bytes), _size(after.constant_bytes)))
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"{name:{width}} {left:>10} {right:>10}" for name, left, right in rows)


def _size(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"
