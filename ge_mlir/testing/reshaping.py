"""Shapes that differ from another only in how its axes are split and merged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from ge_mlir.testing.graphs.maker import Maker, fits


def merged(g: Maker, shape: Sequence[int]) -> list[int]:
    start = g.number(0, len(shape) - 2)
    end = start + 2 if g.chance(0.7) else g.number(start + 2, len(shape))
    return [*shape[:start], prod(shape[start:end]), *shape[end:]]


def split(g: Maker, shape: Sequence[int]) -> list[int]:
    axis = g.number(0, len(shape) - 1)
    size = shape[axis]
    proper = [n for n in range(2, min(size, 65)) if size % n == 0]
    first = g.pick(proper if proper and g.chance(0.8) else [1, size])
    return [*shape[:axis], first, size // first, *shape[axis + 1 :]]


def followed(g: Maker, old: Sequence[int], target: Sequence[int], new: Sequence[int]) -> list[int]:
    """What `target` is to the shape `old`, for the shape `new`."""
    fits(len(old) == len(new) and prod(old) == prod(target) > 0)
    sizes: list[int] = []
    for axes, parts in _runs(g, old, target):
        total = prod(new[axis] for axis in axes)
        if total != prod(parts):
            open = g.pick(i for i, n in enumerate(parts) if total * n % prod(parts) == 0)
            parts[open] = total * parts[open] // prod(parts)
        sizes += parts
    return sizes


def _runs(g: Maker, old: Sequence[int], target: Sequence[int]) -> Iterator[tuple[range, list[int]]]:
    """The shortest runs of axes that hold the same elements. A size of 1 may join either side."""
    i = j = 0
    while i < len(old) or j < len(target):
        start, first = i, j
        i, j = min(i + 1, len(old)), min(j + 1, len(target))
        while (left := prod(old[start:i])) != (right := prod(target[first:j])):
            i, j = (i + 1, j) if left < right else (i, j + 1)
        spare = len(old) - i - (len(target) - j)
        if spare > 0 and old[i] == 1 and g.chance(0.5):
            i += 1
        elif spare < 0 and target[j] == 1 and g.chance(0.5):
            j += 1
        yield range(start, i), list(target[first:j])
