"""The ops that go through their elements in order, as `scf.for` loops that carry tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ge_mlir.backends.emit.indexing import Index, Indices
from ge_mlir.backends.emit.mathlib import maximum, minimum
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, constant, index_value, select
from ge_mlir.backends.fused.rules.movement import position_within, scattered
from ge_mlir.backends.fused.rules.reductions import scan_axis
from ge_mlir.backends.linalg.converter import CONVERSIONS, Converter
from ge_mlir.backends.linalg.tensors import Tensor
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, fixed, product


def loop(
    c: Converter, shape: Sequence[Dim], body: Callable[..., Sequence[Any]], *state: Any
) -> list[Any]:
    """Carry tensors and elements through `body(indices, *state)`, at each position in `shape`."""
    if not shape:
        return list(body((), *state))

    def plain(items: Sequence[Any]) -> list[Any]:
        return [x.ssa if isinstance(x, Val) else c.ssa(x) for x in items]

    def typed(values: Sequence[Any]) -> list[Any]:
        pairs = zip(state, values, strict=True)
        return [replace(x, **{"ssa" if isinstance(x, Val) else "content": y}) for x, y in pairs]

    def turn(index: Index, values: Sequence[Any]) -> list[Any]:
        return plain(loop(c, shape[1:], lambda at, *now: body((index, *at), *now), *typed(values)))

    return typed(c.builder.fold(shape[0], plain(state), turn))


def _along(at: Indices, axis: int, position: Index) -> Indices:
    return *at[:axis], position, *at[axis:]


def _without(shape: Sequence[Dim], axis: int) -> list[Dim]:
    return [*shape[:axis], *shape[axis + 1 :]]


@CONVERSIONS.add(ge.Cumsum, ge.Cumprod)
def _running_total(c: Converter, op: ge.Cumsum | ge.Cumprod) -> Tensor:
    x, axis, is_sum = c[op.x], scan_axis(op), isinstance(op, ge.Cumsum)

    def row(others: Indices, y: Tensor) -> list[Tensor]:
        def step(count: Indices, y: Tensor, total: Val) -> tuple[Tensor, Val]:
            at = _along(others, axis, x.shape[axis] - 1 - count[0] if op.reverse else count[0])
            new = total + c.read(x, at) if is_sum else total * c.read(x, at)
            return c.written(y, at, total if op.exclusive else new), new

        start = constant(c.builder, not is_sum, computed_as(x.dtype))
        return loop(c, [x.shape[axis]], step, y, start)[:1]

    return loop(c, _without(x.shape, axis), row, c.empty(c.dtype_of(op), x.shape))[0]


@CONVERSIONS.add(ge.ScatterElements)
@CONVERSIONS.add(
    ge.TensorScatterUpdate, when=lambda op: isinstance(ge.dims_of(op.indices)[-1], int)
)
def _scatter(c: Converter, op: Any) -> Tensor:
    data, indices, updates = c[op.data], c[op.indices], c[op.updates]

    def place_of(at: Indices) -> Indices:
        if isinstance(op, ge.ScatterElements):
            axis = op.axis % len(at)
            position = position_within(c.read(indices, at), data.shape[axis])[0]
            return *at[:axis], position, *at[axis + 1 :]
        lead, sizes = len(indices.shape) - 1, data.shape[: fixed(indices.shape[-1])]
        given = (c.read(indices, (*at[:lead], n)) for n in range(len(sizes)))
        return *(position for position, _ in map(position_within, given, sizes)), *at[lead:]

    def update(at: Indices, y: Tensor) -> list[Tensor]:
        place = place_of(at)
        return [c.written(y, place, scattered(op, lambda: c.read(y, place), c.read(updates, at)))]

    return loop(
        c, (indices if isinstance(op, ge.ScatterElements) else updates).shape, update, data
    )[0]


@CONVERSIONS.add(ge.NonZero)
def _nonzero(c: Converter, op: ge.NonZero) -> Tensor:
    """Each position is written to the next row, and only one that counts moves on from there."""
    x = c.reshape(c[op.x], ge.dims_of(op.x) or (1,))
    size, rank = product(x.shape), len(x.shape)

    def note(at: Indices, rows: Tensor, count: Val) -> tuple[Tensor, Val]:
        for axis, index in enumerate(at):
            rows = c.written(rows, (count.as_index(size), axis), index_value(c.builder, index))
        return rows, count + c.read(x, at).ne(0).to(DType.I64)

    rows = c.empty(ge.spec_of(op.y).dtype, (size, rank))
    rows, count = loop(c, x.shape, note, rows, constant(c.builder, 0, DType.I64))
    rows = c.slice(rows, (0, 0), (c.builder.new_size(count.as_index(size + 1)), rank))
    return c.transpose(rows, (1, 0)) if op.transpose else rows


def _exceeds(a: Val, b: Val) -> Val:
    """As in a sort, NaN is above all numbers."""
    return (a > b) | (a.is_nan() & ~b.is_nan())


@CONVERSIONS.add(ge.TopIndices)
def _top_indices(c: Converter, op: ge.TopIndices) -> Tensor:
    """Each place takes the best of the elements that rank behind the one before it."""
    x, shape = c[op.x], ge.dims_of(op.y)
    size, none = x.shape[axis := op.dim % len(shape)], constant(c.builder, -1, DType.I64)

    def row(others: Indices, y: Tensor) -> list[Tensor]:
        def leads(first: Val, second: Val) -> Val:
            places = (maximum(n, 0).as_index(size) for n in (first, second))
            a, b = [c.read(x, _along(others, axis, at)) for at in places][
                :: 1 if op.largest else -1
            ]
            return _exceeds(a, b) | (~_exceeds(b, a) & (first < second))

        def choose(place: Indices, y: Tensor, last: Val) -> tuple[Tensor, Val]:
            def compare(at: Indices, best: Val) -> list[Val]:
                own = index_value(c.builder, at[0])
                wins = ((last < 0) | leads(last, own)) & ((best < 0) | leads(own, best))
                return [select(wins, own, best)]

            (best,) = loop(c, [size], compare, none)
            return c.written(y, _along(others, axis, place[0]), best), best

        return loop(c, [shape[axis]], choose, y, none)[:1]

    return loop(c, _without(shape, axis), row, c.empty(DType.I64, shape))[0]


@CONVERSIONS.add(ge.SelectBoxes)
def _select_boxes(c: Converter, op: ge.SelectBoxes) -> Tensor:
    boxes, scores, shape = c[op.boxes], c[op.scores], ge.dims_of(op.y)
    count, none = scores.shape[2], constant(c.builder, -1, DType.I64)

    def overlaps(image: Index, *pair: Index) -> Val:
        a, b = ([c.read(boxes, (image, box, n)) for n in range(4)] for box in pair)
        width, height = (minimum(a[n + 2], b[n + 2]) - maximum(a[n], b[n]) for n in range(2))
        first, second = ((x[2] - x[0]) * (x[3] - x[1]) for x in (a, b))
        share = width * height / (first + second - width * height)
        return (width > 0) & (height > 0) & (share > c.read(c[op.overlap], ()))

    def row(kind: Indices, y: Tensor) -> list[Tensor]:
        def choose(place: Indices, y: Tensor, waiting: Tensor, last: Val) -> list[Any]:
            def compare(at: Indices, waiting: Tensor, best: Val, top: Val) -> list[Any]:
                own, score = index_value(c.builder, at[0]), c.read(scores, (*kind, *at))
                is_covered = overlaps(kind[0], at[0], maximum(last, 0).as_index(count)) | own.eq(
                    last
                )
                waits = c.read(waiting, at) & ~(is_covered & (last >= 0))
                if op.least is not None:
                    waits &= score > c.read(c[op.least], ())
                wins = waits & ((best < 0) | _exceeds(-top, -score))
                return [
                    c.written(waiting, at, waits),
                    select(wins, own, best),
                    select(wins, score, top),
                ]

            zero = constant(c.builder, 0, computed_as(scores.dtype))
            waiting, best, _ = loop(c, [count], compare, waiting, none, zero)
            return [c.written(y, (*kind, place[0]), best), waiting, best]

        return loop(c, shape[2:], choose, y, c.filled(1, DType.BOOL, [count]), none)[:1]

    return loop(c, shape[:2], row, c.empty(DType.I32, shape))[0]
