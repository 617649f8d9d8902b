"""Sliding windows as tables of positions, for the ops that need to know where an element lay."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from ge_mlir.building.arrays import (
    along,
    arange,
    broadcast,
    clip,
    full,
    merge,
    reshape,
    scatter,
    take,
    unsqueeze,
)
from ge_mlir.building.values import Extent, Tracer, equal, op, where
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType

Window = tuple[Extent, int, int, Extent]
"""Along one axis: the size, the stride, the dilation and the leading padding."""


def positions(
    like: Tracer, lengths: Sequence[Extent], windows: Sequence[Window], steps: Sequence[Extent]
) -> tuple[Tracer, Tracer]:
    """As [taps, steps]: each tap's place in the flattened image, and whether it lies inside."""
    count, place, is_inside = (
        len(lengths),
        like.constant(0, DType.I64),
        like.constant(1, DType.BOOL),
    )
    for axis, (size, stride, dilation, before) in enumerate(windows):
        taps = along(arange(like, size) * dilation - before, axis, 2 * count)
        at = taps + along(arange(like, steps[axis]) * stride, axis, count)
        place = place * lengths[axis] + clip(at, 0, lengths[axis] - 1)
        is_inside &= (at >= 0) & (at < lengths[axis])
    return merge(merge(place, count), 0, count), merge(merge(is_inside, count), 0, count)


def places_of_maxima(x: Tracer, maxima: Tracer, windows: Sequence[Window]) -> Tracer:
    """Where in its flattened image each result of a max pool first occurs."""
    places, is_inside = positions(x, x.shape[2:], windows, maxima.shape[2:])
    values, wanted = take(merge(x, 2), places, 2), unsqueeze(merge(maxima, 2), 2)
    is_found = is_inside & (equal(values, wanted) | ~equal(values, values))
    return reshape(op(ge.ReduceMin, where(is_found, places, 2**62), [2]), maxima.shape)


def fold_columns(
    columns: Tracer, lengths: Sequence[Extent], windows: Sequence[Window], after: Sequence[int]
) -> Tracer:
    """Add [batch, channels * taps, steps] into images: the inverse of cutting out windows."""
    steps = [
        (length + before + end - dilation * (size - 1) - 1) // stride + 1
        for length, (size, stride, dilation, before), end in zip(
            lengths, windows, after, strict=True
        )
    ]
    places, is_inside = positions(columns, lengths, windows, steps)
    batch, channels = columns.size(0), columns.size(1) // places.size(0)
    updates = reshape(columns, [batch, channels, *places.shape])
    updates = merge(where(is_inside, updates, updates.constant(0)), 2)
    images = full(columns, [batch, channels, prod(lengths)], 0)
    y = scatter(images, broadcast(merge(places), updates.shape), updates, 2, "add")
    return reshape(y, [batch, channels, *lengths])
