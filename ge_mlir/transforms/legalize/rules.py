"""The dialect's extensions, as ops that GE has. A rule raises where it has no such form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import END
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import normal_axis
from ge_mlir.transforms.legalize import windows
from ge_mlir.transforms.legalize.loops import as_while
from ge_mlir.transforms.prepare.decompose import gathered_resize
from ge_mlir.transforms.prepare.expand_quantized import dynamic_quantization
from ge_mlir.transforms.rewrite.shaping import cast_like, ints, with_trailing_axes

Rule: TypeAlias = Callable[[Any], SSAValue | Sequence[SSAValue] | None]
"""Builds the values that replace the op's results, or gives None to leave the op."""


def number(value: Any, like: SSAValue) -> SSAValue:
    return ge.Const(value, ge.spec_of(like).dtype).y


def _axis(axis: int) -> SSAValue:
    return ge.Const.of_ints(axis, DType.I32).y


def _rank(x: SSAValue) -> int:
    rank = ge.spec_of(x).rank
    require(rank is not None, "a known rank", x.type)
    return rank or 0


def _shape(x: SSAValue) -> SSAValue:
    return ge.Shape(x, dtype=DType.I64).y


def _length(x: SSAValue, axis: SSAValue) -> SSAValue:
    return ge.GatherV2(_shape(x), axis, _axis(0), negative_index_support=True).y


def _slice(x: SSAValue, axis: int, start: int, stop: int, step: int = 1) -> SSAValue:
    return ge.StridedSliceV2(x, *(ints([n]) for n in (start, stop, axis, step))).y


def _chosen(condition: ge.GeOp, then: SSAValue, otherwise: SSAValue) -> SSAValue:
    return ge.SelectV2(condition, then, otherwise).results[0]


def _known(value: SSAValue, name: str) -> tuple[int, ...]:
    if (values := ge.spec_of(value).ints) is None:
        raise GeError(f"its '{name}' is not a constant")
    return values


def _arg_extreme(op: ge.ArgExtreme) -> SSAValue:
    x, axis = op.x, _known(op.dimension, "dimension")[0]
    if op.select_last_index:
        x = _slice(x, axis, -1, -END, -1)
    y = type(op)(x, op.dimension, dtype=op.dtype).y
    if op.select_last_index:
        last = ge.Sub(cast_like(_length(op.x, _axis(axis)), y), number(1, y))
        y = ge.Sub(last, y).y
    return ge.ExpandDims(y, _axis(axis)).y if op.keep_dims else y


def _uneven_split(op: ge.Split) -> Sequence[SSAValue]:
    count = op.num_split
    if op.sizes is not None:
        sizes = ints(op.sizes).y
    else:
        length = ge.Reshape(_length(op.x, op.split_dim), ints([1]))
        size = ge.FloorDiv(ge.Add(length, ints([count - 1])), ints([count]))
        sizes = ge.ConcatD([*[size] * (count - 1), ints([-1])], concat_dim=0, N=count).y
    return ge.SplitV(op.x, sizes, op.split_dim, num_split=count).results


def _reduction(op: ge.ReduceByOperand) -> SSAValue:
    is_rooted = isinstance(op, ge.ReduceL2)
    x = op.x if ge.spec_of(op.x).dtype.is_float or not is_rooted else _as(op.x, DType.F64)
    if ge.spec_of(x).dtype.size == 2 and ge.spec_of(x).dtype.is_float:  # the sum may overflow
        x = _as(x, DType.F32)
    if not isinstance(op, ge.ReduceLogSum):
        x = ge.Abs(x).y if isinstance(op, ge.ReduceL1) else ge.Square(x).y
    flags = {"keep_dims": op.keep_dims, "noop_with_empty_axes": op.noop_with_empty_axes}
    y = ge.ReduceSum(x, op.axes, **flags).y
    y = ge.Sqrt(y).y if is_rooted else ge.Log(y).y if isinstance(op, ge.ReduceLogSum) else y
    return cast_like(y, op.y)


def _as(x: SSAValue, dtype: DType) -> SSAValue:
    return x if ge.spec_of(x).dtype is dtype else ge.Cast(x, dst_type=dtype).y


def _lp_normalization(op: ge.LpNormalization) -> SSAValue:
    norm = (ge.ReduceL1 if op.p == 1 else ge.ReduceL2)(op.x, ints([op.axis]), keep_dims=True)
    zero = number(0, op.x)
    return _chosen(ge.Equal(norm, zero), zero, ge.RealDiv(op.x, norm).y)


def _hardmax(op: ge.Hardmax) -> SSAValue:
    if len(op.axes) == 1:
        return ge.HardMax(op.x, axis=op.axes[0]).y
    axes = op.row_axes or ()
    require(axes and axes == tuple(range(axes[0], _rank(op.x))), "trailing axes", list(op.axes))
    return ge.Reshape(ge.HardMax(ge.Flatten(op.x, axis=axes[0])), _shape(op.x), allowzero=1).y


def _xor(op: ge.LogicalXor) -> SSAValue:
    return _as(ge.BitwiseXor(_as(op.x1, DType.I32), _as(op.x2, DType.I32)).y, DType.BOOL)


def _is_inf(op: ge.IsInf) -> SSAValue:
    if not (op.detect_negative or op.detect_positive):
        return _as(ge.ZerosLike(op.x).y, DType.BOOL)
    return ge.Equal(op.x, number(np.inf if op.detect_positive else -np.inf, op.x)).y


def _one_hot(op: ge.OnnxOneHot) -> SSAValue:
    depth, x = _as(op.depth, DType.I64), _as(op.x, DType.I64)
    depth = depth if ge.spec_of(depth).rank == 0 else ge.Reshape(depth, ints([])).y
    values = op.values if ge.spec_of(op.values).rank == 1 else ge.Reshape(op.values, ints([2]))
    off, on = ge.Split(_axis(0), values, num_split=2).results
    index = _chosen(ge.Less(x, number(0, x)), ge.Add(x, depth).y, x)
    return ge.OneHot(index, _as(depth, DType.I32), on, off, axis=op.axis).y


def _random(op: Any) -> SSAValue:
    shape = _shape(op.operands[0]) if op.operands else ints(op.shape)
    if "low" in op.prototype.attrs:
        y, scale, shift = ge.RandomUniform(shape, dtype=op.dtype).y, op.high - op.low, op.low
    else:
        y, scale, shift = ge.RandomStandardNormal(shape, dtype=op.dtype).y, op.scale, op.mean
    return ge.Adds(ge.Muls(y, value=scale), value=shift).y


def _space_to_depth(op: ge.SpaceToDepth) -> SSAValue:
    """The two modes differ only in the order of the result's channels."""
    axis = op.data_format.index("C")
    channels = ge.spec_of(op.y).dims(4, "y")[axis]
    if not isinstance(channels, int):
        raise GeError("its number of channels is not known")
    order = np.arange(channels).reshape(op.block_size**2, -1).T.ravel()
    y = op.with_operands(op.x, mode=None)
    y.attributes.clear()
    return ge.GatherV2(y, ge.Const(order, DType.I64), _axis(axis)).y


def _prelu(op: ge.PRelu) -> SSAValue:
    weight = op.weight if op.is_aligned else with_trailing_axes(op.weight, _rank(op.x) - 2)
    ranks = ge.spec_of(op.x).rank, ge.spec_of(weight).rank
    is_open = ranks[1] in (1, None) and not (ge.spec_of(op.x).is_static or ge.onnx_opset(op))
    require(not is_open or not op.is_aligned, "static sizes beside a vector of weights", op.x.type)
    return _chosen(ge.Less(op.x, number(0, op.x)), ge.Mul(op.x, weight).y, op.x)


def _resize(op: ge.Resize) -> SSAValue:
    if (y := gathered_resize(op)) is None:
        raise GeError("the sizes that it resamples are not known")
    return y


def _wrapping_pad(op: ge.PadV3) -> SSAValue:
    y, amounts = op.x, op.amounts
    require(amounts is not None, "constant 'paddings'", "computed ones")
    for axis, (before, after) in enumerate(amounts or ()):
        if before or after:
            length = ge.spec_of(op.x).dims(len(amounts or ()), "x")[axis]
            if not isinstance(length, int):
                raise GeError("a size that it pads is not known")
            kept = np.arange(max(-before, 0), length + min(after, 0))
            positions = np.pad(kept, np.maximum([before, after], 0), "wrap")
            y = ge.GatherV2(y, ge.Const(positions, DType.I64), _axis(axis)).y
    return y


def _parameter(op: ge.Quantization, x: SSAValue | None, dtype: DType) -> SSAValue | None:
    """A scale or a zero point as floats, in the shape in which it broadcasts."""
    if x is None:
        return None
    require(not op.block_size, "scales that are not in blocks", f"blocks of {op.block_size}")
    for value in (*op.operands, op.y):
        require(not ge.spec_of(value).dtype.is_storage, "codes of 8 bits or more", value.type)
    if op.is_per_tensor:
        return _as(x if ge.spec_of(x).rank == 0 else ge.Reshape(x, ints([])).y, dtype)
    rank = _rank(op.x)
    return with_trailing_axes(_as(x, dtype), rank - 1 - normal_axis(op.axis, rank))


def _quantize(op: ge.QuantizeLinear) -> SSAValue:
    dtype = ge.spec_of(op.y).dtype
    require(dtype.is_integer and not dtype.is_storage, "integer codes of 8 bits or more", dtype)
    scale, zero = (_parameter(op, each, DType.F32) for each in (op.scale, op.zero_point))
    y = _as(op.x, DType.F32)
    y = ge.Round(ge.RealDiv(y, scale) if scale else y).y
    limits = np.iinfo(dtype.numpy)
    y = ge.Add(y, zero).y if zero else y
    lowest = number(limits.min, y)  # which a NaN gives too
    return _as(
        _chosen(ge.Greater(y, lowest), ge.Minimum(y, number(limits.max, y)).y, lowest), dtype
    )


def _dequantize(op: ge.DequantizeLinear) -> SSAValue:
    scale, zero = (_parameter(op, each, DType.F32) for each in (op.scale, op.zero_point))
    y = _as(op.x, DType.F32)
    return cast_like(ge.Mul(ge.Sub(y, zero) if zero else y, scale).y, op.y)


def _integer_matmul(op: ge.MatMulInteger) -> SSAValue:
    def centred(x: SSAValue, zero: SSAValue | None, is_left: bool) -> SSAValue:
        if zero is None:
            return _as(x, DType.I32)
        is_by_row = is_left and _rank(zero) == 1 and _rank(x) > 1
        return ge.Sub(_as(x, DType.I32), with_trailing_axes(_as(zero, DType.I32), is_by_row)).y

    left, right = centred(op.x1, op.x1_zero_point, True), centred(op.x2, op.x2_zero_point, False)
    return ge.BatchMatMulV2(left, right).y


def _mean(op: ge.MeanN) -> SSAValue:
    return ge.Muls(ge.AccumulateNV2(op.x, N=len(op.x)), value=1 / len(op.x)).y


RULES: dict[type, Rule] = {
    ge.ArgExtreme: _arg_extreme,
    ge.Conv1D: windows.one_axis_convolution,
    ge.Conv1DTranspose: windows.one_axis_convolution,
    ge.ConvLike: windows.explicit_convolution,
    ge.DequantizeLinear: _dequantize,
    ge.DynamicQuantizeLinear: dynamic_quantization,
    ge.FusedMulAdd: lambda op: ge.Add(ge.Mul(op.x1, op.x2), op.x3).y,
    ge.Hardmax: _hardmax,
    ge.IsInf: _is_inf,
    ge.LogicalXor: _xor,
    ge.Loop: as_while,
    ge.LpNormalization: _lp_normalization,
    ge.MatMulInteger: _integer_matmul,
    ge.MeanN: _mean,
    ge.OnnxOneHot: _one_hot,
    ge.PadV3: _wrapping_pad,
    ge.Pool: windows.pool,
    ge.PRelu: _prelu,
    ge.QuantizeLinear: _quantize,
    ge.Random: _random,
    ge.ReduceByOperand: _reduction,
    ge.Resize: _resize,
    ge.Shape: lambda op: _slice(
        ge.Shape(op.x, dtype=op.dtype).y, 0, op.start, END if op.end is None else op.end
    ),
    ge.SpaceToDepth: _space_to_depth,
    ge.Split: _uneven_split,
}
