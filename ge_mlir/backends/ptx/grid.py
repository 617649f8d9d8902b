"""A GPU kernel's function: it is written for one thread, of one block, of a grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, reduce
from operator import and_
from typing import ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, MemRefType, i1, i8, i32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue

from ge_mlir.backends.emit.builder import INDEX
from ge_mlir.backends.emit.frame import KernelFrame
from ge_mlir.backends.emit.indexing import Index, IndexVariable, Indices, delinearize
from ge_mlir.backends.emit.interface import BLOCK_SIZE, GRID_SIZE, INDEX_BITS, STATUS
from ge_mlir.backends.emit.memory import Memref
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.ptx.library import LIBRARY
from ge_mlir.dialects import gpu
from ge_mlir.dialects.ge.fields import INT
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import ceil_div
from ge_mlir.tensors.symbolic import Dim, fixed, product

WARP = 32
THREADS = 256
"""In every block."""
BUSY_BLOCKS = 128
"""About how many it takes to give each multiprocessor of a large GPU one."""
_MOST_BLOCKS = (1 << 31) - 1
"""That a grid may have along x."""
_MOST_STRIDING_BLOCKS = 16 * BUSY_BLOCKS
_LARGEST_NARROW_INDEX = 1 << 30
"""Half of what 32 bits hold, which leaves room for a loop's last step."""


class Grid(KernelFrame):
    """A GPU kernel's frame. A work item is a block, whose threads share the scratch memory."""

    trailing: ClassVar = {"status": STATUS}
    library: ClassVar = LIBRARY

    def __init__(self) -> None:
        super().__init__()
        self.builder.tracks_largest_index = True
        self._blocks = 1

    @cached_property
    def scratch_memory(self) -> SSAValue:
        type = MemRefType(i8, [DYNAMIC_INDEX], memory_space=gpu.WORKGROUP)
        return self.builder.emit("gpu.dynamic_shared_memory", (), [type], depth=0).results[0]

    @property
    def status(self) -> Memref:
        return Memref(self.builder, self._block.args[-1], DType.I32, False)

    @cached_property
    def thread(self) -> Index:
        """This thread's number in its block."""
        return self._coordinate("thread", THREADS)

    def _coordinate(self, name: str, count: int) -> Index:
        if count == 1:
            return Index.of(0)
        value = self.builder.pure(f"gpu.{name}_id", (), INDEX, {"dimension": gpu.X})
        value.name_hint = name
        return Index.of(IndexVariable(value, 0, count - 1))

    def work(self, shape: Sequence[Dim]) -> Iterator[Indices]:
        items = fixed(product(shape))
        self._blocks = min(items, _MOST_BLOCKS)
        first = self._coordinate("block", self._blocks)
        if items == self._blocks:
            yield delinearize(first, shape)
            return
        for item in self.builder.loop(items, "item", first, self._blocks):
            yield delinearize(item, shape)
            self.barrier()  # the next item uses the same shared memory

    def each(self, shape: Sequence[Dim]) -> Iterator[Indices]:
        """A grid-stride loop over `shape`: neighbouring threads take neighbouring positions."""
        size = fixed(product(shape))
        blocks = min(ceil_div(size, THREADS), _MOST_STRIDING_BLOCKS)
        for (block,) in self.work([blocks]):
            start = block * THREADS + self.thread
            for flat in self.builder.loop(size, "i", start, blocks * THREADS):
                yield delinearize(flat, shape)

    def within(self, *pairs: tuple[Index, Dim]) -> Val | None:
        """Whether each index is in [0, its size); None if that is certain."""
        builder = self.builder
        tests = [
            Val(builder, builder.compare_indices("ult", index, size), DType.BOOL)
            for index, size in pairs
            if not index.is_within(size)
        ]
        return reduce(and_, tests) if tests else None

    def only_within(self, *pairs: tuple[Index, int]) -> AbstractContextManager[None]:
        """Guard stores by `within`. A load may move out, so its indices must be clamped as well."""
        holds = self.within(*pairs)
        return nullcontext() if holds is None else self.builder.when(holds.ssa)

    def barrier(self) -> None:
        self.builder.emit("gpu.barrier")

    def shuffle_xor(self, value: Val, distance: int) -> Val:
        """`value` as the thread of this warp has it whose number differs by the bit `distance`."""
        builder, dtype = self.builder, value.dtype
        if dtype.size == 8:
            bits = value.bits_as(DType.U64)
            low, high = (
                self.shuffle_xor(half.to(DType.U32), distance).to(DType.U64)
                for half in (bits, bits >> 32)
            )
            return (high << 32 | low).bits_as(dtype)
        if dtype.size < 4:
            return self.shuffle_xor(value.to(DType.I32), distance).to(dtype)
        operands = [value.ssa, builder.constant(distance, i32), builder.constant(WARP, i32)]
        shuffle = builder.emit("gpu.shuffle", operands, [value.ssa.type, i1], {"mode": gpu.XOR})
        return Val(builder, shuffle.results[0], dtype)

    def finish(self, name: str) -> FuncOp:
        attributes: dict[str, Attribute] = {
            GRID_SIZE: DenseArrayBase.from_list(i32, [self._blocks, 1, 1]),
            BLOCK_SIZE: DenseArrayBase.from_list(i32, [THREADS, 1, 1]),
        }
        if self.builder.largest_index <= _LARGEST_NARROW_INDEX:
            attributes[INDEX_BITS] = INT.encode(32)  # a GPU has no 64-bit integer unit
        return self._function(name, [], attributes)
