"""3 x 3 convolution by Winograd's F(m x m, 3 x 3): a quarter of the multiplications for m = 4.

A band of tiles is transformed once. Each panel of output channels then takes one matrix product per
point of a tile, and is transformed back while it is still in the cache. The transforms would spread
a NaN, an infinity or the rounding error of a huge pixel over its whole tile, so a tile that has one
is convolved directly instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

from ge_mlir.backends.cpu.contraction import plan_product
from ge_mlir.backends.cpu.frame import frame_of
from ge_mlir.backends.cpu.gemm import (
    Gemm,
    MicroKernel,
    RegisterTile,
    choose_tile,
    fitting_tiles,
    panel_columns,
    rows_of,
)
from ge_mlir.backends.cpu.loops import band_of, even_length, spans, tail_spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import ZERO, Index, IndexLike, Indices, delinearize, lane_index
from ge_mlir.backends.emit.mathlib import at_least, at_most
from ge_mlir.backends.emit.memory import StridedView
from ge_mlir.backends.emit.values import Val, constant, fold, fold_nest, index_value, select
from ge_mlir.backends.fused.products import ProductOutput, RightOperand
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.dialects import ge
from ge_mlir.tensors import symbolic
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import ceil_div, round_up
from ge_mlir.tensors.symbolic import Dim

_BYTES_PER_CYCLE = 4
"""What one core gets from main memory, which is where a whole model's weights come from."""
_LEAST_BAND_TILES = {True: 24, False: 64}
"""By whether the weights are small. Each band fetches them again."""
_SKEW = 16
"""Elements between tiles, so that the rows of a product do not compete for one cache set."""
_WIDEST_RANGE = 16
"""How much larger one 2 x 2 block of a tile's pixels may be than another, by their 2-norms.

Every output of a tile is rounded relative to its largest block, and reads one block whole.
"""
_EIGHTHS = {2: (), 4: (5, 12)}
"""F(4 x 4) interpolates at ±5/8 and ±3/2: its worst error is a quarter of that at ±1 and ±2."""
_A, _B = (n / 8 for n in _EIGHTHS[4])


def _input_transform_2(d: Sequence[Val]) -> list[Val]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _output_transform_2(m: Sequence[Val]) -> list[Val]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _input_transform_4(d: Sequence[Val]) -> list[Val]:
    first, last = (
        d[i].fma((_A * _B) ** 2, d[i + 2].fma(-(_A**2) - _B**2, d[i + 4])) for i in (0, 1)
    )
    middle = []
    for point, other in ((_A, _B), (_B, _A)):
        even, odd = d[2].fma(-(other**2), d[4]), d[1].fma(-(other**2), d[3])
        middle += [odd.fma(point, even), odd.fma(-point, even)]
    return [first, *middle, last]


def _output_transform_4(m: Sequence[Val]) -> list[Val]:
    plus_a, minus_a, plus_b, minus_b = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [
        m[0] + plus_a + plus_b,
        minus_b.fma(_B, minus_a * _A),
        plus_b.fma(_B**2, plus_a * _A**2),
        minus_b.fma(_B**3, minus_a.fma(_A**3, m[5])),
    ]


Transform = Callable[[Sequence[Val]], list[Val]]
_TRANSFORMS: dict[int, tuple[Transform, Transform]] = {
    2: (_input_transform_2, _output_transform_2),
    4: (_input_transform_4, _output_transform_4),
}


@dataclass(frozen=True)
class WinogradPlan:
    size: int
    """The outputs of a tile along each axis."""
    tile: RegisterTile
    band_tiles: int
    """With dynamic sizes, the most that a band holds."""
    cycles: float
    small_cycles: float = 0
    """With dynamic sizes, the cycles of a small call, in which fetching the weights counts most."""


def plan_winograd(
    source: WindowInput, weights: RightOperand, target: Target
) -> WinogradPlan | None:
    """The best Winograd plan; None unless one applies and should beat the direct product."""
    if not (
        target.winograd
        and [(s.size, s.stride, s.dilation) for s in source.slides] == [(3, 1, 1)] * 2
        and weights.sizes(weights.depth_axes)[:-1] == (3, 3)
        and weights.groups == 1
        and ge.spec_of(weights.value).dtype is DType.F32
        and source.elements.kernel.is_constant(weights.value)
        and min(_sizes(weights)) >= 16
    ):
        return None
    plans = _plans(source, *_sizes(weights), target)
    best = min(plans, key=lambda plan: plan.cycles + plan.small_cycles)
    direct = max(
        plan_product(source, weights, target).cycles,
        ge.spec_of(weights.value).nbytes / _BYTES_PER_CYCLE,
    )
    return best if best.cycles < 0.9 * direct else None


def _sizes(weights: RightOperand) -> tuple[int, int]:
    """The channels of the input and of the result."""
    shape = ge.shape_of(weights.value)
    return shape[weights.depth_axes[-1]], shape[weights.column_axis or 0]


def _grid(source: WindowInput, size: int) -> tuple[Dim, ...]:
    return (*source.batch, *(ceil_div(steps, size) for steps in source.steps))


def _plans(
    source: WindowInput, channels: int, columns: int, target: Target
) -> Iterator[WinogradPlan]:
    for size in _TRANSFORMS:
        points = (size + 2) ** 2
        count = symbolic.product(_grid(source, size))
        tiles = source.elements.kernel.typical(count)
        fitting = target.cache_bytes // 2 // (4 * points * channels)
        is_small = 4 * points * channels * columns <= 4 * target.cache_bytes
        most = max(fitting, _LEAST_BAND_TILES[is_small])
        if not isinstance(count, int):
            tile = choose_tile(target, DType.F32, count, columns, channels)
            usual, small = (
                _cycles(points, n, even_length(n, most, tile.rows), tile, channels, columns)
                for n in (tiles, ceil_div(tiles, 4))
            )
            yield WinogradPlan(size, tile, round_up(most, tile.rows), usual, small)
            continue
        fewest = ceil_div(tiles, most)
        for bands in range(fewest, min(fewest + 4, tiles + 1)):
            length = ceil_div(tiles, bands)
            for tile in fitting_tiles(target, DType.F32, length, columns, channels):
                whole = min(round_up(length, tile.rows), tiles)
                cycles = _cycles(points, tiles, whole, tile, channels, columns)
                yield WinogradPlan(size, tile, whole, cycles)


def _cycles(
    points: int, tiles: int, length: int, tile: RegisterTile, channels: int, columns: int
) -> float:
    """Estimate a plan's cycles. Threads divide any plan evenly, so their number plays no part."""
    bands = ceil_div(tiles, length)
    weight_bytes = 4 * points * channels * columns
    per_channel = 3 * points * length / tile.lanes
    transforms = per_channel * channels
    band = (
        points * tile.cycles(length, columns, channels) + per_channel * columns + weight_bytes / 32
    )
    waiting = max(weight_bytes / _BYTES_PER_CYCLE - band, 0)
    return bands * (transforms + band) + waiting


def lower_winograd(
    source: WindowInput, weights: RightOperand, output: ProductOutput, plan: WinogradPlan
) -> None:
    """A work item is one register tile of one panel of a band."""
    frame, builder = frame_of(source.elements.kernel), source.elements.builder
    tile, grid, (_, columns) = plan.tile, _grid(source, plan.size), _sizes(weights)
    total = symbolic.product(grid)
    length: Dim = plan.band_tiles
    if not isinstance(total, int):
        length = even_length(total, length, tile.rows)
    panels, steps = ceil_div(columns, tile.columns), _Steps(source, weights, output, plan)
    items = ceil_div(length, tile.rows)
    for (number, panel), low, high in frame.work_in_runs([ceil_div(total, length), panels], items):
        first, count = band_of(number, total, length)
        with builder.when(frame.starts_series(panels)):
            start, stop = rows_of(frame.needed(low, high, items), tile.rows, count)
            for row in builder.loop(stop, "tile", start):
                steps.transform_input(row, delinearize(first + row, grid))
        start, stop = rows_of((low, high), tile.rows, count)
        for column, width in panel_columns(builder, panel, columns, tile):
            assert isinstance(width, int)
            for point in builder.loop((plan.size + 2) ** 2, "point"):
                steps.multiply(point, panel, round_up(width, tile.lanes), count, (low, high), items)
            for row in builder.loop(stop, "tile", start):
                for span in spans(builder, width, tile.lanes, min(tile.columns, 2 * tile.lanes)):
                    steps.transform_output(row, delinearize(first + row, grid), column, span)


class _Steps:
    """Emits the stages. A tile's `row` is its number in the band, its `place` its position."""

    def __init__(
        self, source: WindowInput, weights: RightOperand, output: ProductOutput, plan: WinogradPlan
    ) -> None:
        self.source, self.output, self.plan = source, output, plan
        self.builder, self.side = source.elements.builder, plan.size + 2
        self.input_1d, self.output_1d = _TRANSFORMS[plan.size]
        self.channels, columns = _sizes(weights)
        self.inputs, self.outputs = self._tiles(self.channels), self._tiles(plan.tile.columns)
        frame = source.elements.kernel.frame
        self.squares = frame.scratch(DType.F32, [self.side, self.side // 2, plan.tile.lanes])
        """For one tile, the sums of squares of each column's pairs of pixels."""
        self.flaws = frame.scratch(DType.F32, [plan.band_tiles])
        """For each tile, infinity if its range is too wide, and otherwise 0."""
        assert weights.column_axis is not None
        panels = ceil_div(columns, plan.tile.columns)
        plain = Packing().then("transpose", *weights.depth_axes, weights.column_axis)
        transformed = (
            plain.then("pad", 3, 3, self.channels, panels * plan.tile.columns)
            .then("winograd", plan.size, *_EIGHTHS[plan.size])
            .then("reshape", self.side**2, self.channels, panels, plan.tile.columns)
            .then("transpose", 2, 0, 1, 3)
        )
        self.right = source.elements.kernel.packed(weights.value, transformed)
        self.filter = source.elements.kernel.packed(weights.value, plain)

    def _tiles(self, depth: int) -> StridedView:
        strides = (self.side**2 * depth + _SKEW, self.side * depth, depth, 1)
        scratch = self.source.elements.kernel.frame.scratch(
            DType.F32, [self.plan.band_tiles, strides[0]]
        )
        return StridedView(scratch.memory, strides)

    def _read(self, batch: Indices, position: Indices, channels: Index) -> Val:
        """Read the input, with zeros outside it. The mask is made once for all the channels."""
        axes = list(zip(position, self.source.lengths, strict=True))
        element = self.source.read(batch, tuple(at.clamp(0, n - 1) for at, n in axes), channels)
        for at, size in axes:
            if not at.is_within(size):
                mask = select(self._is_below(at, size), constant(self.builder, -1, DType.I32), 0)
                element = (element.bits_as(DType.I32) & mask).bits_as(DType.F32)
        return element

    def _is_below(self, at: Index, size: Dim) -> Val:
        """Whether `at` is in [0, size)."""
        return index_value(self.builder, at).bits_as(DType.U64) < size

    def _corner(self, position: Indices) -> Indices:
        """Where the window of an output starts in the input."""
        return tuple(
            at - slide.before for at, slide in zip(position, self.source.slides, strict=True)
        )

    def transform_input(self, row: Index, place: Indices) -> None:
        builder, inputs, side, width = self.builder, self.inputs, self.side, self.source.lengths[1]
        top, left = self._corner(tuple(at * self.plan.size for at in place[-2:]))
        for j in builder.loop(side, "x"):
            for is_inside in builder.within(left + j, width):
                x = (left + j).clamp(0, width - 1) if is_inside else None
                self._transform_column(row, j, place[:-2], top, x)
        self.flaws[(row,)] = self._flaw(top, left)
        for y in builder.loop(side, "y"):
            for span in spans(builder, self.channels, self.plan.tile.lanes):
                for i, value in enumerate(
                    self.input_1d([inputs[row, y, i, span] for i in range(side)])
                ):
                    inputs[row, y, i, span] = value

    def _transform_column(
        self, row: Index, j: Index, batch: Indices, top: Index, x: Index | None
    ) -> None:
        """Transform column `j` of a tile, and sum its squares. `x` is None in the padding."""
        builder, lanes, channels = self.builder, self.plan.tile.lanes, self.channels
        zero, pairs = constant(builder, 0, DType.F32), self.side // 2

        def step(span: Index, sums: list[Val]) -> list[Val]:
            column = [zero] * self.side
            if x is not None:
                pixels = [self._read(batch, (top + i, x), span) for i in range(self.side)]
                column = self.input_1d(pixels)
                rows = zip(pixels[::2], pixels[1::2], sums, strict=True)
                sums = [a.fma(a, b.fma(b, total)) for a, b, total in rows]
            for i, value in enumerate(column):
                self.inputs[row, i, j, span] = value
            return sums

        sums = fold(
            builder,
            channels // lanes,
            [zero.splat(lanes)] * pairs,
            lambda number, now: step(number * lanes + lane_index(lanes), now),
            "c",
        )
        for span in tail_spans(channels, lanes, lanes):
            rests = (rest.across(Val.__add__) for rest in step(span, [zero] * pairs))
            sums = [rest.fma(1 / lanes, total) for rest, total in zip(rests, sums, strict=True)]
        for pair, total in enumerate(sums):
            self.squares[j, pair, lane_index(lanes)] = total

    def _flaw(self, top: Index, left: Index) -> Val:
        """Infinity if the tile just summed has too wide a range for the transforms, and else 0."""
        span, (height, width) = lane_index(self.plan.tile.lanes), self.source.lengths
        blocks, floors = [], []
        for i, j in product(range(0, self.side, 2), repeat=2):
            block = self.squares[j, i // 2, span] + self.squares[j + 1, i // 2, span]
            blocks.append(block.across(Val.__add__))
            has_pixels = self._is_below(top + i + 1, height + 1)
            has_pixels &= self._is_below(left + j + 1, width + 1)
            floors.append(select(has_pixels, blocks[-1], math.inf))
        # A corner tile may have pixels in its first block alone. Its columns are compared then.
        first, second = (self.squares[j, 0, span].across(Val.__add__) for j in (0, 1))
        has_more = self._is_below(top + 2, height) | self._is_below(left + 2, width)
        floors.append(select(has_more, first.like(math.inf), at_most(first, second)))
        largest, least = reduce(at_least, blocks), reduce(at_most, floors)
        return select(largest > least * _WIDEST_RANGE**2, largest.like(math.inf), 0)

    def multiply(
        self,
        point: Index,
        panel: Index,
        width: int,
        count: IndexLike,
        tiles: tuple[Index, Index],
        over: Dim,
    ) -> None:
        """Multiply a range of the register tiles of `count` rows. A band has `over` such tiles."""

        def left(row: Index, at: Indices) -> Val:
            return self.inputs[row, 0, point, at[0]]

        def store(row: Index, span: Index, sums: Val) -> None:
            self.outputs[row, 0, point, span] = sums

        plan, right, depth = self.plan, self.right, [self.channels]
        gemm = Gemm(
            self.builder, DType.F32, plan.tile, count, width, depth, MicroKernel(left), store
        )
        start = panel * right.strides[0] + point * right.strides[1]
        gemm.run(ZERO, right.memory, start, tiles, ahead=gemm.next_panel(right.memory, start, over))

    def transform_output(self, row: Index, place: Indices, column: Index, span: Index) -> None:
        builder, outputs, size = self.builder, self.outputs, self.plan.size
        batch, (top, left) = place[:-2], (at * size for at in place[-2:])
        height, width = self.source.steps

        def gather_column(j: Index, totals: list[Val]) -> list[Val]:
            values = self.output_1d([outputs[row, i, j, span] for i in range(self.side)])
            for i, value in enumerate(values):
                outputs[row, i, j, span] = value
            return [totals[0] + (values[0] + values[-1])]  # between them, they hold every point

        def position(y: Index, x: IndexLike) -> Indices:
            return (top + y).clamp(0, height - 1), (left + x).clamp(0, width - 1)

        flaw = self.flaws[(row,)].splat(span.lanes)
        (total,) = fold(builder, self.side, [flaw], gather_column, "x")
        for is_sound in builder.either((abs(total.across(Val.__add__)) < math.inf).ssa):
            for y in builder.loop((height - top).clamp(0, size), "y"):
                if not is_sound:
                    sums = self._convolve_directly(batch, (top + y, left), column + span)
                    for x, value in enumerate(sums):
                        outputs[row, y, x, span] = value
                    for at in builder.loop((width - left).clamp(0, size), "x"):
                        value = outputs[row, y, at, span]
                        self.output(batch, position(y, at), column + span, value)
                    continue
                for x, value in enumerate(
                    self.output_1d([outputs[row, y, x, span] for x in range(self.side)])
                ):
                    for is_inside in builder.within(left + x, width):
                        if is_inside:
                            self.output(batch, position(y, x), column + span, value)

    def _convolve_directly(self, batch: Indices, first: Indices, columns: Index) -> list[Val]:
        """Compute one row of a tile's outputs without the transforms, from the one at `first`."""
        top, left = self._corner(first)

        def step(at: Indices, sums: list[Val]) -> list[Val]:
            weights = self.filter[(*at, columns)]
            return [
                self._read(batch, (top + at[0], left + at[1] + x), at[2]).fma(weights, total)
                for x, total in enumerate(sums)
            ]

        zeros = [constant(self.builder, 0, DType.F32).splat(columns.lanes)] * self.plan.size
        return fold_nest(self.builder, (3, 3, self.channels), zeros, step)
