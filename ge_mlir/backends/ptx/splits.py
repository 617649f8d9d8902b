"""Adding up a tile whose depth is split across blocks, within the same launch.

Each block writes its sums to global memory and counts itself off. The last to arrive adds them all,
always in the same order, so that the result does not depend on which block that is.
"""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import i32

from ge_mlir.backends.indexing import Index, dot, lane_index
from ge_mlir.backends.ptx.grid import Grid
from ge_mlir.backends.values import Val, constant, fold
from ge_mlir.dialects.upstream import Atomic
from ge_mlir.support.dtypes import DType
from ge_mlir.support.shapes import dense_strides

_MOST_LOADS_IN_FLIGHT = 16


def gather_splits(
    grid: Grid, sums: list[Val], tile: Index, tiles: int, split: Index, splits: int
) -> Iterator[list[Val]]:
    """The whole sums, under a guard that only the last of a tile's blocks passes."""
    if splits == 1:
        yield sums
        return
    builder, dtype, lanes = grid.builder, sums[0].dtype, sums[0].lanes
    shape = tiles, splits, len(sums), grid.threads, lanes
    partials = grid.workspace("partials", dtype, tiles * dense_strides(shape)[0])
    counters = grid.workspace("counters", DType.I32, tiles)
    arrivals = grid.scratch(DType.I32, [1]).memory

    def place(which: Index, number: int) -> Index:
        return dot((tile, which, number, grid.thread, lane_index(lanes)), dense_strides(shape))

    for number, vector in enumerate(sums):
        partials.store(place(split, number), vector)
    # The atomic op releases what the barrier has gathered, and acquires for the barrier after it.
    grid.barrier()
    with grid.only_within((grid.thread, 1)):
        operands = [builder.constant(1, i32), counters.memref, builder.index(tile)]
        (before,) = builder.emit("memref.atomic_rmw", operands, [i32], Atomic.ADD).results
        arrivals.store(0, Val(builder, before, DType.I32))
    grid.barrier()
    most = max(_MOST_LOADS_IN_FLIGHT // len(sums), 1)
    batch = max(n for n in range(1, most + 1) if splits % n == 0)

    def add(turn: Index, totals: list[Val]) -> list[Val]:
        for which in (turn * batch + n for n in range(batch)):
            totals = [x + partials.load(place(which, n)) for n, x in enumerate(totals)]
        return totals

    with builder.when(arrivals.load(0).eq(splits - 1).ssa):
        with grid.only_within((grid.thread, 1)):
            counters.store(tile, constant(builder, 0, DType.I32))
        zeros = [constant(builder, 0, dtype).spread(lanes)] * len(sums)
        yield fold(builder, splits // batch, zeros, add, "split")
