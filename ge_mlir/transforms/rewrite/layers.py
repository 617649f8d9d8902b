"""Ops with weights per output channel, which can absorb a scale and a shift that follow them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ge_mlir.analysis.affine import Affine, affine_of, data_operand
from ge_mlir.analysis.constants import readable_constant, small_array
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.normalization import channel_axis
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.rewrite.derived import constant_like, derive, too_large

_LAYERS = (ge.ConvLike, ge.ConvTransposeLike, ge.MatMulLike, ge.BatchNormLike)

_MAX_SCALE = 2.0**40
"""Weights are not read to see whether they overflow; with a scale this near 1, real ones do not."""


@dataclass(frozen=True)
class Layer:
    """An op whose every output channel is linear in a slice of its weights."""

    op: ge.GeOp
    axis: int
    """The result's channel axis."""
    weight_axis: int
    bias: SSAValue | None
    """What is added to each channel, by the op itself or by `adder`."""
    adder: ge.GeOp | None = None

    @property
    def weights(self) -> SSAValue:
        return self.op.operands[_weights_position(self.op)]

    @property
    def _groups(self) -> int:
        """How many output channels share each position on `weight_axis`."""
        return self.op.groups if isinstance(self.op, ge.ConvTransposeLike) else 1

    def obstacle_to(self, affine: Affine, max_growth: int) -> str | None:
        """Why the layer cannot absorb `affine`, if it cannot."""
        if not affine.is_along(self.axis):
            return "it does not act along the output channels"
        if self.bias is not None and small_array(self.bias) is None:
            return "the bias is not a constant"
        if not np.isfinite(bias := self._new_bias(affine)).all():
            return f"the bias would not be finite in {bias.dtype}"
        return self._obstacle_to_scaling(affine.scale, max_growth) if affine.scales else None

    def followed_by(self, affine: Affine) -> SSAValue:
        """Build the layer with `affine` folded into its weights and bias. The ops are detached."""
        op, position = self.op, _weights_position(self.op)
        inputs, (weights, *rest) = op.operands[:position], op.operands[position:]
        if affine.scales:
            weights = self._scaled_weights(affine.scale)
        if self.bias is None and not affine.shifts:
            return op.with_operands(*inputs, weights).results[0]
        sources = [c for value in op.operands[position:] if (c := ge.constant_of(value))]
        bias = constant_like(self._new_bias(affine), sources)
        if isinstance(op, ge.MatMulLike) and not rest:
            add = self.adder.with_operands if self.adder else ge.Add
            return add(op.with_operands(*inputs, weights), bias).results[0]
        return op.with_operands(*inputs, weights, bias, *rest[1:]).results[0]

    def _obstacle_to_scaling(self, scale: Array, max_growth: int) -> str | None:
        weights = readable_constant(_repeated(self.weights))
        if weights is None:
            return "the weights are not a constant"
        factors = self._factors(scale)
        scaled = weights.spec.with_shape(np.broadcast_shapes(ge.shape_of(weights.y), factors.shape))
        if reason := too_large(scaled.nbytes, [weights], max_growth):
            return reason
        dtype, sizes = weights.spec.dtype, np.abs(scale[scale != 0])
        fits = bool(((sizes <= _MAX_SCALE) & (sizes >= 1 / _MAX_SCALE)).all())
        if fits and dtype is DType.F16:
            largest = np.abs(weights.array() * factors).max(initial=0)
            fits = np.finfo(np.float16).smallest_normal <= largest <= np.finfo(np.float16).max
        return None if fits else f"the weights could leave the range of {dtype.numpy_name}"

    def _new_bias(self, affine: Affine) -> Array:
        old = small_array(self.bias)
        bias = 0.0 if old is None else old.astype(np.float64).reshape(-1)
        dtype = ge.spec_of(self.bias or self.weights).dtype
        channels = ge.shape_of(self.weights)[self.weight_axis] * self._groups
        with np.errstate(all="ignore"):
            return np.broadcast_to(bias * affine.scale + affine.shift, channels).astype(dtype.numpy)

    def _factors(self, scale: Array) -> Array:
        """`scale`, reshaped to broadcast against the weights."""
        spec = ge.spec_of(self.weights)
        shape = [-1 if axis == self.weight_axis else 1 for axis in range(spec.rank or 0)]
        factors = scale.reshape(shape)
        if isinstance(self.op, ge.ConvTransposeLike) and self._groups > 1 and scale.size > 1:
            axis = self.op.filter_layout.index("N")
            by_group = np.concatenate(np.split(factors, self._groups, self.weight_axis), axis)
            factors = by_group.repeat(spec.static_shape[axis] // self._groups, axis)
        return factors.astype(np.float64 if spec.dtype is DType.F64 else np.float32)

    def _scaled_weights(self, scale: Array) -> SSAValue:
        spec, factors = ge.spec_of(self.weights), self._factors(scale)
        weights = ge.constant_of(_repeated(self.weights))
        assert weights is not None
        if weights.y is not self.weights:
            pattern = ge.Const(weights.array() * factors, spec.dtype)
            return ge.Expand(pattern, ge.Const.of_ints(spec.static_shape)).y
        scaled = derive(spec, [weights], lambda array: array * factors)
        scaled.y.name_hint = weights.y.name_hint
        scaled.attributes.update(weights.attributes)
        return scaled.y


def layer_of(value: SSAValue) -> Layer | None:
    """The convolution, matrix product or BatchNorm that gives `value`, with any bias."""
    op = value.owner
    if isinstance(op, ge.Add):
        return _with_added_bias(op)
    if not isinstance(op, _LAYERS) or value is not op.y:
        return None
    weights, *rest = op.operands[_weights_position(op) :]
    rank, bias = ge.spec_of(value).rank, next(iter(rest), None)
    if rank is None or not ge.spec_of(weights).is_static:
        return None
    match op:
        case ge.ConvLike():
            return Layer(op, op.layout.index("C"), op.filter_layout.index("N"), bias)
        case ge.ConvTransposeLike():
            return Layer(op, op.layout.index("C"), op.filter_layout.index("C"), bias)
        case ge.MatMulLike() if ge.spec_of(weights).rank == 2:
            return Layer(op, rank - 1, 0 if op.transposes[1] else 1, bias)
        case ge.BatchNormLike() if op.is_affine:
            return Layer(op, channel_axis(op.data_format, rank), 0, bias)
    return None


def _weights_position(op: ge.GeOp) -> int:
    return 2 if isinstance(op, ge.ConvTransposeLike) else 1


def _with_added_bias(add: ge.Add) -> Layer | None:
    x = data_operand(add)
    if x is None or not isinstance(x.owner, ge.MatMulLike) or not x.has_one_use():
        return None
    layer, affine = layer_of(x), affine_of(add)
    if layer is None or layer.bias or affine is None or not affine.is_along(layer.axis):
        return None
    return replace(layer, bias=add.x2 if add.x1 is x else add.x1, adder=add)


def _repeated(weights: SSAValue) -> SSAValue:
    """The operand of the Fill or Expand that defines `weights`, or else `weights` itself."""
    op = weights.owner
    return op.value if isinstance(op, ge.Fill) else op.x if isinstance(op, ge.Expand) else weights
