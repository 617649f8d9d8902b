"""Sine and cosine of float32 vectors, for arguments of any size."""

from __future__ import annotations

import math
from functools import cache
from itertools import pairwise

from ge_mlir.backends.emit.indexing import Index
from ge_mlir.backends.emit.mathlib import is_left_to_library, polynomial
from ge_mlir.backends.emit.values import Val, fold, select
from ge_mlir.tensors.dtypes import DType

_LARGEST_NEAR = 4096.0
"""Up to this size, the number of half turns times a piece of π is exact."""


def turns_per_radian(bits: int) -> int:
    """2**bits / 2π. π is by Machin's formula."""
    one = 1 << bits + 128

    def arctan_of_inverse(n: int) -> int:
        return sum((-1) ** (k // 2) * (one // (k * n**k)) for k in range(1, bits // 2 + 64, 2))

    return (one << bits) // (32 * arctan_of_inverse(5) - 8 * arctan_of_inverse(239))


@cache
def _pieces_of_pi() -> list[float]:
    cuts = [math.floor(math.pi * 2**bits) / 2**bits for bits in (10, 22, 34)]
    last = math.pi - cuts[-1] + math.sin(math.pi)  # the sine is what a float64 lacks of π
    return [*(b - a for a, b in pairwise([0, *cuts])), last]


@cache
def _pieces_of_a_turn() -> list[float]:
    """1 / 2π in pieces of 29 bits, each of which a float32 multiplies exactly in float64."""
    whole = turns_per_radian(29 * 7)
    return [(whole >> 29 * (7 - n) & (1 << 29) - 1) / 2 ** (29 * n) for n in range(1, 8)]


def _nearest(x: Val) -> Val:
    return x.apply("math.roundeven")


def _wave(x: Val, shift: float) -> Val:
    """sin(x + shift * π), from a count of half turns and a rest within π / 2 of 0."""
    count, rest = _nearest(x.fma(1 / math.pi, shift)), x
    for piece in _pieces_of_pi():
        rest = (count - shift if shift else count).fma(-piece, rest)
    is_far = abs(x) > _LARGEST_NEAR

    def afar(_: Index, given: list[Val]) -> list[Val]:
        wide = given[0].to(DType.F64)  # of the loop's own argument, so that it stays in the loop
        turns = wide.like(0)
        for piece in _pieces_of_a_turn():
            turns += wide * piece - _nearest(wide * piece)
        whole = _nearest(turns * 2 + shift)
        exact = ((turns * 2 - (whole - shift)) * math.pi).to(DType.F32)
        return [given[0], select(is_far, whole.to(DType.F32), count), select(is_far, exact, rest)]

    _, count, rest = fold(
        x.builder, is_far.across(Val.__or__).as_index(3), [x, count, rest], afar, "far"
    )
    series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 7)]
    size = (rest * (rest * rest)).fma(polynomial(rest * rest, series), rest)
    y = select((count * 0.5).apply("math.floor").eq(count * 0.5), size, -size)
    return select(abs(x) < 2.0**-12, 1 if shift else x, y)


def _is_ours(x: Val, name: str) -> bool:
    return not is_left_to_library(x) and name not in x.builder.library


def sin(x: Val) -> Val:
    return _wave(x, 0) if _is_ours(x, "math.sin") else x.apply("math.sin")


def cos(x: Val) -> Val:
    return _wave(x, 0.5) if _is_ours(x, "math.cos") else x.apply("math.cos")
