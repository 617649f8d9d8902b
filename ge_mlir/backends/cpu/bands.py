"""Copying a band of a window's input to scratch memory.

A band in scratch is channels-last, padded, and has its prologue applied, so the loops that slide
over it need no test and compute nothing twice.
"""

from __future__ import annotations

from collections.abc import Sequence

from ge_mlir.backends.cpu.loops import spans
from ge_mlir.backends.emit.indexing import ZERO, Index, IndexLike, Indices
from ge_mlir.backends.emit.memory import StridedView
from ge_mlir.backends.emit.values import Val, ValOrNumber, constant
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.tensors.symbolic import Dim, smaller


def stage_band(
    source: WindowInput,
    band: StridedView,
    batch: Indices,
    first: Index,
    shape: Sequence[Dim],
    rows: tuple[IndexLike, IndexLike],
    lanes: int,
    fill: ValOrNumber = 0,
) -> None:
    """Copy the input of the windows from step `first` on into `band`, which has this shape.

    Only the steps in the range `rows`, counted from `first`, are served.
    """
    builder, slide = source.elements.builder, source.slides[0]
    filler = fill if isinstance(fill, Val) else constant(builder, fill, source.dtype)

    def pad(at: Indices, start: Dim, stop: Dim) -> None:
        offset = sum(
            (i * stride for i, stride in zip((*at, Index.of(start)), band.strides, strict=False)),
            ZERO,
        )
        for span in spans(builder, (stop - start) * band.strides[len(at)], lanes):
            band.memory.store(offset + span, filler)

    def copy(at: Indices, position: Indices) -> None:
        axis = len(at)
        if axis == len(source.lengths):
            for span in spans(builder, source.channels, lanes):
                band[(*at, span)] = source.read(batch, position, span)
            return
        start = smaller(source.slides[axis].before, shape[axis])
        stop = smaller(start + source.lengths[axis], shape[axis])
        pad(at, 0, start)
        for index in builder.loop(stop - start, "x"):
            copy((*at, index + start), (*position, index))
        pad(at, stop, shape[axis])

    low, high = (Index.of(step) * slide.stride for step in rows)
    for row in builder.loop(high + (slide.span - slide.stride), "y", low):
        position = first * slide.stride + row - slide.before
        for is_inside in builder.within(position, source.lengths[0]):
            if is_inside:
                copy((row,), (position.clamp(0, source.lengths[0] - 1),))
            else:
                pad((row,), 0, shape[1])
