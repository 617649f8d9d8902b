"""Kernel rules for ops that move, repeat or pick elements."""

from __future__ import annotations

from typing import Any

from ge_mlir.backends.emit.indexing import ZERO, Index, Indices, broadcast_indices
from ge_mlir.backends.emit.values import Val, index_value, select
from ge_mlir.backends.fused.elements import GENERAL, INDEX_MAPS, Elements, reshaped
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.views import View
from ge_mlir.runtime.abi import KernelFault
from ge_mlir.tensors.dtypes import DType


@INDEX_MAPS.add(View, ge.TensorMove)
def _view(op: Any, indices: Indices) -> Indices:
    return reshaped(indices, ge.shape_of(op.y), ge.shape_of(op.x))


@INDEX_MAPS.add(ge.TransposeLike)
def _transpose(op: ge.TransposeLike, indices: Indices) -> Indices:
    order = op.permutation or ()
    return tuple(indices[order.index(axis)] for axis in range(len(order)))


@INDEX_MAPS.add(ge.Fill)
def _fill(op: ge.Fill, indices: Indices) -> Indices:
    return (ZERO,) * len(ge.shape_of(op.value))


@INDEX_MAPS.add(ge.Expand)
def _expand(op: ge.Expand, indices: Indices) -> Indices:
    return broadcast_indices(indices, ge.shape_of(op.x))


@INDEX_MAPS.add(ge.Tile)
def _tile(op: ge.Tile, indices: Indices) -> Indices:
    shape = ge.shape_of(op.x)
    return tuple(
        index % size for index, size in zip(broadcast_indices(indices, shape), shape, strict=True)
    )


@INDEX_MAPS.add(ge.SliceLike, when=lambda op: op.ranges is not None)
def _slice(op: ge.SliceLike, indices: Indices) -> Indices:
    ranges = op.ranges or ()
    steps = reshaped(indices, ge.shape_of(op.y), tuple(map(len, ranges)))
    return tuple(
        step * picked.step + picked.start for step, picked in zip(steps, ranges, strict=True)
    )


def _kept_ranges(op: ge.PadLike) -> list[range]:
    """The part of each axis that negative padding leaves."""
    pairs = zip(ge.shape_of(op.x), op.amounts or (), strict=True)
    return [range(max(-before, 0), size + min(after, 0)) for size, (before, after) in pairs]


@INDEX_MAPS.add(ge.PadLike, when=lambda op: op.pad_mode != "constant" and all(_kept_ranges(op)))
def _pad_by_repeating(op: ge.PadLike, indices: Indices) -> Indices:
    def source(index: Index, kept: range, amounts: tuple[int, int]) -> Index:
        at, last = index - max(amounts[0], 0), len(kept) - 1
        if max(amounts) > 0 and op.pad_mode == "wrap":
            at %= len(kept)
        elif max(amounts) > 0 and op.pad_mode == "reflect" and last:
            beyond = at % (2 * last) - last
            at = last - beyond.clamp(0, last) + beyond.clamp(-last, 0)
        return at.clamp(0, last) + kept.start

    return tuple(map(source, indices, _kept_ranges(op), op.amounts or ()))


@GENERAL.add(ge.PadLike, when=lambda op: op.pad_mode == "constant")
def _pad(elements: Elements, op: ge.PadLike, indices: Indices) -> Val:
    places = [index - before for index, (before, _) in zip(indices, op.amounts or (), strict=True)]
    axes = list(zip(places, ge.shape_of(op.x), strict=True))
    element = elements.read(op.x, [at.clamp(0, size - 1) for at, size in axes])
    fill = 0 if op.fill is None else elements.read(op.fill, [ZERO] * len(ge.shape_of(op.fill)))
    for at, size in axes:
        if at.low < 0 or at.high >= size:
            element = select(
                index_value(elements.builder, at).bits_as(DType.U64) < size, element, fill
            )
    return element


@GENERAL.add(ge.Trilu)
def _triangle(elements: Elements, op: ge.Trilu, indices: Indices) -> Val:
    (limit,) = (0,) if op.k is None else ge.spec_of(op.k).ints or ()
    diagonal = index_value(elements.builder, indices[-1] - indices[-2])
    return select(
        diagonal >= limit if op.upper else diagonal <= limit, elements.read(op.x, indices), 0
    )


def _position(elements: Elements, given: Val, size: int) -> Index:
    """An index from the data, which may count from the end. A bad one is reported, and reads 0."""
    wide = given.to(DType.I64)
    position = select(wide < 0, wide + size, wide)
    is_outside = position.bits_as(DType.U64) >= size
    elements.kernel.frame.fail_if(is_outside, KernelFault.INDEX_OUT_OF_RANGE)
    return select(is_outside, 0, position).as_index(size)


@GENERAL.add(ge.GatherLike)
def _gather(elements: Elements, op: ge.GatherLike, indices: Indices) -> Val:
    shape, batch = ge.shape_of(op.x), op.batch
    axis = (op.gather_axis or 0) % len(shape)
    end = axis + len(ge.shape_of(op.indices)) - batch
    given = elements.read(op.indices, (*indices[:batch], *indices[axis:end]))
    return elements.read(
        op.x, (*indices[:axis], _position(elements, given, shape[axis]), *indices[end:])
    )


@GENERAL.add(ge.GatherElements)
def _gather_elements(elements: Elements, op: ge.GatherElements, indices: Indices) -> Val:
    place = list(indices)
    place[op.dim] = _position(elements, elements.read(op.index, indices), ge.shape_of(op.x)[op.dim])
    return elements.read(op.x, place)


@GENERAL.add(ge.GatherNd)
def _gather_slices(elements: Elements, op: ge.GatherNd, indices: Indices) -> Val:
    *leading, depth = ge.shape_of(op.indices)
    which, batch = indices[: len(leading)], op.batch_dims
    picked = [
        _position(elements, elements.read(op.indices, (*which, Index.of(number))), size)
        for number, size in enumerate(ge.shape_of(op.x)[batch : batch + depth])
    ]
    return elements.read(op.x, (*indices[:batch], *picked, *indices[len(leading) :]))
