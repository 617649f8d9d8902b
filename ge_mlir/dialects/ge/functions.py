"""Mathematical functions of each element."""

from __future__ import annotations

import math

from ge_mlir.dialects.ge.elementwise import FloatUnary, Unary
from ge_mlir.dialects.ge.fields import FLOAT, INT, attr
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import Dim, is_size


def erf(x: Array) -> Array:
    """The error function of each element, which NumPy lacks."""
    return np.fromiter(map(math.erf, np.ravel(x).data), x.dtype, x.size).reshape(x.shape)


class _WithBase(FloatUnary):
    base = attr(FLOAT, -1.0)
    scale = attr(FLOAT, 1.0)
    shift = attr(FLOAT, 0.0)

    @property
    def is_plain(self) -> bool:
        """Whether the attributes make no difference."""
        return (self.base, self.scale, self.shift) == (-1, 1, 0)

    @property
    def log_of_base(self) -> float:
        return 1.0 if self.base == -1 else math.log(self.base)

    def infer(self, x: Spec) -> Spec:
        require(self.base == -1 or self.base > 0, "a positive 'base', or -1 for e", self.base)
        return super().infer(x)


class Exp(_WithBase):
    """base ** (scale * x + shift); a base of -1 stands for e."""

    name = "ge.Exp"

    def evaluate(self, x: Array) -> Array:
        return np.exp((x * self.scale + self.shift) * self.log_of_base)


class Log(_WithBase):
    """The logarithm of scale * x + shift; a base of -1 stands for e."""

    name = "ge.Log"

    def evaluate(self, x: Array) -> Array:
        return np.log(x * self.scale + self.shift) / self.log_of_base


class Neg(Unary):
    """-x."""

    name = "ge.Neg"

    def on_dims(self, x: Dim) -> Dim:
        return -x

    def evaluate(self, x: Array) -> Array:
        return np.negative(x)


class Abs(Unary):
    """The absolute value."""

    name = "ge.Abs"

    def on_dims(self, x: Dim) -> Dim | None:
        return x if is_size(x) else -x if is_size(-x) else None

    def evaluate(self, x: Array) -> Array:
        return np.abs(x)


class Sign(Unary):
    """-1, 0 or 1. NaN stays NaN."""

    name = "ge.Sign"

    def evaluate(self, x: Array) -> Array:
        return np.sign(x)


class Square(Unary):
    """x * x."""

    name = "ge.Square"

    def evaluate(self, x: Array) -> Array:
        return x * x


class Sqrt(FloatUnary):
    """The square root."""

    name = "ge.Sqrt"

    def evaluate(self, x: Array) -> Array:
        return np.sqrt(x)


class Rsqrt(FloatUnary):
    """1 / sqrt(x)."""

    name = "ge.Rsqrt"

    def evaluate(self, x: Array) -> Array:
        return 1 / np.sqrt(x)


class Reciprocal(FloatUnary):
    """1 / x."""

    name = "ge.Reciprocal"

    def evaluate(self, x: Array) -> Array:
        return 1 / x


class Erf(FloatUnary):
    """The error function."""

    name = "ge.Erf"

    def evaluate(self, x: Array) -> Array:
        return erf(x)


class Expm1(FloatUnary):
    """exp(x) - 1, accurate near 0."""

    name = "ge.Expm1"

    def evaluate(self, x: Array) -> Array:
        return np.expm1(x)


class Log1p(FloatUnary):
    """log(1 + x), accurate near 0."""

    name = "ge.Log1p"

    def evaluate(self, x: Array) -> Array:
        return np.log1p(x)


class Floor(FloatUnary):
    """x rounded down."""

    name = "ge.Floor"

    def evaluate(self, x: Array) -> Array:
        return np.floor(x)


class Ceil(FloatUnary):
    """x rounded up."""

    name = "ge.Ceil"

    def evaluate(self, x: Array) -> Array:
        return np.ceil(x)


class Round(FloatUnary):
    """The nearest whole number; halves go to the even one."""

    name = "ge.Round"

    decimals = attr(INT, 0, choices=(0,))

    def evaluate(self, x: Array) -> Array:
        return np.rint(x)


class Sin(FloatUnary):
    """The sine."""

    name = "ge.Sin"

    def evaluate(self, x: Array) -> Array:
        return np.sin(x)


class Cos(FloatUnary):
    """The cosine."""

    name = "ge.Cos"

    def evaluate(self, x: Array) -> Array:
        return np.cos(x)


class Tan(FloatUnary):
    """The tangent."""

    name = "ge.Tan"

    def evaluate(self, x: Array) -> Array:
        return np.tan(x)


class Asin(FloatUnary):
    """The inverse sine."""

    name = "ge.Asin"

    def evaluate(self, x: Array) -> Array:
        return np.arcsin(x)


class Acos(FloatUnary):
    """The inverse cosine."""

    name = "ge.Acos"

    def evaluate(self, x: Array) -> Array:
        return np.arccos(x)


class Atan(FloatUnary):
    """The inverse tangent."""

    name = "ge.Atan"

    def evaluate(self, x: Array) -> Array:
        return np.arctan(x)


class Sinh(FloatUnary):
    """The hyperbolic sine."""

    name = "ge.Sinh"

    def evaluate(self, x: Array) -> Array:
        return np.sinh(x)


class Cosh(FloatUnary):
    """The hyperbolic cosine."""

    name = "ge.Cosh"

    def evaluate(self, x: Array) -> Array:
        return np.cosh(x)


class Tanh(FloatUnary):
    """The hyperbolic tangent."""

    name = "ge.Tanh"

    def evaluate(self, x: Array) -> Array:
        return np.tanh(x)


class Asinh(FloatUnary):
    """The inverse hyperbolic sine."""

    name = "ge.Asinh"

    def evaluate(self, x: Array) -> Array:
        return np.arcsinh(x)


class Acosh(FloatUnary):
    """The inverse hyperbolic cosine."""

    name = "ge.Acosh"

    def evaluate(self, x: Array) -> Array:
        return np.arccosh(x)


class Atanh(FloatUnary):
    """The inverse hyperbolic tangent."""

    name = "ge.Atanh"

    def evaluate(self, x: Array) -> Array:
        return np.arctanh(x)
