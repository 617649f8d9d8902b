"""`interpolate`, and the `upsample_*` ops that it becomes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ge_mlir.building.values import (
    Extent,
    Tracer,
    equal,
    folded,
    greatest,
    least,
    lifted,
    op,
    where,
)
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.checks import check
from ge_mlir.formats.torch.memory import Strides
from ge_mlir.formats.torch.moves import along, positions, taken
from ge_mlir.formats.torch.table import RULES, Unsupported, rule, unsupported_if
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import is_dense

Scales = Sequence[float | None]

UPSAMPLING_OPS = {
    "nearest": "upsample_nearest1d upsample_nearest2d upsample_nearest3d",
    "nearest-exact": " ".join(f"_upsample_nearest_exact{count}d" for count in (1, 2, 3)),
    "linear": "upsample_linear1d upsample_bilinear2d upsample_trilinear3d",
    "cubic": "upsample_bicubic2d",
}
LARGEST_SMALL_IMAGE = 128
"""The height plus the width up to which torch makes any 2-D result as if channels were last."""


def _scaled_sizes(x: Tracer, scales: Scales) -> list[Any]:
    lengths = x.shape[2:]
    require(len(scales) == len(lengths), f"{len(lengths)} scale factors", len(scales))
    return [
        length * int(scale) if scale.is_integer() else _floor(x, length * scale)
        for length, scale in zip(lengths, map(float, scales), strict=True)  # type: ignore[arg-type]
    ]


def _floor(x: Tracer, number: Any) -> Any:
    return folded(lifted(x.builder, number).to(DType.I64))


def _sources(x: Tracer, axis: int, size: Extent, scale: float | None, offset: float) -> Tracer:
    """Where the middle, or the start, of each new element lies, rounded as torch rounds."""
    length, count = (lifted(x.builder, n).to(DType.F32) for n in (x.size(axis), size))
    step = x.constant(1 / scale, DType.F32) if scale else length / count
    return (positions(x, size).to(DType.F32) + offset) * step.to(DType.F32)


def _takes_shortcuts(x: Tracer, sizes: Sequence[Extent], strides: Strides | None) -> Any:
    """Whether torch uses the kernel that ignores the scale of an axis that is kept or doubled.

    None if that depends on strides which are not known.
    """
    is_small: Any = x.rank == 4 and folded(sizes[0] + sizes[1] <= LARGEST_SMALL_IMAGE)
    has_channels: Any = x.rank > 3 and folded(x.size(1) > 3)
    if is_small is True or has_channels is False:
        return is_small
    if strides is None:
        return None
    order = [0, *range(2, x.rank), 1]
    is_channels_last = strides[1] == 1 and (
        not x.spec.is_static
        or is_dense([x.spec.static_shape[i] for i in order], [strides[i] for i in order])
    )
    return is_small | has_channels if is_channels_last else is_small


def _nearest_sources(
    x: Tracer, axis: int, sizes: Sequence[Extent], scale: float | None, strides: Strides | None
) -> Tracer:
    length, size = x.size(axis), sizes[axis - 2]
    sources = _sources(x, axis, size, scale, 0).to(DType.I64)
    is_doubled = equal(size, 2 * length)
    has_shortcut = folded(equal(size, length) | is_doubled)
    if not scale or float(scale).is_integer() or has_shortcut is False:
        return sources
    if (takes := _takes_shortcuts(x, sizes, strides)) is None:
        takes = x.rank == 4 and sizes[0] + sizes[1] <= LARGEST_SMALL_IMAGE
        message = "torch's result for this scale depends on the layout; give interpolate() a size"
        check(x.builder, takes | equal(has_shortcut, False), message)
    halved = positions(x, size) // (is_doubled + 1)
    return where(lifted(x.builder, takes & has_shortcut), halved, sources)


def _nearest(
    x: Tracer, sizes: Sequence[Extent], scales: Scales, strides: Strides | None, *, is_exact: bool
) -> Tracer:
    factors = [
        scale or (size / length if isinstance(size, int) and isinstance(length, int) else 0.5)
        for length, size, scale in zip(x.shape[2:], sizes, scales, strict=True)
    ]
    if all(factor in (1, 2, 4, 8, 16) for factor in factors):  # no rounding can differ
        attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return op(ge.Resize, x, None, None, [*x.shape[:2], *sizes], **attributes)
    y = x
    for axis, (size, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        if is_exact:
            sources = _sources(x, axis, size, scale, 0.5).to(DType.I64)
        else:
            sources = _nearest_sources(x, axis, sizes, scale, strides)
        y = taken(y, axis, least(sources, x.size(axis) - 1))
    return y


def _cubic_weight(distance: Tracer, *, is_near: bool) -> Tracer:
    a, d = -0.75, distance
    if is_near:
        return ((a + 2) * d - (a + 3)) * d * d + 1
    return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a


def _interpolated_at_scale(x: Tracer, axis: int, size: Extent, scale: float, mode: str) -> Tracer:
    """Interpolate one axis by a scale that is not the ratio of the sizes, which Resize assumes."""
    sources = _sources(x, axis, size, scale, 0.5) - 0.5
    sources = greatest(sources, 0) if mode == "linear" else sources
    floors = op(ge.Floor, sources)
    t = (sources - floors).to(x.dtype)
    weights = {0: 1 - t, 1: t}
    if mode == "cubic":
        distances = {-1: t + 1, 0: t, 1: 1 - t, 2: 2 - t}
        weights = {tap: _cubic_weight(d, is_near=tap in (0, 1)) for tap, d in distances.items()}
    first, *others = (
        taken(x, axis, least(greatest(floors.to(DType.I64) + tap, 0), x.size(axis) - 1))
        * along(weight, axis, x.rank)
        for tap, weight in weights.items()
    )
    return sum(others, first)


def _resized(
    x: Tracer,
    mode: str,
    sizes: Sequence[Extent],
    scales: Scales,
    aligns: bool,
    antialias: bool,
    strides: Strides | None,
) -> Tracer:
    require(len(sizes) == x.rank - 2, f"{x.rank - 2} sizes", len(sizes))
    if mode.startswith("nearest"):
        return _nearest(x, sizes, scales, strides, is_exact=mode == "nearest-exact")
    unsupported_if(not x.dtype.is_float, "of integers")
    y = x.widened()
    for axis, (size, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        length = x.dims[axis]
        if aligns or not scale or float(scale).is_integer():
            continue
        if not isinstance(length, int) or size != length * scale:
            unsupported_if(antialias, "antialiased by a scale that the sizes do not have")
            if mode == "cubic" or size != length:
                y = _interpolated_at_scale(y, axis, size, scale, mode)
    unsupported_if(antialias and aligns, "antialiased with align_corners")
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": "align_corners" if aligns else "half_pixel",
        **({"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5} if antialias else {}),
    }
    return op(ge.Resize, y, None, None, [*x.shape[:2], *sizes], **attributes).to(x.dtype)


def _upsampling(names: str, mode: str, *, antialias: bool = False) -> None:
    @rule(names)
    def _(
        x: Tracer,
        output_size: Sequence[Extent] | None,
        align_corners: bool = False,
        scale_factors: Scales | None = None,
        scales: float | None = None,
        scales_d: float | None = None,
        scales_h: float | None = None,
        scales_w: float | None = None,
        strides: Strides | None = None,
    ) -> Tracer:
        separate = [scales] if x.rank == 3 else [scales_d, scales_h, scales_w][5 - x.rank :]
        factors = scale_factors or separate
        sizes = _scaled_sizes(x, factors) if output_size is None else output_size
        return _resized(x, mode, sizes, factors, align_corners, antialias, strides)


for _mode, _names in UPSAMPLING_OPS.items():
    _upsampling(_names, _mode)
_upsampling("_upsample_bilinear2d_aa", "linear", antialias=True)
_upsampling("_upsample_bicubic2d_aa", "cubic", antialias=True)


@rule("__interpolate")
def _interpolate(
    x: Tracer,
    size: Sequence[Extent] | Extent | None = None,
    scale_factor: Scales | float | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    strides: Strides | None = None,
) -> Tracer:
    count = x.rank - 2
    require((size is None) != (scale_factor is None), "a size or a scale factor", "both or neither")
    scales = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * count
    sizes = _scaled_sizes(x, scales) if size is None else size
    sizes = sizes if isinstance(sizes, Sequence) else [sizes] * count
    if mode == "area":
        return RULES[f"adaptive_avg_pool{count}d"].function(x, sizes)
    mode = mode.removeprefix("bi").removeprefix("tri")
    if mode not in UPSAMPLING_OPS:
        raise Unsupported(f"in the mode '{mode}'")
    scales = [None] * count if recompute_scale_factor else scales
    return _resized(x, mode, sizes, scales, bool(align_corners), antialias, strides)
