"""What is refused because ONNX's checker would refuse it, or because of its opset."""

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir.cli import opt

from helpers import oracle
from helpers.commands import caller
from helpers.onnx_models import parse

T = "tensor<2xf32>"


def function(op, result=T, attributes=""):
    return f"""module attributes {{{attributes}}} {{ func.func @main(%x: {T}) -> {result} {{
      %y = {op} : ({T}) -> {result}
      func.return %y : {result}
    }} }}"""


def opaque(type, more=""):
    return f'ge.Opaque(%x) {{type = "{type}", domain = ""{more}}}'


@pytest.mark.parametrize("output", ["out.onnx", "out.onnxtxt"])
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (function("ge.Relu(%x)", attributes="onnx.opset = 12").replace("f32", "bf16"), "on bf16"),
        (
            function("ge.Relu(%x)", attributes="onnx.opset = 6"),
            "an opset version from 7 to 29, found 6",
        ),
        (function(opaque("Nothing")), "No Op registered for Nothing"),
        (function(opaque("Mish", ", attrs = {alpha = 1}")), "Unrecognized attribute: alpha"),
        (function(opaque("Mish"), "tensor<3xf32>"), "differ in dimension 0: (2) vs (3)"),
        (function(opaque("Mish"), "tensor<*xf32>"), "every input and output to have a known rank"),
    ],
    ids=["type", "opset", "op", "attribute", "shape", "rank"],
)
def test_an_invalid_export_fails_and_keeps_the_old_file(text, reason, output, tmp_path, capsys):
    (source := tmp_path / "m.mlir").write_text(text)
    (tmp_path / output).write_text("precious")
    for flags in (["-o", tmp_path / output], ["--check-target=onnx"]):
        status, _, errors = caller(capsys, opt)(source, *flags)
        assert status == 1 and errors.startswith(str(source)) and reason in errors
    assert (tmp_path / output).read_text() == "precious"


def test_what_onnxruntime_takes_from_a_file_leaves_as_it_came(tmp_path):
    text = "g (float[2] x) => (float[] y) { y = SimplifiedLayerNormalization(x, x) }"
    model, inputs = parse(text), {"x": np.float32([1, 2])}
    with pytest.raises(onnx.checker.ValidationError):
        onnx.checker.check_model(model)
    ge_mlir.save(ge_mlir.load(model), exported := tmp_path / "m.onnx")
    oracle.assert_agree(oracle.run(exported, inputs), oracle.run(model, inputs))


def test_a_bad_node_from_a_file_is_not_written_again(tmp_path):
    model = parse("g (float[2,2] x) => (float y) { y = Det<alpha = 1>(x) }")
    with pytest.raises(ge_mlir.GeError, match="Unrecognized attribute: alpha"):
        ge_mlir.save(ge_mlir.load(model), tmp_path / "m.onnx")


@pytest.mark.parametrize("domain", ["", "ai.onnx"])
@pytest.mark.parametrize("opset", [1, 6, 30])
def test_an_opset_outside_the_range(opset, domain):
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }", opset)
    model.opset_import[0].domain = domain
    with pytest.raises(
        ge_mlir.GeError, match=f"expected an opset version from 7 to 29, found {opset}"
    ):
        ge_mlir.load(model)
