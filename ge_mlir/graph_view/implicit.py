"""What GE works out from a node's inputs, and the dialect wants stated."""

from __future__ import annotations

from collections.abc import Sequence

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.window import reorder
from ge_mlir.tensors.shapes import Spec

_PROMOTING = (ge.Add, ge.Sub, ge.Mul, ge.Div)


def state_attributes(op: ge.GeOp, operands: Sequence[Spec]) -> None:
    """Set the groups of a convolution that leaves them at 1, and the axes of an AvgPool1D."""
    if isinstance(op, ge.AvgPool1D) and op.data_format == "NCW" and operands[0].rank == 4:
        op.data_format = "NCHW"
    is_open = isinstance(op, ge.Conv2D | ge.Conv2DV2) and ge.onnx_opset(op) is None
    if is_open and isinstance(op, ge.ConvLike) and op.groups == 1:
        (channels,) = reorder(operands[0].dims(4, "x"), op.layout, "C")
        (read,) = reorder(operands[1].dims(4, "filter"), op.filter_layout, "C")
        if isinstance(channels, int) and isinstance(read, int) and read and channels % read == 0:
            op.groups = channels // read or 1


def promote_integers(op: ge.GeOp, *, edits_constants: bool) -> list[ge.GeOp]:
    """Convert the integer operand of arithmetic with a float. Returns the ops that it changed."""
    if not isinstance(op, _PROMOTING) or op.parent is None:
        return []
    dtypes = [ge.spec_of(operand).dtype for operand in op.operands]
    for index, (own, other) in enumerate(zip(dtypes, dtypes[::-1], strict=True)):
        if own.is_integer and other.is_float:
            value = op.operands[index]
            constant = ge.constant_of(value)
            if constant and constant.is_inline and edits_constants and value.has_one_use():
                converted = ge.Const(constant.array(), other)
                constant.properties["value"] = converted.value
                set_type(value, converted.y.type)
                return [constant]
            cast = ge.Cast(value, dst_type=other)
            cast.location = op.location
            op.parent.insert_op_before(cast, op)
            op.operands[index] = cast.y
            return [cast]
    return []
