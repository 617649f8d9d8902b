"""Finding LayerNorm and RMSNorm where an exporter wrote out their formulas."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf, prod

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.constants import scalar_of
from ge_mlir.dialects import ge
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.rewrite.editing import only_reader
from ge_mlir.transforms.rewrite.passes import RecognitionPass, opset_lacks
from ge_mlir.transforms.rewrite.patterns import missed, replace

_LAYER_NORM = ("LayerNormalization", 17)
_RMS_NORM = ("RMSNormalization", 23)

_MAX_MADE_UP_PARAMETERS = 1 << 14


@dataclass
class RecognizeNormFormula(RewritePattern):
    """d / sqrt(mean(d²) + epsilon) * gamma is RmsNorm; with d = x - mean(x), it is LayerNorm."""

    any_opset: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Div | ge.Mul, rewriter: PatternRewriter) -> None:
        if (found := _divided_by_own_size(op)) is None:
            return None
        d, mean, epsilon = found
        spec, axes = ge.spec_of(d), sorted(mean.reduced_axes or ())
        x = _centred(d, axes)
        type, opset = _RMS_NORM if x is None else _LAYER_NORM
        reason = _obstacle(spec, mean, ge.spec_of(op.y))
        if reason := reason or (None if self.any_opset else opset_lacks(op, type, opset)):
            return missed(op, f"{type} is left as a formula: {reason}")
        shape = spec.with_shape((spec.shape or ())[axes[0] :]).static_shape
        last, gamma = _parameter(op, ge.Mul, shape)
        last, beta = (last, None) if x is None else _parameter(last, ge.Add, shape)
        if prod(shape) > _MAX_MADE_UP_PARAMETERS and (gamma is None or (x and beta is None)):
            return missed(op, f"{type} is left as a formula: it would need a large new constant")
        gamma = _shaped(gamma, shape, 1)
        if x is None:
            return replace(rewriter, last, ge.RmsNorm(d, gamma, epsilon=epsilon))
        axis = -len(axes)
        norm = ge.LayerNorm(
            x,
            gamma,
            _shaped(beta, shape, 0),
            begin_norm_axis=axis,
            begin_params_axis=axis,
            epsilon=epsilon,
        )
        return replace(rewriter, last, norm)


def _obstacle(spec: Spec, mean: ge.ReduceMean, result: Spec) -> str | None:
    axes, rank = sorted(mean.reduced_axes or ()), spec.rank or 0
    if not axes or axes != list(range(rank - len(axes), rank)) or result.rank != rank:
        return "it does not normalise the last axes"
    if not mean.keep_dims:
        return "its mean drops the axes, and so broadcasts along others"
    if not spec.with_shape((spec.shape or ())[axes[0] :]).is_static:
        return "the normalised axes have no static size"
    if spec.dtype is not DType.F32:
        return f"the fused op computes in float32, not {spec.dtype.numpy_name}"
    return None


def _divided_by_own_size(op: ge.Div | ge.Mul) -> tuple[SSAValue, ge.ReduceMean, float] | None:
    """Match `op` as d / sqrt(mean(d²) + epsilon), and return d, the mean and epsilon."""
    if isinstance(op, ge.Div):
        pairs = [(op.x1, _under_root(op.x2))]
    else:
        pairs = [(d, _under_inverse_root(other)) for d, other in _both_ways(op)]
    for d, total in pairs:
        if total is None or not isinstance(total.owner, ge.Add):
            continue
        for average, constant in _both_ways(total.owner):
            mean, epsilon = average.owner, scalar_of(constant)
            is_offset = epsilon is not None and 0 <= epsilon < inf
            if is_offset and isinstance(mean, ge.ReduceMean) and _squared(mean.x) is d:
                return d, mean, epsilon or 0.0
    return None


def _both_ways(op: ge.Add | ge.Mul) -> list[tuple[SSAValue, SSAValue]]:
    return [(op.x1, op.x2), (op.x2, op.x1)]


def _under_root(value: SSAValue) -> SSAValue | None:
    match op := value.owner:
        case ge.Sqrt():
            return op.x
        case ge.Pow() if scalar_of(op.x2) == 0.5:
            return op.x1
    return None


def _under_inverse_root(value: SSAValue) -> SSAValue | None:
    match op := value.owner:
        case ge.Rsqrt():
            return op.x
        case ge.Reciprocal():
            return _under_root(op.x)
        case ge.Div() if scalar_of(op.x1) == 1:
            return _under_root(op.x2)
        case ge.Pow() if scalar_of(op.x2) == -0.5:
            return op.x1
    return None


def _squared(value: SSAValue) -> SSAValue | None:
    match op := value.owner:
        case ge.Square():
            return op.x
        case ge.Mul() if op.x1 is op.x2:
            return op.x1
        case ge.Pow() if scalar_of(op.x2) == 2 and ge.spec_of(op.x1).rank == ge.spec_of(value).rank:
            return op.x1
    return None


def _centred(d: SSAValue, axes: list[int]) -> SSAValue | None:
    """Match `d` as x - mean(x) over these axes, and return x."""
    if not isinstance(op := d.owner, ge.Sub) or not isinstance(mean := op.x2.owner, ge.ReduceMean):
        return None
    is_own = mean.x is op.x1 and mean.keep_dims and sorted(mean.reduced_axes or ()) == axes
    return op.x1 if is_own else None


def _parameter(
    op: ge.GeOp, kind: type[ge.Mul | ge.Add], shape: tuple[int, ...]
) -> tuple[ge.GeOp, SSAValue | None]:
    """Match a Mul by gamma or an Add of beta after `op`; return both, or else `op` and None."""
    value = op.results[0]
    reader = only_reader(value)
    if not isinstance(reader, kind) or not value.has_one_use():
        return op, None
    other = reader.x2 if reader.x1 is value else reader.x1
    sizes = ge.spec_of(other).shape or ()
    extra = len(sizes) - len(shape)
    is_padded = ge.constant_of(other) and len(sizes) <= (ge.spec_of(value).rank or 0)
    fits = sizes == shape or (is_padded and sizes == (1,) * extra + shape)
    return (reader, other) if fits else (op, None)


def _shaped(parameter: SSAValue | None, shape: tuple[int, ...], default: float) -> SSAValue:
    if parameter is None:
        return ge.Const(np.full(shape, default), DType.F32).y
    constant = ge.constant_of(parameter)
    if constant is None or constant.spec.shape == shape:
        return parameter
    return ge.Const.of_blob(constant.spec.with_shape(shape), constant.blob).y


@dataclass(frozen=True)
class RecognizeNorms(RecognitionPass):
    """Replace the formulas of layer and RMS normalisation by LayerNorm and RmsNorm."""

    name = "recognize-norms"

    def patterns(self) -> list[RewritePattern]:
        return [RecognizeNormFormula(self.any_opset)]
