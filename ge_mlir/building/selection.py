"""Ops whose results are picked by their data: distinct slices, surviving boxes and pivots."""

from __future__ import annotations

from ge_mlir.building.arrays import (
    arange,
    argsort,
    concat,
    cumsum,
    cut,
    full,
    merge,
    moveaxis,
    nonzero,
    number,
    reshape,
    scatter,
    take,
    total,
    transpose,
    unsqueeze,
)
from ge_mlir.building.regions import repeat
from ge_mlir.building.values import Extent, Tracer, equal, greatest, least, op, where
from ge_mlir.dialects import ge
from ge_mlir.support.errors import require
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DType


def _inverse(order: Tracer) -> Tracer:
    return scatter(order, order, arange(order, order.size(0)), 0)


def unique(x: Tracer, axis: int, *, is_sorted: bool) -> list[Tracer]:
    """The distinct slices; where each first comes; which each slice is; and how many there are."""
    rows = merge(unsqueeze(moveaxis(x, axis, 0), 1), 1)
    count, width = rows.shape

    def by_column(turn: Extent, order: Tracer) -> list[Tracer]:
        return [take(order, argsort(take(take(rows, width - 1 - turn, 1), order)))]

    order = arange(x, count)
    (order,) = by_column(0, order) if rows.dims[1] == 1 else repeat(width, [order], by_column)
    ranked = take(rows, order)
    before = take(ranked, greatest(arange(x, count) - 1, 0))
    differs = ~equal(ranked, before) & (equal(ranked, ranked) | equal(before, before))
    is_first = (total(differs, 1) > 0) | equal(arange(x, count), 0)
    starts = nonzero(is_first)
    counts = cut(concat([starts, reshape(number(x, count), [1])]), 0, 1) - starts
    firsts, groups = take(order, starts), take(cumsum(is_first.to(DType.I64)) - 1, _inverse(order))
    if not is_sorted:
        by_arrival = argsort(firsts)
        firsts, counts = take(firsts, by_arrival), take(counts, by_arrival)
        groups = take(_inverse(by_arrival), groups)
    return [take(x, firsts, axis), firsts, groups, counts]


def surviving_boxes(
    boxes: Tracer, scores: Tracer, most: Extent, overlap: Tracer, least_score: Tracer | None
) -> Tracer:
    """Non-maximum suppression: an image, a class and a box in each row. A box is two corners."""
    first, second = cut(boxes, 2, 0, 2), cut(boxes, 2, 2)
    corners = concat([least(first, second), greatest(first, second)], 2)
    most = least(greatest(most, 0), scores.size(2))
    chosen = op(ge.SelectBoxes, corners, scores, [most], overlap, least_score)
    places = transpose(op(ge.NonZero, chosen >= 0, transpose=True), 1, 0)
    numbers = op(ge.GatherNd, chosen, places).to(DType.I64)
    return concat([cut(places, 1, 0, 2), unsqueeze(numbers, 1)], 1)


def determinant(x: Tracer) -> Tracer:
    """By Gaussian elimination, with the largest pivot of each column."""
    require(x.rank >= 2 and not differ(*x.dims[-2:]), "square matrices", x.spec)
    matrices = merge(unsqueeze(x.widened(), 0), 0, -2)
    count, size, _ = matrices.shape
    numbers = arange(x, size)

    def eliminate(k: Tracer, a: Tracer, product: Tracer) -> list[Tracer]:
        sizes = where(numbers >= k, op(ge.Abs, take(a, k, 2)), -1)
        best = unsqueeze(op(ge.ArgMaxV2, sizes, 1), 1)
        order = where(equal(numbers, k), best, where(equal(numbers, best), k, numbers))
        a = op(ge.GatherV2, a, order, 1, batch_dims=1)
        row, column = take(a, k, 1), take(a, k, 2)
        pivot = unsqueeze(take(row, k, 1), 1)
        factors = where((numbers > k) & ~equal(pivot, 0), column / pivot, 0)
        a -= unsqueeze(factors, 2) * unsqueeze(row, 1)
        return [a, product * where(equal(best, k), pivot, -pivot)]

    _, product = repeat(size, [matrices, full(matrices, [count, 1], 1)], eliminate)
    return reshape(product, x.shape[:-2]).to(x.dtype)
