"""Optimising ONNX models from Python and from the command line."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest

import ge_mlir

from helpers import oracle
from helpers.random_graphs import GraphMaker
from tools.models import make as make_models

NORM_THEN_GELU = """
<ir_version: 10, opset_import: ["" : %d]>
block (float[N,S,4] x) => (float[N,S,2,2] y)
<int64[1] last = {-1}, float two = {2}, float eps = {1e-5}, float[4] gain = {1, -2, 3, 0.5},
 float root = {1.4142135}, float one = {1}, float half = {0.5}, int64[2] heads = {2, 2}>
{
  squares = Pow(x, two)
  mean = ReduceMean(squares, last)
  safe = Add(mean, eps)
  size = Sqrt(safe)
  unit = Div(x, size)
  normed = Mul(unit, gain)
  a = Div(normed, root)
  b = Erf(a)
  c = Add(b, one)
  d = Mul(normed, c)
  gelu = Mul(d, half)
  outer = Shape<end = 2>(gelu)
  shape = Concat<axis = 0>(outer, heads)
  y = Reshape(gelu, shape)
}
"""


@pytest.mark.parametrize(
    ("opset", "fused", "nodes"),
    [(18, set(), 12), (20, {"Gelu"}, 8), (23, {"Gelu", "RMSNormalization"}, 3)],
)
def test_formulas_are_fused_where_the_opset_has_the_op(opset, fused, nodes):
    model = onnx.parser.parse_model(NORM_THEN_GELU % opset)
    module = ge_mlir.load(model)
    report = ge_mlir.optimize(module, verify_numerics=True)
    assert report.checked == ["output 'y'"]
    optimized = ge_mlir.to_onnx(module)
    types = Counter(node.op_type for node in optimized.graph.node)
    assert (types.keys() & {"Gelu", "RMSNormalization"}, types.total()) == (fused, nodes)
    for sizes in ((3, 5, 4), (1, 1, 4), (0, 2, 4)):
        feed = {"x": np.random.default_rng(0).standard_normal(sizes, np.float32)}
        oracle.assert_agree(oracle.run(optimized, feed), oracle.run(model, feed))


def test_any_pass_can_be_switched_off():
    module = ge_mlir.load(onnx.parser.parse_model(NORM_THEN_GELU % 23))
    ge_mlir.optimize(module, disable=["recognize-gelu"])
    assert "ge.Erf" in ge_mlir.to_mlir(module)
    with pytest.raises(ge_mlir.GeError, match="cannot disable 'nothing'"):
        ge_mlir.optimize(module, disable="nothing")


def test_a_model_must_be_loaded_first():
    with pytest.raises(ge_mlir.GeError, match=r"expected a module from ge_mlir\.load, found str"):
        ge_mlir.optimize("model.onnx")


def test_output_is_the_same_in_every_process(tmp_path):
    onnx.save(GraphMaker(7).model(), tmp_path / "in.onnx")
    outputs = set()
    for seed in "12":
        command = [
            sys.executable,
            "-m",
            "ge_mlir.cli.opt",
            "in.onnx",
            "--optimize",
            "-o",
            "out.onnx",
        ]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
        outputs.add((tmp_path / "out.onnx").read_bytes())
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("name", "nodes"), [("densenet121", 367), ("inception_v2", 164), ("shufflenet", 154)]
)
def test_real_networks(name, nodes, tmp_path):
    source, target = tmp_path / "in.onnx", tmp_path / "out.onnx"
    make_models.randomise_light(name, source)
    module = ge_mlir.load(source)
    ge_mlir.optimize(module)
    ge_mlir.save(module, target)
    graph = onnx.load(target, load_external_data=False).graph
    assert len(graph.node) <= nodes
    feed = {graph.input[0].name: np.random.default_rng(0).random((1, 3, 224, 224), np.float32)}
    oracle.assert_agree(oracle.run(target, feed), oracle.run(source, feed))
