"""Loads and stores. Booleans are bytes in memory; 16-bit floats are f32 everywhere but there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, SSAValue

from ge_mlir.backends.emit.builder import KernelBuilder, value_type
from ge_mlir.backends.emit.indexing import Index, IndexLike, dot
from ge_mlir.backends.emit.values import Val, from_lanes, select
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.dialects.upstream import Prefetch
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim

_prefetch_hints = cache(Prefetch.hints)


def computed_as(dtype: DType) -> DType:
    return DType.F32 if dtype in HALVES else dtype


def stored_as(dtype: DType) -> DType:
    return DType.U16 if dtype in HALVES else DType.U8 if dtype is DType.BOOL else dtype


def memref_type(dtype: DType, elements: Dim | None) -> Attribute:
    size = elements if isinstance(elements, int) else DYNAMIC_INDEX
    return MemRefType(value_type(stored_as(dtype)), [size])


def rounded_to(value: Val, dtype: DType) -> Val:
    """`value` as a tensor of `dtype` would hold it."""
    value = value.to(computed_as(dtype))
    return _decode(_encode(value, dtype), dtype) if dtype in HALVES else value


# By integer arithmetic, because LLVM would call library functions that a JIT cannot find.


def _decode(stored: Val, dtype: DType) -> Val:
    if dtype not in HALVES:
        return stored.to(dtype)
    bits = stored.to(DType.U32)
    if dtype is DType.BF16:
        return (bits << 16).bits_as(DType.F32)
    magnitude = bits & 0x7FFF
    scaled = ((magnitude << 13).bits_as(DType.F32) * 2.0**112).bits_as(DType.U32)
    scaled = select(magnitude >= 0x7C00, scaled | 0x7F800000, scaled)
    return (scaled | (bits & 0x8000) << 16).bits_as(DType.F32)


def _encode(value: Val, dtype: DType) -> Val:
    if dtype not in HALVES:
        return value.to(stored_as(dtype))
    bits = value.bits_as(DType.U32)
    if dtype is DType.BF16:
        nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return select(value.is_nan(), 0x7FC0, nearest).to(DType.U16)
    size = abs(value)
    magnitude = bits & 0x7FFFFFFF
    normal = (magnitude + (0xFFF - (112 << 23)) + (magnitude >> 13 & 1)) >> 13
    subnormal = (size + 0.5).bits_as(DType.U32) - (126 << 23)  # the addition does the rounding
    finite = select(size < 2.0**-14, subnormal, select(size < 65536, normal, 0x7C00))
    return (select(value.is_nan(), 0x7E00, finite) | bits >> 16 & 0x8000).to(DType.U16)


@dataclass(frozen=True)
class Memref:
    """A flat memref. Every index must be in bounds, since a load may move out of a branch."""

    builder: KernelBuilder
    memref: SSAValue
    dtype: DType
    is_fixed: bool
    """Whether the kernel never writes to it, so that loads can be shared and hoisted."""

    def load(self, index: IndexLike) -> Val:
        return _decode(self._load_stored(Index.of(index)), self.dtype)

    def _load_stored(self, index: Index) -> Val:
        lanes, builder, stored = index.lanes, self.builder, stored_as(self.dtype)
        if not index.is_contiguous:
            return from_lanes([self._load_stored(index.at_lane(lane)) for lane in range(lanes)])
        name, type = "vector.load" if lanes > 1 else "memref.load", value_type(stored, lanes)
        operands = [self.memref, builder.index(index.at_lane(0))]
        if self.is_fixed:
            return Val(builder, builder.pure(name, operands, type), stored, lanes)
        return Val(builder, builder.emit(name, operands, [type]).results[0], stored, lanes)

    def store(self, index: IndexLike, value: Val) -> None:
        index, builder = Index.of(index), self.builder
        stored = _encode(value.to(computed_as(self.dtype)), self.dtype)
        if index.lanes > 1 and index.is_contiguous:
            vector = stored.splat(index.lanes).ssa
            builder.emit("vector.store", [vector, self.memref, builder.index(index.at_lane(0))])
            return
        for lane in range(index.lanes):
            place = builder.index(index.at_lane(lane))
            builder.emit("memref.store", [stored.lane(lane).ssa, self.memref, place])

    def prefetch(self, index: IndexLike, *, locality: int = 2) -> None:
        operands = [self.memref, self.builder.index(Index.of(index).at_lane(0))]
        self.builder.emit("memref.prefetch", operands, (), _prefetch_hints(False, locality))


@dataclass(frozen=True)
class StridedView:
    """Memory seen through strides."""

    memory: Memref
    strides: Sequence[Dim]

    def __getitem__(self, indices: Sequence[IndexLike]) -> Val:
        return self.memory.load(dot(indices, self.strides))

    def __setitem__(self, indices: Sequence[IndexLike], value: Val) -> None:
        self.memory.store(dot(indices, self.strides), value)
