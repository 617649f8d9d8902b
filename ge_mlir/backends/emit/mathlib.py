"""Elementary functions as inline vector code: calling libm is ten times slower.

The f32 versions are good to a few units in the last place. f64 is left to the target's library.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ge_mlir.backends.emit.values import Val, ValOrNumber, select
from ge_mlir.tensors.dtypes import DType

_LN2_HIGH = 0.693359375
"""ln 2 to nine bits, so that its product with an exponent is exact."""
_LN2_LOW = math.log(2) - _LN2_HIGH
ROUNDER = 1.5 * 2**23
"""Adding it rounds a float to an integer, which lands in the low bits."""
_SMALLEST_NORMAL_POWER = -87.33
_VANISHING_POWER = -104.0
"""Below it, exp rounds to 0."""

# Minimax fits. Up to the limit, the normal distribution's tail beyond s is 2**P(s) to within 1e-7,
# and to within 1e-4 of itself. That takes fewer instructions than erf, and does not cancel.
_NORMAL_LIMIT = 7.0
_LOG2_OF_TAIL = (
    *(-1, -1.15110979, -0.459158413, -0.0526676575, 7.32584901e-3),
    *(-3.37338835e-4, -1.08936815e-4, 2.60890968e-5, -2.41812519e-6, 8.58788254e-8),
)
_EXP2 = (1, 0.693146978, 0.24022242, 0.0555073375, 9.67151667e-3, 1.32647387e-3)


def is_left_to_library(x: Val) -> bool:
    return x.dtype is DType.F64 or x.builder.keeps_math


def _upstream_extreme(a: Val, b: ValOrNumber, kind: str) -> Val:
    return a.apply(a.by_type(f"arith.{kind}imumf", f"arith.{kind}si", f"arith.{kind}ui"), b)


def polynomial(x: Val, coefficients: Sequence[float]) -> Val:
    """Evaluate a polynomial by Horner's rule. The constant coefficient comes first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.fma(x, coefficient)
    return total


def value_range(dtype: DType) -> tuple[float, float]:
    if dtype.is_float:
        return -math.inf, math.inf
    count = 2 if dtype is DType.BOOL else 1 << 8 * dtype.size
    return (
        (0, count - 1)
        if dtype.is_unsigned or dtype is DType.BOOL
        else (-count // 2, count // 2 - 1)
    )


def maximum(a: Val, b: ValOrNumber) -> Val:
    """The larger of two values; NaN if either is."""
    if a.builder.keeps_math:
        return _upstream_extreme(a, b, "max")
    larger = select(a > b, a, b)
    return select(a.is_nan(), a, larger) if a.dtype.is_float else larger


def minimum(a: Val, b: ValOrNumber) -> Val:
    if a.builder.keeps_math:
        return _upstream_extreme(a, b, "min")
    smaller = select(a < b, a, b)
    return select(a.is_nan(), a, smaller) if a.dtype.is_float else smaller


def at_least(x: Val, bound: ValOrNumber) -> Val:
    """`maximum` in one instruction, for a bound that is not NaN."""
    return maximum(x, bound) if x.builder.keeps_math else select(x < bound, bound, x)


def at_most(x: Val, bound: ValOrNumber) -> Val:
    return minimum(x, bound) if x.builder.keeps_math else select(x > bound, bound, x)


def _exp_parts(x: Val) -> tuple[Val, Val]:
    """p and the integer n such that exp(x) is p * 2**n."""
    shifted = x.fma(math.log2(math.e), ROUNDER)
    n = shifted - ROUNDER
    rest = n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))
    power = polynomial(rest, [1 / math.factorial(k) for k in range(8)])
    return power, shifted.bits_as(DType.I32) - shifted.like(ROUNDER).bits_as(DType.I32)


def _two_to(n: Val) -> Val:
    return ((n + 127) << 23).bits_as(DType.F32)


def exp(x: Val) -> Val:
    if is_left_to_library(x):
        return x.apply("math.exp")
    power, n = _exp_parts(at_most(at_least(x, _VANISHING_POWER), 89.0))
    half = n >> 1  # in two steps, since 2**n alone may overflow or be subnormal
    return power * _two_to(half) * _two_to(n - half)


def decay(x: Val) -> Val:
    """exp(x) for an x that is not positive. Subnormal results are kept, for a Log to read."""
    if is_left_to_library(x):
        return x.apply("math.exp")
    power, n = _exp_parts(at_least(x, _VANISHING_POWER))
    # A masked score is made 0 before the last step, which is slow where it underflows.
    return select(x < _VANISHING_POWER, 0, power * _two_to(n + 64)) * 2.0**-64


def flushed_decay(x: Val) -> Val:
    """`decay` for a term that is added to larger ones. What would be subnormal, and slow, is 0."""
    if is_left_to_library(x):
        return x.apply("math.exp")
    power, n = _exp_parts(at_least(x, _SMALLEST_NORMAL_POWER))
    return select(x < _SMALLEST_NORMAL_POWER, 0, power * _two_to(n))


def expm1(x: Val) -> Val:
    if is_left_to_library(x):
        return x.apply("math.expm1")
    series = x * polynomial(x, [1 / math.factorial(k + 1) for k in range(7)])
    return select(abs(x) < 0.35, series, exp(x) - 1)


def log(x: Val) -> Val:
    if is_left_to_library(x):
        return x.apply("math.log")
    is_tiny = x < 2.0**-126
    bits = select(is_tiny, x * 2.0**23, x).bits_as(DType.I32)
    exponent = (bits - x.like(math.sqrt(0.5)).bits_as(DType.I32)) >> 23
    mantissa = (bits - (exponent << 23)).bits_as(DType.F32)  # within [sqrt(1/2), sqrt(2))
    n = select(is_tiny, exponent - 23, exponent).to(DType.F32)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * polynomial(ratio * ratio, [2 / k for k in (1, 3, 5, 7, 9)])
    return log_of_any(x, n.fma(_LN2_HIGH, n.fma(_LN2_LOW, series)))


def log_of_any(x: Val, finite: Val) -> Val:
    """Extend a logarithm that is right for finite x above 0 to every other x."""
    return select(
        x > 0, select(x < math.inf, finite, x), select(x.eq(0), -math.inf, x.like(math.nan))
    )


def log1p(x: Val) -> Val:
    if is_left_to_library(x):
        return x.apply("math.log1p")
    return log1p_by(log, x)


def log1p_by(log: Callable[[Val], Val], x: Val) -> Val:
    total = x + 1
    # The second term puts back what rounding the sum lost.
    corrected = log(total) + select((total > 0) & (total < math.inf), (x - (total - 1)) / total, 0)
    return select(total.eq(1), x, corrected)


def sigmoid(x: Val) -> Val:
    small = decay(-abs(x))
    return select(x < 0, small, 1) / (small + 1)


def softplus(x: Val) -> Val:
    return at_least(x, 0) + log1p(decay(-abs(x)))


def tanh(x: Val) -> Val:
    if is_left_to_library(x):
        return x.apply("math.tanh")
    series = x * polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925])
    small = flushed_decay(abs(x) * -2)
    return select(abs(x) < 0.35, series, ((1 - small) / (1 + small)).apply("math.copysign", x))


def _erfc(size: Val) -> Val:
    """erfc by formula 7.1.26 of Abramowitz and Stegun: within 1.5e-7 from 0 upwards."""
    t = 1 / size.fma(0.3275911, 1)
    factors = [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]
    return t * polynomial(t, factors) * flushed_decay(-(size * size))


def erf_series(x: Val, count: int) -> Val:
    scale = 2 / math.sqrt(math.pi)
    terms = [(-1) ** k * scale / (math.factorial(k) * (2 * k + 1)) for k in range(count)]
    return x * polynomial(x * x, terms)


def erf(x: Val) -> Val:
    if is_left_to_library(x):
        return x.apply("math.erf")
    tail = (1 - _erfc(abs(x))).apply("math.copysign", x)
    return select(abs(x) < 0.75, erf_series(x, 8), tail)


def gelu(x: Val) -> Val:
    if is_left_to_library(x):
        return x * (erf(x * math.sqrt(0.5)) + 1) * 0.5
    exponent = polynomial(at_most(abs(x), _NORMAL_LIMIT), _LOG2_OF_TAIL)
    shifted = exponent + ROUNDER
    fraction = polynomial(exponent - (shifted - ROUNDER), _EXP2)
    tail = (fraction.bits_as(DType.I32) + (shifted.bits_as(DType.I32) << 23)).bits_as(DType.F32)
    return x * select(x < 0, select(x < -_NORMAL_LIMIT, 0, tail), 1 - tail)


def gelu_by_tanh(x: Val) -> Val:
    scale = 2 * math.sqrt(2 / math.pi)
    return x * sigmoid(x * (x * x).fma(scale * 0.044715, scale))


def power(x: Val, exponent: float) -> Val:
    """x ** exponent, by multiplications and roots where the exponent allows."""
    if exponent == 0:
        return x.like(1)
    if not math.isfinite(exponent) or (exponent * 4) % 1 or abs(exponent) > 8:
        return x.apply("math.powf", exponent)
    whole, quarters = divmod(int(abs(exponent) * 4), 4)
    root = x.apply("math.sqrt") if quarters else x
    factors = [x] * whole + [root] * (quarters // 2)
    if quarters % 2:
        factors.append(root.apply("math.sqrt"))
    total = math.prod(factors[1:], start=factors[0])
    return total if exponent > 0 else 1 / total
