"""Other values for the integers that shape a computation: axes, permutations and shapes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.support.lazy import Array
from ge_mlir.testing.building import Drawer
from ge_mlir.testing.graphs.maker import fits
from ge_mlir.testing.reshaping import merged, split
from ge_mlir.testing.sketch import Leaf, Node, Sketch, array_of


def other_integers(g: Drawer, sketch: Sketch, node: Node, old: Array) -> Array:
    """An array to try in the place of `old`, which is an attribute or an operand of the node."""
    operands = (array_of(s[i]) for port, s, i in node.operands() if not port.structural)
    shape = next((x.shape for x in operands if x is not None), ())
    own, way = old.ravel().tolist(), g.pick(["named", "related", "usual", "usual", "nudged"])
    if way == "named":
        lists = [each for each in g.taste.hints.integer_lists() if old.ndim]
        alike = [each for each in lists if len(each) == old.size]
        single = g.taste.hints.integers(-64, 64)
        if lists and g.chance(0.8):
            new = list(g.pick(alike if alike and g.chance(0.8) else lists))
        else:
            new = (
                _with_one(g, own, g.pick(single)) if g.chance(0.6) else [g.pick(single)] * old.size
            )
    elif way == "related":
        new = list(g.pick(_lists_in(sketch)))
        new = np.argsort(new).tolist() if _is_permutation(new) and g.chance(0.6) else new
    elif way == "nudged" and not (len(own) > 1 and _is_permutation(own)):
        index = g.number(0, len(own) - 1)
        step = g.pick([1, 1, -1, len(shape) * (1 if own[index] < 0 else -1)])
        new = [n + step * (place == index) for place, n in enumerate(own)]
    elif issubclass(node.cls, ge.Reshape | ge.Expand) and old.ndim:
        new = _other_shape(g, sketch, shape, own)
    else:
        new = _other_axes(g, len(shape), own)
    array = np.array(new, np.int64)
    return array.reshape(old.shape) if array.size == old.size else array


def _with_one(g: Drawer, numbers: Sequence[int], number: int) -> list[int]:
    index = g.number(0, len(numbers) - 1)
    return [number if place == index else n for place, n in enumerate(numbers)]


def _is_permutation(numbers: Sequence[int]) -> bool:
    return sorted(numbers) == [*range(len(numbers))]


def _lists_in(sketch: Sketch) -> list[Sequence[int]]:
    """The other axes, permutations and shapes of the graph."""
    found: list[Sequence[int]] = []
    for node in sketch.nodes:
        for port, sources, index in node.operands():
            source = sources[index]
            if port.structural and isinstance(source, Leaf) and source.array is not None:
                found.append(source.array.astype(np.int64).ravel().tolist())
        for value in node.attributes.values():
            items = value if isinstance(value, tuple) else (value,)
            found += [items] * all(type(item) is int for item in items)
    return found


def _other_axes(g: Drawer, rank: int, own: Sequence[int]) -> list[int]:
    axes = [*range(rank)]
    if len(own) > 1 and _is_permutation(own):
        first, second = g.numbers(2, 0, rank - 1)
        swapped = [second if n == first else first if n == second else n for n in axes]
        last_two, shuffled = [*axes[:-2], *axes[:-3:-1]], g.rng.permutation(rank).tolist()
        nearby = [own[n] for n in swapped] if len(own) == rank else swapped
        return g.pick([last_two, last_two, swapped, shuffled, nearby, nearby, axes, axes[::-1]])
    choices = [[-1], axes[-1:], [0], [1], [g.axis(rank)]]
    if g.chance(0.3):
        choices = [
            axes,
            axes[1:],
            axes[2:],
            axes[-2:],
            g.axes(rank),
            [0] * len(own),
            [1] * len(own),
        ]
    return g.pick(choices)


def _other_shape(g: Drawer, sketch: Sketch, shape: Sequence[int], own: Sequence[int]) -> list[int]:
    """The operand's shape with an axis split or two merged, or that of another value."""
    sizes = list(shape)
    match g.pick(["split", "merged", "other", "open", "same"]):
        case "split":
            sizes = split(g, shape)
        case "merged":
            sizes = merged(g, shape)
        case "other":
            arrays = (array_of(x) for node in sketch.nodes for x in node.sources)
            sizes = list(g.pick(x.shape for x in arrays if x is not None and x.size == prod(shape)))
        case "open":
            fits(own)
            sizes = _with_one(g, own, g.pick([-1, 0]))
    return sizes
