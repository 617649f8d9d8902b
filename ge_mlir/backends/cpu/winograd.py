"""3 x 3 convolution by Winograd's F(m x m, 3 x 3): a quarter of the multiplications for m = 4.

A band of tiles is transformed once. Each panel of output channels then takes one matrix product per
point of a tile, and is transformed back while it is still in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

from ge_mlir.backends.cpu.contraction import Output, Weights, plan_product
from ge_mlir.backends.cpu.gemm import Gemm, Tile, fitting_tiles, panel_columns
from ge_mlir.backends.cpu.image import Image
from ge_mlir.backends.cpu.loops import block_start, spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.indexing import ZERO, Index, Indices, delinearize
from ge_mlir.backends.memory import Tensor
from ge_mlir.backends.values import Val, constant, index_value, select
from ge_mlir.dialects import ge
from ge_mlir.support.dtypes import DType
from ge_mlir.support.packing import Packing
from ge_mlir.support.shapes import ceil_div, round_up

_BYTES_PER_CYCLE = 4
"""What one core gets from main memory, which is where a whole model's weights come from."""
_LEAST_BAND_TILES = {True: 24, False: 64}
"""By whether the weights are small. Each band fetches them again."""
_SKEW = 16
"""Elements between tiles, so that the rows of a product do not compete for one cache set."""


def _spread_2(d: Sequence[Val]) -> list[Val]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _gather_2(m: Sequence[Val]) -> list[Val]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _spread_4(d: Sequence[Val]) -> list[Val]:
    even, odd = d[2].fma(-4, d[4]), d[1].fma(-4, d[3])
    near, far = d[4] - d[2], d[3] - d[1]
    first, last = d[0].fma(4, d[2].fma(-5, d[4])), d[1].fma(4, d[3].fma(-5, d[5]))
    return [first, even + odd, even - odd, far.fma(2, near), far.fma(-2, near), last]


def _gather_4(m: Sequence[Val]) -> list[Val]:
    plus, minus, plus2, minus2 = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [
        m[0] + plus + plus2,
        minus2.fma(2, minus),
        plus2.fma(4, plus),
        minus2.fma(8, minus) + m[5],
    ]


Transform = Callable[[Sequence[Val]], list[Val]]
_TRANSFORMS: dict[int, tuple[Transform, Transform]] = {
    2: (_spread_2, _gather_2),
    4: (_spread_4, _gather_4),
}


@dataclass(frozen=True)
class WinogradPlan:
    size: int
    """The outputs of a tile along each axis."""
    tile: Tile
    band_tiles: int
    cycles: float


def plan_winograd(image: Image, weights: Weights, target: Target) -> WinogradPlan | None:
    """The best plan, if it applies and should beat the direct product."""
    if not (
        target.winograd
        and [(s.size, s.stride, s.dilation) for s in image.slides] == [(3, 1, 1)] * 2
        and weights.sizes(weights.depth_axes)[:-1] == (3, 3)
        and weights.groups == 1
        and ge.spec_of(weights.value).dtype is DType.F32
        and image.elements.kernel.is_constant(weights.value)
        and min(image.channels, weights.columns) >= 16
    ):
        return None
    best = min(_plans(image, weights.columns, target), key=lambda plan: plan.cycles)
    direct = max(
        plan_product(image, weights, target).cycles,
        ge.spec_of(weights.value).nbytes / _BYTES_PER_CYCLE,
    )
    return best if best.cycles < 0.9 * direct else None


def _plans(image: Image, columns: int, target: Target) -> Iterator[WinogradPlan]:
    for size in _TRANSFORMS:
        points = (size + 2) ** 2
        tiles = prod(image.batch) * prod(ceil_div(steps, size) for steps in image.steps)
        fitting = target.cache_bytes // 2 // (4 * points * image.channels)
        is_small = 4 * points * image.channels * columns <= 4 * target.cache_bytes
        fewest = ceil_div(tiles, max(fitting, _LEAST_BAND_TILES[is_small]))
        for bands in range(fewest, min(fewest + 4, tiles + 1)):
            length = ceil_div(tiles, bands)
            for tile in fitting_tiles(target, DType.F32, length, columns):
                whole = min(round_up(length, tile.rows), tiles)
                cycles = _cycles(points, tiles, whole, tile, image.channels, columns)
                yield WinogradPlan(size, tile, whole, cycles)


def _cycles(points: int, tiles: int, length: int, tile: Tile, channels: int, columns: int) -> float:
    """The mean of the time on one thread and of twice that on two."""
    bands, panels = ceil_div(tiles, length), ceil_div(columns, tile.columns)
    weight_bytes = 4 * points * channels * columns
    per_channel = 3 * points * length / tile.lanes
    spread = per_channel * channels
    band = (
        points * tile.cycles(length, columns, channels) + per_channel * columns + weight_bytes / 32
    )
    waiting = max(weight_bytes / _BYTES_PER_CYCLE - band, 0)
    # Two threads that share a band each transform its input.
    shared = 2 * (ceil_div(bands, 2) * spread + ceil_div(bands * panels, 2) * band / panels)
    return (bands * (spread + band) + shared) / 2 + waiting


def lower_winograd(image: Image, weights: Weights, finish: Output, plan: WinogradPlan) -> None:
    kernel, builder = image.elements.kernel, image.elements.builder
    size, tile, length = plan.size, plan.tile, plan.band_tiles
    side, channels, columns = size + 2, image.channels, weights.columns
    grid = (*image.batch, *(ceil_div(steps, size) for steps in image.steps))
    panels = ceil_div(columns, tile.columns)

    def tiles_of(depth: int) -> Tensor:
        memory = kernel.scratch(DType.F32, [length, side * side * depth + _SKEW]).memory
        return Tensor(memory, (side * side * depth + _SKEW, side * depth, depth, 1))

    inputs, outputs = tiles_of(channels), tiles_of(tile.columns)
    right = kernel.packed(weights.value, _packing(weights, channels, size, tile))

    for number, panel in kernel.work([ceil_div(prod(grid), length), panels]):
        first = block_start(number, prod(grid), length)
        with builder.when(kernel.starts_run(panels)):
            for row in builder.loop(length, "tile"):
                _transform_input(image, inputs, row, delinearize(first + row, grid), plan)
        for column, width in panel_columns(builder, panel, columns, tile):
            for point in builder.loop(side * side, "point"):
                _multiply(
                    inputs,
                    outputs,
                    right,
                    point,
                    panel,
                    plan,
                    channels,
                    round_up(width, tile.lanes),
                )
            for row in builder.loop(length, "tile"):
                for span in spans(builder, width, tile.lanes, min(tile.columns, 2 * tile.lanes)):
                    _transform_output(
                        image,
                        outputs,
                        row,
                        delinearize(first + row, grid),
                        span,
                        column,
                        size,
                        finish,
                    )


def _packing(weights: Weights, channels: int, size: int, tile: Tile) -> Packing:
    assert weights.column_axis is not None
    panels = ceil_div(weights.columns, tile.columns)
    return (
        Packing()
        .then("transpose", *weights.depth_axes, weights.column_axis)
        .then("pad", 3, 3, channels, panels * tile.columns)
        .then("winograd", size)
        .then("reshape", (size + 2) ** 2, channels, panels, tile.columns)
        .then("transpose", 2, 0, 1, 3)
    )


def _transform_input(
    image: Image, inputs: Tensor, row: Index, place: Indices, plan: WinogradPlan
) -> None:
    builder, side, lanes = image.elements.builder, plan.size + 2, plan.tile.lanes
    spread, _ = _TRANSFORMS[plan.size]
    top, left = (
        at * plan.size - slide.before for at, slide in zip(place[-2:], image.slides, strict=True)
    )
    height, width = image.lengths

    def read(y: Index, x: Index, span: Index) -> Val:
        element = image.read(place[:-2], (y.clamp(0, height - 1), x.clamp(0, width - 1)), span)
        if y.low >= 0 and y.high < height:
            return element
        is_inside = index_value(builder, y).bits_as(DType.U64) < height
        mask = select(is_inside, constant(builder, -1, DType.I32), 0)
        return (element.bits_as(DType.I32) & mask).bits_as(DType.F32)

    for j in builder.loop(side, "x"):
        for is_inside in builder.within(left + j, width):
            for span in spans(builder, image.channels, lanes):
                zeros = [constant(builder, 0, DType.F32)] * side
                column = (
                    spread([read(top + i, left + j, span) for i in range(side)])
                    if is_inside
                    else zeros
                )
                for i, value in enumerate(column):
                    inputs[row, i, j, span] = value
    for y in builder.loop(side, "y"):
        for span in spans(builder, image.channels, lanes):
            for x, value in enumerate(spread([inputs[row, y, x, span] for x in range(side)])):
                inputs[row, y, x, span] = value


def _multiply(
    inputs: Tensor,
    outputs: Tensor,
    right: Tensor,
    point: Index,
    panel: Index,
    plan: WinogradPlan,
    channels: int,
    width: int,
) -> None:
    def store(row: Index, span: Index, sums: Val) -> None:
        outputs[row, 0, point, span] = sums

    gemm = Gemm(
        inputs.memory.builder,
        DType.F32,
        plan.tile,
        plan.band_tiles,
        width,
        [channels],
        lambda row, at: inputs[row, 0, point, at[0]],
        store,
    )
    gemm.run(ZERO, right.memory, panel * right.strides[0] + point * right.strides[1], prefetch=True)


def _transform_output(
    image: Image,
    outputs: Tensor,
    row: Index,
    place: Indices,
    span: Index,
    column: Index,
    size: int,
    finish: Output,
) -> None:
    builder, side = image.elements.builder, size + 2
    _, gather = _TRANSFORMS[size]
    top, left = (at * size for at in place[-2:])
    height, width = image.steps
    for j in builder.loop(side, "x"):
        for i, value in enumerate(gather([outputs[row, i, j, span] for i in range(side)])):
            outputs[row, i, j, span] = value
    for y in builder.loop((height - top).clamp(0, size), "y"):
        for x, value in enumerate(gather([outputs[row, y, x, span] for x in range(side)])):
            for is_inside in builder.within(left + x, width):
                if is_inside:
                    position = (top + y).clamp(0, height - 1), (left + x).clamp(0, width - 1)
                    finish(place[:-2], position, column + span, value)
