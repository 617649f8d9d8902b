"""Kernel rules for pooling and depthwise convolution, which treat each channel by itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

from ge_mlir.backends.emit.indexing import Index, Indices, delinearize, linearize
from ge_mlir.backends.emit.mathlib import maximum, value_range
from ge_mlir.backends.emit.values import Val, index_value
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.products import LONGEST_SUM, ProductOutput, RightOperand
from ge_mlir.backends.fused.window_input import WindowInput, window_input_of
from ge_mlir.dialects.ge.window import Slide
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, at_least


class Sliding(NamedTuple):
    """A sliding-window op as a schedule sees it: a fold over the window's taps."""

    source: WindowInput
    identity: float
    """What the total starts as, and what the padding holds."""
    accumulate: Callable[[Val, Val, Indices, Index], Val]
    """`accumulate(total, element, tap, channels)`."""
    finish: Callable[[Indices, Indices, Index, Val], None]
    """`finish(batch, position, channels, total)`."""
    may_clamp: bool = False
    """Whether the nearest pixel may stand in for the padding."""
    padding: Val | None = None
    """The zero point of 8-bit codes. A band holds them as they are, which keeps it small."""

    @property
    def total_dtype(self) -> DType:
        is_long = self.source.dtype.is_float and prod(self.source.window) > LONGEST_SUM
        return DType.F64 if is_long else self.source.dtype


def depthwise(source: WindowInput, weights: RightOperand, output: ProductOutput) -> Sliding:
    depth = weights.sizes(weights.depth_axes)

    def accumulate(total: Val, element: Val, tap: Indices, channels: Index) -> Val:
        at = delinearize(linearize(tap, source.window), depth)
        weight = weights.read_packed(source.elements, (), at, channels)
        return element.fma(weight.to(total.dtype), total)

    return Sliding(source, 0, accumulate, output)


def max_pool(elements: Elements, op: Any) -> Sliding:
    source, place = window_input_of(elements, op)
    # Reading the border twice does a maximum no harm, as long as the window holds it anyway.
    may_clamp = all(map(_always_holds_a_pixel, source.slides, source.lengths))
    return Sliding(
        source,
        value_range(source.dtype)[0],
        lambda total, element, *_: maximum(element, total),
        ProductOutput(elements, op.y, place, None),
        may_clamp,
    )


def _always_holds_a_pixel(slide: Slide, length: Dim) -> bool:
    if slide.dilation == 1 and isinstance(length, int):
        return min(slide.counts(length, include_padding=False)) > 0
    return slide.dilation == 1 and all(
        at_least(slide.size - 1, n) for n in (slide.before, slide.after)
    )


def average_pool(elements: Elements, op: Any) -> Sliding:
    source, place = window_input_of(elements, op)

    def finish(batch: Indices, position: Indices, channels: Index, total: Val) -> None:
        divisor = pool_divisor(op, total, position, source.slides, source.lengths)
        elements.finish(op.y, place(batch, position, channels), total * (1 / divisor))

    return Sliding(source, 0, lambda total, element, *_: total + element, finish)


def pool_divisor(
    op: Any, total: Val, position: Indices, slides: Sequence[Slide], lengths: Sequence[Dim]
) -> Val:
    """What an average pool divides the total of the window at `position` by."""
    divisor = total.like(op.fixed_divisor or 1)
    for step, slide, length in (
        () if op.fixed_divisor else zip(position, slides, lengths, strict=True)
    ):
        count = _count(step, slide, length, include_padding=op.counts_padding)
        divisor *= index_value(total.builder, count).to(total.dtype)
    return divisor


def _count(step: Index, slide: Slide, length: Dim, *, include_padding: bool) -> Index:
    """`Slide.counts`, for a step that is known only at run time."""
    low, high = (-slide.before, length + slide.after) if include_padding else (0, length)
    start = step * slide.stride - slide.before

    def taps_before(bound: Dim) -> Index:
        return ((bound - start).clamp(0, slide.span) + (slide.dilation - 1)) // slide.dilation

    return taps_before(high) - taps_before(low)
