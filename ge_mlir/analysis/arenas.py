"""Placing tensors in an arena, so that those which are never alive together share memory."""

from __future__ import annotations

from bisect import insort
from collections.abc import Callable, Mapping
from functools import reduce
from typing import TypeVar

from ge_mlir.tensors.symbolic import Dim, larger

T = TypeVar("T")


def plan_arena(
    spans: Mapping[T, tuple[int, int]], sizes: Mapping[T, int]
) -> tuple[dict[T, int], int]:
    """Assign each tensor an offset by best fit; return the offsets and the arena's size."""
    events = [(last + 1, False, n) for n, (_, last) in enumerate(spans.values())]
    events += [(first, True, n) for n, (first, _) in enumerate(spans.values())]
    roots = list(spans)
    offsets: dict[T, int] = {}
    gaps: list[tuple[int, int]] = []
    top = 0
    for _, is_born, number in sorted(events):
        root = roots[number]
        size = sizes[root]
        if not is_born:
            _release(gaps, offsets[root], offsets[root] + size)
            continue
        fitting = (gap for gap in gaps if gap[1] - gap[0] >= size or gap[1] == top)
        start, end = gap = min(
            fitting, key=lambda gap: (gap[1] == top, gap[1] - gap[0]), default=(top, top)
        )
        if end > start:
            gaps.remove(gap)
            _release(gaps, start + size, end)
        offsets[root], top = start, max(top, start + size)
    return offsets, top


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    if start < end:
        for gap in [gap for gap in gaps if gap[1] == start or gap[0] == end]:
            gaps.remove(gap)
            start, end = min(start, gap[0]), max(end, gap[1])
        insort(gaps, (start, end))


def plan_dynamic_arena(
    spans: Mapping[T, tuple[int, int]],
    sizes: Mapping[T, Dim],
    typical: Callable[[Dim], int],
    named: Callable[[Dim], Dim],
) -> tuple[dict[T, Dim], Dim]:
    """`plan_arena` for sizes that are formulas. `named` may shorten an offset to a variable.

    The tensors keep the order that they have at typical sizes. Each starts where the last of those
    below it ends, which is right at any size.
    """
    order, _ = plan_arena(spans, {root: max(typical(size), 1) for root, size in sizes.items()})
    tops: list[Dim] = [0] * (max((last for _, last in spans.values()), default=0) + 1)
    offsets: dict[T, Dim] = {}
    for root in sorted(order, key=order.__getitem__):
        first, last = spans[root]
        offsets[root] = named(reduce(larger, dict.fromkeys(tops[first : last + 1])))
        tops[first : last + 1] = [offsets[root] + sizes[root]] * (last + 1 - first)
    return offsets, reduce(lambda a, b: named(larger(a, b)), dict.fromkeys(tops))
