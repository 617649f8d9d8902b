"""What every op must have. Each function of the examples runs in onnxruntime, through export."""

import importlib
import inspect
import pkgutil

import numpy as np
import onnx
import pytest
from xdsl.dialects.builtin import IntegerAttr

import ge_mlir
from ge_mlir import formats
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.dialects.ge.types import spec_of_type, type_of_spec
from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.formats.onnx.table import RULES
from ge_mlir.tensors.shapes import Spec, unknown_shape

from helpers import oracle
from helpers.op_cases import EXAMPLES, FIRST_OPSET, seeded_inputs
from tools.generate import op_reference

# Lower-case ops belong to the compiler's stages, and have their examples with its tests.
GRAPH_OPS = [op for op in ge.GE.operations if not op.name.islower()]
WITHOUT_EXPORT_RULE = {ge.Const: "an initializer", ge.Constant: "an initializer"}
RANDOM = {op.name.removeprefix("ge.") for op in GRAPH_OPS if issubclass(op, ge.Random)}
WITHOUT_REFERENCE = {"Opaque", *RANDOM}


def exported(text, opset):
    module = ge_mlir.parse(text)
    module.attributes["onnx.opset"] = IntegerAttr(opset, 64)
    return module, formats.to_onnx(module)


def test_every_op_of_every_module_is_in_the_dialect():
    for found in pkgutil.iter_modules(ge.__path__, f"{ge.__name__}."):
        for member in vars(importlib.import_module(found.name)).values():
            if isinstance(member, type) and str(vars(member).get("name")).startswith("ge."):
                assert member in (*ge.GE.operations, *ge.GE.attributes)


def test_type_checkers_see_every_family():
    source = inspect.getsource(ge)
    for module in {op.__module__ for op in GRAPH_OPS}:
        assert f"from {module} import *" in source, "add this line to ge/__init__.py"


def test_the_reference_page_is_current():
    assert op_reference.REFERENCE.read_text("utf-8") == op_reference.reference()


@pytest.mark.parametrize("op", GRAPH_OPS, ids=lambda op: op.name)
def test_has_a_description_an_example_and_a_mapping(op):
    name = op.name.removeprefix("ge.")
    assert vars(op)["__doc__"]
    assert getattr(ge, name) is op and name in ge.__all__
    assert any(type(found) is op for found in ge_mlir.parse(EXAMPLES[name]).walk())
    assert (RULES.exporter(op) is None) == (op in WITHOUT_EXPORT_RULE)


@pytest.mark.parametrize("name", EXAMPLES)
def test_both_forms_read_back(name):
    module = ge_mlir.parse(EXAMPLES[name])
    for generic in (False, True):
        assert ge_mlir.parse(print_mlir(module, generic=generic)).is_structurally_equivalent(module)


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - WITHOUT_REFERENCE))
def test_agrees_with_onnxruntime_and_imports_again(name):
    module, model = exported(EXAMPLES[name], FIRST_OPSET.get(name, 21))
    onnx.checker.check_model(model, full_check=True)
    session, again = oracle.session(model), formats.read_model(model)
    for seed in range(4):
        inputs = seeded_inputs(module, seed)
        expected, found = session.run(None, inputs), ge_mlir.evaluate(module, inputs)
        oracle.assert_agree(found, expected, 1e-5)
        oracle.assert_agree(ge_mlir.evaluate(again, inputs), expected, 1e-5)
        for array, type in zip(found, entry_function(module).function_type.outputs, strict=True):
            assert Spec.of_array(array).agrees_with(spec_of_type(type))
    assert len(formats.to_onnx(again).graph.node) <= len(model.graph.node)


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - WITHOUT_REFERENCE))
def test_other_opsets_are_right_or_refused(name):
    for opset in (9, 11, 13, 18, 24):
        try:
            module, model = exported(EXAMPLES[name], opset)
        except ge_mlir.GeError as error:
            assert "or later for" in str(error)
            continue
        onnx.checker.check_model(model)
        inputs = seeded_inputs(module, 0)
        oracle.assert_agree(ge_mlir.evaluate(module, inputs), oracle.run(model, inputs), 1e-5)


@pytest.mark.parametrize("keeps_rank", [True, False])
@pytest.mark.parametrize("name", EXAMPLES)
def test_shape_rules_take_unknown_sizes(name, keeps_rank):
    module = ge_mlir.parse(EXAMPLES[name])
    function = entry_function(module)
    for argument in function.args:
        spec = spec_of_type(argument.type)
        shape = unknown_shape(spec.rank) if keeps_rank else None
        set_type(argument, type_of_spec(spec.with_shape(shape)))
    function.update_function_type()
    assert ge_mlir.verify(module) is None


@pytest.mark.parametrize("name", sorted(RANDOM))
def test_random_ops_have_the_distribution_of_onnxruntimes(name):
    module, model = exported(EXAMPLES[name], 21)
    inputs = seeded_inputs(module, 0)
    with pytest.raises(ge_mlir.GeError, match="has no one right result"):
        ge_mlir.evaluate(module, inputs)
    (ours,) = ge_mlir.evaluate(formats.read_model(model), inputs, random=True)
    (theirs,) = oracle.run(model, inputs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    # More than ten standard errors of 10,000 draws.
    quartiles = [np.quantile(draws, [0.25, 0.5, 0.75]) for draws in (ours, theirs)]
    np.testing.assert_allclose(*quartiles, rtol=0, atol=0.25 * theirs.std())
