"""Convolution and matmul, as one implicit matrix product: a matmul is a convolution of size 1.

Rows are the result's pixels, taken a band at a time. Columns are its channels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.backends.cpu.gemm import Gemm, Tile, choose_tile, pack_panel, panel_packing
from ge_mlir.backends.cpu.image import Image, windowed_image
from ge_mlir.backends.cpu.loops import block_start
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.elements import Elements
from ge_mlir.backends.indexing import (
    ZERO,
    Index,
    Indices,
    broadcast_indices,
    delinearize,
    dot,
    linearize,
)
from ge_mlir.backends.values import Val
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.window import Slide, permutation, spatial_axes
from ge_mlir.support.shapes import ceil_div, round_up

Finish = Callable[[Indices, Indices, Index, Val], None]
"""Takes the sums for a batch, a position and a span of channels."""

_LEAST_BAND_PIXELS = 48
"""Fewer would not pay for fetching the weights again."""


@dataclass(frozen=True)
class Weights:
    """The right operand, and which of its axes are what."""

    value: SSAValue
    batch_axes: Sequence[int]
    depth_axes: Sequence[int]
    column_axis: int | None
    groups: int = 1

    def sizes(self, axes: Sequence[int]) -> tuple[int, ...]:
        return tuple(ge.shape_of(self.value)[axis] for axis in axes)

    @property
    def columns(self) -> int:
        """Per group."""
        return 1 if self.column_axis is None else self.sizes([self.column_axis])[0] // self.groups

    def own_batch(self, batch: Indices) -> Indices:
        sizes = self.sizes(self.batch_axes)
        return (ZERO,) * len(sizes) if prod(sizes) == 1 else broadcast_indices(batch, sizes)

    def read(self, elements: Elements, batch: Indices, depth: Indices, column: Index) -> Val:
        axes = (*self.batch_axes, *self.depth_axes, self.column_axis)
        at = dict(zip(axes, (*self.own_batch(batch), *depth, column), strict=True))
        return elements.read(self.value, [at[axis] for axis in range(len(ge.shape_of(self.value)))])


def convolution_parts(elements: Elements, op: Any) -> tuple[Image, Weights, Finish]:
    image, place = windowed_image(elements, op)
    *depth, column = permutation(op.filter_layout, f"{spatial_axes(op.layout)}CN")

    def finish(batch: Indices, position: Indices, channel: Index, sums: Val) -> None:
        if op.bias is not None:
            sums += elements.read(op.bias, [channel])
        elements.finish(op.y, place(batch, position, channel), sums)

    return image, Weights(op.filter, (), depth, column, op.groups), finish


def matmul_parts(
    elements: Elements, op: ge.MatMulLike, *, flatten: bool = True
) -> tuple[Image, Weights, Finish]:
    """With `flatten`, batches that share one right operand become more rows."""
    left, right, result = (ge.shape_of(value) for value in (op.x1, op.x2, op.y))
    swap_left, swap_right = op.transposes
    has_rows, has_columns = len(left) > 1, len(right) > 1
    depth_axis, column_axis = (len(right) - 2, len(right) - 1)[:: -1 if swap_right else 1]
    weights = (
        Weights(op.x2, range(len(right) - 2), [depth_axis], column_axis)
        if has_columns
        else Weights(op.x2, (), [0], None)
    )
    outer = result[: len(result) - has_columns]
    split = 0 if flatten and prod(right[:-2]) == 1 else len(outer) - has_rows
    bias = op.addend

    def place(batch: Indices, position: Indices, channel: Index) -> Indices:
        if not has_rows:
            return (channel,)
        *whole, row = (*batch, *delinearize(position[0], outer[split:]))
        return (*broadcast_indices(whole, left[:-2]), *(row, channel)[:: -1 if swap_left else 1])

    def finish(batch: Indices, position: Indices, channel: Index, sums: Val) -> None:
        if bias is not None:
            sums += elements.read(bias, [channel])
        indices = (*batch, *delinearize(position[0], outer[split:]), *[channel] * has_columns)
        elements.finish(op.y, indices, sums)

    (depth,) = weights.sizes(weights.depth_axes)
    image = Image(elements, op.x1, place, outer[:split], (prod(outer[split:]),), depth, [Slide(1)])
    return image, weights, finish


@dataclass(frozen=True)
class Plan:
    tile: Tile
    band_steps: int
    is_by_panel: bool
    """Whether a work item is one panel of a band, rather than a whole band."""
    cycles: float


def plan_product(image: Image, weights: Weights, target: Target) -> Plan:
    """Small weights stay in the cache while small bands pass; large ones pass over a large band."""
    depth, columns = prod(weights.sizes(weights.depth_axes)), weights.columns
    steps, pixels = image.steps[0], prod(image.steps[1:])
    weight_bytes = depth * columns * weights.groups * image.dtype.size
    is_packed = image.elements.kernel.is_constant(weights.value)
    is_by_panel = (
        not is_packed
        or weight_bytes > target.cache_bytes
        or steps * pixels * prod(image.batch) < 8 * _LEAST_BAND_PIXELS
    )
    step_bytes = (
        image.band_bytes(2)
        - image.band_bytes(1)
        + pixels * columns * weights.groups * image.dtype.size * (not is_by_panel)
    )
    room = 4 * target.cache_bytes if is_by_panel else target.cache_bytes // 8
    most = max(
        room // step_bytes, ceil_div(_LEAST_BAND_PIXELS, pixels), 2 * image.slides[0].span - 2
    )
    fewest = ceil_div(steps, most)

    def planned(bands: int) -> Plan:
        length = ceil_div(steps, bands)
        tile = choose_tile(
            target, image.dtype, steps if pixels == 1 else length * pixels, columns, depth
        )
        if pixels == 1:
            length = min(round_up(length, tile.rows), steps)
        bands = ceil_div(steps, length)
        cycles = bands * weights.groups * tile.cycles(length * pixels, columns, depth)
        # An odd band out leaves a second thread idle, and each band fetches the weights again.
        items = bands * prod(image.batch)
        imbalance = 0 if is_by_panel else items % 2 / items / 2
        return Plan(
            tile,
            length,
            is_by_panel,
            prod(image.batch) * (cycles * (1 + imbalance) + bands * weight_bytes / 64),
        )

    return min(
        map(planned, range(fewest, min(fewest + 8, steps + 1))), key=lambda plan: plan.cycles
    )


def lower_product(image: Image, weights: Weights, finish: Finish, target: Target) -> None:
    elements, kernel, builder = image.elements, image.elements.kernel, image.elements.builder
    plan = plan_product(image, weights, target)
    tile, length, columns, groups = plan.tile, plan.band_steps, weights.columns, weights.groups
    band_shape, channels = (length, *image.steps[1:]), image.channels // groups
    panels, depth_shape = ceil_div(columns, tile.columns), weights.sizes(weights.depth_axes)
    is_staged = image.is_padded or image.strides is None
    band = kernel.scratch(image.dtype, image.band_shape(length)) if is_staged else None
    loops = _depth_loops(image, channels, band.strides if band else image.strides or ())
    is_packed = kernel.is_constant(weights.value) and weights.column_axis is not None
    if is_packed:
        assert weights.column_axis is not None
        axes = weights.batch_axes, weights.depth_axes, weights.column_axis
        right = kernel.packed(
            weights.value, panel_packing(ge.spec_of(weights.value), *axes, groups, tile)
        )
    else:
        right = kernel.scratch(image.dtype, [prod(depth_shape), tile.columns])
    is_by_panel = plan.is_by_panel or not is_packed
    prefetch = (
        is_packed
        and ge.spec_of(weights.value).nbytes > target.cache_bytes // 8
        and prod(band_shape) > tile.rows
    )

    def multiply(batch: Indices, first: Index, group: Index, panel: Index | None) -> None:
        def left(row: Index, at: Indices) -> Val:
            step = delinearize(row, band_shape)
            if band is not None:
                origin = dot(
                    (*image.seen_by(step, (ZERO,) * len(step)), group * channels), band.strides
                )
                return band.memory.load(origin + dot(at, (stride for _, stride in loops)))
            corner = image.seen_by((first + step[0], *step[1:]), (ZERO,) * len(step))
            memory, origin = elements.locate(
                image.value, image.place(batch, corner, group * channels)
            )
            return memory.load(origin + dot(at, (stride for _, stride in loops)))

        def store(row: Index, span: Index, sums: Val) -> None:
            step = delinearize(row, band_shape)
            finish(batch, (first + step[0], *step[1:]), group * columns + span, sums)

        gemm = Gemm(
            builder,
            image.dtype,
            tile,
            prod(band_shape),
            columns,
            [n for n, _ in loops],
            left,
            store,
        )
        start = linearize(
            (*weights.own_batch(batch), group), (*weights.sizes(weights.batch_axes), groups)
        )
        start *= panels * gemm.panel_size
        if panel is None:
            gemm.run_all(right.memory, start, prefetch=prefetch)
        elif is_packed:
            gemm.run(panel, right.memory, start + panel * gemm.panel_size, prefetch=prefetch)
        else:
            pack_panel(
                right.memory,
                ZERO,
                panel,
                columns,
                depth_shape,
                tile,
                lambda at, span: weights.read(elements, batch, at, group * columns + span),
            )
            gemm.run(panel, right.memory, ZERO)

    parts = (groups, panels) if is_by_panel else (1, 1)
    for *batch, number, group, panel in kernel.work(
        [*image.batch, ceil_div(image.steps[0], length), *parts]
    ):
        first = block_start(number, image.steps[0], length)
        if band is not None:
            with builder.when(kernel.starts_run(prod(parts))):
                image.stage(band, tuple(batch), first, length, tile.lanes)
        if is_by_panel:
            multiply(tuple(batch), first, group, panel)
        else:
            for each in builder.loop(groups, "group"):
                multiply(tuple(batch), first, each, None)


def _depth_loops(image: Image, channels: int, strides: Sequence[int]) -> list[tuple[int, int]]:
    """The count and stride of each loop over taps and channels; neighbours in memory are merged."""
    dilations = (*(slide.dilation for slide in image.slides), 1)
    loops: list[tuple[int, int]] = []
    for count, stride, dilation in zip((*image.window, channels), strides, dilations, strict=True):
        if count > 1 and loops and loops[-1][1] == count * stride * dilation:
            loops[-1] = (loops[-1][0] * count, stride * dilation)
        elif count > 1:
            loops.append((count, stride * dilation))
    return loops or [(1, 0)]
