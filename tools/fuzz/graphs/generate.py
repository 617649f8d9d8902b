"""The graph of each seed."""

import numpy as np

import ge_mlir
from ge_mlir.tensors.dtypes import DType
from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.generate import OPS, graph_around
from ge_mlir.testing.graphs.maker import Maker
from ge_mlir.testing.graphs.undefined import is_sound

from helpers.random_graphs import GraphMaker


def generate(seed):
    """Each op in turn is the heart of a graph; every twentieth graph starts as ONNX."""
    g = Maker(np.random.default_rng(seed))
    if seed % 20 == 19:
        maker = GraphMaker(seed)
        module, shape = ge_mlir.load(maker.model(length=g.number(2, 5))), maker.input.shape
        case = Case(module, [g.values(shape, DType.F32)])
        return case if is_sound(case) else Case(module, [g.values(shape, DType.F32, is_plain=True)])
    return graph_around(g, OPS[(seed - seed // 20) % len(OPS)])
