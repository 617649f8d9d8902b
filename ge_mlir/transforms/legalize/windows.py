"""Convolutions and pools, as the forms of them that GE has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.reduction import lowest
from ge_mlir.dialects.ge.slicing import END
from ge_mlir.dialects.ge.window import Slide, reorder, spatial_axes
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.symbolic import Dim, fixed
from ge_mlir.transforms.rewrite.shaping import ints


def _taller(layout: str) -> str:
    return layout if "H" in layout else layout.replace("W", "HW")


def _as_image(x: SSAValue, layout: str) -> SSAValue:
    return x if "H" in layout else ge.Unsqueeze(x, axes=[layout.index("W")]).y


def _from_image(y: SSAValue, layout: str) -> SSAValue:
    return y if "H" in layout else ge.Squeeze(y, axis=[layout.index("W")]).y


def _with_height(entries: Sequence[Any], layout: str, height: int) -> tuple[Any, ...]:
    at = layout.index("W")
    return (*entries[:at], height, *entries[at:])


def one_axis_convolution(op: ge.Conv1D | ge.Conv1DTranspose) -> SSAValue:
    """A convolution along one axis -> that of an image one pixel high."""
    layout = op.layout
    x, filter = _as_image(op.x, layout), _as_image(op.filter, op.filter_layout)
    attrs: dict[str, Any] = {
        "strides": _with_height(op.strides, layout, 1),
        "dilations": _with_height(op.dilations, layout, 1),
        "pads": (0, 0, *op.pads),
        "groups": op.groups,
        "data_format": _taller(layout),
        "filter_format": op.filter_format and _taller(op.filter_format),
    }
    if isinstance(op, ge.Conv1D):
        return _from_image(ge.Conv2D(x, filter, op.bias, auto_pad=op.auto_pad, **attrs).y, layout)
    if (sizes := ge.spec_of(op.input_size).ints) is None:
        raise GeError("its 'input_size' is not a constant")
    size, extras = ints(_with_height(sizes, layout, 0)), _with_height(op.output_padding, layout, 0)
    y = ge.Conv2DTranspose(size, x, filter, op.bias, output_padding=extras, **attrs).y
    return _from_image(y, layout)


def explicit_convolution(op: ge.ConvLike) -> SSAValue:
    """A convolution with ONNX's `auto_pad` -> one with a `pad_mode`, or with amounts."""
    ports = op.by_port(op.operands)
    if isinstance(op, ge.Conv2DV2):
        return op.with_operands(*ports, auto_pad=None, pad_mode=op.padding).y
    return op.with_operands(*ports, auto_pad=None, pads=_amounts(_explicit(op))).y


def _lengths(op: ge.Windowed) -> Sequence[Dim]:
    shape = ge.spec_of(op.operands[0]).dims(len(op.layout), "x")
    return reorder(shape, op.layout, spatial_axes(op.layout))


def _explicit(op: ge.Windowed) -> list[Slide]:
    slides = op.slides(*map(ge.spec_of, op.operands))
    explicit = list(map(Slide.over, slides or (), _lengths(op)))
    is_known = all(isinstance(amount, int) for s in explicit for amount in (s.before, s.after))
    if not (explicit and is_known):
        raise GeError("its window depends on sizes that are not known")
    return explicit


def _amounts(slides: Sequence[Slide]) -> list[int]:
    return [fixed(amount) for slide in slides for amount in (slide.before, slide.after)]


def pool(op: ge.Pool) -> SSAValue:
    """Any pool -> a reduction if it is global, slices if it is dilated, or else GE's own."""
    average = op if isinstance(op, ge.AvgPoolLike) else None
    divisor, layout = average and average.fixed_divisor, op.layout
    if op.is_global:
        axes = ints(map(layout.index, spatial_axes(layout)))
        cls = ge.ReduceSum if divisor else ge.ReduceMean if average else ge.ReduceMax
        y = cls(op.x, axes, keep_dims=True).y
        return ge.Muls(y, value=1 / divisor).y if divisor else y
    slides = op.slides(ge.spec_of(op.x)) or []
    is_volume, is_dilated = len(slides) == 3, any(slide.dilation > 1 for slide in slides)
    if is_dilated and (average or not is_volume):
        return _by_slices(op, _explicit(op))
    is_same = slides[0].padding == "SAME_UPPER" and not (average and is_volume)
    slides = [Slide(1)] * (len(slides) == 1) + (slides if is_same else _explicit(op))
    axes_given = f"NC{spatial_axes(_taller(layout))}"

    def entries(name: str) -> tuple[int, ...]:
        return reorder([1, 1, *(getattr(s, name) for s in slides)], axes_given, _taller(layout))

    x, mode = _as_image(op.x, layout), "SAME" if is_same else "CALCULATED"
    attrs: dict[str, Any] = {
        "ksize": entries("size"),
        "strides": entries("stride"),
        "pads": [0] * 2 * len(slides) if is_same else _amounts(slides),
        "data_format": _taller(layout),
        "ceil_mode": slides[-1].ceil_mode,
    }
    if average is None and is_volume:
        return ge.MaxPool3D(x, padding=mode, dilation=entries("dilation"), **attrs).y
    if average is None:
        return _from_image(ge.MaxPoolV3(x, padding_mode=mode, **attrs).y, layout)
    attrs["divisor_override"] = divisor or 0
    if is_volume:
        return ge.AvgPool3D(x, count_include_pad=average.counts_padding, **attrs).y
    y = ge.AvgPoolV2(x, padding_mode=mode, exclusive=not average.counts_padding, **attrs).y
    return _from_image(y, layout)


def _by_slices(op: ge.Pool, slides: Sequence[Slide]) -> SSAValue:
    """Pool one axis at a time, by combining a strided slice for each offset in the window."""
    average = op if isinstance(op, ge.AvgPoolLike) else None
    layout, y, dtype = op.layout, op.x, ge.spec_of(op.x).dtype
    least = 0 if average else lowest(np.zeros((), np.float32 if dtype.is_float else dtype.numpy))
    combine: Callable[..., Any] = ge.Add if average else ge.Maximum
    divisors = np.ones([1] * len(layout))
    for name, slide, length in zip(spatial_axes(layout), slides, _lengths(op), strict=True):
        axis, before, after = layout.index(name), fixed(slide.before), fixed(slide.after)
        is_uneven = slide.ceil_mode or (average and not average.counts_padding and before + after)
        require(not is_uneven or isinstance(length, int), "a static size to pool", op.x.type)
        if slide.ceil_mode:
            after = max(0, slide.reach(fixed(length)) - before - fixed(length))
        if before or after:
            amounts = [0] * 2 * len(layout)
            amounts[2 * axis : 2 * axis + 2] = before, after
            y = ge.PadV3(y, ints(amounts), ge.Const(least, dtype)).y
        taps = []
        for start in range(0, slide.span, slide.dilation):
            bounds = start, start + 1 - slide.span or END, axis, slide.stride
            taps.append(ge.StridedSliceV2(y, *(ints([bound]) for bound in bounds)).y)
        y = reduce(lambda a, b: combine(a, b).y, taps)
        if average:
            counts = (
                slide.counts(fixed(length), average.counts_padding) if is_uneven else slide.size
            )
            divisors = divisors * np.reshape(counts, [-1, *[1] * (len(layout) - 1 - axis)])
    return ge.RealDiv(y, ge.Const(average.fixed_divisor or divisors, dtype)).y if average else y
