"""Arithmetic on each element, with NumPy's broadcasting."""

from __future__ import annotations

from functools import reduce

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import (
    FLOAT,
    INT,
    STRING,
    attr,
    operand,
    optional_attr,
    result,
    variadic_operand,
)
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import assume, differ
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Spec, broadcast, mapped, same_dtype
from ge_mlir.tensors.symbolic import Dim, exact_quotient, is_size, larger, smaller


class Unary(GeOp):
    """An element-wise op with one operand, and a result of the same type."""

    kind = FusionKind.ELEMENTWISE

    x = operand(DTypes.NUMBER)
    y = result()

    def on_dims(self, x: Dim) -> Dim | None:
        """The op on an integer that may be a symbol, so that shapes can be computed."""
        return None

    def infer(self, x: Spec) -> Spec:
        return mapped(self.on_dims, x.with_shape(x.shape), x)


class FloatUnary(Unary):
    x = operand(DTypes.FLOAT)


class Binary(GeOp):
    """An element-wise op with two operands of one type, broadcast against each other."""

    kind = FusionKind.BROADCAST

    x1 = operand(DTypes.NUMBER)
    x2 = operand(DTypes.NUMBER)
    y = result()

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        """The op on integers that may be symbols, so that shapes can be computed."""
        return None

    def infer(self, x1: Spec, x2: Spec) -> Spec:
        return mapped(self.on_dims, Spec(same_dtype(x1, x2), broadcast(x1.shape, x2.shape)), x1, x2)


def check_input_count(declared: int | None, found: int) -> None:
    """Check a variadic port against the attribute `N`, which is optional."""
    require(found, "at least 1 input", 0)
    require(declared in (None, found), f"'N' to be the number of inputs, {found}", declared)


def _check_divisor(x1: Array, x2: Array) -> None:
    if x2.dtype.kind != "f" and np.broadcast(x1, x2).size and not x2.all():
        raise GeError("divides an integer by zero")


class Add(Binary):
    """x1 + x2."""

    name = "ge.Add"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim:
        return x1 + x2

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 + x2


class AddV2(Add):
    """The same as Add."""

    name = "ge.AddV2"


class Sub(Binary):
    """x1 - x2."""

    name = "ge.Sub"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim:
        return x1 - x2

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 - x2


class Mul(Binary):
    """x1 * x2."""

    name = "ge.Mul"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim:
        return x1 * x2

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return x1 * x2


class FusedMulAdd(GeOp):
    """x1 * x2 + x3, rounded once where the processor can. All three broadcast."""

    name = "ge.FusedMulAdd"
    extension = True
    kind = FusionKind.BROADCAST

    x1 = operand(DTypes.FLOAT)
    x2 = operand(DTypes.FLOAT)
    x3 = operand(DTypes.FLOAT)
    y = result()

    def infer(self, x1: Spec, x2: Spec, x3: Spec) -> Spec:
        return Spec(same_dtype(x1, x2, x3), broadcast(x1.shape, x2.shape, x3.shape))

    def evaluate(self, x1: Array, x2: Array, x3: Array) -> Array:
        return (x1.astype(np.float64) * x2 + x3).astype(x1.dtype)


class Div(Binary):
    """x1 / x2. Integers round towards zero, and dividing one by zero is an error."""

    name = "ge.Div"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        assume(x2, "differ from", 0)
        return x1 // x2 if is_size(x1) and is_size(x2) and x2 != 0 else exact_quotient(x1, x2)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        _check_divisor(x1, x2)
        return x1 / x2 if x1.dtype.kind == "f" else (x1 - np.fmod(x1, x2)) // x2


class RealDiv(Div):
    """The same as Div."""

    name = "ge.RealDiv"


class FloorDiv(Binary):
    """x1 / x2, rounded down. Dividing an integer by zero is an error."""

    name = "ge.FloorDiv"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        assume(x2, "differ from", 0)
        return None if x2 == 0 else x1 // x2

    def evaluate(self, x1: Array, x2: Array) -> Array:
        _check_divisor(x1, x2)
        return np.floor(x1 / x2) if x1.dtype.kind == "f" else x1 // x2


class FloorMod(Binary):
    """The remainder of x1 / x2 that has the sign of x2."""

    name = "ge.FloorMod"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        assume(x2, "differ from", 0)
        return None if x2 == 0 else x1 % x2

    def evaluate(self, x1: Array, x2: Array) -> Array:
        _check_divisor(x1, x2)
        return np.mod(x1, x2)


class Mod(Binary):
    """The remainder of x1 / x2 that has the sign of x1."""

    name = "ge.Mod"

    def evaluate(self, x1: Array, x2: Array) -> Array:
        _check_divisor(x1, x2)
        return np.fmod(x1, x2)


class Pow(Binary):
    """x1 to the power of x2, which may have another element type. The result has that of x1."""

    name = "ge.Pow"

    def infer(self, x1: Spec, x2: Spec) -> Spec:
        return x1.with_shape(broadcast(x1.shape, x2.shape))

    def evaluate(self, x1: Array, x2: Array) -> Array:
        if "f" in (x1.dtype.kind, x2.dtype.kind):
            # NumPy takes a lone exponent of 0.5 for a square root, which keeps these two signs.
            is_root = (x2 == 0.5) & ((x1 == 0) | (x1 == -np.inf))
            return np.power(np.where(is_root, abs(x1), x1) if is_root.any() else x1, x2)
        if ((x1 == 0) & (x2 < 0)).any():
            raise GeError("divides an integer by zero")
        times = x2 if x2.dtype.kind == "u" else np.abs(x2.astype(np.int64))
        power = np.power(x1.astype(np.uint64), times.astype(np.uint64))
        return np.where((x2 < 0) & (np.abs(x1) != 1), 0, power)


class Maximum(Binary):
    """The larger of x1 and x2; NaN if either is."""

    name = "ge.Maximum"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        return larger(x1, x2)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return np.maximum(x1, x2)


class Minimum(Binary):
    """The smaller of x1 and x2; NaN if either is."""

    name = "ge.Minimum"

    def on_dims(self, x1: Dim, x2: Dim) -> Dim | None:
        return smaller(x1, x2)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        return np.minimum(x1, x2)


class Adds(Unary):
    """x + value. On integers, computed as floats and rounded towards zero."""

    name = "ge.Adds"

    value = attr(FLOAT)

    def evaluate(self, x: Array) -> Array:
        return x + self.value


class Muls(Unary):
    """x * value. On integers, computed as floats and rounded towards zero."""

    name = "ge.Muls"

    value = attr(FLOAT)

    def evaluate(self, x: Array) -> Array:
        return x * self.value


class Variadic(GeOp):
    """An element-wise op with any number of operands of one type, which broadcast."""

    kind = FusionKind.BROADCAST

    x = variadic_operand(DTypes.NUMBER)
    y = result()
    N = optional_attr(INT)

    def infer(self, x: tuple[Spec, ...]) -> Spec:
        check_input_count(self.N, len(x))
        return Spec(same_dtype(*x), broadcast(*(spec.shape for spec in x)))


class AccumulateNV2(Variadic):
    """The sum of all inputs, from the first to the last."""

    name = "ge.AccumulateNV2"

    def evaluate(self, x: tuple[Array, ...]) -> Array:
        return reduce(np.add, x)


class AddN(AccumulateNV2):
    """The same as AccumulateNV2."""

    name = "ge.AddN"


class MeanN(Variadic):
    """The sum of all inputs, divided by their number."""

    name = "ge.MeanN"
    extension = True

    x = variadic_operand(DTypes.FLOAT)

    def evaluate(self, x: tuple[Array, ...]) -> Array:
        return reduce(np.add, x) / len(x)


class ClipByValue(GeOp):
    """min(max(x, clip_value_min), clip_value_max)."""

    name = "ge.ClipByValue"
    kind = FusionKind.BROADCAST

    x = operand(DTypes.NUMBER)
    clip_value_min = operand(DTypes.NUMBER)
    clip_value_max = operand(DTypes.NUMBER)
    y = result()

    def infer(self, *operands: Spec) -> Spec:
        return Spec(same_dtype(*operands), broadcast(*(spec.shape for spec in operands)))

    def evaluate(self, x: Array, low: Array, high: Array) -> Array:
        return np.minimum(np.maximum(x, low), high)


class BiasAdd(GeOp):
    """x plus one bias per channel. NCHW puts the channels second and NHWC last, at any rank."""

    name = "ge.BiasAdd"
    kind = FusionKind.BROADCAST

    x = operand(DTypes.NUMBER)
    bias = operand(DTypes.NUMBER)
    y = result()
    data_format = attr(STRING, "NHWC", choices=("NCHW", "NHWC", "NCDHW", "NDHWC"))

    @property
    def axis(self) -> int:
        return 1 if self.data_format[1] == "C" else -1

    def infer(self, x: Spec, bias: Spec) -> Spec:
        (size,) = bias.dims(1, "bias")
        if x.shape is not None:
            require(len(x.shape) > self.axis + (self.axis < 0), "'x' to have a channel axis", x)
            channels = x.shape[self.axis]
            require(not differ(size, channels), f"a bias of {channels} elements", bias)
        return Spec(same_dtype(x, bias), x.shape)

    def evaluate(self, x: Array, bias: Array) -> Array:
        return np.moveaxis(np.moveaxis(x, self.axis, -1) + bias, -1, self.axis)
