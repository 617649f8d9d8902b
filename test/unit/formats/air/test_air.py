"""Reading and writing AIR files and dumps, and what is said of bad ones."""

import struct
from pathlib import Path

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError, cann

from helpers import oracle
from helpers.air_files import AXIS, FLOAT, INT32, STRING, X, attr, desc, field, node, output, write
from helpers.ge_passes import arrays, node_types, onnx_model


def test_a_file_in_any_order():
    path = write(
        output("join:0"),
        node("join", "ConcatV2", ["y:0", "leaky:0", "axis:0", "x:-1"], attr("N", field(3, 2))),
        node(
            "leaky", "LeakyRelu", ["x:0"], attr("negative_slope", b"\x25" + struct.pack("<f", 0.5))
        ),
        node("y", "Data", [], attr("index", field(3, 1)), desc(34, FLOAT, 2, -1)),
        AXIS,
        X,
    )
    x, y = arrays((2, 2), (2, 3))
    (found,) = ge_mlir.evaluate(ge_mlir.load(path), [x, y])
    np.testing.assert_array_equal(found, np.concatenate([y, np.where(x < 0, x / 2, x)], 1))


def test_what_is_written_uses_the_numbers_of_the_file_format():
    text = "g (int32[3] x) => (int32[3] y) { [n] y = Neg(x) }"
    ge_mlir.save(ge_mlir.load(onnx_model(text)), "model.air")
    data = Path("model.air").read_bytes()
    assert field(1, "n") + field(2, "Neg") + field(5, "x:0") in data
    assert field(2, INT32) + field(3, field(1, b"\3")) + field(4, "ND") in data
    assert attr("_input_name_key", field(1, field(2, "x"), field(20, 1))) in data


MODEL = """g (float[1,4,6,6] x, float[4,2,3,3] w, float[4] s, bool c)
=> (float[1,4,4,4] y, int64[1,2,2] "最") <float[4] scales = {1, 1, 2, 2}> {
    a = Conv<group = 2, auto_pad = "VALID">(x, w, s)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
    n = LayerNormalization<axis = 3>(a, s)
    r = Resize(p, "", scales)
    y = If<
        then_branch = t () => (float[1,4,4,4] u) { u = Add(r, n) },
        else_branch = e () => (float[1,4,4,4] v) { v = Neg(r) }
    >(c)
    "最" = ArgMax<axis = 1, keepdims = 0>(p)
}"""


@pytest.mark.parametrize("name", ["model.air", "ge_proto_00001_graph_0_Build.txt"])
def test_a_round_trip_computes_the_same(name):
    model = onnx_model(MODEL)
    ge_mlir.save(ge_mlir.load(model), name)
    module = ge_mlir.load(name)
    assert node_types(module) == node_types(ge_mlir.load(model))
    for condition in (True, False):
        inputs = dict(zip("xws", arrays((1, 4, 6, 6), (4, 2, 3, 3), 4), strict=True))
        inputs["c"] = np.array(condition)
        oracle.assert_agree(ge_mlir.evaluate(module, inputs), oracle.run(model, inputs))
    ge_mlir.save(module, "second.air")
    ge_mlir.save(ge_mlir.load("second.air"), "third.air")
    assert Path("second.air").read_bytes() == Path("third.air").read_bytes()


def test_unknown_ops_and_tiled_formats_are_opaque_and_leave_as_they_came():
    secret = attr("blob", field(7, b"\xff\x00"))
    body = field(7, field(1, "body"), node("inner", "Inner"))
    path = write(
        X,
        node(
            "new",
            "Novel",
            ["", "x:0"],
            attr("k", field(3, 4)),
            secret,
            desc(34, FLOAT, 4),
            field(35, "body"),
        ),
        node("relu", "Relu", ["new:0"], desc(34, FLOAT, 1, 1, 2, 2, 16, layout="NC1HWC0")),
        node("text", "Identity", ["relu:0"], desc(34, STRING, 1)),
        output("text:0"),
        subgraphs=[body],
    )
    text = ge_mlir.to_mlir(ge_mlir.load(path))
    assert text.count("ge.Opaque") == 3 and "tensor<1x1x2x2x16xf32>" in text
    ge_mlir.save(ge_mlir.parse(text), "again.air")
    data = Path("again.air").read_bytes()
    assert all(part in data for part in (secret, body, field(5, "") + field(5, "x:0"), b"NC1HWC0"))
    novel = cann.from_module(ge_mlir.load("again.air")).find_node_by_name("new")
    assert (novel.type, novel.get_attr("k")) == ("Novel", 4)


def test_an_input_that_cannot_be_a_scalar_has_no_shape():
    shapeless = node("x", "Data", [], desc(34, FLOAT))
    assert "%x: tensor<f32>" in str(ge_mlir.load(write(shapeless, output("x:0"))))
    path = write(shapeless, node("p", "MatMul", ["x:0", "x:0"]), output("p:0"))
    assert "%x: tensor<*xf32>" in str(ge_mlir.load(path))


DUMP = """\ufeff# written without weights
name: "dump"\r
graph {
  name: "g"
  attr { key: "descs" value { list { td { dtype: DT_FLOAT } val_type: VT_LIST_TENSOR_DESC } } }
  op {
    name: "x" type: "Data" has_out_attr: true src_name: "ignored"
    output_desc { dtype: DT_FLOAT16 shape { dim: 200 } layout: "ND" device_type: "NPU" }
  }
  op {
    name: "w" type: "Const"
    attr { key: "value" value { t { desc { dtype: DT_FLOAT16 shape { dim: 200 } } } } }
  }
  op { name: "sum" type: "Add" input: "x:0" input: "w:0" input_i: 0 }
}
"""


def test_a_dump_without_weights_prints_even_its_small_constants():
    Path("ge_proto_1.txt").write_bytes(DUMP.replace("200", "2").encode())
    assert "value: tensor<2xf16>" in str(cann.from_module(ge_mlir.load("ge_proto_1.txt")))


def test_a_dump_with_unknown_fields_and_without_weights():
    Path("any name.txt").write_bytes(DUMP.encode())
    module = ge_mlir.load("any name.txt")
    assert node_types(module) == ["Data", "Const", "Add", "NetOutput"]
    with pytest.raises(GeError, match="written without weights"):
        ge_mlir.evaluate(module, [np.zeros(200, np.float16)])
    Path("ge_proto_1.txt").write_text(DUMP.replace('name: "w"', "name: {"))
    with pytest.raises(GeError, match=r"ge_proto_1\.txt:11:\d+: error: cannot read the dump"):
        ge_mlir.load("ge_proto_1.txt")


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([], "no graph with nodes"),
        ([X, X], "2 called 'x'"),
        ([node("x", "Data")], "node 'x': expected an input with an element type"),
        ([node("x", "Data", [], desc(34, 999))], "the number of an element type"),
        ([X, output("y:0")], "there is no node 'y'"),
        ([X, output("x:1")], "'x' has no output 1"),
        ([X, output("x")], "of the form 'node:port'"),
        ([X, node("a", "Add", ["x:0"])], "node 'a': expected 2 operands"),
        ([X, node("a", "Add", ["", "x:0"])], "'x1' to be connected"),
        ([X, node("a", "Relu", ["a:0"])], "has a cycle"),
        ([X, node("a", "Flatten", ["x:0"], attr("axis", field(2, "one")))], "to be an integer"),
        ([X, AXIS, node("a", "Less", ["x:0", "axis:0"])], "node 'a'.*one element type"),
        ([X, *(node(n, "NetOutput", ["x:0"]) for n in "ab")], "node 'b'.*one NetOutput.*found 2"),
        ([X, node("a", "If", ["x:0"], field(35, "absent"))], "the subgraph 'absent'"),
        (
            [node("c", "Const", (), attr("value", field(12, desc(1, 1, 2), field(2, "a"))))],
            "8 bytes",
        ),
    ],
)
def test_bad_files(nodes, words):
    with pytest.raises(GeError, match=rf"model\.air: error: .*{words}"):
        ge_mlir.load(write(*nodes))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_files_give_errors_and_never_tracebacks():
    ge_mlir.save(ge_mlir.load(onnx_model(MODEL)), "model.air")
    data, rng, refused = Path("model.air").read_bytes(), np.random.default_rng(0), 0
    for _ in range(200):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(128)
        Path("damaged.air").write_bytes(damaged)
        try:
            ge_mlir.load("damaged.air")
        except GeError:
            refused += 1
    assert refused > 20


def test_what_air_cannot_hold():
    with pytest.warns(UserWarning, match="'Thing' is written to AIR, but it is not one of GE's"):
        ge_mlir.save(
            ge_mlir.load(onnx_model("g (float x) => (float y) { y = my.Thing(x) }")), "a.air"
        )
    text = "func.func @main(%x: f32) -> f32 { %y = arith.negf %x : f32\n func.return %y : f32 }"
    with pytest.raises(GeError, match=r"AIR has no form for 'arith\.negf'"):
        ge_mlir.save(ge_mlir.parse(text), "b.air")
    assert not Path("b.air").exists()
