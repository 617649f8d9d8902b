"""Arithmetic on each element, with NumPy's broadcasting."""

from __future__ import annotations

from functools import reduce

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import (
    FLOAT,
    INT,
    attr,
    operand,
    optional_attr,
    result,
    variadic_operand,
)
from ge_mlir.support.dtypes import DTypes
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.shapes import Spec, broadcast, same_dtype


class Unary(GeOp):
    """One operand, and a result of the same type."""

    kind = FusionKind.ELEMENTWISE

    x = operand(DTypes.NUMBER)
    y = result()

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(x.shape)


class FloatUnary(Unary):
    x = operand(DTypes.FLOAT)


class Binary(GeOp):
    """Two operands of one element type, broadcast against each other."""

    kind = FusionKind.BROADCAST

    x1 = operand(DTypes.NUMBER)
    x2 = operand(DTypes.NUMBER)
    y = result()

    def infer(self, x1: Spec, x2: Spec) -> Spec:
        return Spec(same_dtype(x1, x2), broadcast(x1.shape, x2.shape))


def check_input_count(declared: int | None, found: int) -> None:
    """Check a variadic port against the attribute `N`, which is optional."""
    require(found, "at least 1 input", 0)
    require(declared in (None, found), f"'N' to be the number of inputs, {found}", declared)


class Add(Binary):
    """x1 + x2."""

    name = "ge.Add"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 + x2


class Sub(Binary):
    """x1 - x2."""

    name = "ge.Sub"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 - x2


class Mul(Binary):
    """x1 * x2."""

    name = "ge.Mul"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 * x2


class Div(Binary):
    """x1 / x2. Integers round towards zero, and dividing one by zero is an error."""

    name = "ge.Div"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        if x1.dtype.kind == "f":
            return x1 / x2
        if np.broadcast(x1, x2).size and not x2.all():
            raise GeError("divides an integer by zero")
        return (x1 - np.fmod(x1, x2)) // x2


class Maximum(Binary):
    """The larger of x1 and x2; NaN if either is."""

    name = "ge.Maximum"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return np.maximum(x1, x2)


class Minimum(Binary):
    """The smaller of x1 and x2; NaN if either is."""

    name = "ge.Minimum"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return np.minimum(x1, x2)


class Muls(Unary):
    """x * value."""

    name = "ge.Muls"

    value = attr(FLOAT)

    def evaluate(self, x: Array) -> Array:
        return x * self.value


class AccumulateNV2(GeOp):
    """The sum of all inputs, from the first to the last."""

    name = "ge.AccumulateNV2"
    kind = FusionKind.BROADCAST

    x = variadic_operand(DTypes.NUMBER)
    y = result()
    N = optional_attr(INT)

    def infer(self, x: tuple[Spec, ...]) -> Spec:
        check_input_count(self.N, len(x))
        return Spec(same_dtype(*x), broadcast(*(spec.shape for spec in x)))

    def evaluate(self, x: tuple[Array, ...]) -> Array:
        return reduce(np.add, x)
