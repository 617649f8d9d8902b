"""Sequences of tensors, held as tensors.

A `list` of `Tracer`s serves while the length and every position are known. Otherwise the items are
`Packed`, and must have one rank.
"""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from ge_mlir.building.arrays import (
    arange,
    broadcast,
    checked,
    concat,
    cumsum,
    cut,
    merge,
    moveaxis,
    reduced,
    reshape,
    scalar,
    scatter,
    sizes,
    stack,
    take,
    total,
    unsqueeze,
)
from ge_mlir.building.values import Extent, Tracer, equal, op, where
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType


class Packed(NamedTuple):
    data: Tracer
    """The elements of all the items, in one vector."""
    shapes: Tracer
    """A row for each item."""

    @staticmethod
    def of(items: list[Tracer]) -> Packed:
        shapes = [op(ge.Shape, x, dtype=DType.I64) for x in items]
        return Packed(concat([*map(merge, items)]), stack(shapes))

    @property
    def rank(self) -> int:
        return self.shapes.spec.with_shape(self.shapes.dims[1:]).static_shape[0]

    def position(self, given: Tracer, *, may_be_end: bool = False) -> Tracer:
        """A position that may count from the end, counted from the start."""
        given, length = scalar(given).to(DType.I64), self.shapes.size(0)
        fits = (given >= -length) & (given < length + may_be_end)
        return checked(where(given < 0, given + length, given), fits, "a position in the sequence")

    def between(self, start: Extent, stop: Extent) -> Packed:
        counts = reduced(ge.ReduceProd, self.shapes, 1)
        ends = (total(cut(counts, 0, 0, position), 0) for position in (start, stop))
        return Packed(cut(self.data, 0, *ends), cut(self.shapes, 0, start, stop))

    def at(self, position: Tracer) -> Tracer:
        shape = sizes(take(self.shapes, position), self.rank)
        return reshape(self.between(position, position + 1).data, shape)

    def spliced(self, start: Extent, stop: Extent, *new: Packed) -> Packed:
        """The sequence with `new` in the place of its items from `start` to `stop`."""
        return joined(self.between(0, start), *new, self.between(stop, self.shapes.size(0)))

    def concatenated(self, axis: int, *, is_new_axis: bool) -> Tracer:
        first = take(self.shapes, self.position(self.shapes.constant(0)))
        is_free = equal(arange(first, self.rank), -1 if is_new_axis else axis % self.rank)
        shape = sizes(
            checked(first, equal(self.shapes, first) | is_free, "items that fit together"),
            self.rank,
        )
        if is_new_axis:
            return moveaxis(reshape(self.data, [self.shapes.size(0), *shape]), 0, axis)
        lengths = take(self.shapes, axis := axis % self.rank, 1)
        shape[axis] = scalar(total(lengths, 0))
        return reshape(take(self.data, _places(shape, axis, lengths)) if axis else self.data, shape)


def joined(*parts: Packed) -> Packed:
    return Packed(concat([part.data for part in parts]), concat([part.shapes for part in parts]))


def _places(shape: list[Extent], axis: int, lengths: Tracer) -> Tracer:
    """Where each element lies, in a tensor that is packed as pieces of these lengths."""
    outer, inner = prod(shape[:axis]), prod(shape[axis + 1 :])
    along, ends = arange(lengths, shape[axis]), cumsum(lengths)
    piece = total(unsqueeze(along, 1) >= ends, 1)
    length = take(lengths, piece)
    start = take(ends, piece) - length
    rows = start * outer + unsqueeze(arange(lengths, outer), 1) * length + along - start
    return merge(unsqueeze(rows, 2) * inner + arange(lengths, inner))


def split(x: Tracer, axis: int, lengths: Tracer, *, keeps_axis: bool) -> Packed:
    axis, data = x.axis(axis), merge(x)
    fits = (lengths >= 0) & equal(total(lengths, 0), x.size(axis))
    lengths = checked(lengths, fits, "pieces that make up the input")
    columns = [
        lengths if n == axis else broadcast(lengths * 0 + size, lengths.shape)
        for n, size in enumerate(x.shape)
    ]
    shapes = stack(columns, 1)
    shapes = (
        shapes if keeps_axis else concat([cut(shapes, 1, 0, axis), cut(shapes, 1, axis + 1)], 1)
    )
    return Packed(scatter(data, _places(x.shape, axis, lengths), data, 0) if axis else data, shapes)
