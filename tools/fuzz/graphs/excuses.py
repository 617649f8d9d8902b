"""Where ONNX cannot say an op, and where onnxruntime departs from it.

These only name a suspect. `routes.py` excuses nothing until code that is not ours confirms it.
"""

import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.window import reorder, spatial_axes
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.testing.graphs.undefined import is_not_finite


def has_nan(op, *operands):
    return any(np.isnan(x.astype(np.float64)).any() for x in operands)


def _is_float64_and_not_finite(op, x):
    return x.dtype == np.float64 and is_not_finite(op, x)


def _is_empty(op, *operands):
    return operands[0].size == 0


def _is_empty_and_unsigned(op, x, *_):
    return x.size == 0 and x.dtype.kind == "u"


def _is_or_gives_empty(op, *operands):
    return any(array.size == 0 for array in (*operands, *op.run(operands)))


def _slides(op, *operands):
    """Each slide as it is written, with the length that it moves along."""
    lengths = reorder(operands[0].shape, op.layout, spatial_axes(op.layout))
    return zip(op.slides(*map(Spec.of_array, operands)), lengths, strict=True)


def _pads_to_the_same_oddly(op, *operands):
    return any(
        slide.padding != "EXPLICIT" and (slide.dilation > 1 or slide.over(n).reach(n) < n)
        for slide, n in _slides(op, *operands)
    )


def _has_a_window_of_padding(op, x):
    return any(0 in slide.over(n).counts(n, False) for slide, n in _slides(op, x))


def _reflects_twice(op, x, *others):
    if _is_or_gives_empty(op, x, *others):
        return op.pad_mode != "constant"
    amounts = op.amounts or [(len(x), len(x))] * x.ndim
    return op.pad_mode != "constant" and any(
        max(pair) >= n + sum(min(amount, 0) for amount in pair) > -1 and max(pair) > 0
        for pair, n in zip(amounts, x.shape, strict=True)
    )


def _has_almost_constant_rows(op, x, *_):
    first = 1 if op.layout.endswith("C") else 2
    wide, axes = x.astype(np.float64), tuple(range(first, first + x.ndim - 2))
    return (wide.std(axes) < 0.02 * abs(wide.mean(axes))).any()


def _has_a_constant_row(op, *operands):
    x = sum(x.astype(np.float64) for x in op._by_role(op.by_port(operands)).addends)
    return x.size > 0 and (x == x[..., :1]).all(-1).any()


def _leaves_exact_integers(op, x, *others):
    """Whether an integer result, or a step towards it, may not fit its type or a float64."""
    if x.dtype.kind not in "iu":
        return False
    sizes = abs(x.astype(np.float64))
    if isinstance(op, ge.Einsum):
        bound = np.einsum(op.equation, sizes, *(abs(y.astype(np.float64)) for y in others))
    elif isinstance(op, ge.Pow):
        bound = sizes ** abs(others[0].astype(np.float64))
    elif op.combiner == "Prod":
        bound = np.maximum(sizes, 1).prod(op.reduced_axes)
    else:
        bound = (sizes ** (2 if op.combiner in ("L2", "SumSquare") else 1)).sum(op.reduced_axes)
    return (bound > min(np.iinfo(x.dtype).max, 2**53)).any()


def _scatters_nan_by_rank(op, *operands):
    return op.reduction in ("max", "min") and has_nan(op, *operands)


def _interpolates_nans(op, x, *_):
    return op.mode != "nearest" and is_not_finite(op, x)


def _has_sizes_of_unknown_length(op, *_):
    return op.sizes is not None and not ge.spec_of(op.sizes).is_static


def _may_saturate(op, x, weights, *_):
    return "i" in (x.dtype.kind, weights.dtype.kind)


def _has_several_zero_points(op, *operands):
    zeros = op.by_port(operands)[2 : 4 if isinstance(op, ge.ConvInteger) else 3]
    return any(zero is not None and zero.size != 1 for zero in zeros)


def _quantizes_beyond_int32(op, x, *_):
    return not (abs(x.astype(np.float64)) < 1e4).all()


_INTEGER_PRODUCTS = ge.MatMulInteger | ge.ConvInteger
_RANKING = (
    ge.Hardmax
    | ge.HardMax
    | ge.ArgExtreme
    | ge.TopKV2
    | ge.ReduceMax
    | ge.ReduceMin
    | ge.MaxPoolLike
)
_SATURATING = ge.Reduce | ge.Pow | ge.Einsum
_DIVISIONS = ge.Div | ge.RealDiv | ge.FloorDiv | ge.FloorMod | ge.Mod
_PRODUCTS = ge.MatMulLike | ge.GEMM
_MEANS = ge.Reduce | ge.GlobalAveragePool | ge.AdaptiveAvgPool2d | ge.Pool
_CHANNEL_NORMS = ge.GroupNormLike | ge.BatchNormLike
_NORMS = _CHANNEL_NORMS | ge.LayerNormLike

DEPARTURES = [
    ("ranks a NaN by where it lies", _RANKING, has_nan),
    ("saturates pairs of 8-bit products, without VNNI", _INTEGER_PRODUCTS, _may_saturate),
    ("lacks a zero point for each row or filter", _INTEGER_PRODUCTS, _has_several_zero_points),
    ("converts to an integer before it saturates", ge.QuantizeLinear, _quantizes_beyond_int32),
    ("fails on an empty product of unsigned integers", _PRODUCTS, _is_empty_and_unsigned),
    ("gives no empty transposed convolution", ge.ConvTransposeLike, _is_or_gives_empty),
    ("pools -inf to the lowest finite float", ge.MaxPoolLike, lambda op, x: (x == -np.inf).any()),
    ("skips a NaN in a LogSoftmax of float64", ge.LogSoftmaxV2, _is_float64_and_not_finite),
    ("spreads a NaN along the channels, by a running sum", ge.LRN, is_not_finite),
    ("loses what follows a huge channel, by that sum", ge.LRN, lambda op, x: (abs(x) > 100).any()),
    (
        "gives a NaN of 16 bits the sign 0",
        ge.Sign,
        lambda op, x: x.itemsize == 2 and has_nan(op, x),
    ),
    ("lets other neighbours that weigh 0 spread a NaN", ge.Resize, _interpolates_nans),
    ("takes sizes of unknown length to be none", ge.Resize, _has_sizes_of_unknown_length),
    ("takes a running mean, which an infinity makes NaN", ge.LayerNormLike, is_not_finite),
    ("rounds the mean of a constant row", ge.LayerNormLike, _has_a_constant_row),
    ("drops a NaN that it scatters by max or min", ge.ScatterLike, _scatters_nan_by_rank),
    ("ignores a bound that is NaN", ge.ClipByValue, lambda op, x, *bounds: has_nan(op, *bounds)),
    ("fails on no elements, or gives 0", _MEANS | _NORMS, _is_empty),
    ("pads to SAME without dilation, or by less than 0", ge.Windowed, _pads_to_the_same_oddly),
    ("has its own value for a window of only padding", ge.Pool, _has_a_window_of_padding),
    ("does not pad by more than an axis holds", ge.PadLike, _reflects_twice),
    ("computes integers in float64, and saturates", _SATURATING, _leaves_exact_integers),
    ("scales x and its mean apart, and they cancel", ge.GroupNormLike, _has_almost_constant_rows),
    ("scales x and its mean apart, and gets inf - inf", _CHANNEL_NORMS, is_not_finite),
]
"""Why onnxruntime may differ, on which ops, and for which operands."""


def departure(op, operands):
    """The reason why onnxruntime is not to be believed on this one op, if there is one."""
    for reason, classes, applies in DEPARTURES:
        if isinstance(op, classes) and applies(op, *operands):
            return reason
    return None


def crashes_onnxruntime(case):
    """An empty operand of some ops can kill its process, and so can a quotient that overflows."""
    classes = ge.GroupNormLike | ge.LayerNormLike | ge.ConvTransposeLike
    return any(
        (isinstance(op, classes) and _is_empty(op, operands[isinstance(op, ge.ConvTransposeLike)]))
        or (isinstance(op, ge.Einsum) and not all(x.size for x in operands))
        or (isinstance(op, _DIVISIONS) and _divides_least_by_minus_one(*operands))
        for op, operands, _ in case.steps
    )


def _divides_least_by_minus_one(x, y):
    return x.dtype.kind == "i" and ((x == np.iinfo(x.dtype).min) & (y == -1)).any()


def departure_in_readers(op, operands, results):
    """The same for an op that onnxruntime gets right alone, but not for the ops after it."""
    if leaves_float16(op, operands, results):
        return "rounds a float16 that overflows or vanishes at another op than we do"
    if isinstance(op, ge.Cast) and _wraps_what_was_a_float(op, *operands, *results):
        return "joins two Casts, and so does not wrap an integer that came from a float"
    if isinstance(op, ge.Select | ge.SelectV2 | ge.MaskedFill) and _has_negative_zero(results[0]):
        return "selects 0 for -0"
    if isinstance(op, ge.SoftmaxV2) and (results[0] < np.finfo(np.float32).tiny).any():
        return "gives 0 for a share that is subnormal"
    if isinstance(op, ge.NonZero) and operands[0].ndim == 0:
        return "infers no row for the NonZero of a scalar, and computes one"
    if isinstance(op, ge.Pool) and any(
        slide.ceil_mode and slide.reach(n) < slide.before + n + slide.after
        for slide, n in _slides(op, *operands)
    ):
        return "infers a last window that it then drops"
    return None


def _has_negative_zero(array):
    wide = array.astype(np.float64)
    return ((wide == 0) & np.signbit(wide)).any()


def _wraps_what_was_a_float(op, x, y):
    is_converted = isinstance(op.x.owner, ge.Cast | ge.Pool | ge.Adds | ge.Muls)
    return is_converted and x.dtype.kind in "iu" and y.dtype.kind in "iu" and (x != y).any()


def leaves_float16(op, operands, results):
    if results[0].dtype != np.float16 or op.regions:
        return False
    if isinstance(op, ge.Cast):
        wide = operands[0].astype(np.float64)
    else:
        wide, *_ = op.run([x.astype(np.float32) if x.dtype == np.float16 else x for x in operands])
    return ((np.isinf(results[0]) & np.isfinite(wide)) | ((results[0] == 0) & (wide != 0))).any()


def is_inexpressible(op, refusal):
    """Whether no opset that onnxruntime reads has a form for the op."""
    if not isinstance(op, ge.GeOp) or not op.operands:
        return False
    specs = [ge.spec_of(value) for value in (*op.operands, *op.results)]
    ports = zip(op.operands, op.operand_ports(), strict=True)
    if "constant" in refusal and any(p.structural and not ge.constant_of(x) for x, p in ports):
        return True  # ONNX takes many of these as attributes
    if "rank" in refusal and any(spec.rank is None for spec in specs):
        return True  # likewise, axes that follow from the rank
    if isinstance(op, ge.Windowed) and not specs[0].is_static:
        slides = op.slides(*specs[: len(op.operands)]) or ()
        if any(slide.padding != "EXPLICIT" and slide.stride > slide.span + 1 for slide in slides):
            return True  # onnxruntime's SAME would shift the windows, and the pads are not known
    match op:
        case ge.RotaryPositionEmbedding():
            return "static size" in refusal  # each element's partner is written out
        case ge.Pow():
            return specs[0].dtype is DType.U64  # ONNX's op lacks the type, and no other holds it
        case ge.Range():
            return specs[0].dtype is DType.U64  # likewise
        case ge.Elu():
            return op.input_scale < 0
        case ge.Hardmax():
            return len(op.axes) > 1
        case ge.Pool():
            is_wide_integer = specs[0].dtype in (DType.I64, DType.U64)
            return is_wide_integer or bool(getattr(op, "divisor_override", 0))
        case ge.Reshape():
            return (op.axis, op.num_axes) != (0, -1)
        case ge.AdaptiveAvgPool2d() | ge.ConvTransposeLike():
            return not all(spec.is_static for spec in specs)
    return False
