"""Queries on a function whose dynamic sizes have formulas."""

from __future__ import annotations

from itertools import chain

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation

from ge_mlir.analysis.groups import is_sized, is_static
from ge_mlir.analysis.storage import is_control_flow
from ge_mlir.dialects import ge
from ge_mlir.tensors.symbolic import value_at, variable_name

_TYPICAL_BATCH, _TYPICAL_LENGTH, _TYPICAL_COUNT = 2, 160, 64


def is_bound_function(function: FuncOp) -> bool:
    """Whether `--bind-sizes` has given the function's dynamic sizes their formulas."""
    return any(is_sized(x) and not is_static(x) for x in function.args) or any(
        isinstance(op, ge.SizeStatement) for op in function.walk()
    )


def has_open_sizes(function: FuncOp) -> bool:
    """Whether the size of some tensor is neither a number nor a formula."""
    results = (result for op in function.walk() for result in op.results)
    return not all(map(is_sized, chain(function.args, results)))


def first_unbound(block: Block) -> Operation | None:
    """The first op that a program would run although a size of its has no formula."""
    for op in block.ops:
        if not all(map(is_sized, (*op.operands, *op.results))):
            return op
        for region in op.regions if is_control_flow(op) else ():
            if not all(map(is_sized, region.block.args)) or first_unbound(region.block):
                return op
    return None


def typical_sizes(function: FuncOp) -> dict[str, int]:
    """A likely value for each variable, to choose schedules and lay out memory by."""
    typical: dict[str, int] = {}
    for argument in filter(is_sized, function.args):
        shape = ge.dims_of(argument)
        for axis, name in enumerate(map(variable_name, shape)):
            if name is not None:
                typical.setdefault(
                    name, _TYPICAL_LENGTH if axis or not shape[1:] else _TYPICAL_BATCH
                )
    for op in function.walk():
        if isinstance(op, ge.ReadSizes):
            typical |= dict.fromkeys(filter(None, op.variables), _TYPICAL_COUNT)
        elif isinstance(op, ge.LetSize):
            typical[op.variable] = value_at(op.value, typical, _TYPICAL_COUNT)
    return typical
