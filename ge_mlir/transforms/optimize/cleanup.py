"""Dead code elimination and common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsolatedFromAbove

from ge_mlir.dialects import ge
from ge_mlir.support import reporting
from ge_mlir.transforms.rewrite.editing import (
    attributes_of,
    erase_dead,
    is_removable,
    replace_and_erase,
)
from ge_mlir.transforms.rewrite.passes import GePass


@dataclass(frozen=True)
class DeadCodeElimination(GePass):
    """Erase ops that have no effect and whose results nothing reads."""

    name = "dce"

    def run(self, module: ModuleOp) -> bool:
        erased = sum(map(erase_dead, module.body.blocks))
        reporting.count("ops erased", erased)
        return erased > 0


@dataclass(frozen=True)
class CommonSubexpressionElimination(GePass):
    """Merge ops that compute the same from the same operands, whatever their names."""

    name = "cse"

    def run(self, module: ModuleOp) -> bool:
        replacements: dict[SSAValue, SSAValue] = {}
        _find_repeats(module, {}, replacements)
        reporting.count("ops merged", replace_and_erase(replacements))
        return bool(replacements)


def _find_repeats(
    parent: Operation, known: dict[Hashable, Operation], replacements: dict[SSAValue, SSAValue]
) -> None:
    if parent.has_trait(IsolatedFromAbove):
        known = {}
    for block in (block for region in parent.regions for block in region.blocks):
        added = []
        for op in block.ops:
            if op.regions:
                _find_repeats(op, known, replacements)
            elif op.results and (is_removable(op) or isinstance(op, ge.Check)):
                key = (_signature(op), *(replacements.get(value, value) for value in op.operands))
                first = known.setdefault(key, op)
                if first is op:
                    added.append(key)
                else:
                    replacements.update(zip(op.results, first.results, strict=True))
        for key in added:
            del known[key]


def _signature(op: Operation) -> Hashable:
    """A key of the op's class, attributes and result types. Attributes compare bit for bit."""
    entries = attributes_of(op)
    entries.pop("pass_name", None)  # it says which GE pass made the node
    if isinstance(op, ge.GeOp):
        entries.pop("N", None)  # it only repeats the number of operands
    return type(op), frozenset(entries.items()), tuple(op.result_types)
