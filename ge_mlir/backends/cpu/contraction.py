"""Convolution and matmul, as one implicit matrix product: a matmul is a convolution of size 1.

Rows are the result's pixels, taken a band at a time. Columns are its channels.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ge_mlir.backends.cpu.bands import stage_band
from ge_mlir.backends.cpu.frame import frame_of
from ge_mlir.backends.cpu.gemm import (
    Gemm,
    MicroKernel,
    RegisterTile,
    choose_tile,
    pack_panel,
    panel_columns,
    panel_packing,
    rows_of,
)
from ge_mlir.backends.cpu.loops import band_of, even_length, spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import (
    ZERO,
    Index,
    IndexLike,
    Indices,
    delinearize,
    dot,
    lane_index,
    linearize,
)
from ge_mlir.backends.emit.memory import Memref, StridedView, computed_as
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.products import ProductOutput, RightOperand
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Shape, Spec, ceil_div, round_up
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


class Band(NamedTuple):
    """`count` steps of one image, from step `first` along its first axis."""

    batch: Indices
    first: Index
    count: IndexLike  # type: ignore[assignment]


class Product(ABC):
    """The loops of a product. A work item is one tile of one panel of a band.

    A subclass says where panels come from, and how they are multiplied.
    """

    streams = 8
    """How many panels a product of one row reads at once; 0 if it has no such code."""
    right: Memref
    packed_bytes: int
    """The size of the panels in `right`, if they are packed beforehand. Otherwise 0."""

    def __init__(
        self,
        source: WindowInput,
        weights: RightOperand,
        output: ProductOutput,
        plan: ProductPlan,
        target: Target,
    ) -> None:
        self.source, self.weights, self.output, self.plan = source, weights, output, plan
        self.kernel, self.builder = source.elements.kernel, source.elements.builder
        self.frame, self.tile, self.target = frame_of(self.kernel), plan.tile, target
        self.tiles = ceil_div(plan.band_steps * product(source.steps[1:]), self.tile.rows)
        self.panels = ceil_div(weights.columns, self.tile.columns)
        self.band = self._new_band()
        self.spill = None
        if self._spills():
            self.spill = self.frame.scratch(
                self.sum_dtype, [self.tile.rows, self.tile.columns]
            ).memory
        result = ge.spec_of(output.value)
        self.prefetches_output = isinstance(weights.columns, int) and (
            self.kernel.typical(result.size) * result.dtype.size > target.cache_bytes // 4
        )

    @property
    def sum_dtype(self) -> DType:
        return computed_as(ge.spec_of(self.output.value).dtype)

    def _new_band(self) -> StridedView | None:
        if not self.source.is_padded and self.source.strides is not None:
            return None
        return self.frame.scratch(self.source.dtype, self.source.band_shape(self.plan.band_steps))

    def _spills(self) -> bool:
        length = self.source.elements.epilogue_length(self.output.value)
        return length > _LONGEST_EPILOGUE_IN_REGISTERS or not isinstance(self.weights.columns, int)

    def lower(self) -> None:
        source, weights = self.source, self.weights
        is_matrix = product(source.batch) == weights.groups == 1 and source.window == (1,)
        has_streams = (
            is_matrix and self.streams and self.packed_bytes > self.target.cache_bytes // 8
        )
        rows = Index.of(source.steps[0])
        for is_one in self.builder.within(rows - 1, 1) if has_streams else [False]:
            if is_one:
                self._lower_one_row()
            else:
                self._lower_bands()

    def _lower_one_row(self) -> None:
        band, tiles = Band((ZERO,) * len(self.source.batch), ZERO, 1), self.tiles
        for _, *items in self.frame.work_in_runs((), self.panels * tiles):
            if self.band is not None:
                self._stage(self.band, band, (0, 1))
            self._stream(band, *((item + (tiles - 1)) // tiles for item in items))

    def _stream(self, band: Band, low: Index, high: Index) -> None:
        """One row only waits for its weights, and memory delivers several streams the fastest.

        So the panels from `low` to `high` are cut into runs, and a turn takes the next of each.
        """
        builder, tile = self.builder, self.tile
        count = max(min(self.streams, self.target.registers // 2 // tile.vectors), 1)
        sums = self.frame.scratch(self.sum_dtype, [count * tile.columns]).memory
        length = builder.new_size(((high - low + (count - 1)) // count).clamp(0, self.panels))
        last = (high - 1).clamp(0, self.panels - 1)
        for turn in builder.loop(length, "turn"):
            panels = [(low + turn + run * length).at_most(last) for run in range(count)]
            gemm = self._row_gemm(band, panels)
            for number, vector in enumerate(gemm.first_row(self.right, panels)):
                sums.store(number * tile.lanes + lane_index(tile.lanes), vector)
            for run in builder.loop(count, "run"):
                panel = (low + turn + run * length).at_most(last)
                for first, width in panel_columns(builder, panel, gemm.columns, tile):
                    for span in spans(builder, width, tile.lanes):
                        gemm.finish(ZERO, first + span, sums.load(run * tile.columns + span))

    def _row_gemm(self, band: Band, panels: Sequence[Index]) -> Gemm:
        """The product of one row with these panels, if there are `streams`."""
        return self.gemm(band, ZERO, self.depth_loops[0], MicroKernel(self.left(band, ZERO)))

    def _lower_bands(self) -> None:
        source, frame, length = self.source, self.frame, self.plan.band_steps
        panels, steps = (self.weights.groups, self.panels), source.steps[0]
        runs = [*source.batch, ceil_div(steps, length), *panels]
        for (*batch, number, group, panel), low, high in frame.work_in_runs(runs, self.tiles):
            band = Band(tuple(batch), *band_of(number, steps, length))
            if self.band is not None:
                with self.builder.when(frame.starts_series(product(panels))):
                    rows: tuple[IndexLike, IndexLike] = 0, band.count
                    if not source.steps[1:]:  # of single pixels, only those that this call reads
                        rows = rows_of(
                            frame.needed(low, high, self.tiles), self.tile.rows, band.count
                        )
                    self._stage(self.band, band, rows)
            self._run_panel(band, group, panel, (low, high))

    def _stage(self, into: StridedView, band: Band, rows: tuple[IndexLike, IndexLike]) -> None:
        shape = self.source.band_shape(self.plan.band_steps)
        stage_band(self.source, into, band.batch, band.first, shape, rows, self.tile.lanes)

    @abstractmethod
    def _run_panel(
        self, band: Band, group: Index, panel: Index, tiles: tuple[Index, Index]
    ) -> None:
        """Compute a range of the tiles of a panel."""

    # For subclasses

    def in_panels(self, spec: Spec, first: Packing = Packing()) -> Packing:  # noqa: B008
        """The packing of a constant that has the axes of the weights."""
        weights = self.weights
        axes = weights.batch_axes, weights.depth_axes, weights.column_axis or 0
        return panel_packing(spec, *axes, weights.groups, self.tile, first)

    def panel_number(self, band: Band, group: Index, panel: Index) -> Index:
        """The place of a panel among all those of a packed constant."""
        weights = self.weights
        matrices = (*weights.sizes(weights.batch_axes), weights.groups, self.panels)
        return linearize((*weights.own_batch(band.batch), group, panel), matrices)

    def prefetches(self, packed_bytes: int) -> bool:
        return self.tiles != 1 and packed_bytes > self.target.cache_bytes // 8

    def short_tiles(self, packed_bytes: int) -> list[int]:
        """Heights for the last rows of a dynamic product, where large weights make them pay."""
        if not self.prefetches(packed_bytes) or self.source.steps[1:]:
            return []
        return sorted({ceil_div(self.tile.rows, 2), *[1] * (not self.streams)} - {self.tile.rows})

    @cached_property
    def depth_loops(self) -> tuple[Shape, Shape]:
        """The counts of the loops over taps and channels, and their strides in the left operand."""
        source = self.source
        strides = self.band.strides if self.band else source.strides or ()
        loops = _depth_loops(source, source.channels // self.weights.groups, strides)
        return tuple(count for count, _ in loops), tuple(stride for _, stride in loops)

    def position(self, band: Band, row: Index) -> Indices:
        step = delinearize(row, (self.plan.band_steps, *self.source.steps[1:]))
        return (band.first + step[0], *step[1:])

    def origin(self, band: Band, group: Index, row: Index) -> tuple[Memref, Index]:
        """Where the window of a row starts, in the operand or in its copy."""
        source, corner = self.source, (ZERO,) * len(self.source.steps)
        channel = group * (source.channels // self.weights.groups)
        if self.band is None:
            pixel = source.seen_by(self.position(band, row), corner)
            return source.elements.locate(source.value, source.place(band.batch, pixel, channel))
        pixel = source.seen_by(self.position(band._replace(first=ZERO), row), corner)
        return self.band.memory, dot((*pixel, channel), self.band.strides)

    def left(self, band: Band, group: Index) -> Callable[[Index, Indices], Val]:
        """The function that reads the left operand, by row and by position in `depth_loops`."""

        def read(row: Index, at: Indices) -> Val:
            memory, origin = self.origin(band, group, row)
            return memory.load(origin + dot(at, self.depth_loops[1]))

        return read

    def gemm(self, band: Band, group: Index, depth: Sequence[Dim], micro: MicroKernel) -> Gemm:
        columns = self.weights.columns

        def finish(row: Index, span: Index, sums: Val) -> None:
            self.output(band.batch, self.position(band, row), group * columns + span, sums)

        def prepare(row: Index, column: Index) -> None:
            self.output.prefetch(band.batch, self.position(band, row), group * columns + column)

        rows = band.count * product(self.source.steps[1:])
        parts = micro, finish, prepare if self.prefetches_output else None, self.spill
        return Gemm(self.builder, self.sum_dtype, self.tile, rows, columns, depth, *parts)


class FloatProduct(Product):
    """A product whose right operand is packed as it is: beforehand, or else a panel at a time."""

    def __init__(
        self, source: WindowInput, weights: RightOperand, output: ProductOutput, target: Target
    ) -> None:
        super().__init__(source, weights, output, plan_product(source, weights, target), target)
        spec = ge.spec_of(weights.value)
        self.is_packed = weights.can_be_packed(self.kernel)
        if self.is_packed:
            self.right = self.kernel.packed(weights.value, self.in_panels(spec)).memory
        else:
            depth = product(weights.sizes(weights.depth_axes))
            self.right = self.frame.scratch(source.dtype, [depth, self.tile.columns]).memory
        self.packed_bytes = spec.nbytes if self.is_packed else 0

    def _run_panel(
        self, band: Band, group: Index, panel: Index, tiles: tuple[Index, Index]
    ) -> None:
        weights, elements = self.weights, self.source.elements
        gemm = self.gemm(band, group, self.depth_loops[0], MicroKernel(self.left(band, group)))
        gemm = replace(gemm, short_tiles=self.short_tiles(self.packed_bytes))

        def read(at: Indices, span: Index) -> Val:
            return weights.read(elements, band.batch, at, group * weights.columns + span)

        if self.is_packed:
            start = self.panel_number(band, group, panel) * gemm.panel_size
        else:
            start, depth = ZERO, weights.sizes(weights.depth_axes)
            pack_panel(self.right, start, panel, weights.columns, depth, gemm.tile, read)
        ahead = gemm.next_panel(self.right, start, self.tiles)
        gemm.run(
            panel,
            self.right,
            start,
            tiles,
            ahead=ahead if self.prefetches(self.packed_bytes) else None,
        )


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
