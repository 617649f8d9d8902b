"""Spelling DynamicQuantizeLinear and the ops on block weights with simpler ops.

The activations need only a known rank. The weights keep their few bits, behind a DequantizeLinear.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.constants import readable_constant
from ge_mlir.analysis.groups import is_sized
from ge_mlir.dialects import ge
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.bits import unpacked_bits
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.rewrite.derived import derive
from ge_mlir.transforms.rewrite.patterns import replace
from ge_mlir.transforms.rewrite.shaping import cast_like, ints, padded_along, with_trailing_axes


def _f32(values: Any) -> SSAValue:
    return ge.Const(values, DType.F32).y


def _ranges(x: SSAValue, rank: int) -> SSAValue:
    """The greatest of x and of -x, or 0. One kernel finds both for each row, on any thread."""
    rows = ge.Unsqueeze(x, axes=[-2] if rank else [0, 1]).y
    both = ge.ReduceMax(ge.Mul(rows, _f32([[1], [-1]])), ints([-1])).y
    both = ge.ReduceMax(both, ints(range(rank - 1))).y if rank > 1 else both
    return ge.Maximum(both, _f32(0)).y


def dynamic_quantization(op: ge.DynamicQuantizeLinear) -> Sequence[SSAValue]:
    ranges = _ranges(op.x, ge.spec_of(op.x).rank or 0)
    above, below = (ge.Gather(ranges, ge.Const.of_ints(end)).y for end in (0, 1))
    width = ge.Add(above, below).y
    scale = ge.SelectV2(ge.Equal(width, _f32(0)), _f32(1), ge.Div(width, _f32(255))).results[0]
    zero = ge.QuantizeLinear(below, scale).y
    return ge.QuantizeLinear(op.x, scale, zero).y, scale, zero


def _reshaped(x: SSAValue, *shape: int) -> SSAValue:
    """Reshape a constant at once, without reading it. A 0 keeps a size."""
    reshape = ge.Reshape(x, ints(shape))
    if (constant := ge.constant_of(x)) is None:
        return reshape.y
    spec = ge.spec_of(reshape.y)
    reshape.erase()
    return ge.Const.of_blob(spec, constant.blob).y


def _codes(packed: SSAValue, bits: int, count: int | None, *, is_centred: bool) -> SSAValue:
    """The first `count` codes along the last axis; if `is_centred`, less the middle code."""
    *rows, length = ge.spec_of(packed).shape or ()
    middle = 2 ** (bits - 1) if is_centred else 0
    if (constant := readable_constant(packed)) is not None:
        dtype = DType.integer(bits, is_unsigned=not is_centred)
        return derive(
            Spec(dtype, (*rows, count or length * 8 // bits)),
            [constant],
            lambda array: (unpacked_bits(array, bits)[..., :count] ^ middle).view(dtype.numpy),
        ).y
    shifted = ge.RightShift(with_trailing_axes(packed, 1), ge.Const(range(0, 8, bits), DType.U8))
    fields = ge.BitwiseAnd(shifted, ge.Const((1 << bits) - 1, DType.U8)).y
    codes = _first(_reshaped(fields, *[0] * len(rows), -1), count)
    return (
        ge.Cast(ge.Sub(codes, ge.Const(middle, DType.U8)), dst_type=DType.I8).y if middle else codes
    )


def _first(x: SSAValue, count: int | None) -> SSAValue:
    """The first `count` elements along the last axis."""
    shape = ge.spec_of(x).shape or ()
    if count in (None, shape[-1]):
        return x
    return ge.Slice(x, ints([0] * len(shape)), ints([*[-1] * (len(shape) - 1), count or 0])).y


def _block_order(op: ge.MatMulNBits) -> Array | None:
    """The order of the depth in which a constant `g_idx` names whole blocks in turn, if any."""
    places = readable_constant(op.g_idx)
    if places is None or not readable_constant(op.b) or (ge.spec_of(op.a).shape or ())[-1] != op.K:
        return None
    blocks = places.array()[: op.K]
    order = np.argsort(blocks, kind="stable")
    return order if (blocks[order] == np.arange(op.K) // op.block_size).all() else None


def _matmul(op: ge.MatMulNBits) -> Sequence[SSAValue]:
    bits, block, zeros = op.bits, op.block_size, op.zero_points
    depth = op.blocks * block if op.g_idx is None else op.K
    order = _block_order(op)
    codes = _codes(_reshaped(op.b, op.N, -1), bits, depth, is_centred=zeros is None)
    scales = _reshaped(op.scales, op.N, op.blocks)
    if zeros is not None:
        zeros = _reshaped(zeros, op.N, -1)
        if not ge.spec_of(zeros).dtype.is_float:
            zeros = _zero_points(zeros, bits, op.blocks, codes, scales)
    a = op.a
    if order is not None:
        a = ge.GatherV2(a, ge.Const(order), ge.Const.of_ints(-1)).y
        unsorted = codes.owner
        assert isinstance(unsorted, ge.Const)
        codes = derive(unsorted.spec, [unsorted], lambda array: array[:, order]).y
    elif op.g_idx is not None:
        places, block = _first(op.g_idx, op.K), 1
        axis = ge.Const.of_ints(1)
        zeros = zeros and ge.GatherV2(_as_floats(zeros, scales), places, axis).y
        scales = ge.GatherV2(scales, places, axis).y
    weights = ge.DequantizeLinear(codes, scales, zeros, block_size=block, output_dtype="f32").y
    a = padded_along(cast_like(a, weights), -1, depth - op.K)
    if op.rounds_activations:
        rank = ge.spec_of(a).rank or 0
        is_known = (ge.spec_of(a).shape or ())[-1] == depth
        a = a if is_known else _reshaped(a, *[0] * (rank - 1), depth)
        a = ge.RoundBlocks(a, block_size=block).y
    y = ge.BatchMatMulV2(a, weights, adj_x2=True).y
    return [cast_like(y if op.bias is None else ge.Add(y, cast_like(op.bias, y)).y, op.y)]


def _zero_points(
    packed: SSAValue, bits: int, count: int, codes: SSAValue, scales: SSAValue
) -> SSAValue:
    """Unpack zero points, as floats if only one of them and the codes is a constant."""
    zeros = _codes(packed, bits, count, is_centred=False)
    return (
        zeros if ge.spec_of(zeros).dtype is ge.spec_of(codes).dtype else _as_floats(zeros, scales)
    )


def _as_floats(codes: SSAValue, like: SSAValue) -> SSAValue:
    if ge.spec_of(codes).dtype.is_float:
        return codes
    return ge.DequantizeLinear(codes, ge.Const(1, ge.spec_of(like).dtype)).y


def _length(x: SSAValue, axis: int) -> SSAValue:
    if isinstance(size := (ge.spec_of(x).shape or ())[axis], int):
        return ge.Const.of_ints(size).y
    return ge.Gather(ge.Shape(x, dtype=DType.I64), ge.Const.of_ints(axis)).y


def _gather(op: ge.GatherBlockQuantized) -> Sequence[SSAValue] | None:
    codes, zeros, rank = op.data, op.zero_points, ge.spec_of(op.data).rank or 0
    if ge.spec_of(codes).dtype is DType.U8:
        blocks = (ge.spec_of(op.scales).shape or ())[-1]
        if not isinstance(blocks, int):
            return None
        codes = _codes(codes, op.bits, None, is_centred=zeros is None)
        zeros = zeros and _zero_points(zeros, op.bits, blocks, codes, op.scales)
    table = ge.DequantizeLinear(
        codes, op.scales, zeros, axis=op.quantize_axis, block_size=op.block_size
    ).y
    axis = op.gather_axis % rank
    size = cast_like(_length(table, axis), op.indices)
    is_inside = ge.LogicalAnd(ge.Less(op.indices, size), ge.GreaterEqual(op.indices, ge.Neg(size)))
    places = ge.SelectV2(is_inside, op.indices, cast_like(ge.Const.of_ints(0).y, op.indices))
    rows = ge.GatherV2(table, places, ge.Const.of_ints(axis)).y
    mask = with_trailing_axes(is_inside.y, rank - 1 - axis)
    return ge.SelectV2(mask, rows, ge.Const(0, ge.spec_of(rows).dtype)).results


class ExpandQuantizedOps(RewritePattern):
    """DynamicQuantizeLinear, MatMulNBits or GatherBlockQuantized -> simpler ops."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: ge.DynamicQuantizeLinear | ge.MatMulNBits | ge.GatherBlockQuantized,
        rewriter: PatternRewriter,
    ) -> None:
        if any(ge.spec_of(x).rank is None for x in op.operands):
            return
        free = op.indices if isinstance(op, ge.GatherBlockQuantized) else op.operands[0]
        if not all(is_sized(x) for x in op.operands if x is not free):
            return  # until sizes are bound, only the op itself checks those of its tables
        results: Sequence[SSAValue] | None
        if isinstance(op, ge.DynamicQuantizeLinear):
            results = dynamic_quantization(op)
        else:
            results = _matmul(op) if isinstance(op, ge.MatMulNBits) else _gather(op)
        if results is not None:
            replace(rewriter, op, results=results)
