"""Loads and stores. Booleans are bytes in memory; narrow floats are f32 everywhere but there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, SSAValue

from ge_mlir.backends.emit import narrow_floats
from ge_mlir.backends.emit.builder import KernelBuilder, value_type
from ge_mlir.backends.emit.indexing import Index, IndexLike, dot
from ge_mlir.backends.emit.values import Val, from_lanes, index_value
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.dialects.upstream import Prefetch
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim

_prefetch_hints = cache(Prefetch.hints)


def computed_as(dtype: DType) -> DType:
    if dtype.is_float:
        return DType.F32 if dtype.size < 4 else dtype
    return DType.integer(8, is_unsigned=dtype.is_unsigned) if dtype.is_storage else dtype


def stored_as(dtype: DType) -> DType:
    if dtype in HALVES:
        return DType.U16
    return DType.U8 if dtype is DType.BOOL or dtype.is_storage else dtype


def memref_type(dtype: DType, elements: Dim | None) -> Attribute:
    size = elements if isinstance(elements, int) else DYNAMIC_INDEX
    return MemRefType(value_type(stored_as(dtype)), [size])


def rounded_to(value: Val, dtype: DType) -> Val:
    """`value` as a tensor of `dtype` would hold it."""
    value = value.to(computed_as(dtype))
    return value if dtype is value.dtype else decoded(encoded(value, dtype), dtype)


def decoded(stored: Val, dtype: DType) -> Val:
    """The value that the low bits of `stored` hold. Any higher ones must be 0."""
    if dtype is computed_as(dtype):
        return stored.to(dtype)
    if dtype.is_float:
        return narrow_floats.decode(stored, dtype)
    sign = 0 if dtype.is_unsigned else 1 << dtype.bits - 1
    return ((stored ^ sign) - sign if sign else stored).to(computed_as(dtype))


def encoded(value: Val, dtype: DType) -> Val:
    if dtype is computed_as(dtype):
        return value.to(stored_as(dtype))
    if dtype.is_float:
        return narrow_floats.encode(value, dtype).to(stored_as(dtype))
    return value.to(DType.U8) & (1 << dtype.bits) - 1


@dataclass(frozen=True)
class Memref:
    """A flat memref. Every index must be in bounds, since a load may move out of a branch."""

    builder: KernelBuilder
    memref: SSAValue
    dtype: DType
    is_fixed: bool
    """Whether the kernel never writes to it, so that loads can be shared and hoisted."""
    is_packed: bool = False
    """Whether elements of under 8 bits share their bytes. Only a constant's do."""

    def load(self, index: IndexLike) -> Val:
        index, bits = Index.of(index), self.dtype.bits
        if not self.is_packed:
            return decoded(self._load_stored(index), self.dtype)
        byte, field = divmod(index, 8 // bits)
        stored = self._load_stored(byte) >> index_value(self.builder, field * bits, DType.U8)
        return decoded(stored & (1 << bits) - 1, self.dtype)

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
        stored = encoded(value.to(computed_as(self.dtype)), self.dtype)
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
