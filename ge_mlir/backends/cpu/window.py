"""Pooling and depthwise convolution: each channel by itself, a vector of channels at a time."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from math import prod

from ge_mlir.backends.cpu.bands import stage_band
from ge_mlir.backends.cpu.frame import frame_of
from ge_mlir.backends.cpu.loops import band_of, block_start, even_length, spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import Index, Indices, delinearize
from ge_mlir.backends.emit.values import Val, constant, fold_nest
from ge_mlir.backends.fused.rules.windows import Sliding
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.tensors import symbolic
from ge_mlir.tensors.shapes import ceil_div
from ge_mlir.tensors.symbolic import Dim, larger

_MOST_UNROLLED_TAPS = 9
_DYNAMIC_PIXELS = 4


def lower_window(sliding: Sliding, target: Target) -> None:
    source, identity, accumulate, finish, may_clamp, padding = sliding
    kernel, builder = source.elements.kernel, source.elements.builder
    lanes, steps = target.lanes(source.dtype), source.steps
    length = _band_steps(source, target)
    width = (length, *steps[1:])[-1]
    assert isinstance(steps[-1], int) or not isinstance(width, int)
    # Neighbours along the last axis are computed together: they share loads, and hide latency.
    together = _DYNAMIC_PIXELS
    if isinstance(width, int):
        together = min(range(1, min(width, 8) + 1), key=lambda n: ceil_div(width, n) * (n + 1))
    blocks = (*(length, *steps[1:])[:-1], ceil_div(width, together))
    # Past the end of a dynamic row, pixels are computed from the padding, and not stored.
    served = replace(
        source, steps=(*blocks[:-1], width if isinstance(width, int) else blocks[-1] * together)
    )
    shape = served.band_shape(served.steps[0])
    last, window = source.slides[-1], source.window
    unrolled = (
        window
        if prod(window) <= _MOST_UNROLLED_TAPS
        else window[-1:] * (last.size <= _MOST_UNROLLED_TAPS)
    )
    looped = window[: len(window) - len(unrolled)]
    dtype = sliding.total_dtype
    is_staged = source.strides is None or (source.is_padded and not may_clamp)
    copied = source if padding is None else replace(source, conversion=None)
    band = kernel.frame.scratch(copied.dtype, shape) if is_staged else None

    def compute(batch: Indices, first: Index, corner: Indices, channels: Index) -> None:
        pixels = [(*corner[:-1], corner[-1] + number) for number in range(together)]

        def read(at: Indices) -> Val:
            if band is not None and padding is not None:
                return band[(*at, channels)].to(dtype) - padding.to(dtype)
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
            *outer, column = (first + pixel[0], *pixel[1:])
            for is_inside in (
                [True] if isinstance(width, int) else builder.within(column, steps[-1])
            ):
                if is_inside:
                    place = (
                        *outer,
                        column if isinstance(width, int) else column.clamp(0, steps[-1] - 1),
                    )
                    finish(batch, place, channels, total.to(source.dtype))

    runs, inner = [*source.batch, ceil_div(steps[0], length)], symbolic.product(blocks[1:])
    for (*batch, number), low, high in frame_of(kernel).work_in_runs(runs, blocks[0] * inner):
        first, count = band_of(number, steps[0], length)
        if not isinstance(count, int):
            high = high.at_most(
                count * inner if steps[1:] else (count + (together - 1)) // together
            )
        if band is not None:
            rows = (
                (low // inner, (high + (inner - 1)) // inner) if steps[1:] else (0, served.steps[0])
            )
            fill = (lanes, identity) if padding is None else (target.vector_bytes, padding)
            stage_band(copied, band, tuple(batch), first, shape, rows, *fill)
        for item in builder.loop(high, "x", low):
            *row, block = delinearize(item, blocks)
            column = (
                block_start(block, width, together) if isinstance(width, int) else block * together
            )
            for channels in spans(builder, source.channels, lanes):
                compute(tuple(batch), first, (*row, column), channels)


def _band_steps(source: WindowInput, target: Target) -> Dim:
    """The steps in a band: as many as fit the cache, in bands that overlap little."""
    steps = source.steps[0]
    most = larger(target.cache_bytes // 4 // (source.band_bytes(2) - source.band_bytes(1)), 1)
    if not (isinstance(steps, int) and isinstance(most, int)):
        return even_length(steps, most, 1 if source.steps[1:] else _DYNAMIC_PIXELS)

    def rows_done(bands: int) -> int:
        return bands * (2 * ceil_div(steps, bands) + source.slides[0].span)

    fewest = ceil_div(steps, most)
    return ceil_div(steps, min(range(fewest, min(fewest + 4, steps + 1)), key=rows_done))
