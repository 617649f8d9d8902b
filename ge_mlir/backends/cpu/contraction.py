"""Convolution and matmul, as one implicit matrix product: a matmul is a convolution of size 1.

Rows are the result's pixels, taken a band at a time. Columns are its channels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ge_mlir.backends.cpu.bands import stage_band
from ge_mlir.backends.cpu.frame import frame_of
from ge_mlir.backends.cpu.gemm import (
    Gemm,
    RegisterTile,
    choose_tile,
    pack_panel,
    panel_packing,
    rows_of,
)
from ge_mlir.backends.cpu.loops import band_of, even_length
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import (
    ZERO,
    Index,
    IndexLike,
    Indices,
    delinearize,
    dot,
    linearize,
)
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.products import ProductOutput, RightOperand
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.dialects import ge
from ge_mlir.tensors.shapes import ceil_div, round_up
from ge_mlir.tensors.symbolic import Dim, is_positive, larger, product

_LEAST_BAND_PIXELS = 48
"""Fewer would not pay for fetching the weights again."""
_FEW_PIXELS = 8 * _LEAST_BAND_PIXELS
_LONGEST_EPILOGUE_IN_REGISTERS = 12


@dataclass(frozen=True)
class ProductPlan:
    tile: RegisterTile
    band_steps: Dim
    cycles: float


def plan_product(source: WindowInput, weights: RightOperand, target: Target) -> ProductPlan:
    """Choose the register tile and the bands: small ones if the weights fit the cache."""
    kernel, dtype = source.elements.kernel, source.dtype
    typical, steps, pixels = kernel.typical, source.steps[0], product(source.steps[1:])
    depth, columns = typical(product(weights.sizes(weights.depth_axes))), typical(weights.columns)
    batch, weight_bytes = (
        typical(product(source.batch)),
        depth * columns * weights.groups * dtype.size,
    )
    step_bytes = source.band_bytes(2) - source.band_bytes(1)
    most = 4 * target.cache_bytes // step_bytes
    if weights.can_be_packed(kernel) and weight_bytes <= target.cache_bytes:
        total = steps * pixels * (batch if isinstance(steps * pixels, int) else 1)
        few = (
            target.cache_bytes // 8 // (step_bytes + pixels * columns * weights.groups * dtype.size)
        )
        most = larger(few, most * is_positive(_FEW_PIXELS - total))
    most = larger(most, larger(ceil_div(_LEAST_BAND_PIXELS, pixels), 2 * source.slides[0].span - 2))

    def planned(tile: RegisterTile, length: Dim) -> ProductPlan:
        bands = ceil_div(typical(steps), typical(length))
        cycles = weights.groups * tile.cycles(typical(length * pixels), columns, depth)
        return ProductPlan(tile, length, batch * bands * (cycles + weight_bytes / 64))

    if not (isinstance(steps, int) and isinstance(pixels, int) and isinstance(most, int)):
        tile = choose_tile(target, dtype, steps * pixels, weights.columns, depth)
        return planned(tile, even_length(steps, most, tile.rows if pixels == 1 else 1))
    plans = []
    for bands in range(fewest := ceil_div(steps, most), min(fewest + 8, steps + 1)):
        length = ceil_div(steps, bands)
        tile = choose_tile(
            target, dtype, steps if pixels == 1 else length * pixels, weights.columns, depth
        )
        plans.append(
            planned(tile, min(round_up(length, tile.rows), steps) if pixels == 1 else length)
        )
    return min(plans, key=lambda plan: plan.cycles)


def lower_product(
    source: WindowInput, weights: RightOperand, output: ProductOutput, target: Target
) -> None:
    """A work item is one tile of one panel of a band."""
    builder, frame = source.elements.builder, frame_of(source.elements.kernel)
    whole = _Product(source, weights, output, target)
    length, steps = whole.plan.band_steps, source.steps[0]
    panels = weights.groups, ceil_div(weights.columns, whole.plan.tile.columns)
    runs = [*source.batch, ceil_div(steps, length), *panels]
    for (*batch, number, group, panel), low, high in frame.work_in_runs(runs, whole.tiles):
        first, count = band_of(number, steps, length)
        if whole.band is not None:
            with builder.when(frame.starts_series(product(panels))):
                shape, lanes = source.band_shape(length), whole.plan.tile.lanes
                rows = (0, count) if source.steps[1:] else whole.rows_needed(low, high, count)
                stage_band(source, whole.band, tuple(batch), first, shape, rows, lanes)
        whole.run_panel(tuple(batch), first, count, group, panel, (low, high))


class _Product:
    def __init__(
        self, source: WindowInput, weights: RightOperand, output: ProductOutput, target: Target
    ) -> None:
        self.source, self.weights, self.output = source, weights, output
        self.plan = plan = plan_product(source, weights, target)
        kernel, tile, spec = source.elements.kernel, plan.tile, ge.spec_of(weights.value)
        self.tiles = ceil_div(plan.band_steps * product(source.steps[1:]), tile.rows)
        self.band = self.spill = None
        if source.is_padded or source.strides is None:
            self.band = kernel.frame.scratch(source.dtype, source.band_shape(plan.band_steps))
        is_long = source.elements.epilogue_length(output.value) > _LONGEST_EPILOGUE_IN_REGISTERS
        if is_long or not isinstance(weights.columns, int):
            self.spill = kernel.frame.scratch(source.dtype, [tile.rows, tile.columns]).memory
        self.is_packed = weights.can_be_packed(kernel)
        if self.is_packed:
            axes = weights.batch_axes, weights.depth_axes, weights.column_axis or 0
            self.right = kernel.packed(
                weights.value, panel_packing(spec, *axes, weights.groups, tile)
            ).memory
        else:
            depth = product(weights.sizes(weights.depth_axes))
            self.right = kernel.frame.scratch(source.dtype, [depth, tile.columns]).memory
        self.prefetches_weights = (
            self.is_packed and self.tiles != 1 and spec.nbytes > target.cache_bytes // 8
        )
        result = ge.spec_of(output.value)
        self.prefetches_output = isinstance(weights.columns, int) and (
            kernel.typical(result.size) * result.dtype.size > target.cache_bytes // 4
        )

    def rows_needed(self, low: Index, high: Index, count: IndexLike) -> tuple[IndexLike, IndexLike]:
        """The rows of a band of single pixels that this call's tiles read."""
        frame, height = frame_of(self.source.elements.kernel), self.plan.tile.rows
        return rows_of(frame.needed(low, high, self.tiles), height, count)

    def run_panel(
        self,
        batch: Indices,
        first: Index,
        count: IndexLike,
        group: Index,
        panel: Index,
        tiles: tuple[Index, Index],
    ) -> None:
        """Compute some tiles of a panel, for the band of `count` steps from `first`."""
        weights, elements = self.weights, self.source.elements
        gemm = self._gemm(batch, first, count, group)

        def read(at: Indices, span: Index) -> Val:
            return weights.read(elements, batch, at, group * weights.columns + span)

        if self.is_packed:
            matrices = (*weights.sizes(weights.batch_axes), weights.groups, gemm.panels)
            start = linearize((*weights.own_batch(batch), group, panel), matrices) * gemm.panel_size
        else:
            start, depth = ZERO, weights.sizes(weights.depth_axes)
            pack_panel(self.right, start, panel, weights.columns, depth, gemm.tile, read)
        over = self.tiles if self.prefetches_weights else None
        gemm.run(panel, self.right, start, tiles, prefetch_over=over)

    def _gemm(self, batch: Indices, first: Index, count: IndexLike, group: Index) -> Gemm:
        source, band, columns = self.source, self.band, self.weights.columns
        shape, channels = (
            (self.plan.band_steps, *source.steps[1:]),
            source.channels // self.weights.groups,
        )
        counts, strides = zip(
            *_depth_loops(source, channels, band.strides if band else source.strides or ()),
            strict=True,
        )
        corner = (ZERO,) * len(shape)

        def position(row: Index) -> Indices:
            step = delinearize(row, shape)
            return (first + step[0], *step[1:])

        def left(row: Index, at: Indices) -> Val:
            if band is None:
                indices = source.place(
                    batch, source.seen_by(position(row), corner), group * channels
                )
                memory, origin = source.elements.locate(source.value, indices)
            else:
                pixel = source.seen_by(delinearize(row, shape), corner)
                memory, origin = band.memory, dot((*pixel, group * channels), band.strides)
            return memory.load(origin + dot(at, strides))

        def finish(row: Index, span: Index, sums: Val) -> None:
            self.output(batch, position(row), group * columns + span, sums)

        def prepare(row: Index, column: Index) -> None:
            self.output.prefetch(batch, position(row), group * columns + column)

        tile, rows = self.plan.tile, count * product(shape[1:])
        short = (
            sorted({1, ceil_div(tile.rows, 2)} - {tile.rows})
            if self.prefetches_weights and not shape[1:]
            else ()
        )
        parts = left, finish, prepare if self.prefetches_output else None, self.spill, short
        return Gemm(source.elements.builder, source.dtype, tile, rows, columns, counts, *parts)


def _depth_loops(
    source: WindowInput, channels: Dim, strides: Sequence[Dim]
) -> list[tuple[Dim, Dim]]:
    """The count and stride of each loop over taps and channels; neighbours in memory are merged."""
    dilations = (*(slide.dilation for slide in source.slides), 1)
    loops: list[tuple[Dim, Dim]] = []
    for count, stride, dilation in zip((*source.window, channels), strides, dilations, strict=True):
        if count != 1 and loops and loops[-1][1] == count * stride * dilation:
            loops[-1] = (loops[-1][0] * count, stride * dilation)
        elif count != 1:
            loops.append((count, stride * dilation))
    return loops or [(1, 0)]
