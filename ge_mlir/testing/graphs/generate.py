"""A random graph around one op."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ge_mlir.dialects import ge
from ge_mlir.driver.numerics.changes import ancestors
from ge_mlir.testing.graphs import decoding, quantized  # noqa: F401 (they add recipes and motifs)
from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.maker import Maker, Tensor, Unfit
from ge_mlir.testing.graphs.motifs import MOTIFS
from ge_mlir.testing.graphs.recipes import apply, recipe_of

OPS: list[Any] = sorted(filter(recipe_of, ge.GE.operations), key=lambda cls: cls.name)
OPSETS = (9, 11, 13, 13, 17, 17, 18, 19, 21, 21, 21, 23, 24, 24, 26, 26)


def graph_around(g: Maker, heart: type | None) -> Case:
    """The op, with up to two random ops or motifs on each side of it."""
    before, after = g.pick([0, 0, 1, 1, 2]), g.pick([0, 0, 1, 1, 2])
    steps = [_grow(g, cls) for cls in [None] * before + [heart] + [None] * after]
    results = [x for step in steps for x in step if g.chance(0.6 if step is steps[-1] else 0.1)]
    for step in (steps[-1], steps[before]):
        if step and step[0].value not in ancestors(x.value for x in results):
            results.append(step[0])
    return g.case(results or [g.some()], g.pick(OPSETS))


def _grow(g: Maker, cls: type | None) -> list[Tensor]:
    is_motif = cls is None and g.chance(0.4)
    for _ in range(30):
        pool = list(g.pool)
        with suppress(Unfit):
            results = g.pick(MOTIFS)(g) if is_motif else apply(g, cls or g.pick(OPS))
            g.pool += results[::-1]
            return results
        g.pool = pool
    return []
