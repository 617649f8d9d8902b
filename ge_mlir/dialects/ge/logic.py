"""Comparisons, logic, selection and conversion."""

from __future__ import annotations

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.elementwise import Binary, Unary
from ge_mlir.dialects.ge.fields import BOOL, DTYPE, attr, operand, result
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Spec, broadcast, mapped, same_dtype
from ge_mlir.tensors.symbolic import Dim, at_least


def _is_at_least(a: Dim, b: Dim) -> int | None:
    return 1 if at_least(a, b) else 0 if at_least(b, a + 1) else None


def _is_equal(a: Dim, b: Dim, yes: int = 1) -> int | None:
    return yes if a == b else 1 - yes if at_least(a, b + 1) or at_least(b, a + 1) else None


class Comparison(Binary):
    """An element-wise op with two operands of one type, and a boolean result."""

    def infer(self, x1: Spec, x2: Spec) -> Spec:
        same_dtype(x1, x2)
        return mapped(self.on_dims, Spec(DType.BOOL, broadcast(x1.shape, x2.shape)), x1, x2)


class _Equality(Comparison):
    x1 = operand()
    x2 = operand()


class _Logical(Binary):
    x1 = operand(DTypes.BOOL)
    x2 = operand(DTypes.BOOL)


class _Bitwise(Binary):
    x1 = operand(DTypes.INTEGER)
    x2 = operand(DTypes.INTEGER)


class _FloatTest(Unary):
    x = operand(DTypes.FLOAT)

    def infer(self, x: Spec) -> Spec:
        return Spec(DType.BOOL, x.shape)


class Equal(_Equality):
    """x1 == x2."""

    name = "ge.Equal"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        return _is_equal(x1, x2)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 == x2


class NotEqual(_Equality):
    """x1 != x2."""

    name = "ge.NotEqual"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        return _is_equal(x1, x2, yes=0)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 != x2


class Greater(Comparison):
    """x1 > x2."""

    name = "ge.Greater"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        return _is_at_least(x1, x2 + 1)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 > x2


class GreaterEqual(Comparison):
    """x1 >= x2."""

    name = "ge.GreaterEqual"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        return _is_at_least(x1, x2)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 >= x2


class Less(Comparison):
    """x1 < x2."""

    name = "ge.Less"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        return _is_at_least(x2, x1 + 1)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 < x2


class LessEqual(Comparison):
    """x1 <= x2."""

    name = "ge.LessEqual"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        return _is_at_least(x2, x1)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 <= x2


class LogicalAnd(_Logical):
    """x1 and x2."""

    name = "ge.LogicalAnd"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        return x1 * x2

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 & x2


class LogicalOr(_Logical):
    """x1 or x2."""

    name = "ge.LogicalOr"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        return x1 + x2 - x1 * x2

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 | x2


class LogicalXor(_Logical):
    """Whether exactly one of x1 and x2 is true."""

    name = "ge.LogicalXor"
    extension = True

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 ^ x2


class LogicalNot(Unary):
    """not x."""

    name = "ge.LogicalNot"

    x = operand(DTypes.BOOL)

    def on_dims(self, x: Dim) -> Dim:
        return 1 - x

    def evaluate(self, x: Array) -> Array:
        return ~x


class BitwiseAnd(_Bitwise):
    """The bitwise and of x1 and x2."""

    name = "ge.BitwiseAnd"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 & x2


class BitwiseOr(_Bitwise):
    """The bitwise or of x1 and x2."""

    name = "ge.BitwiseOr"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 | x2


class BitwiseXor(_Bitwise):
    """The bitwise exclusive or of x1 and x2."""

    name = "ge.BitwiseXor"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 ^ x2


class _Shift(Binary):
    x1 = operand(DTypes.INTEGER).called("x")
    x2 = operand(DTypes.INTEGER).called("y")
    y = result().called("z")


class LeftShift(_Shift):
    """x << y. A shift that is negative or too wide shifts every bit out.

    In Python its ports are `x1`, `x2` and `y`, like those of any binary op.
    """

    name = "ge.LeftShift"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 << x2


class RightShift(_Shift):
    """x >> y, keeping the sign, and otherwise like LeftShift."""

    name = "ge.RightShift"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 >> x2


class Invert(Unary):
    """x with every bit flipped."""

    name = "ge.Invert"

    x = operand(DTypes.INTEGER)

    def evaluate(self, x: Array) -> Array:
        return ~x


class IsNan(_FloatTest):
    """Whether x is NaN."""

    name = "ge.IsNan"

    def evaluate(self, x: Array) -> Array:
        return np.isnan(x)


class IsInf(_FloatTest):
    """Whether x is an infinity of a sign that the attributes ask for."""

    name = "ge.IsInf"
    reads_rounded = True

    detect_negative = attr(BOOL, True, extension=True)
    detect_positive = attr(BOOL, True, extension=True)

    def evaluate(self, x: Array) -> Array:
        return np.isposinf(x) & self.detect_positive | np.isneginf(x) & self.detect_negative


def _selected(condition: Spec, then: Spec, otherwise: Spec) -> Spec:
    def choose(flag: Dim, a: Dim, b: Dim) -> Dim | None:
        return a if flag == 1 or a == b else b if flag == 0 else None

    shape = broadcast(condition.shape, then.shape, otherwise.shape)
    return mapped(choose, Spec(same_dtype(then, otherwise), shape), condition, then, otherwise)


class SelectV2(GeOp):
    """`then` where the condition holds and `else` elsewhere; all three broadcast."""

    name = "ge.SelectV2"
    kind = FusionKind.BROADCAST

    condition = operand(DTypes.BOOL)
    then = operand()
    else_ = operand()
    result = result()

    def infer(self, condition: Spec, then: Spec, otherwise: Spec) -> Spec:
        return _selected(condition, then, otherwise)

    def evaluate(self, condition: Array, then: Array, otherwise: Array) -> Array:
        return np.where(condition, then, otherwise)


class Select(GeOp):
    """x1 where the condition holds and x2 elsewhere. The condition covers their leading axes."""

    name = "ge.Select"
    kind = FusionKind.BROADCAST

    condition = operand(DTypes.BOOL)
    x1 = operand()
    x2 = operand()
    y = result()

    def infer(self, condition: Spec, x1: Spec, x2: Spec) -> Spec:
        require(x1.agrees_with(x2), "'x1' and 'x2' of one type", f"{x1} and {x2}")
        spec = x1.refined_by(x2)
        if spec.shape is not None:
            leading = condition.with_shape(spec.shape[: condition.rank])
            require(condition.agrees_with(leading), f"a condition of type {leading}", condition)
        return spec.with_shape(spec.shape)

    def evaluate(self, condition: Array, x1: Array, x2: Array) -> Array:
        return np.where(condition.T, x1.T, x2.T).T


class MaskedFill(GeOp):
    """`value` where the mask holds and x elsewhere; all three broadcast."""

    name = "ge.MaskedFill"
    kind = FusionKind.BROADCAST

    x = operand()
    mask = operand(DTypes.BOOL)
    value = operand()
    y = result()

    def infer(self, x: Spec, mask: Spec, value: Spec) -> Spec:
        return _selected(mask, value, x)

    def evaluate(self, x: Array, mask: Array, value: Array) -> Array:
        return np.where(mask, value, x)


class Cast(Unary):
    """x in another element type. Floats round towards zero to become integers."""

    name = "ge.Cast"

    x = operand()
    dst_type = attr(DTYPE)

    @property
    def target(self) -> DType:
        return DType.of_ge_code(self.dst_type)

    def on_dims(self, x: Dim) -> Dim | None:
        return _is_equal(x, 0, yes=0) if self.target is DType.BOOL else x

    def infer(self, x: Spec) -> Spec:
        return mapped(self.on_dims, Spec(self.target, x.shape), x)

    def evaluate(self, x: Array) -> Array:
        return x
