"""Attention for a few queries and many keys, which is bound by reading the keys and values.

They are read once, where they lie, a block at a time. All the heads that share a block then find it
in the nearest cache.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd

from ge_mlir.backends.cpu.attention_parts import AttentionParts
from ge_mlir.backends.cpu.loops import spans
from ge_mlir.backends.emit.indexing import ZERO, Index, Indices, lane_index
from ge_mlir.backends.emit.memory import StridedView
from ge_mlir.backends.emit.values import Val, constant, fold, from_lanes
from ge_mlir.tensors.shapes import ceil_div
from ge_mlir.tensors.symbolic import fixed

FEW_QUERIES = 4
"""Up to this many, packing the keys would cost more than it saves."""
_LEAST_LANES = 4
_VALUES_AT_ONCE = 16
_MOST_SUMS = 8


def can_attend_directly(parts: AttentionParts) -> bool:
    """Whether there can be more keys than queries, and each key's elements are neighbours."""
    if parts.rows == parts.tokens or not parts.dtype.is_float:
        return False
    if not all(isinstance(n, int) and not n % _LEAST_LANES for n in (parts.depth, parts.width)):
        return False
    trial, span = parts.elements.trial(), lane_index(_LEAST_LANES)
    batch = (ZERO,) * len(parts.queries.batch)
    parts.keys.read(trial, batch, (span,), ZERO)
    parts.values.read(trial, batch, (ZERO,), span)
    return all(at.lanes == 1 or at.is_contiguous for at in trial.addresses)


def attend_directly(parts: AttentionParts, group: Indices, low: Index, high: Index) -> None:
    """Compute the heads of a group from `low` to `high`."""
    builder, scores = parts.elements.builder, parts.scores(parts.sharing)
    for row in builder.loop(parts.rows, "row"):
        _score(parts, group, low, high, row, scores)
        for head in builder.loop(high, "head", low):
            parts.normalise(parts.batch(group, head), row, scores, head, ZERO, parts.tokens)
        _mix(parts, group, low, high, row, scores)


def _score(
    parts: AttentionParts, group: Indices, low: Index, high: Index, row: Index, scores: StridedView
) -> None:
    elements, builder, depth = parts.elements, parts.elements.builder, fixed(parts.depth)
    lanes, shared = gcd(parts.target.lanes(parts.dtype), depth), parts.batch(group, ZERO)
    queries = parts.scratch(parts.dtype, [parts.sharing, depth])
    for head in builder.loop(high, "head", low):
        for span in spans(builder, depth, lanes):
            queries[head, span] = parts.queries.read(parts.batch(group, head), (row,), span)
    zero = constant(builder, 0, parts.dtype).splat(lanes)
    for span in spans(builder, parts.tokens, lanes, name="key"):
        keys = list(map(span.at_lane, range(span.lanes)))
        for head in builder.loop(high, "head", low):

            def add(
                step: Index, sums: list[Val], head: Index = head, keys: list[Index] = keys
            ) -> list[Val]:
                at = step * lanes + lane_index(lanes)
                query, rows = (
                    queries[head, at],
                    (parts.keys.read(elements, shared, (at,), k) for k in keys),
                )
                return [query.fma(key, total) for key, total in zip(rows, sums, strict=True)]

            sums = fold(builder, depth // lanes, [zero] * len(keys), add)
            scores[head, span] = parts.score(parts.batch(group, head), row, span, _totals(sums))


def _totals(vectors: Sequence[Val]) -> Val:
    """The sum of each vector, in a lane of its own."""
    lanes = vectors[0].lanes
    if len(vectors) != lanes:
        return from_lanes([vector.across(Val.__add__) for vector in vectors])
    while len(vectors) > 1:
        vectors = [
            a.shuffled(b, range(0, 2 * lanes, 2)) + a.shuffled(b, range(1, 2 * lanes, 2))
            for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors[0]


def _mix(
    parts: AttentionParts, group: Indices, low: Index, high: Index, row: Index, shares: StridedView
) -> None:
    elements, builder, width = parts.elements, parts.elements.builder, fixed(parts.width)
    lanes, shared = gcd(parts.target.lanes(parts.share_dtype), width), parts.batch(group, ZERO)
    count = max(n for n in range(1, _MOST_SUMS + 1) if not width // lanes % n)
    totals = parts.scratch(parts.share_dtype, [parts.sharing, width])
    zero = constant(builder, 0, parts.share_dtype).splat(lanes)
    for head in builder.loop(high, "head", low):
        for span in spans(builder, width, lanes):
            totals[head, span] = zero
    for block in builder.loop(ceil_div(parts.tokens, _VALUES_AT_ONCE), "block"):
        start, stop = ((block + n) * _VALUES_AT_ONCE for n in (0, 1))
        for head in builder.loop(high, "head", low):
            for piece in builder.loop(width // (count * lanes), "c"):
                columns = [(piece * count + n) * lanes + lane_index(lanes) for n in range(count)]

                def add(
                    key: Index, sums: list[Val], head: Index = head, columns: list[Index] = columns
                ) -> list[Val]:
                    share = shares[head, key]
                    values = (parts.values.read(elements, shared, (key,), at) for at in columns)
                    return [share.fma(x, total) for x, total in zip(values, sums, strict=True)]

                sums = fold(builder, stop.clamp(0, parts.tokens), [zero] * count, add, "key", start)
                for span, total in zip(columns, sums, strict=True):
                    totals[head, span] += total
    for head in builder.loop(high, "head", low):
        for span in spans(builder, width, lanes):
            parts.finish(parts.batch(group, head), (row,), span, totals[head, span])
