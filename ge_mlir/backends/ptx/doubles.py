"""The parts of an f64."""

from __future__ import annotations

from ge_mlir.backends.emit.mathlib import at_least
from ge_mlir.backends.emit.values import Val, select
from ge_mlir.tensors.dtypes import DType


def integer_parts(x: Val) -> tuple[Val, Val]:
    """The integers m, of 53 bits, and e such that |x| is m * 2**e."""
    bits = abs(x).bits_as(DType.I64)
    biased, fraction = bits >> 52, bits & (1 << 52) - 1
    return select(biased > 0, fraction | 1 << 52, fraction), at_least(biased, 1) - 1075


def signed_as(size: Val, x: Val) -> Val:
    return size.apply("math.copysign", x)


def root(x: Val) -> Val:
    return x.apply("math.sqrt")
