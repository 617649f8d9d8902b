"""Ops on runs and bins of elements: embedding bags, repeats, counts and searches."""

from __future__ import annotations

from functools import wraps
from math import inf
from typing import Any

from ge_mlir.building.arrays import (
    broadcast,
    cumsum,
    cut,
    full,
    merge,
    reduced,
    reshape,
    scalar,
    scatter,
    take,
    take_along,
    total,
    unsqueeze,
)
from ge_mlir.building.values import Extent, Tracer, equal, greatest, least, op, promoted, where
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.checks import check
from ge_mlir.formats.torch.rules.indexing import from_the_front
from ge_mlir.formats.torch.table import Absent, ResultLayout, Unsupported, rule, unsupported_if
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

_SUM, _MEAN, _MAX = range(3)
_FOR_GRADIENTS = Absent("what an embedding bag keeps for its gradient")


def _counted(bins: Tracer, count: Extent, weights: Tracer | None = None) -> Tracer:
    weights = full(bins, bins.shape, 1, DType.I64) if weights is None else weights
    return scatter(full(weights, [count], 0), from_the_front(bins), weights, 0, "add")


def _runs(starts: Tracer, length: Extent) -> Tracer:
    """For each of so many positions, the number of the last run that starts at or before it."""
    return cut(cumsum(_counted(starts, length + 1)), 0, 0, length) - 1


@rule("_embedding_bag _embedding_bag_forward_only", ResultLayout.DENSE)
def _embedding_bag(
    weight: Tracer,
    indices: Tracer,
    offsets: Tracer,
    scale_grad_by_freq: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    per_sample_weights: Tracer | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> list[Any]:
    require(indices.rank == offsets.rank == 1, "vectors of indices and offsets", indices.spec)
    starts_at_0 = equal(total(~equal(cut(offsets, 0, 0, 1), 0), 0), 0)
    rises = equal(total(cut(offsets, 0, 1) < cut(offsets, 0, 0, -1), 0), 0)
    check(weight.builder, starts_at_0 & rises, "expected offsets that start at 0 and never fall")
    count, width = offsets.size(0) - include_last_offset, weight.size(1)
    bags, rows = _runs(offsets, indices.size(0)), take(weight, from_the_front(indices)).widened()
    if padding_idx is not None:  # -1, for none, is no valid index
        bags = where(equal(indices, padding_idx), count, bags)  # a spare bag, which is cut off
    if per_sample_weights is not None:
        rows *= unsqueeze(per_sample_weights.widened(), 1)
    start, how = (-inf, "max") if mode == _MAX else (0, "add")
    empty = full(rows, [count + 1, width], start)
    y = op(ge.TensorScatterUpdate, empty, unsqueeze(bags, 1), rows, reduction=how)
    if mode != _SUM:
        sizes = unsqueeze(_counted(bags, count + 1), 1)
        y = y / greatest(sizes, 1) if mode == _MEAN else where(sizes > 0, y, 0)
    return [cut(y, 0, 0, count).to(weight.dtype), *[_FOR_GRADIENTS] * 3]


@rule("embedding_bag", ResultLayout.DENSE)
@wraps(_embedding_bag)
def _as_users_call_it(**arguments: Any) -> list[Any]:
    """Here a negative padding index counts from the end, and only None means that there is none."""
    if (arguments.get("padding_idx") or 0) < 0:
        arguments["padding_idx"] += arguments["weight"].size(0)
    return _embedding_bag(**arguments)


@rule("repeat_interleave", ResultLayout.DENSE)
def _repeat_interleave(
    x: Tracer,
    repeats: Extent | None = None,
    dim: int | None = None,
    output_size: Extent | None = None,
) -> Tracer:
    if repeats is None:  # x has the repeats of 0, 1 and so on
        check(x.builder, equal(total(x < 0, 0), 0), "expected repeats that are not negative")
        length = scalar(total(x.to(DType.I64), 0))
        if output_size is not None:
            check(x.builder, equal(length, output_size), "expected 'output_size' to be their sum")
        starts = cumsum(x.to(DType.I64), exclusive=True)
        return _runs(starts, length if output_size is None else output_size).to(x.dtype)
    x, axis = (merge(x), 0) if dim is None else (x, x.axis(dim))
    if isinstance(repeats, Tracer) and not repeats.is_number:
        counts = broadcast(merge(repeats), [x.size(axis)])
        return take(x, _repeat_interleave(counts, output_size=output_size), axis)
    shape = [*x.shape[: axis + 1], repeats, *x.shape[axis + 1 :]]
    return merge(broadcast(unsqueeze(x, axis + 1), shape), axis, axis + 2)


@rule("bincount", ResultLayout.DENSE)
def _bincount(x: Tracer, weights: Tracer | None = None, minlength: Extent = 0) -> Tracer:
    count = greatest(scalar(greatest(reduced(ge.ReduceMax, x.to(DType.I64), 0), -1)) + 1, minlength)
    is_exact = weights is not None and weights.dtype is DType.F32
    return _counted(x, count, weights if weights is None or is_exact else weights.to(DType.F64))


@rule("histc", ResultLayout.DENSE)
def _histogram(x: Tracer, bins: int = 100, min: float = 0, max: float = 0) -> Tracer:
    unsupported_if(min >= max, "without a range")
    values = merge(x.widened() if x.dtype.is_float else x.to(DType.F64))
    is_inside = (values >= min) & (values <= max)
    places = least(where(is_inside, (values - min) * bins / (max - min), 0).to(DType.I64), bins - 1)
    return _counted(places, bins, is_inside.to(DType.I64)).to(x.dtype)


@rule("searchsorted", ResultLayout.DENSE)
def _search(
    sequence: Tracer,
    self: Tracer,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
) -> Tracer:
    """By halving, in steps that are unrolled."""
    if not isinstance(length := sequence.size(-1), int):
        raise Unsupported("along a dynamic axis")
    sequence, values = promoted(sequence, self)
    wanted = merge(values) if sequence.rank == 1 else values
    below = full(wanted, wanted.shape, 0, DType.I64)
    for power in reversed(range(length.bit_length())):
        further = below + 2**power
        found = take_along(sequence, least(further, length) - 1, -1)
        is_past = found > wanted if right or side == "right" else found >= wanted
        below = where((further <= length) & ~is_past, further, below)
    return reshape(below, values.shape).to(DType.I32 if out_int32 else None)


@rule("bucketize", ResultLayout.DENSE)
def _bucketize(
    x: Tracer, boundaries: Tracer, out_int32: bool = False, right: bool = False
) -> Tracer:
    return _search(boundaries, x, out_int32, right)


@rule("isin", ResultLayout.DENSE)
def _is_in(
    x: Tracer,
    test_elements: Tracer | None = None,
    test_element: Tracer | None = None,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tracer:
    others = test_element if test_elements is None else test_elements
    assert others is not None
    x, others = promoted(x, others)
    is_found = total(equal(unsqueeze(x, x.rank), merge(others)), -1) > 0
    return ~is_found if invert else is_found
