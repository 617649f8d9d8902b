"""Pooling."""

from __future__ import annotations

from functools import reduce
from typing import cast

from ge_mlir.dialects.ge.base import FusionKind
from ge_mlir.dialects.ge.fields import BOOL, INT, INTS, STRING, attr, operand, result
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
from ge_mlir.support.dtypes import DTypes
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.shapes import Spec


class Pool(Windowed):
    """The attributes that MaxPoolV3 and AvgPoolV2 share."""

    kind = FusionKind.REDUCTION

    x = operand(DTypes.NUMBER)
    y = result()
    ksize = attr(INTS)
    strides = attr(INTS)
    padding_mode = attr(STRING, "CALCULATED", choices=("CALCULATED", "VALID", "SAME", "SAME_LOWER"))
    pads = attr(INTS, (0, 0, 0, 0))
    data_format = attr(STRING, "NCHW", choices=("NCHW", "NHWC"))
    global_pooling = attr(BOOL, False)
    ceil_mode = attr(BOOL, False)
    dilations = attr(INTS, (1, 1, 1, 1), extension=True)

    def pool(self, x: Array, slides: list[Slide]) -> Array:
        """The result for a channels-last `x`."""
        raise NotImplementedError

    def slides(self, *operands: Spec) -> list[Slide] | None:
        layout = self.layout
        if self.global_pooling:
            lengths = reorder(operands[0].dims(len(layout), "x"), layout, spatial_axes(layout))
            require(0 not in lengths, "at least 1 element to pool", operands[0])
            is_known = all(isinstance(length, int) for length in lengths)
            return [Slide(cast(int, length)) for length in lengths] if is_known else None
        return make_slides(
            spatial_entries(self.ksize, layout, "ksize"),
            spatial_entries(self.strides, layout, "strides"),
            spatial_entries(self.dilations, layout, "dilations"),
            pad_pairs(self.pads, layout),
            self.padding_mode,
            self.ceil_mode,
        )

    def infer(self, x: Spec) -> Spec:
        layout = self.layout
        dims = x.dims(len(layout), "x")
        spec = self._result(dims[layout.index("C")], x)
        if self.global_pooling:
            return x.with_shape(
                dim if axis in "NC" else 1 for axis, dim in zip(layout, dims, strict=True)
            )
        return spec

    def evaluate(self, x: Array) -> Array:
        layout, slides = self.layout, self.explicit_slides(Spec.of_array(x))
        y = self.pool(x.transpose(permutation(layout, channels_last(layout))), slides)
        return y.transpose(permutation(channels_last(layout), layout))


class MaxPoolV3(Pool):
    """The largest element of each window, or NaN if it holds one. Padding never wins.

    `ksize` and `strides` have an entry per axis of `data_format`; `pads` is top, bottom, left,
    right. With `ceil_mode`, a last window may hang over the end if it starts before the padding.
    """

    name = "ge.MaxPoolV3"

    def pool(self, x: Array, slides: list[Slide]) -> Array:
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return reduce(np.maximum, (seen for _, seen in taps(x, slides, lowest)))


class AvgPoolV2(Pool):
    """The mean of each window, laid out as for MaxPoolV3.

    Padding counts towards the divisor unless `exclusive` is set; what hangs over the end in
    `ceil_mode` never does. A `divisor_override` other than 0 replaces the divisor.
    """

    name = "ge.AvgPoolV2"

    x = operand(DTypes.FLOAT)
    exclusive = attr(BOOL, True)
    divisor_override = attr(INT, 0)

    def pool(self, x: Array, slides: list[Slide]) -> Array:
        total = reduce(np.add, (seen for _, seen in taps(x, slides, 0)))
        axes = zip(slides, x.shape[1:-1], strict=True)
        counts = [np.array(slide.counts(length, not self.exclusive)) for slide, length in axes]
        divisor = self.divisor_override or reduce(np.multiply.outer, counts)[..., None]
        return total / np.asarray(divisor, x.dtype)
