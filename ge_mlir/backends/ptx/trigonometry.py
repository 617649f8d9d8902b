"""The circular functions of an f64 scalar, and their inverses, for arguments of any size."""

from __future__ import annotations

import math
from functools import cache
from itertools import pairwise

from ge_mlir.backends.emit.circular import turns_per_radian
from ge_mlir.backends.emit.mathlib import at_least, polynomial
from ge_mlir.backends.emit.values import Val, select
from ge_mlir.backends.ptx.doubles import integer_parts, root, signed_as
from ge_mlir.tensors.dtypes import DType

_WORDS = 20
"""Enough 64-bit words for the largest exponent, and three beyond it."""


@cache
def _turns_per_radian() -> list[int]:
    """The words of 1 / 2π, starting with its whole part."""
    bits = turns_per_radian(64 * (_WORDS - 1))
    return [bits >> 64 * place & (1 << 64) - 1 for place in reversed(range(_WORDS))]


def _high_product(a: Val, b: Val) -> Val:
    """The upper 64 bits of a * b."""
    (a1, a0), (b1, b0) = ((x >> 32, x & 0xFFFFFFFF) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    return a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & 0xFFFFFFFF) >> 32)


def _quarter_turns(x: Val) -> tuple[Val, Val]:
    """q in [0, 4), and r within π / 4 of 0, such that |x| is q π / 2 + r but for whole turns.

    This is Payne and Hanek's method: the bits of 1 / 2π that would give whole turns are skipped.
    """
    mantissa, exponent = integer_parts(x)
    mantissa, skipped = mantissa.to(DType.U64), at_least(exponent + 64, 0).to(DType.U64)
    table, shift = _turns_per_radian(), skipped & 63
    words = list(map(mantissa.like, table[:4]))
    for first in range(1, _WORDS - 3):
        is_reached = skipped >= 64 * first
        words = [select(is_reached, table[first + n], word) for n, word in enumerate(words)]
    top, middle, bottom = (a << shift | b >> 1 >> 63 - shift for a, b in pairwise(words))
    low = mantissa * middle + _high_product(mantissa, bottom)
    carry = (low < mantissa * middle).to(DType.U64)
    high = mantissa * top + _high_product(mantissa, middle) + carry
    quarter = high + (1 << 61) >> 62
    whole = (high - (quarter << 62)).to(DType.I64).to(DType.F64)
    rest = low.to(DType.F64).fma(2.0**-64, whole) * (math.tau * 2.0**-64)
    is_small = abs(x) < math.pi / 4
    rest = select(is_small, abs(x), select(abs(x) < math.inf, rest, math.nan))
    return select(is_small, 0, quarter), rest


def _sine(quarter: Val, rest: Val) -> Val:
    even, odd = (
        polynomial(rest * rest, [(-1) ** k / math.factorial(2 * k + first) for k in range(9)])
        for first in (0, 1)
    )
    size = select((quarter & 1).eq(0), rest * odd, even)
    return select((quarter & 2).eq(0), size, -size)


def sin(x: Val) -> Val:
    return _sine(*_quarter_turns(x)) * signed_as(x.like(1), x)


def cos(x: Val) -> Val:
    quarter, rest = _quarter_turns(x)
    return _sine(quarter + 1, rest)


def tan(x: Val) -> Val:
    return sin(x) / cos(x)  # the builder shares what they have in common


def atan(x: Val) -> Val:
    is_steep = abs(x) > 1
    slope = select(is_steep, 1 / abs(x), abs(x))
    half = slope / (root(slope.fma(slope, 1)) + 1)  # the tangent of half the angle
    angle = half * polynomial(half * half, [2 * (-1) ** k / (2 * k + 1) for k in range(21)])
    angle = select(slope < 1e-9, slope, angle)  # halving would lose a subnormal's last bit
    return signed_as(select(is_steep, math.pi / 2 - angle, angle), x)


def asin(x: Val) -> Val:
    return atan(x / root((1 - x) * (x + 1)))


def acos(x: Val) -> Val:
    return atan(root((1 - x) / (x + 1))) * 2
