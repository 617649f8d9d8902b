"""NumPy's everyday functions, on `Tracer`s of any sizes. Only ranks must be known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from ge_mlir.building.values import Extent, Operand, Tracer, equal, lifted, op, ops, where
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import END
from ge_mlir.tensors.dtypes import DType


def number(like: Tracer, value: Operand) -> Tracer:
    """A Python number or a size, as a `Tracer` beside `like`."""
    return lifted(like.builder, value)


def scalar(x: Tracer) -> Tracer:
    """The one element of x, as a number."""
    return replace(reshape(x, []), is_number=True)


def sizes(x: Tracer, count: int) -> list[Extent]:
    """The elements of a vector of sizes."""
    x.spec.dims(1, "a vector of sizes")
    return [replace(take(x.to(DType.I64), n), is_number=True) for n in range(count)]


def arange(like: Tracer, count: Extent) -> Tracer:
    return op(ge.Range, number(like, 0), count, 1)


def full(like: Tracer, shape: Sequence[Extent], value: float, dtype: DType | None = None) -> Tracer:
    return op(ge.Fill, [*shape], like.constant(value, dtype))


def reshape(x: Tracer, shape: Sequence[Extent]) -> Tracer:
    """No size is -1, so it works on empty tensors too."""
    return op(ge.Reshape, x, [*shape], allowzero=1)


def merge(x: Tracer, start: int = 0, stop: int | None = None) -> Tracer:
    """x with a run of axes made into one."""
    shape = x.shape
    start, stop, _ = slice(start, stop).indices(x.rank)
    return reshape(x, [*shape[:start], prod(shape[start:stop]), *shape[stop:]])


def unsqueeze(x: Tracer, *axes: int) -> Tracer:
    return op(ge.Unsqueeze, x, axes=axes) if axes else x


def along(x: Tracer, axis: int, rank: int) -> Tracer:
    """A vector, shaped to broadcast along one axis of a tensor of this rank."""
    return unsqueeze(x, *range(1, rank - axis % rank))


def broadcast(x: Tracer, shape: Sequence[Extent]) -> Tracer:
    return op(ge.BroadcastTo, x, [*shape])


def transpose(x: Tracer, *order: int) -> Tracer:
    return x if [*order] == sorted(order) else op(ge.Transpose, x, [*order])


def moveaxis(x: Tracer, source: int, target: int) -> Tracer:
    order = [axis for axis in range(x.rank) if axis != x.axis(source)]
    order.insert(x.axis(target), x.axis(source))
    return transpose(x, *order)


def cut(x: Tracer, axis: int, start: Extent = 0, stop: Extent = END) -> Tracer:
    return op(ge.StridedSliceV2, x, [start], [stop], [axis])


def flip(x: Tracer, axis: int) -> Tracer:
    return op(ge.StridedSliceV2, x, [-1], [-END], [axis], [-1])


def take(x: Tracer, indices: Extent, axis: int = 0) -> Tracer:
    if isinstance(indices, int):  # a slice needs no check when it runs
        stop = END if indices == -1 else indices + 1
        return op(ge.Squeeze, cut(x, axis, indices, stop), axis=[x.axis(axis)])
    return op(ge.GatherV2, x, indices, x.axis(axis))


def take_along(x: Tracer, indices: Tracer, axis: int) -> Tracer:
    return op(ge.GatherElements, x, indices, dim=axis)


def scatter(data: Tracer, indices: Tracer, updates: Tracer, axis: int, how: str = "none") -> Tracer:
    return op(ge.ScatterElements, data, indices, updates, axis=axis, reduction=how)


def concat(parts: Sequence[Tracer], axis: int = 0) -> Tracer:
    return op(ge.ConcatD, tuple(parts), concat_dim=axis) if parts[1:] else parts[0]


def stack(parts: Sequence[Tracer], axis: int = 0) -> Tracer:
    return concat([unsqueeze(part, axis) for part in parts], axis)


def pad(x: Tracer, margins: dict[int, tuple[Extent, Extent]], value: float = 0) -> Tracer:
    """x with a constant before and after some axes."""
    by_axis = {x.axis(axis): pair for axis, pair in margins.items()}
    amounts = [n for axis in range(x.rank) for n in by_axis.get(axis, (0, 0))]
    if all(isinstance(n, int) and not n for n in amounts):
        return x
    return op(ge.PadV3, x, amounts, x.constant(value))


def reduced(cls: type[ge.GeOp], x: Tracer, *axes: int, keeps: bool = False) -> Tracer:
    return op(cls, x, [*axes], keep_dims=keeps) if axes else x


def total(x: Tracer, *axes: int, keeps: bool = False) -> Tracer:
    """The sum over these axes. Booleans are counted."""
    return reduced(
        ge.ReduceSum, x.to(DType.I64) if x.dtype is DType.BOOL else x, *axes, keeps=keeps
    )


def cumsum(x: Tracer, axis: int = 0, *, exclusive: bool = False) -> Tracer:
    return op(ge.Cumsum, x, axis, exclusive=exclusive)


def clip(x: Tracer, low: Operand, high: Operand) -> Tracer:
    """x within its bounds. A NaN becomes the lower one, so that it makes a valid index."""
    return where(x > low, where(x < high, x, high), low)


def nonzero(mask: Tracer) -> Tracer:
    """The positions in a vector that are true."""
    return take(op(ge.NonZero, mask, transpose=True), 0)


def argsort(x: Tracer, axis: int = 0) -> Tracer:
    """Stable, and from the least."""
    x = x.to(DType.U8) if x.dtype is DType.BOOL else x
    attributes: dict[str, Any] = {"dim": axis, "largest": False, "indices_dtype": DType.I64}
    return ops(ge.TopKV2, 2, x, x.size(axis), **attributes)[1]


def matmul(a: Tracer, b: Tracer, *, swaps_b: bool = False) -> Tracer:
    return op(ge.BatchMatMulV2, a, b, adj_x2=swaps_b)


def checked(x: Tracer, holds: Tracer, expected: str) -> Tracer:
    """x, once the run has made sure that every element of `holds` is true."""
    is_sound = equal(total(merge(~holds), 0), 0)
    return where(op(ge.Check, is_sound, message=f"expected {expected}"), x, x.constant(0))
