import onnx
import pytest
from onnx import parser
from xdsl.dialects.builtin import StringAttr

import ge_mlir
from ge_mlir.cli.opt import main
from ge_mlir.formats.onnx.notes import NODE_NOTES

from helpers.onnx_models import parse


def noted_model():
    model = parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (float[2] x) => (float[2] y) {
            two = Constant<value = float {2}>()
            [first] a = Softmax(x)
            [second] b = Softmax(x)
            [sum] c = Add(a, b)
            y = Mul(c, two)
        }""")
    for node in model.graph.node:
        node.doc_string = f"größe {node.name}"
        node.metadata_props.add(key="scope", value=node.op_type)
    return model


def test_nodes_keep_their_notes_and_are_merged_despite_them(tmp_path):
    module = ge_mlir.load(noted_model())
    ge_mlir.optimize(module)
    ge_mlir.save(module, tmp_path / "m.mlir")
    nodes = ge_mlir.to_onnx(ge_mlir.load(tmp_path / "m.mlir")).graph.node
    assert [node.doc_string for node in nodes] == ["größe first", "größe sum", "größe "]
    assert [node.metadata_props[0].value for node in nodes] == ["Softmax", "Add", "Mul"]


def test_damaged_notes_are_an_error():
    module = ge_mlir.load(noted_model())
    module.attributes[NODE_NOTES] = StringAttr("abcd")
    with pytest.raises(ge_mlir.GeError, match="found it damaged"):
        ge_mlir.to_onnx(module)


def test_the_table_counts_the_nodes_of_the_files(tmp_path, capsys):
    path = str(tmp_path / "m.onnx")
    onnx.save(noted_model(), path)
    assert main(["--optimize", path, "-o", path]) == 0
    rows = [line.split() for line in capsys.readouterr().err.splitlines()]
    assert ["Softmax", "2", "1"] in rows
    assert ["total", "ops", "5", "3"] in rows


def test_the_terms_of_a_sum_are_declared_alike_if_the_file_did_so():
    text = """g (float[n, 6] x) => (float[n, 6] y) DECLARED {
        s = Shape(x) f = Flatten<axis = 0>(x) r = Reshape(f, s) y = Add(r, x) }"""
    plain, declaring = (
        ge_mlir.to_onnx(ge_mlir.load(parse(text.replace("DECLARED", each))))
        for each in ("<float[other, 6] r>", "<float[n, 6] r>")
    )
    onnx.checker.check_model(declaring, full_check=True)
    shapes = {
        info.name: [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim]
        for info in declaring.graph.value_info
    }
    assert shapes == {"r": ["n", 6]}
    assert not plain.graph.value_info
