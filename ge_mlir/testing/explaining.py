"""Shrinking a graph that shows a fault, and finding what sets it apart from those that do not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ge_mlir.analysis.rounding import is_float
from ge_mlir.dialects.ge.fields import REQUIRED
from ge_mlir.tensors.dtypes import DType
from ge_mlir.testing.building import Builder, Drawer, Taste
from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.maker import Unfit, fits
from ge_mlir.testing.mutations import data_leaves, resize, retype
from ge_mlir.testing.sketch import Result, Sketch
from ge_mlir.testing.traits import Plainness, Traits

_MOST_CONDITIONS = 2
_EXCEPTIONS = 0.04
"""The share of faulty graphs that may lack a condition, since they may have another fault."""
_LEAST_GAIN = 0.5
"""A condition must rule out this share of the graphs on which the pass is right."""


def plainer(taste: Taste, case: Case) -> Iterator[Case]:
    """Cases that differ in one way from this one, each nearer to the plainest graph."""
    for edit in _edits(Sketch.of_case(case)):
        with suppress(Unfit):
            sketch, rng = Sketch.of_case(case), np.random.default_rng(0)
            edit(Drawer(rng, taste), sketch)
            yield Builder(rng, taste, sketch).build(is_exact=True)


def _edits(sketch: Sketch) -> Iterator[Any]:
    """Each edit finds its part by position, since it is given a new sketch of the same case."""
    leaves = [array for _, array in data_leaves(sketch)]
    for index, node in enumerate(sketch.nodes):
        yield from (partial(_bypass, index, port) for port in range(len(node.sources)))
        fields = node.cls.prototype.attrs
        for name in () if node.is_fixed else node.attributes:
            if fields[name].default not in (REQUIRED, node.attributes[name]):
                yield partial(_to_default, index, name)
    for dtype in dict.fromkeys(DType.from_numpy(x.dtype) for x in leaves):
        if dtype not in (DType.F32, DType.BOOL):
            yield lambda _, sketch, dtype=dtype: retype(sketch, dtype, DType.F32)
    hidden = [
        (i, a) for i, (x, _) in enumerate(data_leaves(sketch)) for a, h in enumerate(x.dynamic) if h
    ]
    yield from (
        partial(_reveal, places) for places in filter(None, [hidden, *([p] for p in hidden)])
    )
    for rank in sorted({x.ndim for x in leaves} - {0}, reverse=True):
        chosen = [index for index, x in enumerate(leaves) if x.ndim == rank]
        yield from (partial(_drop_axis, chosen, kept) for kept in (0, -1, 1))
    yield from (partial(_drop_axis, [index], 0) for index, x in enumerate(leaves) if x.ndim)
    for size in sorted({n for x in leaves for n in x.shape if n > 2}, reverse=True):
        for smaller in dict.fromkeys(n for n in (2, 3, 4, size // 2) if 1 < n < size):
            yield from (partial(resize, sizes={size: smaller}, crops=end) for end in (1, -1, 0))
    yield from (partial(_round, index) for index, x in enumerate(leaves) if is_float(x))


def _bypass(index: int, port: int, _: Drawer, sketch: Sketch) -> None:
    node = sketch.nodes.pop(index)
    fits(sketch.nodes)
    sketch.replace(Result(node), node.sources[port])


def _to_default(index: int, name: str, _: Drawer, sketch: Sketch) -> None:
    del sketch.nodes[index].attributes[name]


def _reveal(places: Sequence[tuple[int, int]], _: Drawer, sketch: Sketch) -> None:
    for index, (leaf, _array) in enumerate(data_leaves(sketch)):
        leaf.dynamic = tuple(h and (index, a) not in places for a, h in enumerate(leaf.dynamic))


def _drop_axis(chosen: Sequence[int], kept: int, _: Drawer, sketch: Sketch) -> None:
    for leaf, array in (data_leaves(sketch)[index] for index in chosen):
        fits(array.size)
        leaf.array = np.asarray(array[kept % len(array)])


def _round(index: int, _: Drawer, sketch: Sketch) -> None:
    leaf, array = data_leaves(sketch)[index]
    wide = array.astype(np.float64)
    leaf.array = np.asarray(np.ceil(abs(wide)) * np.sign(wide)).astype(array.dtype)
    fits(leaf.array.tobytes() != array.tobytes())


class Condition(NamedTuple):
    trait: str
    is_present: bool
    plainness: Plainness

    def holds(self, traits: Traits) -> bool:
        return (self.trait in traits) == self.is_present

    def __str__(self) -> str:
        return self.trait if self.is_present else self.trait.replace(" is ", " is not ", 1)


def conditions(
    traits: Traits, right: Sequence[Traits], near: Sequence[Traits], far: Sequence[Traits]
) -> list[Condition]:
    """What the fault needs, of the graph with these traits.

    The pass is wrong on the graphs `near` that one, and on those `far`, perhaps for other reasons.
    """
    candidates = [Condition(t, True, p) for t, p in traits.items() if p is not Plainness.EXACT]
    usual = Counter(t for each in right for t, p in each.items() if p is Plainness.EXACT)
    absent = (t for t, count in usual.items() if t not in traits and count > len(right) / 2)
    candidates += [
        Condition(trait, False, Plainness.CONSTANT)
        for trait in absent
        if f"{trait.partition(' is ')[0]} is not a constant" not in traits
    ]
    return _needed(candidates, right, [*near, *far]) or _needed(candidates, right, near)


def _needed(
    candidates: Sequence[Condition], right: Sequence[Traits], faulty: Sequence[Traits]
) -> list[Condition]:
    def share_without(condition: Condition, graphs: Sequence[Traits]) -> float:
        return sum(not condition.holds(each) for each in graphs) / max(len(graphs), 1)

    needed = [
        each
        for each in candidates
        if share_without(each, faulty) <= _EXCEPTIONS * (each.plainness < Plainness.WIRING)
    ]
    chosen: list[Condition] = []
    left = list(right)
    while len(chosen) < _MOST_CONDITIONS and len(left) > _EXCEPTIONS * 4 * len(right) + 2:
        gains = {each: share_without(each, left) for each in needed}
        if (best := max(gains.values(), default=0)) < _LEAST_GAIN:
            break
        rivals = (each for each, gain in gains.items() if gain >= 0.8 * best)
        chosen.append(min(rivals, key=lambda each: (each.plainness, -gains[each], each.trait)))
        left = [each for each in left if chosen[-1].holds(each)]
    return chosen
