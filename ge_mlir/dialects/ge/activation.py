"""Activation functions."""

from __future__ import annotations

from math import pi, sqrt

from ge_mlir.dialects.ge.base import FusionKind, GeOp, spec_of
from ge_mlir.dialects.ge.elementwise import FloatUnary, Unary
from ge_mlir.dialects.ge.fields import BOOL, FLOAT, INT, INTS, STRING, attr, operand, result
from ge_mlir.dialects.ge.functions import erf
from ge_mlir.dialects.ge.reduction import log_of_sum
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Spec, broadcast, normal_axes, same_dtype


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


class Relu(Unary):
    """max(x, 0). NaN stays NaN."""

    name = "ge.Relu"

    def evaluate(self, x: Array) -> Array:
        return np.maximum(x, 0)


class Relu6(Unary):
    """min(max(x, 0), 6)."""

    name = "ge.Relu6"

    def evaluate(self, x: Array) -> Array:
        return np.clip(x, 0, 6)


class LeakyRelu(FloatUnary):
    """x * negative_slope where x is negative, and x elsewhere."""

    name = "ge.LeakyRelu"

    negative_slope = attr(FLOAT, 0.0)

    def evaluate(self, x: Array) -> Array:
        return np.where(x < 0, x * self.negative_slope, x)


class ThresholdedRelu(FloatUnary):
    """x where it is above alpha, and 0 elsewhere."""

    name = "ge.ThresholdedRelu"

    alpha = attr(FLOAT, 1.0)

    def evaluate(self, x: Array) -> Array:
        return np.where(x > self.alpha, x, 0)


class Elu(FloatUnary):
    """scale * (x where it is positive, and alpha * (exp(input_scale * x) - 1) elsewhere)."""

    name = "ge.Elu"

    alpha = attr(FLOAT, 1.0)
    scale = attr(FLOAT, 1.0)
    input_scale = attr(FLOAT, 1.0)

    def evaluate(self, x: Array) -> Array:
        return self.scale * np.where(x > 0, x, self.alpha * np.expm1(x * self.input_scale))


class Celu(FloatUnary):
    """alpha1 * (exp(x / alpha2) - 1) where x is negative, and alpha3 * x elsewhere."""

    name = "ge.Celu"

    alpha1 = attr(FLOAT, 1.0)
    alpha2 = attr(FLOAT, 1.0)
    alpha3 = attr(FLOAT, 1.0)

    def evaluate(self, x: Array) -> Array:
        return np.where(x < 0, self.alpha1 * np.expm1(x / self.alpha2), self.alpha3 * x)


class Sigmoid(FloatUnary):
    """1 / (1 + exp(-x))."""

    name = "ge.Sigmoid"

    def evaluate(self, x: Array) -> Array:
        return _sigmoid(x)


class HardSwish(FloatUnary):
    """x * min(max(x / 6 + 0.5, 0), 1)."""

    name = "ge.HardSwish"

    def evaluate(self, x: Array) -> Array:
        return x * np.clip(x / 6 + 0.5, 0, 1)


class Swish(FloatUnary):
    """x * sigmoid(scale * x)."""

    name = "ge.Swish"

    scale = attr(FLOAT, 1.0)

    def evaluate(self, x: Array) -> Array:
        return x * _sigmoid(x * self.scale)


class Softplus(FloatUnary):
    """log(1 + exp(x))."""

    name = "ge.Softplus"

    def evaluate(self, x: Array) -> Array:
        return _softplus(x)


class Softsign(FloatUnary):
    """x / (1 + abs(x))."""

    name = "ge.Softsign"

    def evaluate(self, x: Array) -> Array:
        return x / (1 + np.abs(x))


class Mish(FloatUnary):
    """x * tanh(softplus(x))."""

    name = "ge.Mish"

    def evaluate(self, x: Array) -> Array:
        return x * np.tanh(_softplus(x))


class FastGelu(FloatUnary):
    """x * sigmoid(1.702 * x)."""

    name = "ge.FastGelu"

    def evaluate(self, x: Array) -> Array:
        return x * _sigmoid(x * 1.702)


class HardSigmoid(GeOp):
    """min(max(alpha * x + beta, 0), 1)."""

    name = "ge.HardSigmoid"
    kind = FusionKind.ELEMENTWISE

    input_x = operand(DTypes.FLOAT)
    output_y = result()
    alpha = attr(FLOAT, 0.16666666)
    beta = attr(FLOAT, 0.5)

    def infer(self, x: Spec) -> Spec:
        return x

    def evaluate(self, x: Array) -> Array:
        return np.clip(x * self.alpha + self.beta, 0, 1)


class GeluLike(FloatUnary):
    @property
    def uses_tanh(self) -> bool:
        return True

    def evaluate(self, x: Array) -> Array:
        x = x.astype(np.float64)  # the sums with 1 cancel in the negative tail
        if self.uses_tanh:
            return 0.5 * x * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))
        return 0.5 * x * (1 + erf(x / sqrt(2)))


class Gelu(GeluLike):
    """x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x³)))."""

    name = "ge.Gelu"


class GeluV2(GeluLike):
    """x / 2 * (1 + erf(x / sqrt(2))), or the same as Gelu if `approximate` is "tanh"."""

    name = "ge.GeluV2"

    approximate = attr(STRING, "none", choices=("none", "tanh"))

    @property
    def uses_tanh(self) -> bool:
        return self.approximate == "tanh"


class PRelu(GeOp):
    """x * weight where x is negative, and x elsewhere.

    `weight` is broadcast to x, except that a vector holds one value per channel, on axis 1. Unless
    `per_channel`, a vector that fits the last axis lies along that, as in ONNX.
    """

    name = "ge.PRelu"
    kind = FusionKind.BROADCAST

    x = operand(DTypes.NUMBER)
    weight = operand(DTypes.NUMBER)
    y = result()
    per_channel = attr(BOOL, True, extension=True, stated=True)

    def aligned(self, x: Spec, weight: Spec) -> Spec:
        """The weight in the shape in which NumPy's broadcasting applies."""
        if x.shape is None or weight.shape is None or len(weight.shape) != 1 or len(x.shape) < 3:
            return weight
        (size,) = weight.shape
        is_per_channel = size != 1 and (self.per_channel or differ(size, x.shape[-1]))
        return weight.reshaped((size, *[1] * (len(x.shape) - 2))) if is_per_channel else weight

    @property
    def aligned_weight(self) -> Spec:
        return self.aligned(spec_of(self.x), spec_of(self.weight))

    @property
    def is_aligned(self) -> bool:
        """Whether NumPy's broadcasting applies to the weight as it is."""
        return self.aligned_weight.rank == spec_of(self.weight).rank

    def infer(self, x: Spec, weight: Spec) -> Spec:
        spec = Spec(same_dtype(x, weight), broadcast(x.shape, self.aligned(x, weight).shape))
        require(spec.agrees_with(x), f"a weight that broadcasts to {x}", weight)
        return x.with_shape(x.shape)

    def evaluate(self, x: Array, weight: Array) -> Array:
        shape = self.aligned(Spec.of_array(x), Spec.of_array(weight)).static_shape
        return np.where(x < 0, x * weight.reshape(shape), x)


class SoftmaxLike(GeOp):
    """A function of each row, where a row spans all of `axes` together."""

    kind = FusionKind.REDUCTION

    axes = attr(INTS, (-1,))

    @property
    def row_axes(self) -> tuple[int, ...] | None:
        """`axes` counted from the front and in order, if the rank is known."""
        rank = spec_of(self.operands[0]).rank
        return None if rank is None else tuple(sorted(normal_axes(self.axes, rank)))

    def infer(self, x: Spec) -> Spec:
        require(self.axes, "at least 1 axis", "none")
        if x.shape is not None:
            normal_axes(self.axes, len(x.shape))
        return x

    def _below_maximum(self, x: Array) -> Array:
        return x - x.max(self.axes, keepdims=True, initial=-np.inf)


class SoftmaxV2(SoftmaxLike):
    """exp(x), divided by its sum over all of `axes` together."""

    name = "ge.SoftmaxV2"

    x = operand(DTypes.FLOAT)
    y = result()
    half_to_float = attr(BOOL, False)

    def infer(self, x: Spec) -> Spec:
        widens = self.half_to_float and x.dtype is DType.F16
        return Spec(DType.F32 if widens else x.dtype, super().infer(x).shape)

    def evaluate(self, x: Array) -> Array:
        powers = np.exp(self._below_maximum(x))
        return powers / powers.sum(self.axes, keepdims=True)


class LogSoftmaxV2(SoftmaxLike):
    """The logarithm of SoftmaxV2."""

    name = "ge.LogSoftmaxV2"

    logits = operand(DTypes.FLOAT)
    logsoftmax = result()

    def evaluate(self, x: Array) -> Array:
        shifted = self._below_maximum(x)
        return shifted - log_of_sum(np.exp(shifted), self.axes)


class Hardmax(SoftmaxLike):
    """1 at the first maximum over all of `axes` together, and 0 elsewhere."""

    name = "ge.Hardmax"
    extension = True

    x = operand(DTypes.FLOAT)
    y = result()

    def evaluate(self, x: Array) -> Array:
        if not x.size:
            return x
        axes, last = sorted(normal_axes(self.axes, x.ndim)), range(-len(self.axes), 0)
        moved = np.moveaxis(x, axes, last)
        rows = moved.reshape(*moved.shape[: last[0]], -1)
        hot = np.arange(rows.shape[-1]) == rows.argmax(-1, keepdims=True)
        return np.moveaxis(hot.reshape(moved.shape), last, axes)


class HardMax(GeOp):
    """Hardmax along one axis."""

    name = "ge.HardMax"
    kind = FusionKind.REDUCTION

    x = operand(DTypes.FLOAT)
    y = result()
    axis = attr(INT, -1)

    def infer(self, x: Spec) -> Spec:
        if x.shape is not None:
            normal_axes([self.axis], len(x.shape))
        return x

    def evaluate(self, x: Array) -> Array:
        positions: Array = np.indices(x.shape, sparse=True)[self.axis]
        return positions == x.argmax(self.axis, keepdims=True) if x.size else x
