"""Finding the inputs that a graph uses as indices, and the range of each."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from ge_mlir.analysis.calls import callee_of
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import only_moves
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.support.post_order import post_order

_PASSING_ON = (ge.Cast, ge.SelectV2, ge.Select, ge.ClipByValue, ge.Maximum, ge.Minimum)
_LOOKUPS = (ge.GatherLike, ge.GatherElements, ge.GatherBlockQuantized, ge.ScatterElements)


def lookups(function: FuncOp) -> dict[BlockArgument, dict[Operation, int]]:
    """For each input whose elements become indices, the ops that they index, and the lengths."""
    found = {}
    for argument in filter(_holds_integers, function.args):
        roots: list[SSAValue] = [argument]
        lengths = {
            use.operation: length
            for value in post_order(roots, _copies)
            for use in value.uses
            if (length := _length(use.operation, use.index))
        }
        if lengths:
            found[argument] = lengths
    return found


def _holds_integers(value: SSAValue) -> bool:
    return is_modelled(value.type) and ge.spec_of(value).dtype.is_integer


def _copies(value: SSAValue) -> Iterator[SSAValue]:
    """The values that hold elements of this one."""
    for use in value.uses:
        op = use.operation
        if callee := callee_of(op):
            yield callee.args[use.index]
        elif isinstance(op, ge.Branching | ge.Composite | ge.Loop | ge.While):
            for arguments in (region.block.args for region in op.regions):
                if (place := use.index + len(arguments) - len(op.operands)) >= 0:
                    yield arguments[place]
        elif isinstance(op, ge.GeOp) and (only_moves(op) or isinstance(op, _PASSING_ON)):
            is_index = isinstance(op, (*_LOOKUPS, ge.GatherNd)) and use.index == 1
            if not (is_index or list(op.operand_ports())[use.index].structural):
                yield from filter(_holds_integers, op.results)


def _length(op: Operation, operand: int) -> int | None:
    """The static length of the axis that this operand indexes, if it is an index."""
    if isinstance(op, ge.OneHot | ge.OnnxOneHot):
        return next(iter(ge.spec_of(op.operands[1]).ints or ()), None) if operand == 0 else None
    if operand != 1 or not isinstance(op, (*_LOOKUPS, ge.GatherNd)):
        return None
    shape = ge.spec_of(op.operands[0]).shape
    if isinstance(op, ge.GatherNd):
        depth = (ge.spec_of(op.operands[1]).shape or [None])[-1]
        sizes = (shape or ())[op.batch_dims :][:depth] if isinstance(depth, int) else ()
    else:
        sizes = shape[axis:][:1] if shape and (axis := indexed_axis(op)) is not None else ()
    return min((size for size in sizes if isinstance(size, int)), default=None)


def indexed_axis(op: Operation) -> int | None:
    if isinstance(op, ge.GatherV2):
        return next(iter(ge.spec_of(op.operands[2]).ints or ()), None)
    names = ("dim", "gather_axis", "axis", "batch_dims")
    return next(getattr(op, name) for name in names if name in op.prototype.attrs)  # type: ignore[attr-defined]
