"""docs/reference/support.md is current and true. The ticks that run here are read from it.

Those of the features run as the page is made, and those of torch with the importer's own tests.
"""

from contextlib import suppress
from functools import cache

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as ort
from xdsl.dialects.builtin import IntegerAttr

import ge_mlir
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.signature import entry_function, input_specs
from ge_mlir.formats.onnx.proto import nested_nodes
from ge_mlir.tensors.dtypes import DType

from helpers import decoders, op_cases, oracle, quantized_nets, rare_ops
from helpers.target_features import runnable
from tools.generate import support_table as table

TICKS = table.ticks()
TOLERANCES = {DType.F16: 1e-2, DType.BF16: 5e-2}
LACKS = (ort.NotImplemented, ort.InvalidGraph, ort.Fail, ort.InvalidArgument, ort.RuntimeException)


def is_random(name):
    return issubclass(op_cases.OPS[name], ge.Random)


@cache
def sample(name, dtype):
    """Inputs, and NumPy's results. Integers are positive where others would be refused."""
    module, rng = op_cases.cases(name)[dtype], np.random.default_rng(0)
    for least in (-1, 1):
        inputs = [
            np.asarray(
                rng.normal(0, 2, spec.shape)
                if spec.dtype.is_float
                else rng.integers(least if spec.dtype.holds(-1) else max(least, 0), 4, spec.shape)
            ).astype(spec.dtype.numpy)
            for spec in input_specs(entry_function(module))
        ]
        try:
            return inputs, ge_mlir.evaluate(module, inputs, random=True)
        except ge_mlir.GeError:
            if least > 0:
                raise


def assert_agree(found, name, dtype):
    expected = sample(name, dtype)[1]
    if is_random(name):  # their distributions have a test of their own
        assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
        return
    try:
        oracle.assert_agree(found, expected, TOLERANCES.get(dtype, 1e-5))
    except AssertionError as error:
        error.add_note(f"for {name} on {dtype}")
        raise


def compared(name, dtype):
    """onnxruntime's results for the sample, in this type or, if it lacks that, in a wider one.

    Where it lacks those too, ONNX's own reference is asked, at the opset that has signed shifts.
    """
    case, (inputs, expected) = op_cases.cases(name)[dtype], sample(name, dtype)
    wider = [DType.F32] if dtype.is_float else [DType.I64, DType.F32]
    for each in [dtype] * (dtype is not DType.BF16) + wider:
        with suppress(ge_mlir.GeError, *LACKS):
            if module := op_cases.retyped_case(case, name, each):
                session = oracle.session(ge_mlir.to_onnx(module))
                specs = input_specs(entry_function(module))
                ports = zip(session.get_inputs(), inputs, specs, strict=True)
                found = session.run(None, {p.name: x.astype(s.dtype.numpy) for p, x, s in ports})
                pairs = zip(found, expected, strict=True)
                return found if each is dtype else [x.astype(like.dtype) for x, like in pairs]
    (module := case.clone()).attributes["onnx.opset"] = IntegerAttr(28, 64)
    reference = ReferenceEvaluator(ge_mlir.to_onnx(module))
    return reference.run(None, dict(zip(reference.input_names, inputs, strict=True)))


def test_the_page_is_current():
    assert table.PAGE.read_text("utf-8") == table.page(), "run make generate"


@pytest.mark.parametrize("name", op_cases.OPS)
def test_numpy_and_onnx(name):
    for dtype, case in op_cases.cases(name).items():
        assert dtype in TICKS[name]["NumPy"]
        assert_agree(compared(name, dtype), name, dtype)
        if dtype in TICKS[name]["ONNX export"]:
            onnx.checker.check_model(model := ge_mlir.to_onnx(case), full_check=True)
            found = ge_mlir.evaluate(ge_mlir.load(model), sample(name, dtype)[0], random=True)
            assert_agree(found, name, dtype)
        else:
            with pytest.raises((ge_mlir.GeError, onnx.shape_inference.InferenceError)):
                onnx.checker.check_model(ge_mlir.to_onnx(case), full_check=True)


@pytest.mark.parametrize("model", op_cases.onnx_cases(), ids=lambda m: m.graph.node[-1].op_type)
def test_onnx_ops_that_are_only_read(model):
    x = np.random.default_rng(0).standard_normal((2, 3), np.float32)
    is_too_new = model.graph.node[-1].op_type == "Expm1"
    expected = [abs(x)] if is_too_new else oracle.run(model, {"x": x})
    oracle.assert_agree(ge_mlir.evaluate(ge_mlir.load(model), [x]), expected, 1e-6)


def test_every_import_rule_has_a_case():
    models = op_cases.onnx_cases() + [
        ge_mlir.to_onnx(case)
        for name in op_cases.OPS
        for dtype, case in op_cases.cases(name).items()
        if dtype in TICKS[name]["ONNX export"]
    ]
    models += [quantized_nets.draw(name, seed)[1] for name, seed in quantized_nets.covering_cases()]
    models += [*decoders.covering_models(), *rare_ops.models()]
    nodes = (node for model in models for node in nested_nodes(model.graph.node))
    types = {f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes}
    assert table.read_types() - types == set()


@pytest.mark.parametrize("column", table.TARGETS)
@pytest.mark.parametrize("name", op_cases.OPS)
def test_target(name, column):
    """One program has the ticked types, and must be native. Each other must fall back."""
    cases, options = op_cases.cases(name), runnable(table.TARGETS[column]) | {"cache": False}
    native = {dtype: case for dtype, case in cases.items() if dtype in TICKS[name][column]}
    for chosen in filter(None, (native, {d: cases[d] for d in cases if d not in native})):
        result = ge_mlir.compile(op_cases.side_by_side(chosen), **options)
        inputs = [x for dtype in chosen for x in sample(name, dtype)[0]]
        found = iter(result.require_program().run(inputs, threads=1))
        assert bool(result.fallbacks) == (chosen is not native)
        for dtype in chosen:
            assert_agree([next(found) for _ in sample(name, dtype)[1]], name, dtype)
