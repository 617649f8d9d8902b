"""Reading images between their pixels: grid sampling, RoiAlign and deformable convolution."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import NamedTuple

from ge_mlir.building.arrays import (
    along,
    arange,
    clip,
    matmul,
    merge,
    moveaxis,
    reduced,
    reshape,
    scalar,
    take,
    total,
    unsqueeze,
)
from ge_mlir.building.values import Extent, Tracer, greatest, op, where
from ge_mlir.dialects import ge
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

_CUBIC = -0.75


class Tap(NamedTuple):
    """One of the pixels that a sample is made of. Its place is valid even if it does not count."""

    place: Tracer
    weight: Tracer | None
    counts: Tracer | None


def _joined(first: Tracer | None, second: Tracer | None, join: object) -> Tracer | None:
    assert callable(join)
    return second if first is None else first if second is None else join(first, second)


def _combined(axes: Sequence[Sequence[Tap]], lengths: Sequence[Extent]) -> list[Tap]:
    """The taps in a flattened image, from those along each of its axes."""
    taps = list(axes[0])
    for others, length in zip(axes[1:], lengths[1:], strict=True):
        taps = [
            Tap(
                a.place * length + b.place,
                _joined(a.weight, b.weight, operator.mul),
                _joined(a.counts, b.counts, operator.and_),
            )
            for a, b in product(taps, others)
        ]
    return taps


def _weighted(pixel: Tracer, tap: Tap, axis: int) -> Tracer:
    """The tap's share of a sample. `axis` is that of the channels, which the tap lacks."""
    pixel = pixel if tap.counts is None else where(unsqueeze(tap.counts, axis), pixel, 0)
    return pixel if tap.weight is None else pixel * unsqueeze(tap.weight, axis)


def _tap(position: Tracer, length: Extent, weight: Tracer | None, *, pads: bool) -> Tap:
    counts = (position >= 0) & (position <= length - 1) if pads else None
    return Tap(clip(position, 0, length - 1).to(DType.I32), weight, counts)


def _linear_taps(position: Tracer, length: Extent, *, pads: bool) -> list[Tap]:
    low = op(ge.Floor, position)
    share = position - low
    return [_tap(low, length, 1 - share, pads=pads), _tap(low + 1, length, share, pads=pads)]


def _sample(x: Tracer, taps: Sequence[Tap]) -> Tracer:
    """[images, channels, pixels] at taps of [images, samples] -> [images, channels, samples]."""
    pixels = (op(ge.GatherV2, x, tap.place, 2, batch_dims=1) for tap in taps)
    return reduce(operator.add, (_weighted(p, tap, 1) for p, tap in zip(pixels, taps, strict=True)))


def _reflected(position: Tracer, length: Extent, aligns_corners: bool) -> Tracer:
    low, span = (0, length - 1) if aligns_corners else (-0.5, length)
    period = greatest(2 * span, 1)
    return span - op(ge.Abs, op(ge.Abs, position - low) % period - span) + low


def _cubic_weights(share: Tracer) -> list[Tracer]:
    near = [((_CUBIC + 2) * t - (_CUBIC + 3)) * t * t + 1 for t in (share, 1 - share)]
    far = [((t - 5) * t + 8) * t * _CUBIC - 4 * _CUBIC for t in (share + 1, 2 - share)]
    return [far[0], *near, far[1]]


def grid_sample(x: Tracer, grid: Tracer, mode: str, padding: str, aligns_corners: bool) -> Tracer:
    """x at the places in `grid`, which run from -1 to 1, and name the last axis first."""
    count = x.rank - 2
    require(count >= 1, "an image of rank 3 or more", x.spec)
    fits = grid.rank == x.rank and grid.dims[-1] == count
    require(fits, f"a grid of rank {x.rank} that has {count} coordinates", grid.spec)
    require(mode in ("linear", "nearest", "cubic"), "the mode linear, nearest or cubic", mode)
    known = ("zeros", "border", "reflection")
    require(padding in known, "the padding zeros, border or reflection", padding)
    values = x.widened() if x.dtype.is_float else x.to(DType.F64)
    places, pads = merge(grid.widened(), 1, -1), padding == "zeros"

    def taps_along(axis: int, length: Extent) -> list[Tap]:
        def inside(position: Tracer) -> Tracer:
            if padding == "reflection":
                position = _reflected(position, length, aligns_corners)
            return position if pads else clip(position, 0, length - 1)

        place = take(places, count - 1 - axis, 2) + 1
        place = place / 2 * (length - 1) if aligns_corners else (place * length - 1) / 2
        if mode == "nearest":
            return [_tap(op(ge.Round, inside(place)), length, None, pads=pads)]
        if mode == "linear":
            return _linear_taps(inside(place), length, pads=pads)
        low = op(ge.Floor, place)
        weights = enumerate(_cubic_weights(place - low), -1)
        return [_tap(inside(low + n), length, weight, pads=pads) for n, weight in weights]

    lengths = x.shape[2:]
    y = _sample(merge(values, 2), _combined([*map(taps_along, range(count), lengths)], lengths))
    return reshape(y, [*x.shape[:2], *grid.shape[1:-1]]).to(x.dtype)


def roi_align(
    x: Tracer,
    boxes: Tracer,
    images: Tracer,
    size: Sequence[int],
    ratio: int,
    scale: float,
    *,
    is_centred: bool,
    takes_maximum: bool,
) -> Tracer:
    """Pool each box to `size`. A bin has `ratio` samples each way, or for 0, one for each pixel."""
    x.spec.dims(4, "x")
    corners, lengths = boxes.widened() * scale - 0.5 * is_centred, x.shape[2:]
    axes, counts = [], []
    for axis, (bins, length) in enumerate(zip(size, lengths, strict=True)):
        start, end = (unsqueeze(take(corners, n - axis, 1), 1, 2) for n in (1, 3))
        step = (end - start if is_centred else greatest(end - start, 1)) / bins
        count = step.constant(ratio) if ratio > 0 else clip(op(ge.Ceil, step), 0, 2**30)
        most = ratio if ratio > 0 else scalar(reduced(ge.ReduceMax, count, 0, 1, 2)).to(DType.I64)
        samples = arange(x, greatest(most, 1)).to(step.dtype)
        firsts = start + unsqueeze(arange(x, bins), 1).to(step.dtype) * step
        place = firsts + (samples + 0.5) * step / greatest(count, 1)  # [boxes, bins, samples]
        is_inside = (place >= -1) & (place <= length) & (samples < count)
        spread = (1, 3) if axis else (2, 4)  # to [boxes, rows, columns, samples, samples]
        axes.append(
            [
                Tap(
                    *(
                        unsqueeze(part, *spread)
                        for part in (index, weight, is_inside)
                        if part is not None
                    )
                )
                for index, weight, _ in _linear_taps(clip(place, 0, length - 1), length, pads=False)
            ]
        )
        counts.append(unsqueeze(samples < count, *spread) if ratio <= 0 else None)
    pixels = merge(moveaxis(x.widened(), 1, 3), 0, 3)
    first = along(take(arange(x, x.size(0)), images) * prod(lengths), 0, 5)
    shares = [
        _weighted(take(pixels, first + tap.place), tap, 5) for tap in _combined(axes, lengths)
    ]
    is_sample = _joined(counts[0], counts[1], operator.and_)
    if takes_maximum:  # of the weighted pixels, as ONNX has it
        y = reduce(greatest, shares)
        y = y if is_sample is None else where(unsqueeze(is_sample, 5), y, -float("inf"))
        y = reduced(ge.ReduceMax, y, 3, 4)
        y = y if is_sample is None else where(unsqueeze(total(is_sample, 3, 4), 3) > 0, y, 0)
    else:
        number = ratio**2 if is_sample is None else unsqueeze(total(is_sample, 3, 4), 3)
        y = total(reduce(operator.add, shares), 3, 4) / greatest(number, 1)
    return moveaxis(y, 3, 1).to(x.dtype)


def deformable_convolution(
    x: Tracer,
    filter: Tracer,
    offsets: Tracer,
    mask: Tracer | None,
    windows: Sequence[tuple[int, int, int]],
    groups: int,
    offset_groups: int,
) -> Tracer:
    """`windows` has the stride, the dilation and the leading padding of each axis."""
    (batch, channels, *lengths), (outputs, _, *kernel) = x.shape, filter.shape
    count, steps, images = len(lengths), offsets.shape[2:], batch * offset_groups
    shifts = reshape(offsets.widened(), [images, *kernel, count, *steps])
    axes = []
    for axis, (stride, dilation, before) in enumerate(windows):
        taps = along(arange(x, kernel[axis]) * dilation - before, axis, 2 * count)
        usual = taps + along(arange(x, steps[axis]) * stride, axis, count)
        place = merge(take(shifts, axis, count + 1) + usual.to(shifts.dtype), 1)
        axes.append(_linear_taps(place, lengths[axis], pads=True))
    pixels = reshape(x.widened(), [images, channels // offset_groups, prod(lengths)])
    columns = _sample(pixels, _combined(axes, lengths))
    if mask is not None:
        columns *= reshape(mask.widened(), [images, 1, columns.size(2)])
    depth = channels // groups * prod(kernel)
    weights = reshape(filter.widened(), [groups, outputs // groups, depth])
    y = matmul(weights, reshape(columns, [batch, groups, depth, prod(steps)]))
    return reshape(y, [batch, outputs, *steps])
