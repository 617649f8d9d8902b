"""Convolution and matmul, as one implicit matrix product: a matmul is a convolution of size 1.

Rows are the result's pixels, taken a band at a time. Columns are its channels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from ge_mlir.backends.cpu.bands import stage_band
from ge_mlir.backends.cpu.frame import starts_run
from ge_mlir.backends.cpu.gemm import Gemm, RegisterTile, choose_tile, pack_panel, panel_packing
from ge_mlir.backends.cpu.loops import block_start
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import (
    ZERO,
    Index,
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

_LEAST_BAND_PIXELS = 48
"""Fewer would not pay for fetching the weights again."""
_ENOUGH_ITEMS = 96
"""With fewer, panels are cut into parts, so that threads get equal shares."""
_LONGEST_EPILOGUE_IN_REGISTERS = 12


@dataclass(frozen=True)
class ProductPlan:
    tile: RegisterTile
    band_steps: int
    is_by_panel: bool
    """Whether a work item is one panel of a band, rather than a whole band."""
    cycles: float


def plan_product(source: WindowInput, weights: RightOperand, target: Target) -> ProductPlan:
    """Choose the register tile and the bands: small ones if the weights fit the cache."""
    depth, columns = prod(weights.sizes(weights.depth_axes)), weights.columns
    steps, pixels = source.steps[0], prod(source.steps[1:])
    weight_bytes = depth * columns * weights.groups * source.dtype.size
    is_by_panel = (
        not weights.can_be_packed(source.elements.kernel)
        or weight_bytes > target.cache_bytes
        or steps * pixels * prod(source.batch) < 8 * _LEAST_BAND_PIXELS
    )
    step_bytes = (
        source.band_bytes(2)
        - source.band_bytes(1)
        + pixels * columns * weights.groups * source.dtype.size * (not is_by_panel)
    )
    room = 4 * target.cache_bytes if is_by_panel else target.cache_bytes // 8
    most = max(
        room // step_bytes, ceil_div(_LEAST_BAND_PIXELS, pixels), 2 * source.slides[0].span - 2
    )
    fewest = ceil_div(steps, most)

    def planned(bands: int) -> ProductPlan:
        length = ceil_div(steps, bands)
        tile = choose_tile(
            target, source.dtype, steps if pixels == 1 else length * pixels, columns, depth
        )
        if pixels == 1:
            length = min(round_up(length, tile.rows), steps)
        bands = ceil_div(steps, length)
        cycles = bands * weights.groups * tile.cycles(length * pixels, columns, depth)
        # An odd band out leaves a second thread idle, and each band fetches the weights again.
        items = bands * prod(source.batch)
        imbalance = 0 if is_by_panel else items % 2 / items / 2
        return ProductPlan(
            tile,
            length,
            is_by_panel,
            prod(source.batch) * (cycles * (1 + imbalance) + bands * weight_bytes / 64),
        )

    return min(
        map(planned, range(fewest, min(fewest + 8, steps + 1))), key=lambda plan: plan.cycles
    )


def lower_product(
    source: WindowInput, weights: RightOperand, output: ProductOutput, target: Target
) -> None:
    kernel, builder = source.elements.kernel, source.elements.builder
    product = _Product(source, weights, output, target)
    plan, steps = product.plan, source.steps[0]
    bands = (*source.batch, ceil_div(steps, plan.band_steps))
    parts = (1, 1, 1)
    if plan.is_by_panel:
        panels = ceil_div(weights.columns, plan.tile.columns)
        tiles = ceil_div(plan.band_steps * prod(source.steps[1:]), plan.tile.rows)
        wanted = ceil_div(_ENOUGH_ITEMS, prod(bands) * weights.groups * panels)
        parts = (weights.groups, panels, min(wanted, tiles))
    for *batch, number, group, panel, part in kernel.frame.work([*bands, *parts]):
        first = block_start(number, steps, plan.band_steps)
        if product.band is not None:
            with builder.when(starts_run(kernel, prod(parts))):
                stage_band(
                    source, product.band, tuple(batch), first, plan.band_steps, plan.tile.lanes
                )
        if plan.is_by_panel:
            product.run_panel(tuple(batch), first, group, panel, (part, parts[2]))
        else:
            for each in builder.loop(weights.groups, "group"):
                product.run_group(tuple(batch), first, each)


class _Product:
    def __init__(
        self, source: WindowInput, weights: RightOperand, output: ProductOutput, target: Target
    ) -> None:
        self.source, self.weights, self.output = source, weights, output
        self.plan = plan = plan_product(source, weights, target)
        kernel, tile, spec = source.elements.kernel, plan.tile, ge.spec_of(weights.value)
        self.band = self.spill = None
        if source.is_padded or source.strides is None:
            self.band = kernel.frame.scratch(source.dtype, source.band_shape(plan.band_steps))
        if source.elements.epilogue_length(output.value) > _LONGEST_EPILOGUE_IN_REGISTERS:
            self.spill = kernel.frame.scratch(source.dtype, [tile.rows, tile.columns]).memory
        self.is_packed = weights.can_be_packed(kernel)
        if self.is_packed:
            axes = weights.batch_axes, weights.depth_axes, weights.column_axis or 0
            self.right = kernel.packed(
                weights.value, panel_packing(spec, *axes, weights.groups, tile)
            ).memory
        else:
            depth = prod(weights.sizes(weights.depth_axes))
            self.right = kernel.frame.scratch(source.dtype, [depth, tile.columns]).memory
        is_reused = plan.band_steps * prod(source.steps[1:]) > tile.rows
        self.prefetches_weights = (
            self.is_packed and is_reused and spec.nbytes > target.cache_bytes // 8
        )
        self.prefetches_output = ge.spec_of(output.value).nbytes > target.cache_bytes // 4

    def run_group(self, batch: Indices, first: Index, group: Index) -> None:
        """Compute every panel of a group, for the band that starts at step `first`."""
        gemm = self._gemm(batch, first, group)
        gemm.run_all(self.right, self._start(gemm, batch, group), prefetch=self.prefetches_weights)

    def run_panel(
        self, batch: Indices, first: Index, group: Index, panel: Index, part: tuple[Index, int]
    ) -> None:
        weights, elements = self.weights, self.source.elements
        gemm = self._gemm(batch, first, group)

        def read(at: Indices, span: Index) -> Val:
            return weights.read(elements, batch, at, group * weights.columns + span)

        if self.is_packed:
            start = self._start(gemm, batch, group) + panel * gemm.panel_size
        else:
            start, depth = ZERO, weights.sizes(weights.depth_axes)
            with elements.builder.when(starts_run(elements.kernel, part[1])):
                pack_panel(self.right, start, panel, weights.columns, depth, gemm.tile, read)
        gemm.run(panel, self.right, start, prefetch=self.prefetches_weights, part=part)

    def _start(self, gemm: Gemm, batch: Indices, group: Index) -> Index:
        weights = self.weights
        matrices = (*weights.sizes(weights.batch_axes), weights.groups)
        return (
            linearize((*weights.own_batch(batch), group), matrices) * gemm.panels * gemm.panel_size
        )

    def _gemm(self, batch: Indices, first: Index, group: Index) -> Gemm:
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

        parts = left, finish, prepare if self.prefetches_output else None, self.spill
        return Gemm(
            source.elements.builder,
            source.dtype,
            self.plan.tile,
            prod(shape),
            columns,
            counts,
            *parts,
        )


def _depth_loops(
    source: WindowInput, channels: int, strides: Sequence[int]
) -> list[tuple[int, int]]:
    """The count and stride of each loop over taps and channels; neighbours in memory are merged."""
    dilations = (*(slide.dilation for slide in source.slides), 1)
    loops: list[tuple[int, int]] = []
    for count, stride, dilation in zip((*source.window, channels), strides, dilations, strict=True):
        if count > 1 and loops and loops[-1][1] == count * stride * dilation:
            loops[-1] = (loops[-1][0] * count, stride * dilation)
        elif count > 1:
            loops.append((count, stride * dilation))
    return loops or [(1, 0)]
