"""What goes in comes out: the same results, the same interface and no more nodes."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ge_mlir
from ge_mlir import formats
from ge_mlir.dialects import ge

from helpers import oracle
from helpers.onnx_models import check, feeds, ops, parse

TRAPS = sorted((Path(__file__).parents[3] / "data/traps").glob("*.onnxtxt"))
NOT_EVALUATED = {"custom-domain-op"}


@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_traps(path, tmp_path):
    model = onnx.parser.parse_model(path.read_text())
    _, exported = check(model, evaluates=path.stem not in NOT_EVALUATED)
    assert (exported.graph.input, exported.graph.output) == (model.graph.input, model.graph.output)
    ge_mlir.save(ge_mlir.load(path), tmp_path / "m.mlir")
    ge_mlir.save(ge_mlir.load(tmp_path / "m.mlir"), tmp_path / "m.onnxtxt")
    again = formats.to_onnx(ge_mlir.load(tmp_path / "m.onnxtxt"))
    oracle.assert_agree(oracle.run(again, feeds(model)), oracle.run(model, feeds(model)))


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("Gemm(a, b, c)", ["MatMulV2", "Add"]),
        ("Gemm<alpha = 2.0, transA = 1>(a, b, c)", ["MatMulV2", "Muls", "Muls", "Add"]),
        ("Gemm<alpha = 2.0>(a, b)", ["MatMulV2", "Muls"]),
        ("Gemm<beta = 0.0>(a, b, c)", ["MatMulV2"]),
        ("Gemm(d, b, d)", ["GEMM"]),
        ("MatMul(a, b)", ["BatchMatMulV2"]),
        ("Concat<axis = -1>(a, b)", ["ConcatV2"]),
        ("Sum(a, b, c)", ["AccumulateNV2"]),
        ("Max(a, b, c)", ["Maximum", "Maximum"]),
        ("Dropout(a)", ["Identity"]),
        ("LayerNormalization(a, c)", ["LayerNorm"]),
        ("Selu(a)", None),
    ],
)
def test_nodes_import_as_in_ge_and_export_as_one(node, expected):
    inputs = "float[3,3] a, float[3,3] b, float[3] c, float[N,3] d"
    module, exported = check(parse(f"g ({inputs}) => (float[?,?] y) {{ y = {node} }}"))
    assert ops(module) == expected or (expected is None and ops(module)[0] == "Composite")
    assert len(exported.graph.node) == 1


def test_concat_can_import_as_ge_imports_it():
    model = parse("g (float[2] a) => (float[4] y) { y = Concat<axis = 0>(a, a) }")
    assert ops(formats.read_model(model, concat_d=True)) == ["ConcatD"]


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "y = Clip<min = -0.5>(x)"),
        (7, 'y = Upsample<scales = [1.0, 1.0, 2.0, 1.5], mode = "nearest">(x)'),
        (7, "y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0>(x)"),
        (9, "y = Slice<starts = [1, -3], ends = [100, -1], axes = [2, 3]>(x)"),
        (9, "y, z = Split<axis = 2, split = [1, 3]>(x)"),
        (9, "y, i = TopK<k = 2>(x)"),
        (9, "y, mask = Dropout<ratio = 0.5>(x)"),
        (9, "s = Unsqueeze<axes = [0]>(x) y = Squeeze<axes = [1]>(s)"),
        (9, "y = LogSoftmax<axis = 2>(x)"),
        (10, 's = Constant<value = float[4] {1, 1, 2, 0.5}>() y = Resize<mode = "linear">(x, s)'),
        (11, "y = Hardmax<axis = -2>(x)"),
        (11, "y = ReduceL2<axes = [-1]>(x)"),
        (11, "y = GlobalMaxPool(x)"),
        (11, "y = Selu(x)"),
        (11, "a = Constant<value = float[1] {0.5}>() y = Clip(x, a, a)"),
    ],
)
def test_old_opsets_are_kept(opset, body):
    model = parse(f"g (float[1,2,4,6] x) => (float[?,?,?,?] y) {{ {body} }}", opset, 7)
    module, exported = check(model)
    assert "Opaque" not in ops(module)
    assert exported.opset_import == model.opset_import


def test_all_that_a_model_says_survives_mlir(tmp_path):
    model = parse("graph (float[N,2] x, float unused) => (float[N,2] y) { y = Relu(x) }")
    model.producer_name, model.doc_string, model.graph.doc_string = "me", 'é "q"\r\n', "graph"
    helper.set_model_props(model, {"labels": "猫,dog"})
    model.graph.input[0].name = model.graph.node[0].input[0] = "输入/x:0"
    model.graph.input[0].doc_string, model.graph.node[0].name = "pixels", "/layer.0/Relu"
    model.graph.output[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    ge_mlir.save(formats.read_model(model), tmp_path / "m.mlir")
    assert formats.to_onnx(ge_mlir.load(tmp_path / "m.mlir")) == model


def test_fixed_input_shapes_reach_the_outputs(tmp_path):
    onnx.save(parse("g (float[N,2] x) => (float[N,2] y) { y = Relu(x) }"), tmp_path / "m.onnx")
    model = formats.to_onnx(ge_mlir.load(tmp_path / "m.onnx", {"x": (5, 2)}))
    assert model.graph.output[0].type.tensor_type.shape.dim[0].dim_value == 5


@pytest.mark.parametrize("size", [3, 500])
def test_an_initializer_that_is_an_input_is_optional(size, tmp_path):
    model = parse(
        f"g (float[{size}] x, float[{size}] gain) => (float[{size}] y) {{ y = Mul(x, gain) }}"
    )
    gain, x = np.arange(size, dtype="f"), np.full(size, 2, "f")
    model.graph.initializer.append(numpy_helper.from_array(gain, "gain"))
    ge_mlir.save(formats.read_model(model), tmp_path / "m.mlir")
    module = ge_mlir.load(tmp_path / "m.mlir")
    for inputs, expected in (({"x": x}, x * gain), ({"x": x, "gain": x}, x * x)):
        oracle.assert_agree(ge_mlir.evaluate(module, inputs), [expected])
        oracle.assert_agree(oracle.run(formats.to_onnx(module), inputs), [expected])


def test_initializers_of_ir_version_3_are_constants():
    text = "g (float[2] x, float[2] k) => (float[2] y) <float[2] k = {1, 2}> { y = Add(x, k) }"
    module, exported = check(parse(text, 9, 3), {"x": np.ones(2, "f")})
    assert any(isinstance(op, ge.Const) for op in module.walk())
    assert exported.ir_version == 3


def test_outputs_may_be_inputs_constants_or_repeated():
    text = """g (float[2] x) => (float[2] x, float[2] k, float[2] y, float[2] z)
        <float[2] k = {1, 2}> { y = Add(x, k) z = Identity(y) }"""
    assert [o.name for o in check(parse(text))[1].graph.output] == ["x", "k", "y", "z"]


def test_nodes_in_any_order():
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(r) r = Relu(x) }")
    assert ops(check(model)[0]) == ["Relu", "Neg"]


def test_a_sequence_that_is_only_indexed_is_a_split():
    text = """g (float[N,5] x) => (float[N,2] a, float[N,1] b)
        <int64 two = {2}, int64 i = {0}, int64 j = {-1}>
        { s = SplitToSequence<axis = 1>(x, two) a = SequenceAt(s, i) b = SequenceAt(s, j) }"""
    assert ops(check(parse(text))[0]) == ["SplitV"]


def test_shapes_are_followed_through_integer_ops():
    text = """g (float[N,6,4] x) => (float[?,?,?] y)
        <int64[1] i = {1}, int64[1] two = {2}, int64[1] all = {-1}>
        { s = Shape(x) d = Gather(s, i) h = Div(d, two) q = Equal(h, all) w = Where(q, two, h)
          n = Shape<end = 1>(x) t = Concat<axis = 0>(n, w, all) y = Reshape(x, t) }"""
    module, _ = check(parse(text))
    assert "-> tensor<?x3x8xf32>" in str(module.body.block.first_op.function_type)


def test_a_loop_whose_state_grows():
    text = """g (float[2] x, float[1] step) => (float[?] last, float[?,1] sums) <int64 n = {3}> {
        outer = Neg(step)
        last, sums = Loop(n, "", x) <body =
          b (int64 i, bool c, float[?] v) => (bool d, float[?] w, float[1] s) {
            d = Identity(c)
            w = Concat<axis = 0>(v, outer)
            s = ReduceSum(w)
        }> }"""
    assert ops(check(parse(text))[0]) == [
        "Neg",
        "Loop",
        "Identity",
        "ConcatV2",
        "ReduceSum",
        "yield",
    ]


def test_a_branch_that_cannot_run_need_not_suit_the_shapes():
    text = """g (float[2,3] x) => (float[2,3] y) <bool no = {0}, int64[1] i = {5}> {
        y = If(no) <then_branch = t () => (float[?,?] a) { a = Reshape(x, i) },
                    else_branch = e () => (float[2,3] b) { b = Relu(x) }> }"""
    x = np.arange(-3, 3, dtype="f").reshape(2, 3)
    oracle.assert_agree(ge_mlir.evaluate(formats.read_model(parse(text)), [x]), [x.clip(0)])


def test_local_functions_take_attributes_and_nest():
    text = """g (float[4] x) => (float[4] y) { a = local.Outer<slope = 0.5>(x) y = local.Inner(a) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Outer <slope> (p) => (q) { q = local.Inner<alpha: float = @slope>(p) }
        <domain: "local", opset_import: ["" : 18]>
        Inner <alpha: float = 0.25> (p) => (q) { q = LeakyRelu<alpha: float = @alpha>(p) }"""
    module, exported = check(parse(text))
    assert ops(module) == ["LeakyRelu", "LeakyRelu"] and not exported.functions


def test_an_opaque_subgraph_follows_the_values_that_it_captures(tmp_path):
    text = """g (float[3,2] x, float[2] first) => (float[2] y) <float[2] k = {1, 2}> {
        e = Exp(first)
        y = Scan(first, x) <num_scan_inputs = 1, body = b (float[2] s, float[2] r) => (float[2] t) {
            u = Mul(r, k)
            v = local.Plus(u, e)
            t = Add(s, v)
        }> }
        <domain: "local", opset_import: ["" : 18]> Plus (p, q) => (r) { r = Add(p, q) }"""
    model = parse(text)
    module, _ = check(model, evaluates=False)
    next(op for op in module.walk() if isinstance(op, ge.Exp)).y.name_hint = "u"
    ge_mlir.save(module, tmp_path / "m.mlir")
    exported = formats.to_onnx(ge_mlir.load(tmp_path / "m.mlir"))
    oracle.assert_agree(oracle.run(exported, feeds(model)), oracle.run(model, feeds(model)))


def test_quantisation_is_modelled():
    text = """g (float[2,3] x) => (float[2,3] y) <float s = {0.125}, int8 z = {1}> {
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Relu(d) }"""
    module, _ = check(parse(text))
    assert ops(module) == ["QuantizeLinear", "DequantizeLinear", "Relu"]
    assert "-> tensor<2x3xf32>" in str(module.body.block.first_op.function_type)


def test_an_unknown_node_leaves_as_it_came(tmp_path):
    model = parse(
        'g (float[2] x) => (float[2] y) { a, "", b = local.Odd(x, "", x) r = Relu(a) y = Neg(r) }'
    )
    attributes = {
        "floats": [1.5, float("-inf")],
        "bytes": b"\xff\0",
        "text": "é",
        "whole": 2**62,
        "small": helper.make_tensor("", TensorProto.STRING, [1], [b"a"]),
        "graph": helper.make_graph([], "g", [], [], [numpy_helper.from_array(np.ones(9000), "w")]),
        "large": numpy_helper.from_array(np.arange(2000, dtype="f")),
    }
    node = model.graph.node[0]
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    node.attribute.add(name="nothing", type=onnx.AttributeProto.FLOATS)
    onnx.save(model, tmp_path / "m.onnx")
    ge_mlir.save(ge_mlir.load(tmp_path / "m.onnx"), tmp_path / "m.mlir")
    module = ge_mlir.load(tmp_path / "m.mlir")
    assert ops(module) == ["Opaque", "Relu", "Neg"]
    assert formats.to_onnx(module).graph.node[0] == node
    with pytest.raises(ge_mlir.GeError, match=r"'local\.Odd' is not modelled"):
        ge_mlir.evaluate(module, feeds(model))


def test_an_attribute_that_we_do_not_know_makes_the_node_opaque():
    model = parse("g (float[2] x) => (float[2] y) { y = Relu<future = 1>(x) }")
    assert formats.to_onnx(formats.read_model(model)).graph.node == model.graph.node


def test_stale_sizes_are_not_believed():
    text = "g (float[N] x) => (float[N] y) <float[1] a> { a = local.Odd(x) y = Relu(a) }"
    assert "-> tensor<*xf32>" in str(
        formats.read_model(parse(text)).body.block.first_op.function_type
    )


def test_an_onnx_program_is_known_by_its_model_proto():
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert formats.to_onnx(formats.read_model(SimpleNamespace(model_proto=model))) == model
    with pytest.raises(ge_mlir.GeError, match="expected a path, a ModelProto or an ONNXProgram"):
        formats.read_model(3)


def test_calls_are_inlined():
    module = ge_mlir.parse("""
        func.func private @f(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = ge.Square(%x) : (tensor<2xf32>) -> tensor<2xf32>
          func.return %y : tensor<2xf32>
        }
        func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %a = func.call @f(%x) : (tensor<2xf32>) -> tensor<2xf32>
          %b = func.call @f(%a) : (tensor<2xf32>) -> tensor<2xf32>
          func.return %b : tensor<2xf32>
        }""")
    x = np.array([2, 3], "f")
    oracle.assert_agree(oracle.run(formats.to_onnx(module), {"x": x}), [x**4])


def test_what_onnx_cannot_say_is_refused_at_its_op():
    module = ge_mlir.parse("""func.func @main(%x: tensor<2xf32>, %a: tensor<i32>) -> tensor<?xf32> {
          %y = ge.ConcatV2(%x, %x, %a)
            : (tensor<2xf32>, tensor<2xf32>, tensor<i32>) -> tensor<?xf32>
          func.return %y : tensor<?xf32>
        }""")
    with pytest.raises(ge_mlir.GeError, match=r":2:.*cannot be written as ONNX: expected the axis"):
        formats.to_onnx(module)


def test_a_sparse_initializer_stays_one():
    model = parse("g (float[4] x) => (float[4] y) { y = Add(x, k) }")
    values = numpy_helper.from_array(np.array([5, 6], "f"), "k")
    indices = numpy_helper.from_array(np.array([1, 3]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
    assert check(model, evaluates=False)[1] == model


def test_known_elements_in_an_unknown_shape():
    text = """g (int64[2] s) => (int64[?] y) <int64[4] k = {1, 2, 3, 4}, int64 i = {1}> {
        r = Reshape(k, s) y = Gather(r, i) }"""
    assert ops(check(parse(text), {"s": np.array([2, 2])})[0]) == ["Reshape", "GatherV2"]
