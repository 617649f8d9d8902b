"""Pooling and depthwise convolution: each channel by itself, a vector of channels at a time."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from math import prod
from typing import Any

from ge_mlir.backends.cpu.contraction import Weights
from ge_mlir.backends.cpu.gemm import LONGEST_SUM
from ge_mlir.backends.cpu.image import Image, windowed_image
from ge_mlir.backends.cpu.loops import block_start, blocks, spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.elements import Elements
from ge_mlir.backends.indexing import Index, Indices, delinearize, linearize
from ge_mlir.backends.mathlib import maximum, value_range
from ge_mlir.backends.values import Val, constant, fold_nest, index_value
from ge_mlir.dialects.ge.window import Slide
from ge_mlir.support.dtypes import DType
from ge_mlir.support.packing import Packing
from ge_mlir.support.shapes import ceil_div

_MOST_UNROLLED_TAPS = 9

Finish = Callable[[Indices, Indices, Index, Val], None]
"""`finish(batch, position, channels, total)`."""
Accumulate = Callable[[Val, Val, Indices, Index], Val]
"""`accumulate(total, element, tap, channels)`."""


def lower_depthwise(image: Image, weights: Weights, finish: Finish, target: Target) -> None:
    elements, kernel = image.elements, image.elements.kernel
    depth = weights.sizes(weights.depth_axes)
    packed = None
    if kernel.is_constant(weights.value):
        assert weights.column_axis is not None
        packing = Packing().then("transpose", *weights.depth_axes, weights.column_axis)
        packed = kernel.packed(weights.value, packing)

    def accumulate(total: Val, element: Val, tap: Indices, channels: Index) -> Val:
        at = delinearize(linearize(tap, image.window), depth)
        weight = packed[(*at, channels)] if packed else weights.read(elements, (), at, channels)
        return element.fma(weight.to(total.dtype), total)

    _slide(image, 0, accumulate, finish, target)


def lower_max_pool(elements: Elements, op: Any, target: Target) -> None:
    image, place = windowed_image(elements, op)

    def finish(batch: Indices, position: Indices, channels: Index, largest: Val) -> None:
        elements.finish(op.y, place(batch, position, channels), largest)

    # Reading the border twice does a maximum no harm, and saves the copy that padding takes.
    may_clamp = all(
        slide.dilation == 1 and min(slide.counts(length, include_padding=False)) > 0
        for slide, length in zip(image.slides, image.lengths, strict=True)
    )
    _slide(
        image,
        value_range(image.dtype)[0],
        lambda total, element, *_: maximum(element, total),
        finish,
        target,
        may_clamp,
    )


def lower_average_pool(elements: Elements, op: Any, target: Target) -> None:
    image, place = windowed_image(elements, op)

    def finish(batch: Indices, position: Indices, channels: Index, total: Val) -> None:
        divisor = total.like(op.fixed_divisor or 1)
        for step, slide, length in zip(position, image.slides, image.lengths, strict=True):
            if not op.fixed_divisor:
                count = _count(step, slide, length, include_padding=op.counts_padding)
                divisor *= index_value(elements.builder, count).to(total.dtype)
        elements.finish(op.y, place(batch, position, channels), total * (1 / divisor))

    _slide(image, 0, lambda total, element, *_: total + element, finish, target)


def _count(step: Index, slide: Slide, length: int, *, include_padding: bool) -> Index:
    """`Slide.counts`, for a step that is known only at run time."""
    low, high = (-slide.before, length + slide.after) if include_padding else (0, length)
    start = step * slide.stride - slide.before

    def taps_before(bound: int) -> Index:
        return ((bound - start).clamp(0, slide.span) + (slide.dilation - 1)) // slide.dilation

    return taps_before(high) - taps_before(low)


def _slide(
    image: Image,
    identity: float,
    accumulate: Accumulate,
    finish: Finish,
    target: Target,
    may_clamp: bool = False,
) -> None:
    kernel, builder = image.elements.kernel, image.elements.builder
    lanes, steps = target.lanes(image.dtype), image.steps
    length = _band_steps(image, target)
    *rows, width = (length, *steps[1:])
    # Neighbours along the last axis are computed together: they share loads, and hide latency.
    together = min(range(1, min(width, 8) + 1), key=lambda n: ceil_div(width, n) * (n + 1))
    last, window = image.slides[-1], image.window
    unrolled = (
        window
        if prod(window) <= _MOST_UNROLLED_TAPS
        else window[-1:] * (last.size <= _MOST_UNROLLED_TAPS)
    )
    looped = window[: len(window) - len(unrolled)]
    dtype = DType.F64 if image.dtype.is_float and prod(window) > LONGEST_SUM else image.dtype
    is_staged = image.strides is None or (image.is_padded and not may_clamp)
    band = kernel.frame.scratch(image.dtype, image.band_shape(length)) if is_staged else None

    def compute(batch: Indices, first: Index, corner: Indices, channels: Index) -> None:
        pixels = [(*corner[:-1], corner[-1] + number) for number in range(together)]

        def read(at: Indices) -> Val:
            if band is not None:
                return band[(*at, channels)]
            at = (first * image.slides[0].stride + at[0], *at[1:])
            axes = zip(at, image.slides, image.lengths, strict=True)
            return image.read(
                batch, tuple((i - s.before).clamp(0, n - 1) for i, s, n in axes), channels
            )

        def step(outer: Indices, totals: list[Val]) -> list[Val]:
            readers: dict[Indices, list[tuple[int, Indices]]] = {}
            for middle in product(*map(range, unrolled[:-1])):
                for number, pixel in enumerate(pixels):
                    for inner in product(*map(range, unrolled[-1:])):
                        tap = (*outer, *map(Index.of, (*middle, *inner)))
                        readers.setdefault(image.seen_by(pixel, tap), []).append((number, tap))
            for at, taps in readers.items():
                element = read(at).to(dtype)
                for number, tap in taps:
                    totals[number] = accumulate(totals[number], element, tap, channels)
            return totals

        start = constant(builder, identity, dtype).spread(channels.lanes)
        for pixel, total in zip(
            pixels, fold_nest(builder, looped, [start] * together, step), strict=True
        ):
            finish(batch, (first + pixel[0], *pixel[1:]), channels, total.to(image.dtype))

    for *batch, number in kernel.frame.work([*image.batch, ceil_div(steps[0], length)]):
        first = block_start(number, steps[0], length)
        if band is not None:
            image.stage(band, tuple(batch), first, length, lanes, identity)
        for row in builder.loops(rows, "y"):
            for column in blocks(builder, width, together, "x"):
                for channels in spans(builder, image.channels, lanes):
                    compute(tuple(batch), first, (*row, column), channels)


def _band_steps(image: Image, target: Target) -> int:
    """As many as fit the cache, in an even number of bands that overlap little."""
    steps = image.steps[0]
    most = max(target.cache_bytes // 4 // (image.band_bytes(2) - image.band_bytes(1)), 1)
    fewest = min(max(ceil_div(steps, most), 2), steps)

    def rows_done(bands: int) -> int:
        return (bands + bands % 2) * (2 * ceil_div(steps, bands) + image.slides[0].span)

    return ceil_div(steps, min(range(fewest, min(fewest + 4, steps + 1)), key=rows_done))
