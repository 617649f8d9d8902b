"""The graph of each seed."""

from contextlib import suppress

import numpy as np

import ge_mlir
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType

from helpers.random_graphs import GraphMaker
from tools.fuzz.graphs import decoding, quantized  # noqa: F401
from tools.fuzz.graphs.case import Case, sources
from tools.fuzz.graphs.excuses import is_sound
from tools.fuzz.graphs.maker import Maker, Unfit
from tools.fuzz.graphs.motifs import MOTIFS
from tools.fuzz.graphs.recipes import apply, recipe_of

OPS = sorted(filter(recipe_of, ge.GE.operations), key=lambda cls: cls.name)
OPSETS = (9, 11, 13, 13, 17, 17, 18, 19, 21, 21, 21, 23, 24, 24, 26, 26)


def generate(seed):
    """Each op in turn is the heart of a graph; every twentieth graph starts as ONNX."""
    g = Maker(np.random.default_rng(seed))
    if seed % 20 == 19:
        maker = GraphMaker(seed)
        module, shape = ge_mlir.load(maker.model(length=g.number(2, 5))), maker.input.shape
        case = Case(module, [g.values(shape, DType.F32)])
        return case if is_sound(case) else Case(module, [g.values(shape, DType.F32, is_plain=True)])
    heart = OPS[(seed - seed // 20) % len(OPS)]
    before, after = g.pick([0, 0, 1, 1, 2]), g.pick([0, 0, 1, 1, 2])
    steps = [_grow(g, cls) for cls in [None] * before + [heart] + [None] * after]
    results = [x for step in steps for x in step if g.chance(0.6 if step is steps[-1] else 0.1)]
    for step in (steps[-1], steps[before]):
        if step and step[0].value not in sources([x.value for x in results]):
            results.append(step[0])
    return g.case(results or [g.some()], g.pick(OPSETS))


def _grow(g, cls):
    is_motif = cls is None and g.chance(0.4)
    for _ in range(30):
        pool = list(g.pool)
        with suppress(Unfit):
            results = g.pick(MOTIFS)(g) if is_motif else apply(g, cls or g.pick(OPS))
            g.pool += results[::-1]
            return results
        g.pool = pool
    return []
