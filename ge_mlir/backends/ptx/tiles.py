"""How the threads of a block share one tile of a matrix product, and how they multiply.

The operands come a *slab* at a time, which is the tile's side by a few steps of the depth, in
shared memory. A *place* is a position along the side, and a *line* one along the depth.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, IntegerAttr, VectorType, i32, i64
from xdsl.ir import Attribute, SSAValue

from ge_mlir.backends.builder import value_type
from ge_mlir.backends.indexing import ZERO, Index, IndexLike, lane_index
from ge_mlir.backends.memory import Memory, computed_as, stored_as
from ge_mlir.backends.ptx.grid import WARP, Grid
from ge_mlir.backends.values import Val, joined
from ge_mlir.runtime.abi import VECTOR_BYTES
from ge_mlir.support.dtypes import DType


@dataclass(frozen=True)
class Slab:
    """A layout in shared memory, from `start` on."""

    memory: Memory
    address: Callable[[Index, Index], Index]
    """Of a place and a line."""
    size: int
    runs_along_depth: bool
    start: Index = ZERO
    floats: SSAValue | None = None
    """For tensor cores, the same memory as a memref of 16-bit floats."""

    def at(self, place: IndexLike, line: IndexLike) -> Index:
        return self.start + self.address(Index.of(place), Index.of(line))

    def moved(self, distance: IndexLike) -> Slab:
        return replace(self, start=self.start + distance)


@dataclass(frozen=True)
class ProductTile(ABC):
    """A thread's sums are a list of vectors: for each of its rows, one for each of its columns."""

    dtype: DType
    """Of the operands, in the slabs."""
    rows: int
    columns: int
    depth: int
    """Of a slab."""
    height: int
    width: int
    """With `height`, how many sums each thread holds."""

    @property
    def threads(self) -> int:
        return self.rows * self.columns // (self.height * self.width)

    @property
    def sum_dtype(self) -> DType:
        return computed_as(self.dtype)

    @property
    @abstractmethod
    def is_valid(self) -> bool:
        """Whether its threads can stand as it needs them to."""

    @property
    @abstractmethod
    def lanes(self) -> int:
        """The neighbouring columns in one vector of sums."""

    @property
    @abstractmethod
    def row_partners(self) -> list[int]:
        """The bits in which the numbers of threads that hold parts of one row differ."""

    @abstractmethod
    def places(self, thread: Index) -> tuple[list[Index], list[Index]]:
        """A thread's rows, and the first column of each of its vectors."""

    @abstractmethod
    def slab_size(self, side: int, depth: int, runs_along_depth: bool) -> int:
        """In elements, with the padding that keeps a warp's accesses in different banks."""

    @abstractmethod
    def slab(self, grid: Grid, side: int, depth: int, runs_along_depth: bool, copies: int) -> Slab:
        """The first of `copies`, each `size` after the last."""

    @abstractmethod
    def accumulate(self, grid: Grid, sums: list[Val], left: Slab, right: Slab) -> list[Val]:
        """Add the product of two slabs to this thread's sums."""


@dataclass(frozen=True)
class FmaTile(ProductTile):
    """For any type. At each line, a thread loads a few vectors and adds their outer product."""

    @property
    def is_valid(self) -> bool:
        return self.rows >= 2 * self.height and self.columns >= 2 * self.width

    @property
    def lanes(self) -> int:
        return self._vector(self.width)

    def _vector(self, count: int) -> int:
        return min(count, 4, VECTOR_BYTES // self.dtype.size)

    @property
    def row_partners(self) -> list[int]:
        return [2 << bit for bit in range((self.columns // self.width).bit_length() - 1)]

    def _starts(self, thread: Index) -> tuple[list[Index], list[Index]]:
        # Shared memory serves half a warp's vectors at once if each pair of threads, at a distance
        # of 1 or of 2, reads the same one. So the lowest bit goes to the rows and the next across.
        across = self.columns // self.width
        row, column = thread // (2 * across) * 2 + thread % 2, thread // 2 % across
        down, tall, wide = self.rows // self.height, self._vector(self.height), self.lanes
        return (
            [(n * down + row) * tall for n in range(self.height // tall)],
            [(n * across + column) * wide for n in range(self.width // wide)],
        )

    def places(self, thread: Index) -> tuple[list[Index], list[Index]]:
        rows, columns = self._starts(thread)
        return [row + n for row in rows for n in range(self._vector(self.height))], columns

    def _pitch(self, side: int, runs_along_depth: bool) -> int:
        """Of four lines. A warp that reads along the depth writes every fourth at once."""
        return 4 * side + runs_along_depth * max(4 * WARP // self.depth, 4)

    def slab_size(self, side: int, depth: int, runs_along_depth: bool) -> int:
        return depth // 4 * self._pitch(side, runs_along_depth)

    def slab(self, grid: Grid, side: int, depth: int, runs_along_depth: bool, copies: int) -> Slab:
        pitch = self._pitch(side, runs_along_depth)
        size = self.slab_size(side, depth, runs_along_depth)

        def address(place: Index, line: Index) -> Index:
            return line // 4 * pitch + line % 4 * side + place

        memory = grid.scratch(self.dtype, [copies, size]).memory
        return Slab(memory, address, size, runs_along_depth)

    def accumulate(self, grid: Grid, sums: list[Val], left: Slab, right: Slab) -> list[Val]:
        rows, columns = self._starts(grid.thread)
        tall, wide = self._vector(self.height), self.lanes
        for line in range(self.depth):
            a = [left.memory.load(left.at(row + lane_index(tall), line)) for row in rows]
            b = [right.memory.load(right.at(at + lane_index(wide), line)) for at in columns]
            pairs = product([vector.lane(n) for vector in a for n in range(tall)], b)
            sums = [x.fma(y, total) for (x, y), total in zip(pairs, sums, strict=True)]
        return sums


_MMA_ROWS, _MMA_COLUMNS, MMA_DEPTH = 16, 8, 16
_MMA_SHAPE = {"mmaShape": ArrayAttr(IntegerAttr(n, i64) for n in (16, 8, 16))}
_PAD = VECTOR_BYTES // 2
"""So that the eight rows of a matrix lie in different banks."""


@cache
def _fragment(dtype: DType, registers: int) -> Attribute:
    return VectorType(value_type(dtype), [registers, 2])


@dataclass(frozen=True)
class MmaTile(ProductTile):
    """For 16-bit floats, on tensor cores, with f32 sums. A warp is 8 x 4 threads."""

    @property
    def is_valid(self) -> bool:
        return self.rows >= 8 * self.height and self.columns >= 4 * self.width

    @property
    def lanes(self) -> int:
        return 2

    @property
    def row_partners(self) -> list[int]:
        assert self.columns == 4 * self.width, "a row must lie within one warp"
        return [1, 2]

    def _corner(self, thread: Index) -> tuple[Index, Index]:
        """Of the part that this thread's warp makes."""
        down, across = divmod(thread // WARP, self.columns // (4 * self.width))
        return down * (8 * self.height), across * (4 * self.width)

    def places(self, thread: Index) -> tuple[list[Index], list[Index]]:
        (top, left), (row, pair) = self._corner(thread), divmod(thread % WARP, 4)
        return (
            [top + row + 8 * n for n in range(self.height)],
            [left + 2 * pair + 8 * n for n in range(self.width // 2)],
        )

    def slab_size(self, side: int, depth: int, runs_along_depth: bool) -> int:
        return side * (depth + _PAD) if runs_along_depth else depth * (side + _PAD)

    def slab(self, grid: Grid, side: int, depth: int, runs_along_depth: bool, copies: int) -> Slab:
        def address(place: Index, line: Index) -> Index:
            if runs_along_depth:
                return place * (depth + _PAD) + line
            return line * (side + _PAD) + place

        size, start = self.slab_size(side, depth, runs_along_depth), grid.scratch_bytes
        bits = grid.reserve(value_type(stored_as(self.dtype)), copies * size)
        floats = grid.view(value_type(self.dtype), copies * size, start)
        memory = Memory(grid.builder, bits, self.dtype, False)
        return Slab(memory, address, size, runs_along_depth, floats=floats)

    def accumulate(self, grid: Grid, sums: list[Val], left: Slab, right: Slab) -> list[Val]:
        builder, (top, first) = grid.builder, self._corner(grid.thread)
        across, flat, square = self.width // 2, value_type(DType.F32, 4), _fragment(DType.F32, 2)
        pairs = list(product(range(self.height // 2), range(across)))
        totals = [
            joined(sums[2 * row * across + column], sums[(2 * row + 1) * across + column]).ssa
            for row, column in pairs
        ]
        totals = [builder.pure("vector.shape_cast", [total], square) for total in totals]
        for line in range(0, self.depth, MMA_DEPTH):
            a = [
                self._load(grid, left, top + n * _MMA_ROWS, line, _MMA_ROWS)
                for n in range(self.height // 2)
            ]
            b = [
                self._load(grid, right, first + n * _MMA_COLUMNS, line, _MMA_COLUMNS)
                for n in range(across)
            ]
            totals = [
                builder.emit("nvgpu.mma.sync", [*factors, total], [square], _MMA_SHAPE).results[0]
                for factors, total in zip(product(a, b), totals, strict=True)
            ]
        vectors = [
            Val(builder, builder.pure("vector.shape_cast", [total], flat), DType.F32, 4)
            for total in totals
        ]
        return [
            vectors[row // 2 * across + column].part(row % 2 * 2, 2)
            for row, column in product(range(self.height), range(across))
        ]

    def _load(self, grid: Grid, slab: Slab, place: Index, line: int, side: int) -> SSAValue:
        """The fragment of `side` places by 16 lines, as matrices of 8 x 8."""
        assert slab.floats is not None
        count = 2 * side // 8
        matrix, row = divmod(grid.thread % (8 * count), 8)
        deeper, further = divmod(matrix, side // 8)
        place, depth = place + 8 * further, line + 8 * deeper
        at = slab.at(place + row, depth) if slab.runs_along_depth else slab.at(place, depth + row)
        properties = {
            "numTiles": IntegerAttr(count, i32),
            "transpose": BoolAttr.from_bool(not slab.runs_along_depth),
        }
        operands, type = [slab.floats, grid.builder.index(at)], _fragment(self.dtype, count)
        return grid.builder.emit("nvgpu.ldmatrix", operands, [type], properties).results[0]
