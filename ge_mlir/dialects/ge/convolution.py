"""Convolution."""

from __future__ import annotations

from typing import cast

from ge_mlir.dialects.ge.base import FusionKind
from ge_mlir.dialects.ge.fields import (
    INT,
    INTS,
    STRING,
    attr,
    operand,
    optional_attr,
    optional_operand,
    result,
)
from ge_mlir.dialects.ge.matmul import check_bias, check_unquantised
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
from ge_mlir.support.shapes import Spec, same_dtype
from ge_mlir.support.symbolic import differ


class Conv2D(Windowed):
    """Convolution of images, as neural networks define it: the filter is not flipped.

    `strides` and `dilations` have an entry per axis of `data_format`; `pads` is top, bottom, left,
    right. In `filter_format`, N is the output channels and C the input channels of one group. It
    defaults to NCHW for NCHW data, and to HWCN for NHWC data.
    """

    name = "ge.Conv2D"
    kind = FusionKind.CONTRACTION

    x = operand(DTypes.FLOAT)
    filter = operand(DTypes.FLOAT)
    bias = optional_operand(DTypes.FLOAT)
    offset_w = optional_operand()
    y = result()
    strides = attr(INTS)
    pads = attr(INTS)
    dilations = attr(INTS, (1, 1, 1, 1))
    groups = attr(INT, 1)
    data_format = attr(STRING, "NHWC", choices=("NCHW", "NHWC"))
    offset_x = attr(INT, 0)
    filter_format = optional_attr(STRING, choices=("NCHW", "NHWC", "HWCN"), extension=True)
    auto_pad = attr(
        STRING, "NOTSET", choices=("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), extension=True
    )

    @property
    def filter_layout(self) -> str:
        layout = self.layout
        return self.filter_format or (layout if layout[1] == "C" else f"{layout[1:]}N")

    def slides(self, x: Spec, filter: Spec, *_: Spec) -> list[Slide] | None:  # type: ignore[override]
        layout = self.layout
        strides = spatial_entries(self.strides, layout, "strides")
        dilations = spatial_entries(self.dilations, layout, "dilations")
        pads = pad_pairs(self.pads, layout)
        sizes = reorder(
            filter.dims(len(layout), "filter"), self.filter_layout, spatial_axes(layout)
        )
        require(0 not in sizes, "a filter with at least 1 element per axis", filter)
        if not all(isinstance(size, int) for size in sizes):
            return None
        return make_slides(cast(tuple[int, ...], sizes), strides, dilations, pads, self.auto_pad)

    def infer(self, x: Spec, filter: Spec, bias: Spec | None, offset_w: Spec | None) -> Spec:
        same_dtype(x, filter, bias)
        check_unquantised(offset_w, self.offset_x)
        layout, groups = self.layout, self.groups
        require(groups >= 1, "'groups' to be positive", groups)
        channels = x.dims(len(layout), "x")[layout.index("C")]
        outputs, inputs = reorder(filter.dims(len(layout), "filter"), self.filter_layout, "NC")
        require(
            not differ(channels, inputs * groups),
            f"{inputs * groups} input channels for the {self.filter_layout} filter {filter}",
            f"{channels} in the {layout} input {x}",
        )
        if isinstance(outputs, int):
            require(outputs % groups == 0, f"output channels that {groups} groups share", outputs)
        check_bias(bias, outputs)
        return self._result(outputs, x, filter)

    def evaluate(self, x: Array, filter: Array, bias: Array | None, offset_w: None) -> Array:
        slides = self.explicit_slides(Spec.of_array(x), Spec.of_array(filter))
        layout, groups = self.layout, self.groups
        weights = filter.transpose(permutation(self.filter_layout, f"{spatial_axes(layout)}NC"))
        outputs, inputs = weights.shape[-2:]
        total: Array | None = None
        for offsets, seen in taps(
            x.transpose(permutation(layout, channels_last(layout))), slides, 0
        ):
            pixels = seen.shape[:-1]
            rows = seen.reshape(np.prod(pixels), groups, inputs).transpose(1, 0, 2)
            matrix = weights[offsets].reshape(groups, outputs // groups, inputs).transpose(0, 2, 1)
            term = rows * matrix if inputs == 1 else rows @ np.ascontiguousarray(matrix)
            total = term if total is None else total + term
        assert total is not None
        y = total.transpose(1, 0, 2).reshape(*pixels, outputs)
        return (y if bias is None else y + bias).transpose(
            permutation(channels_last(layout), layout)
        )
