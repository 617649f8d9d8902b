"""Activation functions."""

from __future__ import annotations

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.elementwise import FloatUnary, Unary
from ge_mlir.dialects.ge.fields import BOOL, FLOAT, INTS, attr, operand, result
from ge_mlir.support.dtypes import DType, DTypes
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.shapes import Spec, normal_axes


class Relu(Unary):
    """max(x, 0). NaN stays NaN."""

    name = "ge.Relu"

    def evaluate(self, x: Array) -> Array:
        return np.maximum(x, 0)


class LeakyRelu(FloatUnary):
    """x * negative_slope where x is negative, and x elsewhere."""

    name = "ge.LeakyRelu"

    negative_slope = attr(FLOAT, 0.0)

    def evaluate(self, x: Array) -> Array:
        return np.where(x < 0, x * self.negative_slope, x)


class Sigmoid(FloatUnary):
    """1 / (1 + exp(-x))."""

    name = "ge.Sigmoid"

    def evaluate(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))


class SoftmaxV2(GeOp):
    """exp(x), divided by its sum over all of `axes` together."""

    name = "ge.SoftmaxV2"
    kind = FusionKind.REDUCTION

    x = operand(DTypes.FLOAT)
    y = result()
    axes = attr(INTS, (-1,))
    half_to_float = attr(BOOL, False)

    def infer(self, x: Spec) -> Spec:
        require(self.axes, "at least 1 axis", "none")
        if x.shape is not None:
            normal_axes(self.axes, len(x.shape))
        return Spec(DType.F32 if self.half_to_float and x.dtype is DType.F16 else x.dtype, x.shape)

    def evaluate(self, x: Array) -> Array:
        powers = np.exp(x - x.max(self.axes, keepdims=True, initial=-np.inf))
        return powers / powers.sum(self.axes, keepdims=True)
