"""Pooling and depthwise convolution: each channel by itself, a vector of channels at a time."""

from __future__ import annotations

from itertools import product
from math import prod

from ge_mlir.backends.cpu.bands import stage_band
from ge_mlir.backends.cpu.loops import block_start, blocks, spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import Index, Indices
from ge_mlir.backends.emit.values import Val, constant, fold_nest
from ge_mlir.backends.fused.rules.windows import Sliding
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.tensors.shapes import ceil_div

_MOST_UNROLLED_TAPS = 9


def lower_window(sliding: Sliding, target: Target) -> None:
    source, identity, accumulate, finish, may_clamp = sliding
    kernel, builder = source.elements.kernel, source.elements.builder
    lanes, steps = target.lanes(source.dtype), source.steps
    length = _band_steps(source, target)
    *rows, width = (length, *steps[1:])
    # Neighbours along the last axis are computed together: they share loads, and hide latency.
    together = min(range(1, min(width, 8) + 1), key=lambda n: ceil_div(width, n) * (n + 1))
    last, window = source.slides[-1], source.window
    unrolled = (
        window
        if prod(window) <= _MOST_UNROLLED_TAPS
        else window[-1:] * (last.size <= _MOST_UNROLLED_TAPS)
    )
    looped = window[: len(window) - len(unrolled)]
    dtype = sliding.total_dtype
    is_staged = source.strides is None or (source.is_padded and not may_clamp)
    band = kernel.frame.scratch(source.dtype, source.band_shape(length)) if is_staged else None

    def compute(batch: Indices, first: Index, corner: Indices, channels: Index) -> None:
        pixels = [(*corner[:-1], corner[-1] + number) for number in range(together)]

        def read(at: Indices) -> Val:
            if band is not None:
                return band[(*at, channels)]
            at = (first * source.slides[0].stride + at[0], *at[1:])
            axes = zip(at, source.slides, source.lengths, strict=True)
            return source.read(
                batch, tuple((i - s.before).clamp(0, n - 1) for i, s, n in axes), channels
            )

        def step(outer: Indices, totals: list[Val]) -> list[Val]:
            readers: dict[Indices, list[tuple[int, Indices]]] = {}
            for middle in product(*map(range, unrolled[:-1])):
                for number, pixel in enumerate(pixels):
                    for inner in product(*map(range, unrolled[-1:])):
                        tap = (*outer, *map(Index.of, (*middle, *inner)))
                        readers.setdefault(source.seen_by(pixel, tap), []).append((number, tap))
            for at, taps in readers.items():
                element = read(at).to(dtype)
                for number, tap in taps:
                    totals[number] = accumulate(totals[number], element, tap, channels)
            return totals

        start = constant(builder, identity, dtype).splat(channels.lanes)
        for pixel, total in zip(
            pixels, fold_nest(builder, looped, [start] * together, step), strict=True
        ):
            finish(batch, (first + pixel[0], *pixel[1:]), channels, total.to(source.dtype))

    for *batch, number in kernel.frame.work([*source.batch, ceil_div(steps[0], length)]):
        first = block_start(number, steps[0], length)
        if band is not None:
            stage_band(source, band, tuple(batch), first, length, lanes, identity)
        for row in builder.loops(rows, "y"):
            for column in blocks(builder, width, together, "x"):
                for channels in spans(builder, source.channels, lanes):
                    compute(tuple(batch), first, (*row, column), channels)


def _band_steps(source: WindowInput, target: Target) -> int:
    """The steps in a band: as many as fit the cache, for an even number that overlap little."""
    steps = source.steps[0]
    most = max(target.cache_bytes // 4 // (source.band_bytes(2) - source.band_bytes(1)), 1)
    fewest = min(max(ceil_div(steps, most), 2), steps)

    def rows_done(bands: int) -> int:
        return (bands + bands % 2) * (2 * ceil_div(steps, bands) + source.slides[0].span)

    return ceil_div(steps, min(range(fewest, min(fewest + 4, steps + 1)), key=rows_done))
