"""Kernel rules for quantising and dequantising."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ge_mlir.backends.emit.indexing import ZERO, Index, Indices
from ge_mlir.backends.emit.mathlib import ROUNDER, at_least, at_most, maximum
from ge_mlir.backends.emit.values import Val, constant, fold, select
from ge_mlir.backends.fused.elements import GENERAL, Elements
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.block_weights import TINY_BLOCK
from ge_mlir.dialects.ge.quantization import is_single
from ge_mlir.tensors.dtypes import DType, largest_float


def _parameter(elements: Elements, op: ge.Quantization, table: SSAValue, indices: Indices) -> Val:
    """The scale or the zero point of an element."""
    if is_single(spec := ge.spec_of(table)):
        return elements.read(table, [ZERO] * (spec.rank or 0))
    axis = op.axis % len(indices)
    if not op.block_size:
        return elements.read(table, [indices[axis]])
    return elements.read(
        table, (*indices[:axis], indices[axis] // op.block_size, *indices[axis + 1 :])
    )


def _zero(elements: Elements, op: ge.Quantization, indices: Indices) -> Val | None:
    return _parameter(elements, op, op.zero_point, indices) if op.zero_point else None


def _steps(elements: Elements, op: ge.QuantizeLinear, indices: Indices) -> Val:
    x = elements.read(op.x, indices).to(DType.F32)
    return x if op.scale is None else x / _parameter(elements, op, op.scale, indices)


def _rounded(elements: Elements, op: ge.QuantizeLinear, indices: Indices) -> Val:
    """The integer code less its zero point, in the low bits of `ROUNDER`."""
    steps, zero = _steps(elements, op, indices), _zero(elements, op, indices)
    least, greatest = map(steps.like, ge.spec_of(op.y).dtype.bounds)
    if zero is not None:
        least, greatest = least - zero.to(DType.F32), greatest - zero.to(DType.F32)
    steps = select(steps > least, steps, least)  # for a NaN too
    return select(steps < greatest, steps, greatest) + ROUNDER


@GENERAL.add(ge.QuantizeLinear)
def _quantize(elements: Elements, op: ge.QuantizeLinear, indices: Indices) -> Val:
    dtype, zero = ge.spec_of(op.y).dtype, _zero(elements, op, indices)
    if dtype.is_integer:
        low_bits = _rounded(elements, op, indices).bits_as(DType.I32)
        code = low_bits.to(DType.integer(8 * dtype.size, is_unsigned=dtype.is_unsigned))
        return code if zero is None else code + zero
    steps, largest = _steps(elements, op, indices), largest_float(dtype)
    steps = steps if zero is None else steps + zero
    if dtype is DType.F4E2M1:
        return at_least(select(steps < largest, steps, largest), -largest)
    return at_least(at_most(steps, largest), -largest) if op.saturate else steps


def dequantized(code: Val, scale: Val, zero: Val | None) -> Val:
    if zero is None:
        return code.to(DType.F32) * scale
    if zero.dtype.is_float:
        return (code.to(DType.F32) - zero) * scale
    return (code.to(DType.I32) - zero.to(DType.I32)).to(DType.F32) * scale


@GENERAL.add(ge.DequantizeLinear)
def _dequantize(elements: Elements, op: ge.DequantizeLinear, indices: Indices) -> Val:
    scale, source = _parameter(elements, op, op.scale, indices), op.x.owner
    if (
        isinstance(source, ge.QuantizeLinear)
        and ge.spec_of(op.x).dtype.is_integer
        and source.zero_point is op.zero_point
        and source.is_per_tensor
    ):
        return (_rounded(elements, source, indices) - ROUNDER) * scale  # the zero point cancels
    return dequantized(elements.read(op.x, indices), scale, _zero(elements, op, indices))


def block_scales(largest: Val) -> tuple[Val, Val]:
    """The step of a block with this largest magnitude, NaN unless it is finite, and its inverse."""
    return largest / 127 + (largest - largest), select(largest > TINY_BLOCK, 127 / largest, 0)


@GENERAL.add(ge.RoundBlocks)
def _round_blocks(elements: Elements, op: ge.RoundBlocks, indices: Indices) -> Val:
    """Each element finds its block's scale anew. The CPU's products do better by themselves."""
    builder, block, (*outer, last) = elements.builder, op.block_size, indices

    def step(offset: Index, now: list[Val]) -> list[Val]:
        return [maximum(abs(elements.read(op.x, (*outer, last // block * block + offset))), now[0])]

    start = constant(builder, 0, DType.F32).splat(max(index.lanes for index in indices))
    scale, inverse = block_scales(*fold(builder, block, [start], step))
    return (elements.read(op.x, indices) * inverse + ROUNDER - ROUNDER) * scale
