"""Element-wise arithmetic, comparison and logic."""

from __future__ import annotations

import math
from functools import partial

from ge_mlir.building.values import (
    Operand,
    Tracer,
    binary,
    converted,
    division_operands,
    equal,
    folded,
    lifted,
    op,
    promoted,
    result_type,
    unary,
    where,
)
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.moves import reshaped
from ge_mlir.formats.torch.table import ResultLayout, Unsupported, rule
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

_ON_FLOATS: dict[str, type[ge.GeOp]] = {
    "acos arccos": ge.Acos,
    "acosh arccosh": ge.Acosh,
    "asin arcsin": ge.Asin,
    "asinh arcsinh": ge.Asinh,
    "atan arctan": ge.Atan,
    "atanh arctanh": ge.Atanh,
    "cos": ge.Cos,
    "cosh": ge.Cosh,
    "erf": ge.Erf,
    "exp": ge.Exp,
    "expm1": ge.Expm1,
    "log": ge.Log,
    "log1p": ge.Log1p,
    "reciprocal": ge.Reciprocal,
    "rsqrt": ge.Rsqrt,
    "sigmoid": ge.Sigmoid,
    "sin": ge.Sin,
    "sinh": ge.Sinh,
    "sqrt": ge.Sqrt,
    "tan": ge.Tan,
    "tanh": ge.Tanh,
}
_BINARY: dict[str, type[ge.GeOp]] = {
    "mul multiply": ge.Mul,
    "fmod": ge.Mod,
    "maximum": ge.Maximum,
    "minimum": ge.Minimum,
    "eq": ge.Equal,
    "ne not_equal": ge.NotEqual,
    "lt less": ge.Less,
    "le less_equal": ge.LessEqual,
    "gt greater": ge.Greater,
    "ge greater_equal": ge.GreaterEqual,
    "bitwise_and __and__": ge.BitwiseAnd,
    "bitwise_or __or__": ge.BitwiseOr,
    "bitwise_xor __xor__": ge.BitwiseXor,
}
_LOGICAL = {"logical_and": ge.LogicalAnd, "logical_or": ge.LogicalOr, "logical_xor": ge.LogicalXor}


def _on_floats(names: str, cls: type[ge.GeOp]) -> None:
    @rule(names)
    def _(x: Tracer) -> Tracer:
        return unary(cls, x.floated())


def _binary(names: str, cls: type[ge.GeOp], dtype: DType | None = None) -> None:
    @rule(names)
    def _(x: Tracer, other: Operand) -> Tracer:
        return binary(cls, x, other, dtype)


def _rounding(name: str, cls: type[ge.GeOp]) -> None:
    @rule(name)
    def _(x: Tracer) -> Tracer:
        return unary(cls, x) if x.dtype.is_float else x


def _shift(names: str, cls: type[ge.GeOp], scaling: type[ge.GeOp]) -> None:
    @rule(names)
    def _(x: Tracer, other: Tracer) -> Tracer:
        dtype, count = result_type(x, other), other.known
        # Only ONNX's newest opsets shift signed integers.
        if other.rank == 0 and count in range(8 * dtype.size - 1) and dtype.is_integer:
            return binary(scaling, x, 1 << count, dtype)
        return binary(cls, x, other)


_shift("bitwise_left_shift __lshift__", ge.LeftShift, ge.Mul)
_shift("bitwise_right_shift __rshift__", ge.RightShift, ge.FloorDiv)
for _names, _cls in _ON_FLOATS.items():
    _on_floats(_names, _cls)
for _names, _cls in _BINARY.items():
    _binary(_names, _cls)
for _names, _cls in _LOGICAL.items():
    _binary(_names, _cls, DType.BOOL)
_rounding("floor", ge.Floor)
_rounding("ceil", ge.Ceil)


@rule("round")
def _round(x: Tracer, decimals: int = 0) -> Tracer:
    if not x.dtype.is_float:
        return x
    if decimals == 0:
        return op(ge.Round, x)
    scale, wide = 10.0 ** abs(decimals), x.widened()
    y = op(ge.Round, wide * scale) / scale if decimals > 0 else op(ge.Round, wide / scale) * scale
    return y.to(x.dtype)


@rule("trunc fix")
def _truncated(x: Tracer) -> Tracer:
    return where(x < 0, unary(ge.Ceil, x), unary(ge.Floor, x)) if x.dtype.is_float else x


@rule("remainder")
def _remainder(x: Tracer, other: Operand) -> Tracer:
    rest = binary(ge.FloorMod, x, other)
    if not rest.dtype.is_float:
        return rest
    # torch gives a zero the sign of x, and FloorMod that of the divisor.
    return where(binary(ge.NotEqual, rest, 0), rest, x.to(rest.dtype) * 0)


@rule("abs absolute")
def _abs(x: Tracer) -> Tracer:
    return x if x.dtype.is_unsigned else unary(ge.Abs, x)


@rule("neg negative")
def _neg(x: Tracer) -> Tracer:
    return 0 - x if x.dtype.is_unsigned else -x


@rule("sign sgn")
def _sign(x: Tracer) -> Tracer:
    # Not Sign, which keeps a NaN.
    return x if x.dtype is DType.BOOL else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@rule("square")
def _square(x: Tracer) -> Tracer:
    return op(ge.Square, x.to(result_type(x, 2)))


def _logarithm(name: str, base: float) -> None:
    @rule(name)
    def _(x: Tracer) -> Tracer:
        """The logarithm, exact at powers of the base, where a floor would show the last bit."""
        x = x.floated()
        y = op(ge.Log, x.to(DType.F64)) / math.log(base)
        if x.dtype is not DType.F64:
            return y.to(x.dtype)
        whole = op(ge.Round, y)
        return where(equal(base**whole, x) & (op(ge.Abs, y - whole) < 1e-12), whole, y)


_logarithm("log2", 2.0)
_logarithm("log10", 10.0)


@rule("exp2")
def _exp2(x: Tracer) -> Tracer:
    return 2.0 ** x.floated()


@rule("atan2 arctan2")
def atan2(y: Tracer, other: Tracer) -> Tracer:
    y, x = (each.floated() for each in promoted(y, other))
    # The reciprocal has the sign of a zero too.
    is_left, is_below = ((each < 0) | (1 / each < 0) for each in (x, y))
    is_diagonal = op(ge.IsInf, x) & op(ge.IsInf, y)
    slope = where(is_diagonal, op(ge.Sign, y) * op(ge.Sign, x), y / x)
    angle = op(ge.Atan, where(binary(ge.Equal, y, 0) & binary(ge.Equal, x, 0), y, slope))
    return where(is_left, where(is_below, angle - math.pi, angle + math.pi), angle)


@rule("fmax")
def _fmax(x: Tracer, other: Tracer) -> Tracer:
    return where(_isnan(x), other, where(_isnan(other), x, binary(ge.Maximum, x, other)))


@rule("fmin")
def _fmin(x: Tracer, other: Tracer) -> Tracer:
    return where(_isnan(x), other, where(_isnan(other), x, binary(ge.Minimum, x, other)))


@rule("isnan")
def _isnan(x: Tracer) -> Tracer:
    return op(ge.IsNan, x.floated())


@rule("isinf")
def _isinf(x: Tracer) -> Tracer:
    return op(ge.IsInf, x.floated())


@rule("logical_not")
def _logical_not(x: Tracer) -> Tracer:
    return ~x.to(DType.BOOL)


@rule("bitwise_not")
def _bitwise_not(x: Tracer) -> Tracer:
    return ~x


def scaled(x: Tracer, factor: Operand) -> Tracer:
    return x if folded(factor) == 1 else x * factor


def _with_alpha(cls: type[ge.GeOp], x: Tracer, other: Tracer, alpha: Operand = 1) -> Tracer:
    if folded(alpha) == 1:
        return binary(cls, x, other)
    x, other = promoted(x, other)
    wide, factor = x.widened(), lifted(x.builder, alpha).to(x.dtype)
    return binary(cls, wide, other.widened() * factor.widened()).to(x.dtype)


rule("add")(partial(_with_alpha, ge.Add))
rule("sub subtract")(partial(_with_alpha, ge.Sub))


@rule("rsub")
def _rsub(x: Tracer, other: Tracer, alpha: Operand = 1) -> Tracer:
    return _with_alpha(ge.Sub, other, x, alpha)


@rule("div divide true_divide")
def _div(x: Tracer, other: Operand, rounding_mode: str | None = None) -> Tracer:
    if rounding_mode is None:
        return x / other
    if rounding_mode == "floor":
        return x // other
    require(rounding_mode == "trunc", "the rounding mode 'floor' or 'trunc'", repr(rounding_mode))
    a, b = division_operands(x, other)
    return _truncated(binary(ge.Div, a, b)).to(result_type(x, other))


@rule("floor_divide")
def _floor_divide(x: Tracer, other: Operand) -> Tracer:
    return x // other


@rule("pow")
def _pow(x: Tracer, exponent: Tracer) -> Tracer:
    dtype = result_type(x, exponent)
    if exponent.is_number and exponent.known in (0.5, -0.5):
        return op(ge.Sqrt if exponent.known > 0 else ge.Rsqrt, x.to(dtype))
    if dtype is DType.BOOL:
        raise Unsupported("of booleans")
    return binary(ge.Pow, x, exponent)


@rule("clamp clip clamp_min clamp_max")
def clamp(x: Tracer, min: Tracer | None = None, max: Tracer | None = None) -> Tracer:
    bounds = [bound for bound in (min, max) if bound is not None]
    require(bounds, "a minimum or a maximum", "neither")
    x, *bounds = promoted(x, *bounds)
    if len(bounds) == 2 and all(bound.rank == 0 for bound in bounds):
        return op(ge.ClipByValue, x, *bounds)
    x = x if min is None else binary(ge.Maximum, x, bounds[0])
    return x if max is None else binary(ge.Minimum, x, bounds[-1])


@rule("where")
def _where(condition: Tracer, self: Tracer | None = None, other: Tracer | None = None) -> Tracer:
    if self is None or other is None:
        raise Unsupported("of a condition alone; use nonzero()")
    return where(condition, self, other)


@rule("masked_fill", ResultLayout.UNKNOWN)
def _masked_fill(x: Tracer, mask: Tracer, value: Tracer) -> Tracer:
    return op(ge.SelectV2, mask.to(DType.BOOL), *converted(x.dtype, reshaped(value, []), x))
