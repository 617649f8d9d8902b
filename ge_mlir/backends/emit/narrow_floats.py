"""Converting between f32 and the floats of 16 bits or fewer, which kernels hold as their bits.

It is integer arithmetic, because on some processors LLVM would call functions that a JIT lacks.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ge_mlir.backends.emit.values import Val, select
from ge_mlir.tensors.dtypes import DType


class _Format(NamedTuple):
    mantissa_bits: int
    bias: int
    overflow: int
    """The code for a magnitude that is too large. It and those above it may not be numbers."""
    nan: int


_FORMATS = {
    DType.F16: _Format(10, 15, 0x7C00, 0x7E00),
    DType.F8E5M2: _Format(2, 15, 0x7C, 0x7E),
    DType.F8E4M3: _Format(3, 7, 0x7F, 0x7F),
    DType.F4E2M1: _Format(1, 1, 0x7, 0x7),
}

NATIVE_HALVES: dict[str, Callable[..., Val]] = {
    "decode f16": lambda x: x.to(DType.U16).bits_as(DType.F16).to(DType.F32),
    "encode f16": lambda x: x.to(DType.F16).bits_as(DType.U16),
}
"""For the `library` of a target that has instructions for these."""


def decode(stored: Val, dtype: DType) -> Val:
    if native := stored.builder.library.get(f"decode {dtype}"):
        return native(stored)
    bits = stored.to(DType.U32)
    if dtype is DType.BF16:
        return (bits << 16).bits_as(DType.F32)
    mantissa_bits, bias, overflow, _ = _FORMATS[dtype]
    sign = 1 << dtype.bits - 1
    magnitude = bits & sign - 1
    scaled = (magnitude << 23 - mantissa_bits).bits_as(DType.F32) * 2.0 ** (127 - bias)
    wide = scaled.bits_as(DType.U32)
    if dtype is not DType.F4E2M1:
        wide = select(magnitude >= overflow, wide | 0x7F800000, wide)
    return (wide | (bits & sign) << 32 - dtype.bits).bits_as(DType.F32)


def encode(value: Val, dtype: DType) -> Val:
    """The bits of the nearest `dtype`, in the low part of an unsigned integer."""
    if native := value.builder.library.get(f"encode {dtype}"):
        return native(value)
    bits = value.bits_as(DType.U32)
    if dtype is DType.BF16:
        nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return select(value.is_nan(), 0x7FC0, nearest)
    mantissa_bits, bias, overflow, nan = _FORMATS[dtype]
    dropped, size, magnitude = 23 - mantissa_bits, abs(value), bits & 0x7FFFFFFF
    half = (1 << dropped - 1) - 1
    normal = (magnitude + (half - (127 - bias << 23)) + (magnitude >> dropped & 1)) >> dropped
    rounder = size.like(2.0 ** (dropped + 1 - bias))  # adding it does the rounding
    subnormal = (size + rounder).bits_as(DType.U32) - rounder.bits_as(DType.U32)
    finite = select(
        size < 2.0 ** (1 - bias), subnormal, select(normal < overflow, normal, overflow)
    )
    return select(value.is_nan(), nan, finite) | bits >> 32 - dtype.bits & 1 << dtype.bits - 1
