"""Convolution, pooling and resizing. ONNX puts the channels second, so others are transposed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.generators import floats_of
from ge_mlir.dialects.ge.pooling import adaptive_weights
from ge_mlir.dialects.ge.window import (
    Slide,
    Windowed,
    pad_pairs,
    permutation,
    reorder,
    spatial_axes,
)
from ge_mlir.formats.onnx.elementwise import scaled
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.node_writer import NodeInput
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import Unmodelled, modelled
from ge_mlir.formats.onnx.tensors import CODES
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import fixed

rules = OnnxRules()

_LAYOUTS = {1: "NCW", 2: "NCHW", 3: "NCDHW"}
_CLASSES: dict[str, Sequence[type[ge.GeOp]]] = {
    "Conv": (ge.Conv1D, ge.Conv2D, ge.Conv3D),
    "ConvTranspose": (ge.Conv1DTranspose, ge.Conv2DTranspose, ge.Conv3DTranspose),
    "MaxPool": (ge.MaxPool1D, ge.MaxPoolV3, ge.MaxPool3D),
    "AveragePool": (ge.AvgPool1D, ge.AvgPoolV2, ge.AvgPool3D),
}
_POOL_PADDINGS = {"NOTSET": "CALCULATED", "SAME_UPPER": "SAME"}


def _import_window(node: OnnxNode, count: int) -> dict[str, Any]:
    """The attributes that every window has, for `count` spatial axes."""
    modelled(count in _LAYOUTS)
    pads = node.attr("pads", ()) or (0,) * 2 * count
    require(len(pads) == 2 * count, f"{2 * count} entries in 'pads'", list(pads))
    modelled(min(pads) >= 0)
    return {
        "strides": (1, 1, *(node.attr("strides", ()) or [1] * count)),
        "dilations": (1, 1, *(node.attr("dilations", ()) or [1] * count)),
        "pads": [pads[axis + end] for axis in range(count) for end in (0, count)],
        "data_format": _LAYOUTS[count],
    }


def _spatial_count(node: OnnxNode, x: Spec, filter: Spec) -> int:
    rank = filter.rank or x.rank
    kernel = node.attr("kernel_shape", ())
    return rank - 2 if rank else len(kernel)


def _may_shift(op: Windowed, *operands: Spec) -> bool:
    """Whether SAME may leave out so much of an axis that onnxruntime, which then pads by less than
    0, starts further in than GE does."""
    layout = op.layout
    lengths = reorder(operands[0].dims(len(layout), "x"), layout, spatial_axes(layout))
    for slide, length in zip(op.slides(*operands) or (), lengths, strict=False):
        last = (length - 1) % slide.stride + 1 if isinstance(length, int) else slide.stride
        least = 2 + isinstance(op, ge.Convolution) + (slide.padding == "SAME_LOWER")
        if slide.padding != "EXPLICIT" and last - slide.span >= least:
            return True
    return False


def unshifted(y: SSAValue, spec_of: Callable[[SSAValue], Spec] = ge.spec_of) -> SSAValue:
    """The result of a window, unless onnxruntime may slide it otherwise."""
    op = y.owner
    assert isinstance(op, Windowed)
    modelled(not _may_shift(op, *map(spec_of, op.operands)))
    return y


def _channels_first(layout: str) -> str:
    return f"NC{spatial_axes(layout)}"


def _to_onnx(w: Writer, x: NodeInput, layout: str) -> NodeInput:
    return w.transpose(x, permutation(layout, _channels_first(layout)))


def _from_onnx(w: Writer, y: NodeInput, layout: str) -> NodeInput:
    return w.transpose(y, permutation(_channels_first(layout), layout))


def _unless_all(default: int, values: Sequence[int]) -> Sequence[int] | None:
    return None if all(value == default for value in values) else values


def _conv_attributes(w: Writer, op: ge.Convolution | ge.ConvTransposeLike) -> dict[str, Any]:
    layout, axes = op.layout, spatial_axes(op.layout)
    kernel = reorder(w.spec(op.filter).dims(len(layout), "filter"), op.filter_layout, axes)
    pairs = pad_pairs(op.pads, layout, is_read=getattr(op, "padding", "NOTSET") == "NOTSET")
    return {
        "kernel_shape": kernel if all(isinstance(size, int) for size in kernel) else None,
        "strides": reorder(op.strides, layout, axes),
        "dilations": reorder(op.dilations, layout, axes),
        "pads": [pair[end] for end in (0, 1) for pair in pairs],
        "group": op.groups,
    }


def convolution_attributes(node: OnnxNode, x: Spec, filter: Spec) -> dict[str, Any]:
    return _import_window(node, _spatial_count(node, x, filter)) | {
        "groups": node.attr("group", 1),
        "auto_pad": node.attr("auto_pad", "") or "NOTSET",
    }


def convolution_class(attributes: dict[str, Any]) -> type[ge.GeOp]:
    return _CLASSES["Conv"][len(attributes["data_format"]) - 3]


@rules.imports("Conv")
def _import_conv(
    node: OnnxNode, x: SSAValue, filter: SSAValue, bias: SSAValue | None = None
) -> SSAValue:
    attrs = convolution_attributes(node, node.spec(x), node.spec(filter))
    return unshifted(node.build(convolution_class(attrs), x, filter, bias, **attrs), node.spec)


@rules.imports("ConvInteger")
def _import_conv_integer(
    node: OnnxNode, x: SSAValue, filter: SSAValue, *zero_points: SSAValue | None
) -> SSAValue:
    attrs = convolution_attributes(node, node.spec(x), node.spec(filter))
    return unshifted(node.build(ge.ConvInteger, x, filter, *zero_points, **attrs), node.spec)


def _pads(slides: Sequence[Slide]) -> list[int]:
    pads = [slide.before for slide in slides] + [slide.after for slide in slides]
    is_known = all(isinstance(pad, int) for pad in pads)
    require(
        is_known, "static sizes for SAME padding whose stride is beyond the window", "dynamic ones"
    )
    return list(map(fixed, pads))


@rules.exports(ge.Convolution)
def _export_conv(w: Writer, op: ge.Convolution) -> NodeInput:
    attrs = _conv_attributes(w, op)
    if _may_shift(op, *(specs := [*map(w.spec, op.operands)])):
        slides = op.explicit_slides(*specs)
        attrs["pads"] = _pads(slides)
    elif op.padding != "NOTSET":
        attrs |= {"pads": None, "auto_pad": op.padding}
    x, filter = _to_onnx(w, op.x, op.layout), _to_onnx(w, op.filter, op.filter_layout)
    type = "ConvInteger" if isinstance(op, ge.ConvInteger) else "Conv"
    y = w.node(type, x, filter, *op.by_port(op.operands)[2:], **attrs)
    return _from_onnx(w, y, op.layout)


@rules.imports("ConvTranspose")
def _import_conv_transpose(
    node: OnnxNode, x: SSAValue, filter: SSAValue, bias: SSAValue | None = None
) -> SSAValue:
    count = _spatial_count(node, node.spec(x), node.spec(filter))
    attrs, cls = _import_window(node, count), _CLASSES[node.type][count - 1]
    extras = list(node.attr("output_padding", ()) or [0] * count)
    mode, wanted = node.attr("auto_pad", "") or "NOTSET", node.attr("output_shape", ())[-count:]
    if mode == "VALID":
        attrs["pads"] = [0] * 2 * count
    if wanted or mode.startswith("SAME"):
        lengths, kernel = (node.spec(v).dims(count + 2, "input")[2:] for v in (x, filter))
        steps = attrs["strides"][2:], attrs["dilations"][2:]
        modelled(all(len(entries) == count for entries in (*steps, extras, wanted or extras)))
        for axis, (length, size, stride, dilation) in enumerate(
            zip(lengths, kernel, *steps, strict=True)
        ):
            full = (length - 1) * stride + (size - 1) * dilation + 1 + extras[axis]
            total = full - (wanted[axis] if wanted else length * stride)
            if not isinstance(total, int):
                raise Unmodelled
            # SAME never adds outputs, in onnxruntime or in ONNX's own shape inference.
            extras[axis], total = extras[axis] - min(total, 0) * bool(wanted), max(total, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            attrs["pads"][2 * axis : 2 * axis + 2] = before, total - before
    attrs |= {"groups": node.attr("group", 1), "output_padding": (0, 0, *extras)}
    return node.build(cls, node.ints([0] * (count + 2), DType.I32), x, filter, bias, **attrs)


@rules.exports(ge.ConvTransposeLike)
def _export_conv_transpose(w: Writer, op: ge.ConvTransposeLike) -> NodeInput:
    layout, axes = op.layout, spatial_axes(op.layout)
    stated = reorder(w.known(op.input_size, "input_size"), layout, axes)
    natural = op.natural_sizes(w.spec(op.x), w.spec(op.filter))
    rows = zip(stated, natural, reorder(op.output_padding, layout, axes), strict=True)
    extras: list[Any] = [size - least if size else extra for size, least, extra in rows]
    require(all(isinstance(n, int) for n in extras), "static sizes beside 'input_size'", op.x.type)
    x, filter = _to_onnx(w, op.x, layout), _to_onnx(w, op.filter, op.filter_layout)
    attrs = _conv_attributes(w, op) | {"output_padding": _unless_all(0, extras)}
    return _from_onnx(w, w.node("ConvTranspose", x, filter, op.bias, **attrs), layout)


def pool_of(node: OnnxNode, type: str) -> tuple[Any, dict[str, Any]]:
    """The op for a node that has the attributes of ONNX's `type`, and those of that op."""
    kernel, mode = node.attr("kernel_shape", tuple), node.attr("auto_pad", "") or "NOTSET"
    attrs = _import_window(node, len(kernel))
    if type == "AveragePool":
        attrs["exclusive"] = not node.attr("count_include_pad", 0)
        # ONNX's tests and onnxruntime divide such a window differently.
        is_disputed = (
            "ceil_mode" in node.unread
            and node.unread["ceil_mode"].i
            and max(attrs["dilations"]) > 1
        )
        modelled(attrs["exclusive"] or not is_disputed)
    # onnxruntime pads as if there were no dilation, and so gives other sizes than ONNX.
    modelled(not mode.startswith("SAME") or max(attrs["dilations"]) == 1)
    node.ignore("storage_order")
    attrs |= {
        "padding_mode": _POOL_PADDINGS.get(mode, mode),
        "ceil_mode": node.attr("ceil_mode", 0),
    }
    return _CLASSES[type][len(kernel) - 1], {"ksize": (1, 1, *kernel), **attrs}


@rules.imports("MaxPool", "AveragePool")
def _import_pool(node: OnnxNode, x: SSAValue) -> SSAValue:
    cls, attrs = pool_of(node, node.type)
    return unshifted(node.build(cls, x, **attrs), node.spec)


@rules.exports(ge.Pool)
def _export_pool(w: Writer, op: ge.Pool) -> NodeInput:
    dtype = w.spec(op.x).dtype
    if dtype.is_float or (dtype.size == 1 and w.opset >= 12 and not op.is_global):
        return _pooled(w, op, op.x)
    require(dtype.size < 8, "integers that f64 holds exactly, as ONNX pools floats", dtype)
    # A window that holds only padding gives -inf, which no integer is.
    least = w.constant(np.iinfo(dtype.numpy).min, DType.F64)
    y = w.node("Max", _pooled(w, op, w.cast(op.x, DType.F64)), least)
    return w.node("Cast", y, to=CODES[dtype])


def _pooled(w: Writer, op: ge.Pool, source: NodeInput) -> NodeInput:
    average = op if isinstance(op, ge.AvgPoolLike) else None
    divisor = average and average.fixed_divisor
    type, x = "AveragePool" if average else "MaxPool", _to_onnx(w, source, op.layout)
    slides = op.slides(w.spec(op.x))
    if op.is_global and not divisor:
        return _from_onnx(w, w.node(f"Global{type}", x), op.layout)
    if slides is None or (divisor and slides[0].ceil_mode):
        raise GeError("expected whole windows of a known size beside 'divisor_override'")
    if _may_shift(op, w.spec(op.x)):
        slides = op.explicit_slides(w.spec(op.x))
    kernel, padding = [slide.size for slide in slides], slides[0].padding
    dilations = _unless_all(1, [slide.dilation for slide in slides])
    w.needs((19 if average else 10) if dilations else 10 * slides[0].ceil_mode, "this window")
    y = w.node(
        type,
        x,
        kernel_shape=kernel,
        strides=[slide.stride for slide in slides],
        dilations=dilations,
        pads=_pads(slides) if padding == "EXPLICIT" else None,
        auto_pad=None if padding == "EXPLICIT" else padding,
        ceil_mode=slides[0].ceil_mode or None,
        count_include_pad=1 if average and (divisor or average.counts_padding) else None,
    )
    return _from_onnx(w, scaled(w, y, prod(kernel) / divisor if divisor else 1, op.y), op.layout)


@rules.exports(ge.AdaptiveAvgPool2d)
def _export_adaptive_pool(w: Writer, op: ge.AdaptiveAvgPool2d) -> str:
    if op.output_size == (1, 1):
        return w.with_axes("ReduceMean", op.x, [w.axis(axis, op.x) for axis in (-2, -1)])
    spec = w.spec(op.x)
    lengths = spec.with_shape(spec.dims(w.rank(op.x), "x")[-2:]).static_shape
    kernel, rests = zip(*map(divmod, lengths, op.output_size), strict=True)
    if spec.rank == 4 and all(kernel) and not any(rests):
        return w.node("AveragePool", op.x, kernel_shape=kernel, strides=kernel)
    y: NodeInput = op.x
    for axis, length, size in zip((-2, -1), lengths, op.output_size, strict=True):
        axis, windows = w.axis(axis, op.x), adaptive_weights(length, size)
        taken = (
            w.node("Gather", y, w.ints(row.nonzero()[0].tolist()), axis=axis) for row in windows
        )
        y = w.node("Concat", *(w.with_axes("ReduceMean", t, [axis]) for t in taken), axis=axis)
    return w.name(y)


rules.same(
    "Resize",
    ge.Resize,
    antialias=("antialias", 0),
    axes=("axes", ()),
    coordinate_transformation_mode=("coordinate_transformation_mode", "half_pixel"),
    cubic_coeff_a=("cubic_coeff_a", -0.75),
    exclude_outside=("exclude_outside", 0),
    extrapolation_value=("extrapolation_value", 0.0),
    keep_aspect_ratio_policy=("keep_aspect_ratio_policy", "stretch"),
    mode=("mode", "nearest"),
    nearest_mode=("nearest_mode", "round_prefer_floor"),
)
_import_new_resize, _export_new_resize = rules.importers["Resize"], rules.exporters[ge.Resize]


@rules.imports("Resize", "Upsample")
def _import_resize(node: OnnxNode, x: SSAValue, *others: SSAValue | None) -> Any:
    modelled(
        node.spec(x).dtype.is_float
        or "mode" not in node.unread
        or node.unread["mode"].s == b"nearest"
    )
    if node.type == "Resize" and node.opset >= 11:
        return _import_new_resize(node, x, *others)
    scales = others[0] if others else node.constant(node.attr("scales", list), DType.F32)
    mode = node.attr("mode", "nearest")
    # Opset 10 does not say which element is nearest when shrinking.
    modelled(node.type == "Upsample" or mode != "nearest" or min(floats_of(scales) or [0]) >= 1)
    attrs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return node.build(ge.Resize, x, None, scales, mode=mode, **attrs)


@rules.exports(ge.Resize)
def _export_resize(w: Writer, op: ge.Resize) -> str:
    if w.opset < 11:
        is_old = op.coordinate_transformation_mode == "asymmetric" and op.nearest_mode == "floor"
        w.needs(0 if is_old and op.mode != "cubic" and not op.sizes else 11, "this Resize")
        if w.opset < 9:
            return w.node("Upsample", op.x, mode=op.mode, scales=floats_of(op.scales))
        return w.node("Resize" if w.opset == 10 else "Upsample", op.x, op.scales, mode=op.mode)
    mode = op.coordinate_transformation_mode
    w.needs(19 if mode == "half_pixel_symmetric" else 0, f"the mode '{mode}'")
    absent = w.constant([], DType.F32) if w.opset < 13 and not (op.roi and op.scales) else None
    scales = w.cast(op.scales, DType.F32) if op.scales else absent
    inputs = [op.x, op.roi or absent, scales, op.sizes and w.vector(op.sizes)]
    ignored = []  # onnxruntime refuses a flag that changes nothing
    if op.mode == "nearest" or (op.mode == "linear" and not op.antialias):
        ignored = ["antialias", "exclude_outside"]
    return _export_new_resize(w, op, inputs, ignored)


@rules.exports(ge.ResizeNearestNeighborV2)
def _export_nearest(w: Writer, op: ge.ResizeNearestNeighborV2) -> NodeInput:
    w.needs(13, "ResizeNearestNeighborV2")
    x, (mode, rounding) = _to_onnx(w, op.x, op.data_format), op.sampling
    leading = w.node("Gather", w.node("Shape", x), w.ints([0, 1]))
    size = w.vector(op.size)  # onnxruntime takes one of unknown length to be empty
    sizes = w.node(
        "Concat", leading, size if w.spec(op.size).is_static else w.reshape(size, [2]), axis=0
    )
    y = w.node(
        "Resize", x, None, None, sizes, coordinate_transformation_mode=mode, nearest_mode=rounding
    )
    return _from_onnx(w, y, op.data_format)
