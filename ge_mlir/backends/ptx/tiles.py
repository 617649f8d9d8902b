"""The tiled matrix product inside every convolution, matmul and attention kernel.

A block copies a slab of each operand to shared memory, prologue and padding included. Each thread
then adds to a small tile of sums in its registers, from one vector of each slab at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from ge_mlir.backends.emit.indexing import Index, delinearize, lane_index
from ge_mlir.backends.emit.memory import StridedView
from ge_mlir.backends.emit.values import Val, constant, fold
from ge_mlir.backends.fused.products import LONGEST_SUM
from ge_mlir.backends.ptx.access import filled
from ge_mlir.backends.ptx.grid import BUSY_BLOCKS, THREADS, Grid
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import ceil_div

SLAB_DEPTH = 16
_VECTOR_BYTES = 16
"""The widest load."""
_COPY_INSTRUCTIONS = 12
"""About what one element takes on its way to a slab, with its address."""


@dataclass(frozen=True)
class Side:
    """One side of a block's tile: `threads` threads take `each` places."""

    threads: int
    each: int
    is_interleaved: bool
    """Whether neighbouring threads take neighbouring places, so that their stores coalesce."""

    @property
    def length(self) -> int:
        return self.threads * self.each

    def places(self, thread: Index) -> list[Index]:
        if self.is_interleaved:
            return [thread + number * self.threads for number in range(self.each)]
        return [thread * self.each + number for number in range(self.each)]

    def slot(self, place: Index) -> Index:
        """The offset of `place` in a slab, where the places of one thread lie together."""
        if self.is_interleaved:
            return place % self.threads * self.each + place // self.threads
        return place

    def slab(self, grid: Grid, dtype: DType, depth: int = SLAB_DEPTH) -> StridedView:
        # The spare vector moves each line to other banks, and keeps it aligned.
        return grid.scratch(dtype, [depth, self.length + self.each])


class BlockTile(NamedTuple):
    rows: Side
    columns: Side

    @staticmethod
    def shaped(across: int, height: int, width: int) -> BlockTile:
        return BlockTile(Side(THREADS // across, height, False), Side(across, width, True))

    @staticmethod
    def choose(
        dtype: DType,
        rows: int,
        columns: int,
        matrices: int,
        across: Sequence[int] = (16, 32, 8, 64, 4),
    ) -> BlockTile:
        """Choose by an estimate: large tiles load less; small ones waste less and fill the GPU.

        `across` lists how many threads may stand along the columns.
        """

        def instructions(tile: BlockTile) -> float:
            left, right = tile
            blocks = matrices * ceil_div(rows, left.length) * ceil_div(columns, right.length)
            copies = (left.length + right.length) / THREADS * _COPY_INSTRUCTIONS
            return max(blocks, BUSY_BLOCKS) * (left.each * right.each + 2 + copies)

        sizes = [n for n in (4, 2, 1) if n * dtype.size <= _VECTOR_BYTES]
        shapes = product(across, sizes, sizes)
        return min((BlockTile.shaped(*shape) for shape in shapes), key=instructions)


class BlockOperand(NamedTuple):
    """One side of a product, as a block sees it."""

    read: Callable[[Index, Index], Val]
    """`read(place, depth)`, with both in bounds."""
    first: Index
    """The place at which the block's tile starts."""
    size: int
    runs_along_depth: bool
    """Whether its elements are neighbours in memory along the depth, and not along the side."""


class TiledProduct:
    """Emits a block's product. Sums are a vector per row of this thread, a lane per column."""

    def __init__(self, grid: Grid, tile: BlockTile, dtype: DType) -> None:
        self.grid, self.tile, self.dtype = grid, tile, dtype
        self._threads = divmod(grid.thread, tile.columns.threads)
        self.rows, self.columns = map(Side.places, tile, self._threads)

    def zeros(self, depth: int) -> list[Val]:
        """Zeroed sums, in a type wide enough for `depth` terms."""
        is_long = self.dtype is DType.F32 and depth > LONGEST_SUM
        zero = constant(self.grid.builder, 0, DType.F64 if is_long else self.dtype)
        return [zero.splat(len(self.columns))] * len(self.rows)

    def slabs(self) -> tuple[StridedView, StridedView]:
        left, right = (side.slab(self.grid, self.dtype) for side in self.tile)
        return left, right

    def multiply(
        self,
        left: BlockOperand,
        right: BlockOperand,
        depth: int,
        slabs: tuple[StridedView, StridedView],
    ) -> list[Val]:
        def step(number: Index, sums: list[Val]) -> list[Val]:
            for parts in zip(slabs, self.tile, (left, right), strict=True):
                self.copy(*parts, number * SLAB_DEPTH, depth)
            return self.accumulate(sums, *slabs)

        return fold(self.grid.builder, ceil_div(depth, SLAB_DEPTH), self.zeros(depth), step, "slab")

    def copy(
        self, slab: StridedView, side: Side, operand: BlockOperand, start: Index, depth: int
    ) -> None:
        """Fill a slab from `start` on. Beyond the depth it gets zeros; beyond the side, repeats."""
        grid, count = self.grid, SLAB_DEPTH * side.length
        for offset in range(0, count, THREADS):
            flat = (grid.thread + offset).clamp(0, count - 1)
            if operand.runs_along_depth:
                place, line = delinearize(flat, (side.length, SLAB_DEPTH))
            else:
                line, place = delinearize(flat, (SLAB_DEPTH, side.length))
            at = (operand.first + place).clamp(0, operand.size - 1)
            element = operand.read(at, (start + line).clamp(0, depth - 1))
            with grid.only_within((grid.thread + offset, count)):
                is_real = grid.within((start + line, depth))
                slab[line, side.slot(place)] = filled(element, is_real, 0)

    def accumulate(
        self, sums: list[Val], left: StridedView, right: StridedView, left_start: Index | int = 0
    ) -> list[Val]:
        """Add the product of two slabs. The barriers keep it apart from their filling."""
        grid = self.grid
        down, across = (
            thread * side.each + lane_index(side.each)
            for thread, side in zip(self._threads, self.tile, strict=True)
        )

        def step(line: Index, carried: list[Val]) -> list[Val]:
            a, b = left[line + left_start, down], right[line, across]
            return [a.lane(row).fma(b, total) for row, total in enumerate(carried)]

        is_wide = sums[0].dtype is not self.dtype
        grid.barrier()
        added = fold(grid.builder, SLAB_DEPTH, self.zeros(0) if is_wide else sums, step)
        grid.barrier()
        if is_wide:
            return [total + part.to(total.dtype) for total, part in zip(sums, added, strict=True)]
        return added

    def results(
        self, sums: list[Val], left: BlockOperand, right: BlockOperand
    ) -> Iterator[tuple[Index, Index, Val]]:
        """The row, column and value of each sum, under a guard if it may lie beyond the result."""
        for down, vector in zip(self.rows, sums, strict=True):
            for lane, across in enumerate(self.columns):
                row, column = left.first + down, right.first + across
                with self.grid.only_within((row, left.size), (column, right.size)):
                    value = vector.lane(lane).to(self.dtype)
                    yield row.clamp(0, left.size - 1), column.clamp(0, right.size - 1), value
