"""The functions that a CPU takes from libm, as inline code: PTX must not need libdevice.

All work on f64 scalars, to a few units in the last place. An f32 is widened and rounded back.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ge_mlir.backends.emit.indexing import Index
from ge_mlir.backends.emit.mathlib import (
    at_least,
    at_most,
    erf_series,
    log1p_by,
    log_of_any,
    polynomial,
)
from ge_mlir.backends.emit.values import Val, fold, select
from ge_mlir.backends.ptx import trigonometry
from ge_mlir.backends.ptx.doubles import integer_parts, root, signed_as
from ge_mlir.tensors.dtypes import DType

_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
"""ln 2 to 32 bits, so that its product with an exponent is exact."""
_LN2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52
_HUGE = 1e9
"""From here on, x² + 1 is x²."""

# erfc(x) exp(x²) on [1, 6] to within 4e-17, by a Chebyshev fit in 9.6 / (x + 2) - 2.2.
_SCALED_ERFC = (
    *(0.2214295402299319, 0.161893568041025, 0.038560570425178756, 0.005588816281840149),
    *(1.971391778050452e-4, -8.079220427446312e-5, -7.340518554528135e-6, 1.9795619117948384e-6),
    *(1.6350179331888463e-7, -7.005356150432762e-8, -5.937642934648941e-10, 2.6248030731791737e-9),
    *(-2.6260417449824304e-10, -7.455104496206306e-11, 1.8386753405993435e-11, 4.413385e-13),
)


def _scaled(x: Val, exponent: Val) -> Val:
    """x * 2**exponent, in two steps, since that power alone may overflow or be subnormal."""
    half = exponent >> 1
    first, second = (((n + 1023) << 52).bits_as(DType.F64) for n in (half, exponent - half))
    return x * first * second


def _exact_sum(a: Val, b: Val) -> tuple[Val, Val]:
    """a + b, and what rounding it lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _beyond_linear(x: Val) -> Val:
    """exp(x) - 1 - x, for an x within ln(2) / 2 of 0."""
    return x * x * polynomial(x, [1 / math.factorial(k) for k in range(2, 15)])


def _exp(x: Val, low: Val | float = 0) -> Val:
    """exp(x + low). So little is rounded before the last sum that exact powers stay exact."""
    x = at_most(at_least(x, -746.0), 710.0)
    shifted = x.fma(math.log2(math.e), _ROUNDER)
    n = shifted - _ROUNDER
    rest, lost = _exact_sum(n.fma(-_LN2_HIGH, x), n.fma(-_LN2_LOW, low))
    head = rest + 1
    tail = (1 - head) + rest + lost.fma(head, _beyond_linear(rest))
    exponent = shifted.bits_as(DType.I64) - x.like(_ROUNDER).bits_as(DType.I64)
    return _scaled(head + tail, exponent)


def _expm1(x: Val) -> Val:
    return select(abs(x) < 0.35, signed_as(x + _beyond_linear(x), x), _exp(x) - 1)


def _log_parts(x: Val) -> tuple[Val, Val]:
    """The logarithm of a finite x above 0, as a sum of a large and a small part."""
    is_tiny = x < 2.0**-1022
    bits = select(is_tiny, x * 2.0**52, x).bits_as(DType.I64)
    exponent = (bits - x.like(math.sqrt(0.5)).bits_as(DType.I64)) >> 52
    f = (bits - (exponent << 52)).bits_as(DType.F64) - 1  # 1 + f is within [sqrt(1/2), sqrt(2))
    n = select(is_tiny, exponent - 52, exponent).to(DType.F64)
    # log(1 + f) = 2 atanh(s), where s = f / (2 + f) is `ratio` and `ratio_lost` together.
    ratio = f / (f + 2)
    ratio_lost = (-ratio).fma(f, ratio.fma(-2, f)) / (f + 2)
    square = ratio * ratio
    tail = ratio * square * polynomial(square, [2 / k for k in range(3, 27, 2)])
    head, lost = _exact_sum(n * _LN2_HIGH, ratio * 2)
    return _exact_sum(head, n.fma(_LN2_LOW, ratio_lost.fma(square.fma(2, 2), lost)) + tail)


def _log(x: Val) -> Val:
    return log_of_any(x, _log_parts(x)[0])


def _log1p(x: Val) -> Val:
    return log1p_by(_log, x)


def _is_whole(x: Val) -> Val:
    return x.apply("math.floor").eq(x)


def _power(x: Val, y: Val) -> Val:
    """x ** y, with the special cases of C's `pow`."""
    size = abs(x)
    high, low = _log_parts(size)
    high = log_of_any(size, high)
    product = high * y
    lost = select(abs(product) < 746, low.fma(y, high.fma(y, -product)), 0)
    result = select(size.eq(1) & ~y.is_nan(), 1, _exp(product, lost))
    result = select(_is_whole(y) & ~_is_whole(y * 0.5), signed_as(result, x), result)
    is_complex = (x < 0) & (size < math.inf) & ~_is_whole(y)
    return select(y.eq(0) | x.eq(1), 1, select(is_complex, math.nan, result))


def _remainder(x: Val, y: Val) -> Val:
    """C's `fmod`, which is exact: long division of the mantissas, 11 bits at a time."""
    (dividend, upper), (divisor, lower) = integer_parts(x), integer_parts(y)
    divisor, gap = at_least(divisor, 1), at_least(upper - lower, 0)

    def step(_: Index, state: list[Val]) -> list[Val]:
        rest, left = state
        bits = at_most(left, 11)
        return [(rest << bits).apply("arith.remui", divisor), left - bits]

    turns = ((gap + 10) / 11).as_index(2047 // 11 + 2)
    rest, _ = fold(x.builder, turns, [dividend.apply("arith.remui", divisor), gap], step)
    result = select(abs(x) < abs(y), x, signed_as(_scaled(rest.to(DType.F64), lower), x))
    return select((abs(x) < math.inf) & (abs(y) > 0), result, math.nan)


def _erf(x: Val) -> Val:
    size = at_most(abs(x), 6.0)
    rest = _exp(-(size * size)) * polynomial(9.6 / (size + 2) - 2.2, _SCALED_ERFC)
    return select(size < 1, erf_series(x, 18), signed_as(1 - rest, x))


def _sinh(x: Val) -> Val:
    grown, half = _expm1(abs(x)), _exp(abs(x) * 0.5)
    return signed_as(select(abs(x) < 20, (grown + grown / (grown + 1)) * 0.5, half * 0.5 * half), x)


def _cosh(x: Val) -> Val:
    half = _exp(abs(x) * 0.5)  # the whole overflows before the result does
    return (half * 0.5).fma(half, 0.5 / (half * half))


def _tanh(x: Val) -> Val:
    shrunk = _expm1(abs(x) * -2)
    return signed_as(shrunk / (shrunk + 2), x)


def _asinh(x: Val) -> Val:
    size = abs(x)
    near = _log1p(size + size * size / (root(size.fma(size, 1)) + 1))
    return signed_as(select(size < _HUGE, near, _log(size) + math.log(2)), x)


def _acosh(x: Val) -> Val:
    near = _log1p((x - 1) + root((x - 1) * (x + 1)))
    return select(x < 1, math.nan, select(x < _HUGE, near, _log(x) + math.log(2)))


def _atanh(x: Val) -> Val:
    return signed_as(_log1p(abs(x) * 2 / (1 - abs(x))) * 0.5, x)


def _in_doubles(function: Callable[..., Val]) -> Callable[..., Val]:
    return lambda *xs: function(*(x.to(DType.F64) for x in xs)).to(xs[0].dtype)


_FUNCTIONS: dict[str, Callable[..., Val]] = {
    "arith.remf": _remainder,
    "math.powf": _power,
    "math.exp": _exp,
    "math.expm1": _expm1,
    "math.log": _log,
    "math.log1p": _log1p,
    "math.erf": _erf,
    "math.sinh": _sinh,
    "math.cosh": _cosh,
    "math.tanh": _tanh,
    "math.asinh": _asinh,
    "math.acosh": _acosh,
    "math.atanh": _atanh,
    "math.sin": trigonometry.sin,
    "math.cos": trigonometry.cos,
    "math.tan": trigonometry.tan,
    "math.asin": trigonometry.asin,
    "math.acos": trigonometry.acos,
    "math.atan": trigonometry.atan,
}
LIBRARY = {name: _in_doubles(function) for name, function in _FUNCTIONS.items()}
