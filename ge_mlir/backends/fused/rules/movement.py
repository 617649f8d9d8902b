"""Kernel rules for ops that move, repeat or pick elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ge_mlir.backends.emit.indexing import ZERO, Index, Indices, broadcast_indices, linearize
from ge_mlir.backends.emit.mathlib import maximum, minimum
from ge_mlir.backends.emit.values import Val, constant, index_value, select
from ge_mlir.backends.fused.elements import GENERAL, INDEX_MAPS, Elements, reshaped
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import Stretch
from ge_mlir.dialects.ge.views import View
from ge_mlir.runtime.abi import KernelFault
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, at_least, fixed, larger, smaller


@INDEX_MAPS.add(View, ge.TensorMove)
def _view(op: Any, indices: Indices) -> Indices:
    if isinstance(op, ge.Identity):  # its two types may have different formulas for one size
        return indices
    return reshaped(indices, ge.dims_of(op.y), ge.dims_of(op.x))


@INDEX_MAPS.add(ge.TransposeLike)
def _transpose(op: ge.TransposeLike, indices: Indices) -> Indices:
    order = op.permutation or ()
    return tuple(indices[order.index(axis)] for axis in range(len(order)))


@INDEX_MAPS.add(ge.Fill)
def _fill(op: ge.Fill, indices: Indices) -> Indices:
    return (ZERO,) * len(ge.dims_of(op.value))


@INDEX_MAPS.add(ge.Expand)
def _expand(op: ge.Expand, indices: Indices) -> Indices:
    shape = ge.dims_of(op.x)
    sizes = ge.dims_of(op.y)[len(indices) - len(shape) :]
    # A dynamic size that is not the result's is either 1 or as large, and a clamp serves both.
    axes = zip(broadcast_indices(indices, shape), shape, sizes, strict=True)
    return tuple(at if own in (1, size) else at.clamp(0, own - 1) for at, own, size in axes)


@INDEX_MAPS.add(ge.Tile)
def _tile(op: ge.Tile, indices: Indices) -> Indices:
    shape = ge.dims_of(op.x)
    return tuple(
        index % size for index, size in zip(broadcast_indices(indices, shape), shape, strict=True)
    )


@INDEX_MAPS.add(ge.SliceLike, when=lambda op: op.has_known_cuts)
def _slice(op: ge.SliceLike, indices: Indices) -> Indices:
    x, *others = op.port_specs()
    counters, steps = iter(indices), []
    for cut in op.cuts(x.rank, *others) or ():
        step = ZERO if cut and cut.drops_axis else next(counters)
        steps += [step] * (cut is not None)
    return tuple(at * part.step + part.start for at, part in zip(steps, op.stretches, strict=True))


def _kept(op: ge.PadLike) -> list[Stretch]:
    """The part of each axis that negative padding leaves."""
    return [
        Stretch(larger(-before, 0), size + smaller(before, 0) + smaller(after, 0))
        for size, (before, after) in zip(ge.dims_of(op.x), op.margins, strict=True)
    ]


def _repeats_elements(op: ge.PadLike) -> bool:
    return op.pad_mode != "constant" and not any(at_least(0, kept.length) for kept in _kept(op))


@INDEX_MAPS.add(ge.PadLike, when=_repeats_elements)
def _pad_by_repeating(op: ge.PadLike, indices: Indices) -> Indices:
    def source(index: Index, kept: Stretch, amounts: tuple[Dim, Dim]) -> Index:
        at, last = index - larger(amounts[0], 0), kept.length - 1
        grows = not all(at_least(0, amount) for amount in amounts)
        if grows and op.pad_mode == "wrap":
            at %= kept.length
        elif grows and op.pad_mode == "reflect" and last:
            beyond = at % (2 * last) - last
            at = last - beyond.clamp(0, last) + beyond.clamp(-last, 0)
        return at.clamp(0, last) + kept.start

    return tuple(map(source, indices, _kept(op), op.margins))


@GENERAL.add(ge.PadLike, when=lambda op: op.pad_mode == "constant")
def _pad(elements: Elements, op: ge.PadLike, indices: Indices) -> Val:
    places = [index - before for index, (before, _) in zip(indices, op.margins, strict=True)]
    axes = list(zip(places, ge.dims_of(op.x), strict=True))
    element = elements.read(op.x, [at.clamp(0, size - 1) for at, size in axes])
    fill = 0 if op.fill is None else elements.read(op.fill, [ZERO] * len(ge.dims_of(op.fill)))
    for at, size in axes:
        if not at.is_within(size):
            element = select(
                index_value(elements.builder, at).bits_as(DType.U64) < size, element, fill
            )
    return element


@GENERAL.add(ge.Trilu)
def _triangle(elements: Elements, op: ge.Trilu, indices: Indices) -> Val:
    (limit,) = (0,) if op.k is None else ge.spec_of(op.k).values or ()
    diagonal = index_value(elements.builder, indices[-1] - indices[-2])
    return select(
        diagonal >= limit if op.upper else diagonal <= limit, elements.read(op.x, indices), 0
    )


@GENERAL.add(ge.RotaryPositionEmbedding, when=lambda op: isinstance(ge.dims_of(op.x)[-1], int))
def _rotary(elements: Elements, op: ge.RotaryPositionEmbedding, indices: Indices) -> Val:
    (*outer, at), distance = indices, 1 if op.mode else ge.dims_of(op.x)[-1] // 2
    side = at // distance % 2
    partner = elements.read_broadcast(op.x, (*outer, at + distance - side * 2 * distance))
    x, cos, sin = (elements.read_broadcast(value, indices) for value in op.operands)
    is_second = index_value(elements.builder, side, DType.I32).ne(0)
    return select(is_second, partner, -partner).fma(sin, x * cos)


def position_within(given: Val, size: Dim) -> tuple[Index, Val]:
    """An index from the data, which may count from the end, and whether it is bad, and so 0."""
    wide = given.to(DType.I64)
    position = select(wide < 0, wide + size, wide)
    is_outside = position.bits_as(DType.U64) >= size
    return select(is_outside, 0, position).as_index(size), is_outside


def checked_position(elements: Elements, given: Val, size: Dim) -> Index:
    position, is_outside = position_within(given, size)
    elements.fail_if(is_outside, KernelFault.INDEX_OUT_OF_RANGE)
    return position


def scattered(op: ge.ScatterLike, old: Callable[[], Val], update: Val) -> Val:
    """What an update makes of an element."""
    if op.reduction == "none":
        return update
    if update.dtype is DType.BOOL:
        return old() | update if op.reduction in ("add", "max") else old() & update
    combiners = {"add": Val.__add__, "mul": Val.__mul__, "max": maximum, "min": minimum}
    return combiners[op.reduction](old(), update)


@GENERAL.add(ge.Sizes)
def _sizes(elements: Elements, op: ge.Sizes, indices: Indices) -> Val:
    *others, element = (constant(elements.builder, size, DType.I64) for size in op.values)
    number = index_value(elements.builder, linearize(indices, ge.dims_of(op.y)))
    for position, other in enumerate(others):
        element = select(number.eq(position), other, element)
    return element


@GENERAL.add(ge.Range, when=lambda op: ge.spec_of(op.y).dtype.is_integer)
def _range(elements: Elements, op: ge.Range, indices: Indices) -> Val:
    (start,), (delta,) = (ge.spec_of(x).values or () for x in (op.start, op.delta))
    return index_value(elements.builder, indices[0]) * delta + start


@GENERAL.add(ge.GatherLike)
def _gather(elements: Elements, op: ge.GatherLike, indices: Indices) -> Val:
    shape, batch = ge.dims_of(op.x), op.batch
    axis = (op.gather_axis or 0) % len(shape)
    end = axis + len(ge.dims_of(op.indices)) - batch
    given = elements.read(op.indices, (*indices[:batch], *indices[axis:end]))
    return elements.read(
        op.x, (*indices[:axis], checked_position(elements, given, shape[axis]), *indices[end:])
    )


@GENERAL.add(ge.GatherElements)
def _gather_elements(elements: Elements, op: ge.GatherElements, indices: Indices) -> Val:
    place = list(indices)
    place[op.dim] = checked_position(
        elements, elements.read(op.index, indices), ge.dims_of(op.x)[op.dim]
    )
    return elements.read(op.x, place)


@GENERAL.add(ge.GatherNd)
def _gather_slices(elements: Elements, op: ge.GatherNd, indices: Indices) -> Val:
    *leading, depth = ge.dims_of(op.indices)
    which, batch = indices[: len(leading)], op.batch_dims
    picked = [
        checked_position(elements, elements.read(op.indices, (*which, Index.of(number))), size)
        for number, size in enumerate(ge.dims_of(op.x)[batch : batch + fixed(depth)])
    ]
    return elements.read(op.x, (*indices[:batch], *picked, *indices[len(leading) :]))
