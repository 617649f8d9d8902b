"""Passes that behave as GE's nine Python samples do, on the graphs that those are tried on."""

from pathlib import Path

import numpy as np
import pytest

import ge_mlir
from ge_mlir import GeError, cann, formats

from helpers import oracle
from helpers.ge_passes import arrays, build, node_types, onnx_model, run

with cann.ge_alias():
    from ge.es import GraphBuilder
    from ge.es.all import ConcatV2, Const, Identity, MatMul, Neg, Relu, TensorMove
    from ge.ge_global import GeApi
    from ge.graph import DataType, Format, Graph, Tensor
    from ge.session import Session

SAMPLES = Path(__file__).parent / "samples"


def load(*names):
    cann.load_plugins([SAMPLES / f"{name}.py" for name in names])


def run_onnx(model):
    """The outcome of the passes, whose result must agree with onnxruntime on the original."""
    outcome = run(ge_mlir.load(model))
    shapes = [[d.dim_value for d in each.type.tensor_type.shape.dim] for each in model.graph.input]
    inputs = dict(zip((each.name for each in model.graph.input), arrays(*shapes), strict=True))
    expected = oracle.run(model, inputs)
    oracle.assert_agree(ge_mlir.evaluate(outcome.module, inputs), expected)
    oracle.assert_agree(ge_mlir.compile(outcome.module, jobs=1).program.run(inputs), expected)
    oracle.assert_agree(oracle.run(ge_mlir.to_onnx(outcome.module), inputs), expected)
    return outcome


def test_move_relu_on_an_air_graph(capsys):
    shapes = [8, 64, 128], [2, 64, 128], [6, 64, 128]
    build(lambda *x: Relu(ConcatV2(list(x), 0, N=3)), *shapes).save_to_air("graph.air")
    graph = Graph()
    graph.load_from_air("graph.air")
    load("move_relu")
    outcome = run(graph)
    assert outcome.types == ["Data"] * 3 + ["Const"] + ["Relu"] * 3 + ["ConcatV2", "NetOutput"]
    assert outcome.counts == {"MoveRelu": (1, 1)}
    assert capsys.readouterr() == ("", "MoveRelu starts\nMoveRelu succeeded\n")
    x = arrays(*shapes)
    np.testing.assert_array_equal(
        ge_mlir.evaluate(outcome.module, x)[0], np.maximum(np.concatenate(x), 0)
    )


def test_move_relu_with_a_second_consumer():
    def two_readers(first, second):
        def graph(a, b):
            joined = ConcatV2([a, b], 0, N=2)
            return first(joined), second(joined)

        return build(graph, [2], [3])

    load("move_relu")
    with pytest.raises(GeError, match=r"returned False.*also read from outside, by Neg"):
        run(two_readers(Relu, Neg))
    assert run(two_readers(Neg, Relu)).counts == {}


def test_move_relu_ignores_the_concat_that_ge_imports():
    model = onnx_model(
        "g (float[2] a, float[2] b) => (float[4] y) { c = Concat<axis = 0>(a, b) y = Relu(c) }"
    )
    load("move_relu")
    assert run(formats.read_model(model, concat_d=True)).counts == {}
    assert run_onnx(model).counts == {"MoveRelu": (1, 1)}


def test_conv_format_keeps_the_values_because_the_descriptors_decide(capsys):
    load("conv_format")
    outcome = run_onnx(
        onnx_model("""g (float[1,6,9,9] x, float[6,6,3,3] w) => (float[1,6,3,3] y) {
            one = Constant<value = float {1}>()
            c = Conv<strides = [3, 3]>(x, w)
            t = Transpose<perm = [0, 2, 3, 1]>(c)
            s = Add(t, one)
            y = Transpose<perm = [0, 3, 1, 2]>(s)
        }""")
    )
    assert sorted(outcome.types) == ["Add", "Const", "Conv2D", "Data", "Data", "NetOutput"]
    assert outcome.counts == {"ConvFormat": (2, 2)}
    assert "data_format is now NHWC" in capsys.readouterr().err
    (warning,) = outcome.said("warning")
    assert warning.startswith("ConvFormat: data_format is NHWC, but the descriptors")


def test_conv_format_is_caught_where_the_ops_between_depend_on_the_layout():
    load("conv_format")
    model = onnx_model("""g (float[1,3,9,9] x, float[3,3,3,3] w) => (float[1,3,3,3] y) {
        c = Conv<strides = [3, 3]>(x, w)
        t = Transpose<perm = [0, 2, 3, 1]>(c)
        s = Softmax(t)
        y = Transpose<perm = [0, 3, 1, 2]>(s)
    }""")
    with pytest.raises(GeError, match="the pass 'ConvFormat' changed the result"):
        run(ge_mlir.load(model), verify_numerics=True)


MATMUL_ADD = """g (float[2,3] a, float[3,2] b, float[2,2] c) => (float[2,2] y) {
    p = MatMul(a, b) y = Add(p, c)
}"""


@pytest.mark.parametrize("sample", ["matmul_add", "matmul_add_captures"])
def test_matmul_add_from_onnx(sample):
    load(sample)
    outcome = run_onnx(onnx_model(MATMUL_ADD))
    assert outcome.types == ["Data"] * 3 + ["Const"] * 2 + ["GEMM", "NetOutput"]
    assert list(outcome.counts.values()) == [(1, 1)]


def test_numerics_name_the_pass_that_drops_the_transpose_flag():
    graph = build(lambda a, b, c: MatMul(a, b, transpose_x1=True) + c, *[[3, 3]] * 3)
    load("matmul_add")
    with pytest.raises(GeError, match="the pass 'MatMulAdd' changed the result"):
        run(graph, verify_numerics=True)
    load("matmul_add_captures")
    a, b, c = arrays(*[(3, 3)] * 3)
    oracle.assert_agree(ge_mlir.evaluate(run(graph).module, [a, b, c]), [a.T @ b + c])


def test_matmul_add_on_batches_is_refused():
    load("matmul_add")
    with pytest.raises(GeError, match=r"is refused: .*expected 'a' to have rank 2"):
        run_onnx(onnx_model(MATMUL_ADD.replace("[2,", "[4,2,")))


def test_captures_reject_float16(capsys):
    load("matmul_add_captures")
    outcome = run(ge_mlir.load(onnx_model(MATMUL_ADD.replace("float", "float16"))))
    assert outcome.counts == {"MatMulAddCaptures": (1, 0)}
    assert "Add reads DT_FLOAT16 DT_FLOAT16" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("transpose", "last", "fuses"), [(False, 0.1, True), (True, 0.1, False), (False, 0.2, False)]
)
def test_matcher_config_in_a_session(monkeypatch, transpose, last, fuses):
    monkeypatch.setenv("ASCEND_GE_PY_PASS_PATH", str(SAMPLES / "matmul_add_config.py"))
    builder = GraphBuilder("no_shapes")
    x1, x2 = builder.create_input(0, name="a"), builder.create_input(index=1, name="b")
    addend = Tensor([0.1, 0.1, last, last], None, DataType.DT_FLOAT, Format.FORMAT_ND, [2, 2])
    graph = builder.build_and_reset(
        [MatMul(x1, x2, None, transpose_x1=transpose) + Const(builder, value=addend)]
    )
    a, b = arrays((3, 2) if transpose else (2, 3), (3, 2))
    assert GeApi().ge_initialize({"ge.exec.deviceId": "0"}) == 0
    session = Session()
    assert session.add_graph(1, graph) == 0
    (y,) = session.run_graph(1, [Tensor(x.ravel().tolist(), shape=list(x.shape)) for x in (a, b)])
    assert GeApi.ge_finalize() == 0
    np.testing.assert_allclose(y.data, (a.T if transpose else a) @ b + [[0.1], [last]], rtol=1e-5)
    report = Path("fusion_result.json")
    assert (report.exists() and '"effect_times": "1"' in report.read_text()) == fuses


def add_constant(value):
    return build(lambda x, y: (x + value) + y, [2, 2], [2, 2])


@pytest.mark.parametrize(
    ("sample", "value", "counts", "nodes"),
    [
        ("add_zero", 0.0, [(1, 1)], 4),
        ("add_zero", [[0.0]], [(1, 1)], 4),
        ("add_zero", 1.0, [(1, 0)], 6),
        ("add_zero", 1e-7, [(1, 1)], 4),
        ("add_zero_strict", 0.0, [(1, 1)], 4),
        ("add_zero_strict", 1e-7, [], 6),
        ("add_zero_strict", -0.0, [], 6),
        ("add_zero_strict", [0.0], [], 6),
    ],
)
def test_add_zero(sample, value, counts, nodes):
    load(sample)
    graph = add_constant(value)
    assert len(graph.get_direct_nodes()) == 6
    outcome = run(graph)
    assert (list(outcome.counts.values()), len(outcome.types)) == (counts, nodes)


def test_add_zero_prints_its_pattern_and_first_capture(capsys):
    load("add_zero")
    run(add_constant(0.0))
    assert capsys.readouterr().err == "AddZero_add_zero_pattern input_0 0\n"


def test_add_zero_that_broadcasts_is_refused():
    load("add_zero")
    with pytest.raises(GeError, match="changes the shape of output 0"):
        run(build(lambda x: x + [[0.0]], [2]))  # noqa: RUF005


def custom_graph(values, behind):
    add = cann.es.custom.AddCustom

    def graph(x, y):
        k = Tensor(values, data_type=DataType.DT_FLOAT16, shape=[8, 2048])
        return add(add(x, behind(Const(x.get_owner_builder(), value=k))), y)

    return build(graph, [8, 2048], [8, 2048], data_type=DataType.DT_FLOAT16)


@pytest.mark.parametrize("behind", [Identity, lambda k: TensorMove(Identity(k))])
def test_add_zero_in_a_custom_op(behind):
    load("add_custom_op", "add_custom_zero")
    outcome = run(custom_graph([0.0] * 8 * 2048, behind))
    assert outcome.types == ["Data", "Data", "AddCustom", "NetOutput"]
    x, y = (each.astype(np.float16) for each in arrays((8, 2048), (8, 2048)))
    oracle.assert_agree(ge_mlir.compile(outcome.module).program.run([x, y]), [x + y], 1e-3)
    with pytest.raises(GeError, match="the pass 'AddCustomZero' changed the result"):
        run(custom_graph([0.0] + [1.0] * (8 * 2048 - 1), behind), verify_numerics=True)


GROUPED = """g (float[1,6,9,9] x, float[6,2,3,3] w, float[6] b) => (float[1,6,1,1] y) {
    c = Conv<strides = [3, 3], group = 3>(x, w)
    y = MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(c)
}"""


def test_grouped_conv(capsys):
    load("grouped_conv")
    outcome = run_onnx(onnx_model(GROUPED))
    counts = [node_types(outcome.module).count(each) for each in ("Split", "Conv2D", "Concat")]
    assert (counts, outcome.counts) == ([2, 3, 1], {"GroupedConv": (1, 1)})
    assert capsys.readouterr().err == "each group gives [1, 2, 3, 3]\n"
    assert not outcome.said("warning")


def test_grouped_conv_with_a_bias_fails():
    load("grouped_conv")
    with pytest.raises(GeError, match="it has 2 inputs, but the boundary has 3"):
        run(ge_mlir.load(onnx_model(GROUPED.replace("(x, w)", "(x, w, b)"))))
