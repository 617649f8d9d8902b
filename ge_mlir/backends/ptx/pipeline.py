"""The loop over the depth of a tiled product, inside every convolution, matmul and attention.

It is double-buffered. While a block multiplies one pair of slabs, the next pair is on its way from
global memory to registers, with the prologue and padding applied. It then goes to a second pair of
buffers, so one barrier a turn is enough.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product
from math import gcd
from typing import NamedTuple, Protocol

from ge_mlir.backends.indexing import ZERO, Index, IndexLike, lane_index
from ge_mlir.backends.products import LONGEST_SUM
from ge_mlir.backends.ptx.access import filled, nearest
from ge_mlir.backends.ptx.grid import Grid
from ge_mlir.backends.ptx.tiles import ProductTile, Slab
from ge_mlir.backends.values import Val, constant, fold
from ge_mlir.runtime.abi import VECTOR_BYTES
from ge_mlir.support.dtypes import DType


class Access(NamedTuple):
    """How an operand lies in global memory."""

    runs_along_depth: bool
    """Whether its elements are neighbours along the depth, and not along the side."""
    run: int
    """Vectors in that direction are likely to be contiguous if their length divides this."""


class Operand(NamedTuple):
    """One side of a product, as a block sees it."""

    read: Callable[[Index, Index], Val]
    """`read(place, depth)`, with both in bounds."""
    first: Index
    """The place at which the block's tile starts."""
    size: int
    depth: int
    access: Access


class Feed(Protocol):
    """What supplies one operand's slabs. `number` counts along the depth; `turn`, from 0."""

    def fetch(self, number: Index) -> list[Val]: ...
    def put(self, values: list[Val], turn: IndexLike) -> None: ...
    def slab(self, turn: IndexLike) -> Slab: ...


def new_slabs(grid: Grid, tile: ProductTile, side: int, access: Access, turns: int) -> Slab:
    """The buffers for one operand, in a loop of that many turns."""
    return tile.slab(grid, side, tile.depth, access.runs_along_depth, min(turns, 2))


def copy_lanes(tile: ProductTile, side: int, access: Access) -> int:
    """How many elements a thread copies at once: as many as leave work for every thread."""
    length = tile.depth if access.runs_along_depth else side
    each = max(side * tile.depth // tile.threads, 1)
    return gcd(
        min(VECTOR_BYTES // tile.dtype.size, 4 + 4 * (tile.dtype.size == 2)),
        access.run,
        length,
        each,
    )


class GlobalFeed:
    """Beyond the depth, a slab gets zeros; beyond the side, it repeats the last places."""

    def __init__(
        self, grid: Grid, tile: ProductTile, side: int, operand: Operand, buffers: Slab
    ) -> None:
        self._grid, self._depth, self._operand, self._buffers = grid, tile.depth, operand, buffers
        lanes = copy_lanes(tile, side, operand.access)
        self._count = count = side * tile.depth // lanes
        self._parts: list[tuple[Index, Index, Index]] = []
        """For each vector of this thread: its number in the slab, its place and its line."""
        for offset in range(0, count, tile.threads):
            flat = (grid.thread + offset).clamp(0, count - 1) * lanes + lane_index(lanes)
            if operand.access.runs_along_depth:
                place, line = divmod(flat, tile.depth)
            else:
                line, place = divmod(flat, side)
            self._parts.append((grid.thread + offset, place, line))

    def fetch(self, number: Index) -> list[Val]:
        operand, values = self._operand, []
        for _, place, line in self._parts:
            depth = number * self._depth + line
            element = operand.read(
                nearest(operand.first + place, operand.size), nearest(depth, operand.depth)
            )
            values.append(filled(element, self._grid.within((depth, operand.depth)), 0))
        return values

    def put(self, values: list[Val], turn: IndexLike) -> None:
        slab = self.slab(turn)
        for (number, place, line), value in zip(self._parts, values, strict=True):
            with self._grid.only_within((number, self._count)):
                slab.memory.store(slab.at(place, line), value)

    def slab(self, turn: IndexLike) -> Slab:
        return self._buffers.moved(turn % 2 * self._buffers.size)


class SharedFeed(NamedTuple):
    """An operand that the block has already written to shared memory, whole."""

    whole: Slab
    depth: int

    def fetch(self, number: Index) -> list[Val]:
        return []

    def put(self, values: list[Val], turn: IndexLike) -> None:
        pass

    def slab(self, turn: IndexLike) -> Slab:
        return self.whole.moved(self.whole.address(ZERO, Index.of(turn * self.depth)))


def is_long_sum(dtype: DType, depth: int, splits: int = 1) -> bool:
    """Whether a product keeps its totals in f64. Splits that are short enough do as well."""
    return dtype is DType.F32 and depth > LONGEST_SUM and depth > splits * LONGEST_SUM // 4


def zero_sums(grid: Grid, tile: ProductTile, depth: int, splits: int = 1) -> list[Val]:
    dtype = DType.F64 if is_long_sum(tile.dtype, depth, splits) else tile.sum_dtype
    count = tile.height * tile.width // tile.lanes
    return [constant(grid.builder, 0, dtype).spread(tile.lanes)] * count


def multiply(
    grid: Grid,
    tile: ProductTile,
    sums: list[Val],
    feeds: tuple[Feed, Feed],
    first: Index,
    turns: int,
) -> list[Val]:
    """Add the products of `turns` pairs of slabs, from number `first` on.

    There must be a barrier between its end and the next write to its buffers.
    """

    def step(turn: Index, totals: list[Val]) -> list[Val]:
        # The last turn fetches its own slabs again: under a branch, the loads would sink into it.
        following = first + (turn + 1).clamp(0, turns - 1)
        fetched = [(feed, feed.fetch(following)) for feed in feeds if turns > 1]
        # ptxas moves loads down towards their uses, but not past a barrier.
        grid.barrier()
        slabs = (feed.slab(turn) for feed in feeds)
        if totals[0].dtype is tile.sum_dtype:
            totals = tile.accumulate(grid, totals, *slabs)
        else:
            parts = tile.accumulate(grid, zero_sums(grid, tile, 0), *slabs)
            totals = [x + part.to(x.dtype) for x, part in zip(totals, parts, strict=True)]
        for feed, values in fetched:
            feed.put(values, turn + 1)
        return totals

    for feed, values in [(feed, feed.fetch(first)) for feed in feeds]:
        feed.put(values, 0)
    return fold(grid.builder, turns, sums, step, "slab")


def results(
    grid: Grid, tile: ProductTile, sums: list[Val], left: Operand, right: Operand
) -> Iterator[tuple[Index, Index, Val]]:
    """The row, columns and value of each vector of sums, guarded if it may lie beyond the result.

    Lanes beyond the last column stand for that column again, and hold the same sum.
    """
    for (down, across), value in zip(product(*tile.places(grid.thread)), sums, strict=True):
        row, column = left.first + down, right.first + across
        with grid.only_within((row, left.size), (column, right.size)):
            columns = nearest(column + lane_index(tile.lanes), right.size)
            yield nearest(row, left.size), columns, value.to(tile.sum_dtype)
