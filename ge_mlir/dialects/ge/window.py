"""The geometry of a sliding window, shared by convolution and pooling in any dimension."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeVar

from ge_mlir.dialects.ge.base import GeOp, spec_of
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import insist
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import Dim, at_least, fixed, is_bound, larger, smaller, unknown_size

T = TypeVar("T")


def reorder(items: Sequence[T], source: str, target: str) -> tuple[T, ...]:
    """Items given per axis of the layout `source` (such as NCHW), in the order of `target`."""
    return tuple(items[source.index(axis)] for axis in target)


def permutation(source: str, target: str) -> tuple[int, ...]:
    return reorder(range(len(source)), source, target)


def spatial_axes(layout: str) -> str:
    return layout.replace("N", "").replace("C", "")


def channels_last(layout: str) -> str:
    return f"N{spatial_axes(layout)}C"


def spatial_entries(values: Sequence[int], layout: str, name: str) -> tuple[int, ...]:
    """The entries of an attribute that has one per axis, and 1 for the batch and the channels."""
    require(len(values) == len(layout), f"{len(layout)} entries in '{name}'", list(values))
    require(min(values) >= 1, f"positive entries in '{name}'", list(values))
    is_spatial = reorder(values, layout, "NC") == (1, 1)
    require(is_spatial, f"'{name}' to be 1 on the N and C axes of {layout}", list(values))
    return reorder(values, layout, spatial_axes(layout))


def pad_pairs(pads: Sequence[int], layout: str, *, is_read: bool = True) -> list[tuple[int, int]]:
    """Split GE's flat `pads` into a (before, after) pair for each spatial axis.

    Beside a padding mode that does not read them, they may hold anything, and count as zeros.
    """
    count = 2 * len(spatial_axes(layout))
    pads = pads if is_read else [0] * count
    require(len(pads) == count, f"{count} entries in 'pads'", list(pads))
    require(min(pads) >= 0, "no negative entry in 'pads'", list(pads))
    return list(zip(pads[::2], pads[1::2], strict=True))


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: Dim = 0
    after: Dim = 0
    padding: str = "EXPLICIT"
    """EXPLICIT, or SAME_UPPER or SAME_LOWER until `over` turns those into amounts."""
    ceil_mode: bool = False

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def over(self, length: Dim) -> Slide:
        """The same slide with explicit padding, on an axis of this length."""
        if self.padding == "EXPLICIT":
            return self
        total = larger(0, (length - 1) // self.stride * self.stride + self.span - length)
        before = total // 2 if self.padding == "SAME_UPPER" else total - total // 2
        return Slide(self.size, self.stride, self.dilation, before, total - before)

    def steps(self, length: Dim) -> Dim:
        """How many positions the window takes."""
        if self.padding != "EXPLICIT":
            return (length + (self.stride - 1)) // self.stride
        room = length + (self.before + self.after - self.span)
        if not isinstance(room, int) or not isinstance(length, int):
            return self._steps_within(room, length)
        # Rounding up may add a window that hangs over the end, but none that starts in padding.
        count = (room + (self.stride - 1) * self.ceil_mode) // self.stride + 1
        if self.ceil_mode and (count - 1) * self.stride >= length + fixed(self.before):
            count -= 1
        padded = length + self.before + self.after
        require(count > 0, f"a padded size of at least the window's, {self.span}", padded)
        return count

    def _steps_within(self, room: Dim, length: Dim) -> Dim:
        count = (room + (self.stride - 1) * self.ceil_mode) // self.stride + 1
        if self.ceil_mode and not is_bound(length):
            return unknown_size()
        if self.ceil_mode and not at_least(self.span, self.after + self.stride):
            starts = (length + self.before - 1) // self.stride + 1
            count = larger(smaller(count, starts), count - 1)
        insist(count, "be at least", 1)
        return count

    def reach(self, length: int) -> int:
        """How much of the padded axis the windows cover; with `ceil_mode`, more than there is."""
        return (fixed(self.steps(length)) - 1) * self.stride + self.span

    def counts(self, length: int, include_padding: bool) -> list[int]:
        """How many elements each position of the window holds."""
        before, after = fixed(self.before), fixed(self.after)
        low, high = (-before, length + after) if include_padding else (0, length)
        starts = range(-before, self.reach(length) - self.span - before + 1, self.stride)
        taps = range(0, self.span, self.dilation)
        return [sum(low <= start + tap < high for tap in taps) for start in starts]


def make_slides(
    sizes: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[tuple[int, int]],
    padding: str,
    ceil_mode: bool = False,
) -> list[Slide]:
    """Build a `Slide` per axis. `padding` is a GE `padding_mode` or an ONNX `auto_pad`."""
    slides = [
        Slide(size, stride, dilation, *pad, ceil_mode=ceil_mode)
        for size, stride, dilation, pad in zip(sizes, strides, dilations, pads, strict=True)
    ]
    if padding == "VALID":
        return [replace(slide, before=0, after=0) for slide in slides]
    if padding.startswith("SAME"):
        mode = "SAME_LOWER" if padding == "SAME_LOWER" else "SAME_UPPER"
        return [replace(slide, padding=mode, ceil_mode=False) for slide in slides]
    return slides


def taps(x: Array, slides: Sequence[Slide], fill: Any) -> Iterator[tuple[tuple[int, ...], Array]]:
    """For each offset within the window, what it sees at every position. `x` is channels-last."""
    axes = list(zip(slides, x.shape[1:-1], strict=True))
    pads = [(fixed(s.before), max(0, s.reach(n) - fixed(s.before) - n)) for s, n in axes]
    padded = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=fill)
    for offsets in product(*(range(slide.size) for slide in slides)):
        picks = (
            slice(at * s.dilation, at * s.dilation + s.reach(length) - s.span + 1, s.stride)
            for at, (s, length) in zip(offsets, axes, strict=True)
        )
        yield offsets, padded[(slice(None), *picks)]


class Windowed(GeOp):
    """An op that slides a window over the spatial axes of its first operand."""

    @property
    def layout(self) -> str:
        """The layout of the first operand and of the result."""
        return self.prototype.attrs["data_format"].read(self)

    def slides(self, *operands: Spec) -> list[Slide] | None:
        """How the window moves along each spatial axis; None if its size is not known."""
        raise NotImplementedError

    def explicit_slides(self, *operands: Spec) -> list[Slide]:
        """`slides` with amounts for padding, on the given operands or the op's own."""
        operands = operands or tuple(map(spec_of, self.operands))
        lengths = reorder(operands[0].shape or (), self.layout, spatial_axes(self.layout))
        return list(map(Slide.over, self.slides(*operands) or (), lengths))

    def _result(self, channels: Dim, *operands: Spec) -> Spec:
        layout, x = self.layout, operands[0]
        batch, *lengths, _ = reorder(x.dims(len(layout), "x"), layout, channels_last(layout))
        slides = self.slides(*operands)
        steps = map(Slide.steps, slides, lengths) if slides else (unknown_size() for _ in lengths)
        return x.with_shape(reorder((batch, *steps, channels), channels_last(layout), layout))
