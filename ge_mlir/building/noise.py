"""Random numbers as a hash of a seed and a position, so that they fuse and run on any thread."""

from __future__ import annotations

from collections.abc import Sequence
from math import tau

from ge_mlir.building.arrays import along, arange
from ge_mlir.building.values import Extent, Tracer, op
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.random import PRECISION
from ge_mlir.tensors.dtypes import DType

_STEP = 0x9E3779B97F4A7C15


def _shifted(x: Tracer, count: int) -> Tracer:
    return op(ge.RightShift, x, x.constant(count))


def mixed(x: Tracer, number: int = 0) -> Tracer:
    """Another ui64 for each x and `number`, by the output function of SplitMix64."""
    x += x.constant(number * _STEP % 2**64)
    for count, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ _shifted(x, count)) * x.constant(factor)
    return x ^ _shifted(x, 31)


def _bits(key: Tracer, shape: Sequence[Extent]) -> Tracer:
    stride = key.constant(_STEP)
    for axis, size in reversed(list(enumerate(shape))):
        key += along(arange(key, size).to(DType.U64) * stride, axis, len(shape))
        stride *= size.to(DType.U64) if isinstance(size, Tracer) else key.constant(size)
    return mixed(key)


def _fraction(bits: Tracer, precision: int) -> Tracer:
    """The top bits as a number in [0, 1) that `precision` bits hold exactly."""
    whole, real = (DType.I32, DType.F32) if precision < 32 else (DType.I64, DType.F64)
    return _shifted(bits, 64 - precision).to(whole).to(real) * 2.0**-precision


def uniform(key: Tracer, shape: Sequence[Extent], dtype: DType) -> Tracer:
    return _fraction(_bits(key, shape), PRECISION[dtype])


def normal(key: Tracer, shape: Sequence[Extent], dtype: DType) -> Tracer:
    """By the method of Box and Muller."""
    bits, precision = _bits(key, shape), max(PRECISION[dtype], 24)
    others = op(ge.LeftShift, bits, bits.constant(32)) if precision < 32 else mixed(bits)
    radius = op(ge.Sqrt, op(ge.Log, 1 - _fraction(bits, precision)) * -2)
    return radius * op(ge.Cos, _fraction(others, precision) * tau)
