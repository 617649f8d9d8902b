"""Integer products by plain arithmetic, on operands less their zero points, for any target."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import TypeAlias

from xdsl.ir import SSAValue

from ge_mlir.backends.emit.indexing import ZERO, Indices
from ge_mlir.backends.emit.values import Val, constant
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.products import ProductOutput, RightOperand
from ge_mlir.backends.fused.rules.windows import Sliding, depthwise
from ge_mlir.backends.fused.window_input import Conversion, WindowInput
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.quantization import is_single
from ge_mlir.tensors.dtypes import DType

IntegerProduct: TypeAlias = ge.MatMulInteger | ge.ConvInteger


def zero_point(elements: Elements, zero: SSAValue | None, axis: int, indices: Indices) -> Val:
    """The zero point of an operand's element, in i32. A vector of them lies along `axis`."""
    if zero is None:
        return constant(elements.builder, 0, DType.I32)
    spec = ge.spec_of(zero)
    if is_single(spec):
        indices = (ZERO,) * (spec.rank or 0)
    elif spec.rank == 1:
        indices = (indices[axis],)
    return elements.read_broadcast(zero, indices).to(DType.I32)


def centred(
    op: IntegerProduct, source: WindowInput, weights: RightOperand, dtype: DType
) -> tuple[WindowInput, RightOperand]:
    """The operands less their zero points, in a type that holds the products and their sums."""

    def conversion(zero: SSAValue | None, axis: int) -> Conversion:
        def apply(code: Val, indices: Indices) -> Val:
            if zero is None:
                return code.to(dtype)
            return code.to(dtype) - zero_point(source.elements, zero, axis, indices).to(dtype)

        return Conversion(dtype, apply)

    left, right = map(conversion, op.zero_points, (-2, weights.column_axis or 0))
    return replace(source, conversion=left), replace(weights, conversion=right)


def integer_depthwise(
    op: ge.ConvInteger, source: WindowInput, weights: RightOperand, output: ProductOutput
) -> Sliding:
    """A lane has one product at a time, so floats are fastest, wherever they sum it exactly."""
    dtype = DType.F32 if prod(source.window) * 255**2 < 2**24 else DType.I32
    reader = op.y.get_user_of_unique_use()
    if isinstance(reader, ge.Cast) and reader.target is dtype:
        output = replace(output, value=reader.y)
    sliding = depthwise(*centred(op, source, weights, dtype), output)
    zero = zero_point(source.elements, op.x_zero_point, 0, ())
    return sliding._replace(padding=zero.to(source.dtype))
