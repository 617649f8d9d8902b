"""Random graphs give the same results in onnxruntime before and after optimisation."""

import numpy as np
import onnx
import pytest

import ge_mlir

from helpers import oracle
from helpers.random_graphs import GraphMaker


def runnable_feeds(model, shape, seed):
    """Inputs and expected outputs: at the sizes that the graph was built for, and at others."""
    rng, session = np.random.default_rng(seed), oracle.session(model)
    dims = model.graph.input[0].type.tensor_type.shape.dim
    others = [
        tuple(n + extra * (dim.dim_param in names) for n, dim in zip(shape, dims, strict=True))
        for extra, names in ((3, ["d0"]), (1, ["d0", "d1", "d2", "d3"]))
    ]
    for sizes in dict.fromkeys([shape, *others]):
        feed = {"x": rng.standard_normal(sizes, np.float32)}
        try:
            yield feed, session.run(None, feed)
        except Exception:
            if sizes == shape:
                raise


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * max(1, abs(theirs).max(initial=0)))


@pytest.mark.parametrize("seed", range(200))
def test_results_stay_and_nodes_do_not_grow(seed):
    maker = GraphMaker(seed)
    model = maker.model()
    module = ge_mlir.load(model)
    ge_mlir.optimize(module)
    optimized = ge_mlir.to_onnx(module)
    onnx.checker.check_model(optimized)
    assert len(optimized.graph.node) <= len(model.graph.node)
    for feed, expected in runnable_feeds(model, maker.input.shape, seed):
        assert_close(oracle.run(optimized, feed), expected)

    text = ge_mlir.to_mlir(module)
    ge_mlir.optimize(module)
    assert ge_mlir.to_mlir(module) == text


@pytest.mark.parametrize("seed", range(200, 300))
def test_results_stay_for_the_compiler(seed):
    maker = GraphMaker(seed)
    model = maker.model()
    module = ge_mlir.load(model)
    ge_mlir.optimize(module, goal="compile")
    ge_mlir.run_passes(module, "hoist-before-concat")
    for feed, expected in runnable_feeds(model, maker.input.shape, seed):
        assert_close(ge_mlir.evaluate(module, feed), expected)
