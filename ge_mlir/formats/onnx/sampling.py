"""The nodes that read or write images at computed places."""

from __future__ import annotations

from math import prod

from ge_mlir.building.arrays import (
    along,
    arange,
    full,
    merge,
    reshape,
    scatter,
    sizes,
    take,
    total,
    unsqueeze,
)
from ge_mlir.building.sampling import deformable_convolution, grid_sample, roi_align
from ge_mlir.building.values import Extent, Tracer, greatest, op
from ge_mlir.building.windows import Window, fold_columns, places_of_maxima, positions
from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.definitions import by_tracing
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.proto import VENDOR_DOMAIN
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.windows import pool_of, unshifted
from ge_mlir.support.errors import require

rules = OnnxRules()


def _per_axis(node: OnnxNode, name: str, count: int, default: int) -> tuple[int, ...]:
    entries = node.attr(name, ()) or (default,) * count
    fits = len(entries) == count and min(entries, default=1) >= default
    require(fits, f"{count} entries of {default} or more in '{name}'", list(entries))
    return entries


def _windows(node: OnnxNode, count: int) -> tuple[list[tuple[int, int, int]], tuple[int, ...]]:
    """The stride, the dilation and the leading padding of each axis, and the trailing paddings."""
    pads = _per_axis(node, "pads", 2 * count, 0)
    steps = (_per_axis(node, name, count, 1) for name in ("strides", "dilations"))
    return list(zip(*steps, pads, strict=False)), pads[count:]


def _length(vector: Tracer, name: str) -> int:
    (count,) = vector.spec.dims(1, name)
    modelled(isinstance(count, int))
    return count  # type: ignore[return-value]


@rules.imports("GridSample", f"{VENDOR_DOMAIN}.GridSample")
@by_tracing
def _grid_sample(node: OnnxNode, x: Tracer, grid: Tracer) -> Tracer:
    mode, padding = (
        node.attr("mode", "linear").removeprefix("bi"),
        node.attr("padding_mode", "zeros"),
    )
    return grid_sample(x, grid, mode, padding, bool(node.attr("align_corners", 0)))


@rules.imports("AffineGrid")
@by_tracing
def _affine_grid(node: OnnxNode, theta: Tracer, size: Tracer) -> Tracer:
    count, aligns = _length(size, "size") - 2, node.attr("align_corners", 0)
    lengths, matrix = sizes(size, count + 2)[2:], theta.widened()
    y = unsqueeze(take(matrix, count, 2), *range(1, count + 1))
    for axis, length in enumerate(lengths):
        steps = arange(theta, length).to(matrix.dtype) * 2
        places = (steps / greatest(length - 1, 1) if aligns else (steps + 1) / length) - 1
        factors = unsqueeze(take(matrix, count - 1 - axis, 2), *range(1, count + 1))
        y += factors * along(places, axis, count + 1)
    return y.to(theta.dtype)


@rules.imports("RoiAlign")
@by_tracing
def _roi_align(node: OnnxNode, x: Tracer, rois: Tracer, batch_indices: Tracer) -> Tracer:
    usual = "half_pixel" if node.opset >= 16 else "output_half_pixel"
    centring, mode = node.attr("coordinate_transformation_mode", usual), node.attr("mode", "avg")
    modelled(centring in ("half_pixel", "output_half_pixel") and mode in ("avg", "max"))
    size = node.attr("output_height", 1), node.attr("output_width", 1)
    require(min(size) > 0, "an output of 1 pixel or more", list(size))
    settings = size, node.attr("sampling_ratio", 0), node.attr("spatial_scale", 1.0)
    flags = {"is_centred": centring == "half_pixel", "takes_maximum": mode == "max"}
    return roi_align(x, rois, batch_indices, *settings, **flags)


@rules.imports("DeformConv")
@by_tracing
def _deformable(
    node: OnnxNode,
    x: Tracer,
    w: Tracer,
    offset: Tracer,
    b: Tracer | None = None,
    mask: Tracer | None = None,
) -> Tracer:
    node.ignore("kernel_shape")
    groups = node.attr("group", 1), node.attr("offset_group", 1)
    require(min(groups) > 0, "1 group or more", list(groups))
    require(x.rank == w.rank == offset.rank > 2, "operands of one rank above 2", w.spec)
    y = deformable_convolution(x, w, offset, mask, _windows(node, x.rank - 2)[0], *groups)
    return (y if b is None else y + along(b.widened(), 1, x.rank)).to(x.dtype)


@rules.imports("Col2Im")
@by_tracing
def _columns_to_image(
    node: OnnxNode, input: Tracer, image_shape: Tracer, block_shape: Tracer
) -> Tracer:
    input.spec.dims(3, "input")
    count = _length(image_shape, "image_shape")
    steps, after = _windows(node, count)
    windows = [(size, *each) for size, each in zip(sizes(block_shape, count), steps, strict=True)]
    return fold_columns(input, sizes(image_shape, count), windows, after)


@rules.imports("MaxUnpool")
@by_tracing
def _unpool(node: OnnxNode, x: Tracer, i: Tracer, output_shape: Tracer | None = None) -> Tracer:
    kernel = _per_axis(node, "kernel_shape", x.rank - 2, 1)
    steps, after = _windows(node, x.rank - 2)
    shape: list[Extent] = x.shape[:2] + [
        (length - 1) * stride + size - before - end
        for length, size, (stride, _, before), end in zip(
            x.shape[2:], kernel, steps, after, strict=True
        )
    ]
    shape = shape if output_shape is None else sizes(output_shape, x.rank)
    return reshape(scatter(full(x, [prod(shape)], 0), merge(i), merge(x), 0), shape)


def _slides(pool: ge.Pool, x: Tracer, y: Tracer) -> list[Window]:
    windows: list[Window] = []
    for slide, length, steps in zip(
        pool.slides(x.spec) or (), x.shape[2:], y.shape[2:], strict=True
    ):
        spare = greatest((steps - 1) * slide.stride + slide.span - length, 0)
        befores = {"SAME_UPPER": spare // 2, "SAME_LOWER": (spare + 1) // 2}
        windows.append(
            (slide.size, slide.stride, slide.dilation, befores.get(slide.padding, slide.before))
        )
    return windows


@rules.imports_otherwise("MaxPool")
@by_tracing
def _pool_with_indices(node: OnnxNode, x: Tracer) -> list[Tracer]:
    is_column_major = node.attr("storage_order", 0)
    cls, attributes = pool_of(node, "MaxPool")
    y = op(cls, x, **attributes)
    pool, lengths = unshifted(y.ssa).owner, x.shape[2:]
    assert isinstance(pool, ge.Pool)
    places = places_of_maxima(x, y, _slides(pool, x, y))
    if is_column_major:
        rest, places = places, places * 0
        for length in lengths[::-1]:
            rest, places = rest // length, places * length + rest % length
    images = reshape(arange(x, x.size(0) * x.size(1)), [*x.shape[:2], *[1] * len(lengths)])
    return [y, images * prod(lengths) + places]


def _root(x: Tracer, power: int) -> Tracer:
    return x if power == 1 else op(ge.Sqrt, x) if power == 2 else x ** (1 / power)


@rules.imports("LpPool", "GlobalLpPool")
@by_tracing
def _norm_pool(node: OnnxNode, x: Tracer) -> Tracer:
    require((power := node.attr("p", 2)) > 0, "a 'p' above 0", power)
    powers = op(ge.Abs, x.widened()) ** power
    if node.type == "GlobalLpPool":
        return _root(op(ge.ReduceSum, powers, [*range(2, x.rank)], keep_dims=True), power).to(
            x.dtype
        )
    cls, attributes = pool_of(node, "AveragePool")
    means = op(cls, powers, **attributes)
    pool = unshifted(means.ssa).owner
    assert isinstance(pool, ge.Pool)
    _, is_inside = positions(x, x.shape[2:], _slides(pool, x, means), means.shape[2:])
    counts = reshape(total(is_inside, 0), means.shape[2:])
    return _root(means * counts.to(means.dtype), power).to(x.dtype)
