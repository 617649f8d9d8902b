"""The input of a sliding window or a matrix product, seen as a batch of grids of pixels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from xdsl.ir import SSAValue

from ge_mlir.backends.emit.indexing import ZERO, Index, Indices, delinearize, probe
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.window import Slide, Windowed, channels_last, reorder
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Shape
from ge_mlir.tensors.symbolic import Dim, product

IndexMap = Callable[[Indices, Indices, Index], Indices]
"""From a batch, a position and a channel to the indices of a tensor."""


class Conversion(NamedTuple):
    """How a schedule wants an operand's elements: `apply(element, indices)` gives a `dtype`."""

    dtype: DType
    apply: Callable[[Val, Indices], Val]


@dataclass
class WindowInput:
    """`value`, seen as a batch of grids of pixels. It has at least one spatial axis."""

    elements: Elements
    value: SSAValue
    place: IndexMap
    batch: Shape
    lengths: Shape
    channels: Dim
    slides: Sequence[Slide]
    steps: Shape
    """The size of the result on each spatial axis."""
    conversion: Conversion | None = None

    @property
    def dtype(self) -> DType:
        return computed_as((self.conversion or ge.spec_of(self.value)).dtype)

    @property
    def window(self) -> tuple[int, ...]:
        return tuple(slide.size for slide in self.slides)

    @property
    def is_padded(self) -> bool:
        return any(
            slide.before
            or (
                slide.reach(length) > length
                if isinstance(length, int)
                else slide.after or slide.ceil_mode
            )
            for slide, length in zip(self.slides, self.lengths, strict=True)
        )

    def read(self, batch: Indices, position: Indices, channel: Index) -> Val:
        element = self.elements.read(self.value, indices := self.place(batch, position, channel))
        return self.conversion.apply(element, indices) if self.conversion else element

    @cached_property
    def strides(self) -> Shape | None:
        """The memory strides of the window's axes and the channels; None if it must be copied."""
        batch, position = (tuple(map(probe, shape)) for shape in (self.batch, self.lengths))
        channel = probe(self.channels)
        if (
            self.conversion
            or not self.elements.is_stored(self.value)
            or self.dtype is not ge.spec_of(self.value).dtype
        ):
            return None
        _, address = self.elements.locate(self.value, self.place(batch, position, channel))
        moving = [at if size > 1 else ZERO for at, size in zip(position, self.window, strict=True)]
        strides = [address.stride_of(index) for index in (*moving, channel)]
        if None in strides or strides[-1] not in (0, 1):
            return None
        return tuple(stride or 0 for stride in strides)

    def seen_by(self, step: Indices, tap: Indices) -> Indices:
        """The position, counted from the start of the padding, that a tap of a window reads."""
        axes = zip(step, tap, self.slides, strict=True)
        return tuple(at * slide.stride + offset * slide.dilation for at, offset, slide in axes)

    def band_shape(self, steps: Dim) -> Shape:
        """The shape of the input that this many steps along the first axis read."""
        counts = zip((steps, *self.steps[1:]), self.slides, strict=True)
        return (
            *((count - 1) * slide.stride + slide.span for count, slide in counts),
            self.channels,
        )

    def band_bytes(self, steps: Dim) -> Dim:
        return product(self.band_shape(steps)) * self.dtype.size


def window_input_of(elements: Elements, op: Windowed) -> tuple[WindowInput, IndexMap]:
    """The op's input, and where a pixel of its result goes."""
    layout, x = op.layout, op.operands[0]
    inner = channels_last(layout)
    batch, *lengths, channels = reorder(ge.dims_of(x), layout, inner)
    slides = op.explicit_slides()
    _, *steps, _ = reorder(ge.dims_of(op.results[0]), layout, inner)
    strides = [slide.stride for slide in slides]
    # A stride is worth a division for each pixel where it spares copying the pixels between.
    if all((slide.span, slide.before, slide.after) == (1, 0, 0) for slide in slides) and (
        max(strides) == 1 or isinstance(op, ge.ConvInteger)
    ):
        # Each pixel stands alone, so all of them form one long row.
        def flat(scales: Sequence[int]) -> IndexMap:
            def place(_: Indices, position: Indices, channel: Index) -> Indices:
                item, *at = delinearize(position[0], (batch, *steps))
                return reorder((item, *map(Index.__mul__, at, scales), channel), inner, layout)

            return place

        pixels = (batch * product(steps),)
        source = WindowInput(elements, x, flat(strides), (), pixels, channels, [Slide(1)], pixels)
        return source, flat([1] * len(strides))
    axes = [
        axis
        for axis, slide in enumerate(slides)
        if lengths[axis] != 1 or slide.before or slide.after or slide.span > 1
    ] or [0]

    def place(item: Indices, position: Indices, channel: Index) -> Indices:
        at = dict(zip(axes, position, strict=True))
        return reorder(
            (*item, *(at.get(axis, ZERO) for axis in range(len(slides))), channel), inner, layout
        )

    kept = tuple(lengths[axis] for axis in axes), channels, [slides[axis] for axis in axes]
    return WindowInput(elements, x, place, (batch,), *kept, tuple(steps[a] for a in axes)), place
