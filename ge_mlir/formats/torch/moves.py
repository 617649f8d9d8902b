"""Helpers by which rules reshape, slice and join values, whose sizes may be dynamic."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from ge_mlir.building.values import Extent, Tracer, op, vector
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import END
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import normal_axes


def count_of(sizes: Sequence[Extent]) -> Any:
    return prod(sizes[1:], start=sizes[0]) if sizes else 1


def reshaped(x: Tracer, shape: Sequence[Extent]) -> Tracer:
    if tuple(shape) == x.spec.shape:
        return x
    may_be_empty = any(isinstance(size, Tracer) or size == 0 for size in shape)
    return op(ge.Reshape, x, list(shape), allowzero=int(may_be_empty))


def permuted(x: Tracer, order: Sequence[int]) -> Tracer:
    require(len(order) == x.rank, f"an order of {x.rank} axes", list(order))
    axes = list(normal_axes(order, x.rank))
    return x if axes == sorted(axes) else op(ge.Transpose, x, axes)


def swapped(x: Tracer, first: int, second: int) -> Tracer:
    order, a, b = list(range(x.rank)), x.axis(first), x.axis(second)
    if a != b:
        order[a], order[b] = b, a
    return permuted(x, order)


def unsqueezed(x: Tracer, *axes: int) -> Tracer:
    """`x` with new axes of size 1, at these positions in the result."""
    return op(ge.Unsqueeze, x, axes=normal_axes(axes, x.rank + len(axes))) if axes else x


def squeezed(x: Tracer, *axes: int) -> Tracer:
    return op(ge.Squeeze, x, axis=normal_axes(axes, x.rank)) if axes else x


def along(x: Tracer, axis: int, rank: int) -> Tracer:
    """A vector, shaped so that it broadcasts along one axis of a tensor of this rank."""
    return unsqueezed(x, *range(1, rank - axis))


def expanded(x: Tracer, shape: Sequence[Extent]) -> Tracer:
    """`x` broadcast to exactly `shape`."""
    return x if tuple(shape) == x.spec.shape else op(ge.BroadcastTo, x, list(shape))


def broadcast_together(values: Sequence[Tracer]) -> list[Tracer]:
    widest = values[0]
    for other in values[1:]:
        if other.dims != widest.dims:
            widest = op(ge.Expand, widest, other.shape)
    return [x if x.dims == widest.dims else expanded(x, widest.shape) for x in values]


def sliced(x: Tracer, axis: int, start: Extent = 0, end: Extent = END, step: Extent = 1) -> Tracer:
    length = x.dims[axis]
    reaches_end = isinstance(end, int) and end >= (length if isinstance(length, int) else END)
    if (start, step) == (0, 1) and reaches_end:
        return x
    return op(ge.StridedSliceV2, x, [start], [end], [axis], [step])


def taken(x: Tracer, axis: int, indices: Extent) -> Tracer:
    if isinstance(indices, Tracer) and indices.dtype is not DType.I32:
        indices = indices.to(DType.I64)
    return op(ge.GatherV2, x, indices, axis)


def joined(values: Sequence[Tracer], axis: int) -> Tracer:
    return op(ge.ConcatV2, tuple(values), values[0].constant(axis, DType.I32), N=len(values))


def filled(value: Tracer, shape: Sequence[Extent]) -> Tracer:
    if not shape:
        return reshaped(Tracer(value.builder, value.ssa), [])
    return op(ge.Fill, vector(value.builder, shape), reshaped(value, []))


def positions(x: Tracer, count: Extent) -> Tracer:
    """0, 1 and so on up to `count`. `x` says only which function they are for."""
    return op(ge.Range, x.constant(0, DType.I64), count, 1)


def per_axis(given: Sequence[int] | int, count: int) -> list[int]:
    """A value for each of `count` spatial axes. torch lets one number stand for all."""
    values = [given] if isinstance(given, int) else list(given)
    require(len(values) in (1, count), f"1 or {count} entries", values)
    return values * (count // len(values))
