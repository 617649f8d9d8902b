"""Each model in test/data/traps keeps its result through `ge-opt --optimize`."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from ge_mlir.cli.opt import main

from helpers import oracle

TRAPS = Path(__file__).parents[1] / "data/traps"
SIZES = {"N": 3, "M": 5}


def optimized(name, folder):
    source, target = TRAPS / f"{name}.onnxtxt", folder / "out.onnx"
    assert main([str(source), "--optimize", "--verify-numerics", "-o", str(target)]) == 0
    return onnx.parser.parse_model(source.read_text()), onnx.load(target)


def seeded_feed(model, seed):
    rng = np.random.default_rng(seed)
    defaults = {tensor.name for tensor in model.graph.initializer}
    feed = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [SIZES.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if value.name in defaults:
            continue
        if dtype.kind == "f":
            feed[value.name] = rng.standard_normal(shape).astype(dtype)
        elif dtype.kind == "b":
            feed[value.name] = np.full(shape, seed % 2, dtype)
        else:
            feed[value.name] = rng.choice([-5, -3, -2, 2, 3, 5], shape).astype(dtype)
    return feed


def assert_same_results(before, after, feed):
    for found, expected in zip(oracle.run(after, feed), oracle.run(before, feed), strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", sorted(path.stem for path in TRAPS.glob("*.onnxtxt")))
def test_trap_keeps_its_result(name, tmp_path):
    before, after = optimized(name, tmp_path)
    onnx.checker.check_model(after)
    assert list(after.graph.input) == list(before.graph.input)
    assert [y.name for y in after.graph.output] == [y.name for y in before.graph.output]
    assert list(after.opset_import) == list(before.opset_import)
    for seed in range(2):
        assert_same_results(before, after, seeded_feed(before, seed))


def test_folding_does_not_bloat_the_file(tmp_path):
    before, _ = optimized("fold-bloats-model", tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 2 * before.ByteSize()


def test_metadata_stays(tmp_path):
    before, after = optimized("metadata-lost", tmp_path)
    for field in ("doc_string", "domain", "model_version", "metadata_props"):
        assert getattr(after, field) == getattr(before, field)


def test_an_overridable_initializer_can_still_be_fed(tmp_path):
    before, after = optimized("initializer-is-also-input", tmp_path)
    assert_same_results(before, after, seeded_feed(before, 0) | {"gain": np.float32([-4, 0, 9])})


@pytest.mark.parametrize("sizes", [(3, 5), (5, 3), (2, 2), (1, 7)])
def test_symbolic_sizes_stay_symbolic(sizes, tmp_path):
    before, after = optimized("fold-symbolic-dim", tmp_path)
    assert list(after.graph.output) == list(before.graph.output)
    x = np.random.default_rng(0).standard_normal((*sizes, 2), np.float32)
    assert_same_results(before, after, {"x": x})
