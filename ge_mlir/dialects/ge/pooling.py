"""Pooling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, cast

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import BOOL, INT, INTS, STRING, Attr, attr, operand, result
from ge_mlir.dialects.ge.reduction import lowest, mean_of
from ge_mlir.dialects.ge.window import (
    Slide,
    Windowed,
    channels_last,
    make_slides,
    pad_pairs,
    permutation,
    reorder,
    spatial_axes,
    spatial_entries,
    taps,
)
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Spec


class Pool(Windowed):
    """Any pooling by a sliding window."""

    kind = FusionKind.REDUCTION

    x = operand(DTypes.NUMBER)
    y = result()
    ksize = attr(INTS)
    strides = attr(INTS)

    @property
    def is_global(self) -> bool:
        """Whether the window is the whole input, whatever `ksize` says."""
        return False

    def pool(self, x: Array, slides: list[Slide]) -> Array:
        """The result for a channels-last `x`."""
        raise NotImplementedError

    def infer(self, x: Spec) -> Spec:
        layout = self.layout
        dims = x.dims(len(layout), "x")
        spec = self._result(dims[layout.index("C")], x)
        if self.is_global:
            return x.with_shape(
                dim if axis in "NC" else 1 for axis, dim in zip(layout, dims, strict=True)
            )
        return spec

    def evaluate(self, x: Array) -> Array:
        layout, slides = self.layout, self.explicit_slides(Spec.of_array(x))
        y = self.pool(x.transpose(permutation(layout, channels_last(layout))), slides)
        return y.transpose(permutation(channels_last(layout), layout))


class MaxPoolLike(Pool):
    def pool(self, x: Array, slides: list[Slide]) -> Array:
        return reduce(np.maximum, (seen for _, seen in taps(x, slides, lowest(x))))


class AvgPoolLike(Pool):
    x = operand(DTypes.FLOAT)

    @property
    def counts_padding(self) -> bool:
        return False

    @property
    def fixed_divisor(self) -> int | None:
        return None

    def pool(self, x: Array, slides: list[Slide]) -> Array:
        total = reduce(np.add, (seen for _, seen in taps(x, slides, 0)))
        axes = zip(slides, x.shape[1:-1], strict=True)
        counts = [np.array(slide.counts(length, self.counts_padding)) for slide, length in axes]
        divisor = self.fixed_divisor or reduce(np.multiply.outer, counts)[..., None]
        return total / np.asarray(divisor, x.dtype)


class _NamedPadding(Pool):
    padding = attr(STRING, choices=("VALID", "SAME"))
    data_format = attr(STRING, "NHWC", choices=("NCHW", "NHWC"))

    def slides(self, *operands: Spec) -> list[Slide]:
        sizes = spatial_entries(self.ksize, self.layout, "ksize")
        strides = spatial_entries(self.strides, self.layout, "strides")
        return make_slides(sizes, strides, (1, 1), [(0, 0)] * 2, self.padding)


_MODES = ("CALCULATED", "VALID", "SAME", "SAME_LOWER")
_VOLUMES = ("NCDHW", "NDHWC")


class _AnyPadding(Pool):
    """A pool that may be global, and whose subclasses spell the same window in their own ways."""

    pads: Attr[tuple[int, ...]]
    ceil_mode: Attr[Any]
    global_pooling: Attr[bool]

    @property
    def is_global(self) -> bool:
        return self.global_pooling

    def _entries(self, name: str) -> tuple[int, ...]:
        """An attribute's entry for each spatial axis."""
        return spatial_entries(self.prototype.attrs[name].read(self), self.layout, name)

    def _padding(self) -> tuple[str, Sequence[int]]:
        return self.prototype.attrs["padding_mode"].read(self), self.pads

    def slides(self, *operands: Spec) -> list[Slide] | None:
        layout = self.layout
        if self.global_pooling:
            lengths = reorder(operands[0].dims(len(layout), "x"), layout, spatial_axes(layout))
            require(0 not in lengths, "at least 1 element to pool", operands[0])
            is_known = all(isinstance(length, int) for length in lengths)
            return [Slide(cast(int, length)) for length in lengths] if is_known else None
        mode, pads = self._padding()
        return make_slides(
            self._entries("ksize"),
            self._entries("strides"),
            self._entries("dilations" if "dilations" in self.prototype.attrs else "dilation"),
            pad_pairs(pads, layout, is_read=mode == "CALCULATED"),
            mode,
            bool(self.ceil_mode),
        )


class _Image(_AnyPadding):
    padding_mode = attr(STRING, "CALCULATED", choices=_MODES)
    pads = attr(INTS, (0, 0, 0, 0))
    data_format = attr(STRING, "NCHW", choices=("NCHW", "NHWC"))
    global_pooling = attr(BOOL, False)
    ceil_mode = attr(BOOL, False)
    dilations = attr(INTS, (1, 1, 1, 1), extension=True)


class _Volume(_AnyPadding):
    global_pooling = attr(BOOL, False, extension=True)

    def _entries(self, name: str) -> tuple[int, ...]:
        given = self.prototype.attrs[name].read(self)
        if len(given) not in (1, 3):
            return super()._entries(name)
        return spatial_entries((1, 1, *(given * 3)[:3]), "NCDHW", name)


class _AnyDivisor(AvgPoolLike):
    divisor_override: Attr[int]

    @property
    def counts_padding(self) -> bool:
        return self.prototype.attrs["count_include_pad"].read(self)

    @property
    def fixed_divisor(self) -> int | None:
        return self.divisor_override or None


class MaxPoolV3(MaxPoolLike, _Image):
    """The largest element of each window, or NaN if it holds one. Padding never wins.

    `ksize` and `strides` have an entry per axis of `data_format`; `pads` is top, bottom, left,
    right. With `ceil_mode`, a last window may hang over the end if it starts before the padding.
    """

    name = "ge.MaxPoolV3"


class MaxPool(MaxPoolLike, _NamedPadding):
    """MaxPoolV3 with no padding (VALID), or enough for a window at every stride (SAME)."""

    name = "ge.MaxPool"


class MaxPool1D(MaxPoolLike, _Image):
    """MaxPoolV3 along one axis."""

    name = "ge.MaxPool1D"
    extension = True

    pads = attr(INTS, (0, 0))
    data_format = attr(STRING, "NCW", choices=("NCW", "NWC"))
    dilations = attr(INTS, (1, 1, 1), extension=True)


class MaxPool3D(MaxPoolLike, _Volume):
    """MaxPoolV3 along three axes. `pads` is front, back, top, bottom, left, right.

    `ksize`, `strides` and `dilation` have 1 entry, 3, or one per axis of `data_format`.
    """

    name = "ge.MaxPool3D"

    padding = attr(STRING, choices=_MODES)
    pads = attr(INTS, (0, 0, 0, 0, 0, 0))
    dilation = attr(INTS, (1, 1, 1, 1, 1))
    ceil_mode = attr(INT, 0, choices=(0, 1))
    data_format = attr(STRING, "NDHWC", choices=_VOLUMES)

    def _padding(self) -> tuple[str, Sequence[int]]:
        return self.padding, self.pads


class AvgPoolV2(_AnyDivisor, _Image):
    """The mean of each window, laid out as for MaxPoolV3.

    Padding counts towards the divisor unless `exclusive` is set; what hangs over the end in
    `ceil_mode` never does. A `divisor_override` other than 0 replaces the divisor.
    """

    name = "ge.AvgPoolV2"

    exclusive = attr(BOOL, True)
    divisor_override = attr(INT, 0)

    @property
    def counts_padding(self) -> bool:
        return not self.exclusive


class AvgPool(AvgPoolLike, _NamedPadding):
    """The mean of each window, laid out as for MaxPool. Padding does not count."""

    name = "ge.AvgPool"


class AvgPool1D(_AnyDivisor, _AnyPadding):
    """AvgPoolV2 along the axis W alone. `pads` is left, right."""

    name = "ge.AvgPool1D"

    ksize = attr(INT)  # type: ignore[assignment]
    strides = attr(INT)  # type: ignore[assignment]
    pads = attr(INTS)
    ceil_mode = attr(BOOL, False)
    count_include_pad = attr(BOOL, False)
    data_format = attr(STRING, "NCW", choices=("NCW", "NWC", "NCHW", "NHWC"), extension=True)
    padding_mode = attr(STRING, "CALCULATED", choices=_MODES, extension=True)
    global_pooling = attr(BOOL, False, extension=True)
    dilations = attr(INTS, (1, 1, 1), extension=True)
    divisor_override = attr(INT, 0, extension=True)

    def _entries(self, name: str) -> tuple[int, ...]:
        given = self.prototype.attrs[name].read(self)
        entries = (1, 1, given) if isinstance(given, int) else given
        layout = "NCW" if isinstance(given, int) else self.layout.replace("H", "")
        return (1,) * ("H" in self.layout) + spatial_entries(entries, layout, name)

    def _padding(self) -> tuple[str, Sequence[int]]:
        return self.padding_mode, (0, 0) * ("H" in self.layout) + self.pads


class AvgPool3D(_AnyDivisor, _Volume):
    """AvgPoolV2 along three axes, laid out as for MaxPool3D. By default the padding counts.

    `pads` may also have 1 entry, or 3, for both ends alike.
    """

    name = "ge.AvgPool3D"

    pads = attr(INTS)
    ceil_mode = attr(BOOL, False)
    count_include_pad = attr(BOOL, True, stated=True)
    divisor_override = attr(INT, 0)
    data_format = attr(STRING, "NDHWC", choices=_VOLUMES)
    padding_mode = attr(STRING, "CALCULATED", choices=_MODES, extension=True)
    dilations = attr(INTS, (1, 1, 1, 1, 1), extension=True)

    def _padding(self) -> tuple[str, Sequence[int]]:
        repeats = {1: 6, 3: 2}.get(len(self.pads), 1)
        return self.padding_mode, [amount for amount in self.pads for _ in range(repeats)]


def adaptive_weights(length: int, size: int) -> Array:
    """The matrix, `size` by `length`, whose rows average the windows of an adaptive pooling."""
    window, at = np.arange(size)[:, None], np.arange(length)
    inside = (at >= window * length // size) & (at * size < (window + 1) * length)
    return inside / inside.sum(1, keepdims=True)


class AdaptiveAvgPool2d(GeOp):
    """Means over the last two axes, in as many windows as `output_size` asks, as in PyTorch."""

    name = "ge.AdaptiveAvgPool2d"
    kind = FusionKind.REDUCTION

    x = operand(DTypes.FLOAT)
    y = result()
    output_size = attr(INTS)

    def infer(self, x: Spec) -> Spec:
        sizes = self.output_size
        require(len(sizes) == 2 and min(sizes) > 0, "2 positive output sizes", list(sizes))
        require(x.rank in (None, 3, 4), "'x' to have rank 3 or 4", x)
        return x.with_shape(x.shape and (*x.shape[:-2], *sizes))

    def evaluate(self, x: Array) -> Array:
        for size in self.output_size[::-1]:
            rows = adaptive_weights(x.shape[-1], size)
            x = np.stack([mean_of(x[..., row > 0], (-1,))[..., 0] for row in rows], -2)
        return x
