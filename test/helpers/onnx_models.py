"""Small ONNX models for tests, and the checks that every one of them must pass."""

import numpy as np
import onnx

import ge_mlir
from ge_mlir import formats

from helpers import oracle
from tools.checks.onnx_node_tests import node_count


def parse(text, opset=18, ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(header + text)
    for node in (node for node in model.graph.node if not node.domain):
        node.ClearField("domain")  # set but empty, it would differ from an export's
    return model


def feeds(model, seed=0, **sizes):
    """Seeded inputs. Named dimensions get different sizes, and no integer is 0."""
    random, arrays = np.random.default_rng(seed), {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [
            sizes.setdefault(dim.dim_param, 3 + len(sizes)) if dim.dim_param else dim.dim_value
            for dim in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        choices = [False, True] if dtype.kind == "b" else [-3, -2, 2, 4]
        values = random.normal(size=shape) if dtype.kind == "f" else random.choice(choices, shape)
        arrays[value.name] = np.asarray(values, dtype)
    return arrays


def ops(module):
    return [op.name[3:] for op in module.walk() if op.name[:3] == "ge." and op.name != "ge.Const"]


def check(model, inputs=None, *, evaluates=True):
    """Import and export add no node and change no result; gives the module and the export."""
    module = formats.read_model(model)
    ge_mlir.verify(module)
    exported = formats.to_onnx(module)
    onnx.checker.check_model(exported)
    assert model.functions or node_count(exported.graph) <= node_count(model.graph)
    before, after = oracle.session(model), oracle.session(exported)
    for given in [inputs] if inputs else [feeds(model, seed) for seed in range(3)]:
        expected = before.run(None, given)
        oracle.assert_agree(after.run(None, given), expected)
        if evaluates:
            oracle.assert_agree(ge_mlir.evaluate(module, given, random=True), expected)
    return module, exported
