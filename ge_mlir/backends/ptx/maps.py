"""Kernels in which a thread makes each element of the result by itself."""

from __future__ import annotations

from math import prod

from ge_mlir.backends.emit.indexing import Index, Indices
from ge_mlir.backends.emit.mathlib import power
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, constant, fold, fold_nest
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.rules.reductions import scan, scan_axis
from ge_mlir.backends.fused.rules.windows import Sliding
from ge_mlir.backends.ptx.access import SCATTERED, filled, padded_position, scatter_along
from ge_mlir.backends.ptx.grid import THREADS, WARP, Grid
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.normalization import channel_axis
from ge_mlir.tensors.shapes import ceil_div


def lower_map(elements: Elements, grid: Grid) -> None:
    kernel = elements.kernel
    if axes := _crossed_axes(elements):
        _lower_transpose(elements, *axes, grid)
        return
    for indices in grid.each(ge.shape_of(kernel.root)):
        kernel.result[indices] = elements.read(kernel.root, indices)


def _crossed_axes(elements: Elements) -> tuple[int, int] | None:
    """The best axis to read along and the one to write along, if they differ and are long."""
    root = elements.kernel.root
    shape = ge.shape_of(root)
    moving = [axis for axis, size in enumerate(shape) if size > 1]
    long = [axis for axis in moving[::-1] if shape[axis] >= WARP // 2]
    if len(long) < 2 or long[0] != moving[-1]:
        return None
    costs = {axis: scatter_along(elements, root, shape, axis) for axis in long}
    best = min(long, key=costs.__getitem__)
    return (best, long[0]) if best != long[0] and costs[long[0]] >= SCATTERED else None


def _lower_transpose(elements: Elements, read_axis: int, write_axis: int, grid: Grid) -> None:
    """Turn square tiles round in shared memory, so that both loads and stores coalesce."""
    kernel, builder = elements.kernel, elements.builder
    shape, crossed = ge.shape_of(kernel.root), (read_axis, write_axis)
    # The spare column puts the elements of a column in different banks.
    tile = grid.scratch(ge.spec_of(kernel.root).dtype, [WARP, WARP + 1])
    warp, lane = divmod(grid.thread, WARP)
    tiles = [ceil_div(size, WARP) if axis in crossed else size for axis, size in enumerate(shape)]

    def place(block: Indices, *offsets: Index) -> list[tuple[Index, int]]:
        inside = dict(zip(crossed, offsets, strict=True))
        return [
            (at * WARP + inside[axis] if axis in crossed else at, shape[axis])
            for axis, at in enumerate(block)
        ]

    def nearest(pairs: list[tuple[Index, int]]) -> Indices:
        return tuple(at.clamp(0, size - 1) for at, size in pairs)

    for block in grid.work(tiles):
        for line in builder.loop(WARP, "line", warp, THREADS // WARP):
            tile[line, lane] = elements.read(kernel.root, nearest(place(block, lane, line)))
        grid.barrier()
        for line in builder.loop(WARP, "line", warp, THREADS // WARP):
            pairs = place(block, line, lane)
            with grid.only_within(*pairs):
                kernel.result[nearest(pairs)] = tile[lane, line]


def lower_window(sliding: Sliding, grid: Grid) -> None:
    """Lower a sliding window, with neighbouring threads on neighbouring channels."""
    source, dtype = sliding.source, sliding.total_dtype

    def compute(batch: Indices, step: Indices, channel: Index) -> None:
        def add_tap(tap: Indices, totals: list[Val]) -> list[Val]:
            position, is_inside = padded_position(grid, source, step, tap)
            element = source.read(batch, position, channel).to(dtype)
            if not sliding.may_clamp:
                element = filled(element, is_inside, sliding.identity)
            return [sliding.accumulate(totals[0], element, tap, channel)]

        start = constant(grid.builder, sliding.identity, dtype)
        (total,) = fold_nest(grid.builder, source.window, [start], add_tap)
        sliding.finish(batch, step, channel, total.to(source.dtype))

    split = len(source.batch)
    for at in grid.each([*source.batch, *source.steps, source.channels]):
        compute(at[:split], at[split:-1], at[-1])


def lower_lrn(elements: Elements, op: ge.LRN, grid: Grid) -> None:
    shape = ge.shape_of(op.x)
    axis = channel_axis(op.data_format, len(shape))
    channels = shape[axis]
    radius = min(op.depth_radius, channels)

    def normalise(indices: Indices) -> None:
        def add_square(tap: Index, sums: list[Val]) -> list[Val]:
            at = indices[axis] + tap - radius
            x = elements.read(
                op.x, (*indices[:axis], at.clamp(0, channels - 1), *indices[axis + 1 :])
            )
            return [sums[0] + filled(x * x, grid.within((at, channels)), 0)]

        zero = constant(grid.builder, 0, computed_as(ge.spec_of(op.x).dtype))
        (total,) = fold(grid.builder, 2 * radius + 1, [zero], add_square)
        divisor = power(total.fma(op.alpha, op.bias), op.beta)
        elements.finish(op.y, indices, elements.read(op.x, indices) / divisor)

    for indices in grid.each(shape):
        normalise(indices)


def lower_scan(elements: Elements, op: ge.Cumsum | ge.Cumprod, grid: Grid) -> None:
    """Lower a running total. A thread takes a whole row, to add in the reference's order."""
    shape, axis = ge.shape_of(op.x), scan_axis(op)
    for *before, after in grid.each([*shape[:axis], prod(shape[axis + 1 :])]):
        scan(elements, op, tuple(before), after)
