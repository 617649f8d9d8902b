"""Convolution."""

from __future__ import annotations

from math import prod
from typing import cast

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import (
    BOOL,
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
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import as_size, assume, differ
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Spec, same_dtype
from ge_mlir.tensors.symbolic import Dim, larger

_PADDINGS = ("VALID", "SAME_UPPER", "SAME_LOWER")


def filter_layout_of(layout: str, stated: str | None) -> str:
    return stated or (layout if layout[1] == "C" else f"{layout[1:]}N")


class Convolution(Windowed):
    """The geometry of a convolution that is not transposed, which a quantised one shares."""

    kind = FusionKind.CONTRACTION

    x = operand(DTypes.FLOAT)
    filter = operand(DTypes.FLOAT)
    y = result()
    strides = attr(INTS)
    pads = attr(INTS)
    dilations = attr(INTS, (1, 1, 1, 1))
    groups = attr(INT, 1)
    data_format = attr(STRING, "NHWC", choices=("NCHW", "NHWC"))
    filter_format = optional_attr(STRING, choices=("NCHW", "NHWC", "HWCN"), extension=True)
    auto_pad = attr(STRING, "NOTSET", choices=("NOTSET", *_PADDINGS), extension=True)

    @property
    def padding(self) -> str:
        """The padding mode: NOTSET if `pads` applies, or else VALID, SAME_UPPER or SAME_LOWER."""
        return self.auto_pad

    @property
    def filter_layout(self) -> str:
        return filter_layout_of(self.layout, self.filter_format)

    def slides(self, x: Spec, filter: Spec, *_: Spec) -> list[Slide] | None:  # type: ignore[override]
        layout = self.layout
        strides = spatial_entries(self.strides, layout, "strides")
        dilations = spatial_entries(self.dilations, layout, "dilations")
        pads = pad_pairs(self.pads, layout, is_read=self.padding == "NOTSET")
        sizes = reorder(
            filter.dims(len(layout), "filter"), self.filter_layout, spatial_axes(layout)
        )
        require(0 not in sizes, "a filter with at least 1 element per axis", filter)
        if not all(isinstance(size, int) for size in sizes):
            return None
        return make_slides(cast(tuple[int, ...], sizes), strides, dilations, pads, self.padding)

    def _convolved(self, x: Spec, filter: Spec, bias: Spec | None = None) -> Spec:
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

    def _convolve(self, x: Array, filter: Array, bias: Array | None = None) -> Array:
        slides = self.explicit_slides(Spec.of_array(x), Spec.of_array(filter))
        layout, groups = self.layout, self.groups
        weights = filter.transpose(permutation(self.filter_layout, f"{spatial_axes(layout)}NC"))
        outputs, inputs = weights.shape[-2:]
        # Summed in 64 bits, so that the order in which BLAS adds does not show in the result.
        source = x.transpose(permutation(layout, channels_last(layout))).astype(np.float64)
        total: Array | None = None
        for offsets, seen in taps(source, slides, 0):
            pixels = seen.shape[:-1]
            rows = seen.reshape(np.prod(pixels), groups, inputs).transpose(1, 0, 2)
            matrix = weights[offsets].reshape(groups, outputs // groups, inputs).transpose(0, 2, 1)
            term = rows * matrix if inputs == 1 else rows @ np.ascontiguousarray(matrix, np.float64)
            total = term if total is None else total + term
        assert total is not None
        y = total.transpose(1, 0, 2).reshape(*pixels, outputs)
        return (y if bias is None else y + bias).transpose(
            permutation(channels_last(layout), layout)
        )


class ConvLike(Convolution):
    """Any convolution of floats that is not transposed, in one to three dimensions."""

    bias = optional_operand(DTypes.FLOAT)
    offset_w = optional_operand()
    offset_x = attr(INT, 0)

    def infer(self, x: Spec, filter: Spec, bias: Spec | None, offset_w: Spec | None) -> Spec:
        same_dtype(x, filter, bias)
        check_unquantised(offset_w, self.offset_x)
        return self._convolved(x, filter, bias)

    def evaluate(self, x: Array, filter: Array, bias: Array | None, offset_w: None) -> Array:
        return self._convolve(x, filter, bias)


class Conv2D(ConvLike):
    """Convolution of images, as neural networks define it: the filter is not flipped.

    `strides` and `dilations` have an entry per axis of `data_format`; `pads` is top, bottom, left,
    right. In `filter_format`, N is the output channels and C the input channels of one group. It
    defaults to NCHW for NCHW data, and to HWCN for NHWC data.
    """

    name = "ge.Conv2D"


class Conv2DV2(ConvLike):
    """Conv2D with other defaults. `pads` counts only if `pad_mode` is SPECIFIC."""

    name = "ge.Conv2DV2"

    pads = attr(INTS, (0, 0, 0, 0))
    data_format = attr(STRING, "NCHW", choices=("NCHW", "NHWC"))
    pad_mode = attr(STRING, "SPECIFIC", choices=("SPECIFIC", "SAME", *_PADDINGS))
    enable_hf32 = attr(BOOL, False)

    @property
    def padding(self) -> str:
        return {"SPECIFIC": self.auto_pad, "SAME": "SAME_UPPER"}.get(self.pad_mode, self.pad_mode)


class Conv1D(ConvLike):
    """Conv2D along one axis."""

    name = "ge.Conv1D"
    extension = True

    dilations = attr(INTS, (1, 1, 1))
    data_format = attr(STRING, "NCW", choices=("NCW", "NWC"))
    filter_format = optional_attr(STRING, choices=("NCW", "NWC", "WCN"), extension=True)


class Conv3D(ConvLike):
    """Conv2D along three axes."""

    name = "ge.Conv3D"

    dilations = attr(INTS, (1, 1, 1, 1, 1))
    data_format = attr(STRING, "NDHWC", choices=("NCDHW", "NDHWC"))
    filter_format = optional_attr(STRING, choices=("NCDHW", "NDHWC", "DHWCN"), extension=True)


class ConvTransposeLike(GeOp):
    """Any transposed convolution. Its window slides over the result, not over x."""

    kind = FusionKind.CONTRACTION

    input_size = operand(DTypes.INDEX, structural=True)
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
    output_padding = attr(INTS, (0, 0, 0, 0))
    offset_x = attr(INT, 0)
    filter_format = optional_attr(STRING, choices=("NCHW", "NHWC", "HWCN"), extension=True)

    @property
    def layout(self) -> str:
        return self.data_format

    @property
    def filter_layout(self) -> str:
        return filter_layout_of(self.layout, self.filter_format)

    def natural_sizes(self, x: Spec, filter: Spec) -> list[Dim]:
        """The spatial sizes of the result without `output_padding` or `input_size`."""
        layout, axes = self.layout, spatial_axes(self.layout)
        columns = (
            reorder(x.dims(len(layout), "x"), layout, axes),
            reorder(filter.dims(len(layout), "filter"), self.filter_layout, axes),
            spatial_entries(self.strides, layout, "strides"),
            spatial_entries(self.dilations, layout, "dilations"),
            map(sum, pad_pairs(self.pads, layout)),
        )
        return [(n - 1) * s + (k - 1) * d + (1 - p) for n, k, s, d, p in zip(*columns, strict=True)]

    def infer(
        self, input_size: Spec, x: Spec, filter: Spec, bias: Spec | None, offset_w: Spec | None
    ) -> Spec:
        same_dtype(x, filter, bias)
        check_unquantised(offset_w, self.offset_x)
        layout, groups, extras = self.layout, self.groups, self.output_padding
        rank, axes = len(layout), spatial_axes(layout)
        require(groups >= 1, "'groups' to be positive", groups)
        fits = len(extras) == rank and min(extras) >= 0
        require(fits, f"{rank} entries of 0 or more in 'output_padding'", list(extras))
        require(not differ(input_size.size, rank), f"{rank} entries in 'input_size'", input_size)
        batch, channels = reorder(x.dims(rank, "x"), layout, "NC")
        inputs, outputs = reorder(filter.dims(rank, "filter"), self.filter_layout, "NC")
        fits = not differ(channels, inputs) and not differ(inputs // groups * groups, inputs)
        require(fits, f"{inputs} input channels in {groups} equal groups for {filter}", channels)
        check_bias(bias, outputs * groups)
        stated = reorder(input_size.reshaped([rank]).elements_of_static(), layout, axes)
        sizes = []
        for natural, extra, given in zip(
            self.natural_sizes(x, filter), reorder(extras, layout, axes), stated, strict=True
        ):
            size = natural + extra if given == 0 else given
            if isinstance(size, int):
                least = max(natural, 0) if isinstance(natural, int) else 0
                require(size >= least, f"a result of at least {least} elements on each axis", size)
            assume(size, "be at least", larger(natural, 1))
            sizes.append(as_size(size))
        return x.with_shape(
            reorder((batch, *sizes, outputs * groups), channels_last(layout), layout)
        )

    def evaluate(
        self, input_size: Array, x: Array, filter: Array, bias: Array | None, offset_w: None
    ) -> Array:
        layout, groups, axes = self.layout, self.groups, spatial_axes(self.layout)
        (spec,) = self.infer_results(
            [Spec.of_array(a) for a in (input_size, x, filter, bias) if a is not None]
        )
        batch, *sizes, outputs = reorder(spec.static_shape, layout, channels_last(layout))
        x = x.transpose(permutation(layout, channels_last(layout)))
        weights = filter.transpose(permutation(self.filter_layout, f"{axes}NC"))
        pixels, inputs, pads = x.shape[:-1], x.shape[-1] // groups, pad_pairs(self.pads, layout)
        rows = x.reshape(prod(pixels), groups, inputs).transpose(1, 0, 2)
        y = np.zeros((batch, *np.add(sizes, np.sum(pads, 1)), outputs), x.dtype)
        strides, dilations = (reorder(v, layout, axes) for v in (self.strides, self.dilations))
        for offsets in np.ndindex(weights.shape[:-2]):
            term = rows @ weights[offsets].reshape(groups, inputs, outputs // groups)
            steps = zip(np.multiply(offsets, dilations), pixels[1:], strides, strict=True)
            picks = (slice(first, first + count * step, step) for first, count, step in steps)
            y[(slice(None), *picks)] += term.transpose(1, 0, 2).reshape(*pixels, outputs)
        kept = (slice(a, a + size) for (a, _), size in zip(pads, sizes, strict=True))
        y = y[(slice(None), *kept)]
        return (y if bias is None else y + bias).transpose(
            permutation(channels_last(layout), layout)
        )


class Conv2DTranspose(ConvTransposeLike):
    """The gradient of Conv2D by its input: each pixel of x adds a scaled filter to the result.

    `input_size` is the shape of the result; an entry of 0 is computed, with `output_padding`. In
    `filter_format`, N is the channels of x and C the result's channels in one group.
    """

    name = "ge.Conv2DTranspose"


class Conv1DTranspose(ConvTransposeLike):
    """Conv2DTranspose along one axis."""

    name = "ge.Conv1DTranspose"
    extension = True

    dilations = attr(INTS, (1, 1, 1))
    data_format = attr(STRING, "NCW", choices=("NCW", "NWC"))
    output_padding = attr(INTS, (0, 0, 0))
    filter_format = optional_attr(STRING, choices=("NCW", "NWC", "WCN"), extension=True)


class Conv3DTranspose(ConvTransposeLike):
    """Conv2DTranspose along three axes."""

    name = "ge.Conv3DTranspose"

    dilations = attr(INTS, (1, 1, 1, 1, 1))
    data_format = attr(STRING, "NDHWC", choices=("NCDHW", "NDHWC"))
    output_padding = attr(INTS, (0, 0, 0, 0, 0))
    filter_format = optional_attr(STRING, choices=("NCDHW", "NDHWC", "DHWCN"), extension=True)
