"""The optimiser takes what onnxruntime runs, and believes only the shapes that it can back."""

import numpy as np
import onnx
import pytest

import ge_mlir

from helpers import oracle
from helpers.onnx_models import feeds, parse

MEASURED = "s = Shape(e) y = Cast<to = 1>(s)"
LOOP = "int64 n = {3}, bool go = {1}, int64 zero = {0}"
TENTHS = "float[4] k = {1, 1, 1, 0.7}"


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def check(text, *inputs, opset=18):
    model = parse(text, opset)
    model.opset_import.add(domain="com.microsoft", version=1)
    ge_mlir.optimize(module := ge_mlir.load(model))
    optimized = ge_mlir.to_onnx(module)
    assert is_valid(optimized) or not is_valid(model)
    for feed in inputs or [feeds(model)]:
        oracle.assert_agree(oracle.run(optimized, feed), oracle.run(model, feed))
    return optimized


@pytest.mark.parametrize("declared", ["float e", "float[9] e", "float[9, 9] e"])
@pytest.mark.parametrize(
    "source",
    [
        "e = com.microsoft.Gelu(x)",
        "g = com.microsoft.Gelu(x) e = Selu(g)",
        "e = Loop(n, go, x)<body = b (int64[1] i, bool c, float[] p) => (bool c2, float[] q)"
        "{ c2 = Identity(c) q = com.microsoft.Gelu(p) }>",
    ],
    ids=["unknown", "composite", "loop"],
)
def test_a_declared_rank_is_not_believed(declared, source):
    check(f"g (float[2, 3] x) => (float[?] y) <{declared}, {LOOP}> {{ {source} {MEASURED} }}")


def test_sizes_that_share_a_name_may_differ():
    text = """g (float[n] a, float[n] b, float[n, n] c) => (int64[?] y, float[?] z, float[?, ?] t) {
        sa = Shape(a) sb = Shape(b) sc = Shape(c) gap = Sub(sa, sb)
        y = Concat<axis = 0>(sa, sb, gap)
        z = Expand(a, sb)
        turned = Transpose(c)
        t = Reshape(turned, sc)
    }"""
    shapes = {"a": [1], "b": [4], "c": [2, 3]}
    check(text, {name: np.random.default_rng(0).random(n, "f") for name, n in shapes.items()})


def test_what_the_same_sizes_broadcast_to_is_measured_once():
    text = """g (float[n] a, float[m] b) => (int64[?] y) {
        c = Add(a, b) d = Mul(c, a) e = Sub(b, d) sc = Shape(c) se = Shape(e)
        y = Concat<axis = 0>(sc, se)
    }"""
    optimized = check(text, {"a": np.ones(1, "f"), "b": np.ones(3, "f")})
    assert [node.op_type for node in optimized.graph.node] == ["Add", "Shape", "Concat"]


@pytest.mark.parametrize(
    "body",
    [
        "p2 = Identity(p) o = Identity(i)",
        "p2 = Identity(i) o = Identity(p)",
        "p2 = Add(p, i) o = Add(i, zero)",
    ],
)
def test_a_loop_gives_copies_of_its_counter(body):
    check(f"""g () => (int64 last, int64[?] all) <{LOOP}> {{
        last, all = Loop(n, go, zero)<body = b (int64 i, bool c, int64 p)
            => (bool c2, int64 p2, int64 o) {{ c2 = Identity(c) {body} }}> }}""")


@pytest.mark.parametrize(
    ("last", "body"),
    [
        ("?", "y = Resize(x, , k)"),
        ("6", "y = Resize(x, , k)"),
        ("7", "computed = Abs(k) y = Resize(x, , computed)"),
        ("7", "computed = Abs(k) r = Resize(x, , computed) y = Add(r, seven)"),
        (
            "?",
            "y = If(c)<then_branch = t () => (float[] a) { j = Abs(k) a = Resize(x, , j) },"
            "else_branch = e () => (float[] b) { l = Abs(k) b = Resize(x, , l) }>",
        ),
        ("?", "y = MaxPool<kernel_shape = [1, 1], strides = [2, 5], ceil_mode = 1>(x)"),
    ],
)
def test_a_size_that_onnx_infers_otherwise_is_not_declared(last, body):
    text = f"""g (float[1, 1, 2, 10] x, float[7] seven, bool c) => (float[?, ?, ?, {last}] y)
        <{TENTHS}> {{ {body} }}"""
    assert is_valid(parse(text))
    check(text)


@pytest.mark.parametrize(
    ("constants", "node"),
    [
        ("int64[2] k = {0, -4}", "Squeeze(x, k)"),
        ("int64 k = {2}", "Expand(x, k)"),
        ("float[3, 1, 1] k = {1, 2, 3}", "PRelu(x, k)"),
        (LOOP, "MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(x)"),
        (LOOP, 'MaxPool<kernel_shape = [2, 2], dilations = [2, 2], auto_pad = "SAME_UPPER">(x)'),
    ],
)
def test_what_only_onnxruntime_allows_is_taken(constants, node):
    check(f"g (float[1, 1, 2, 2] x) => (float[?] y) <{constants}> {{ e = {node} {MEASURED} }}")


@pytest.mark.parametrize(("end", "kept"), [(2**31 - 1, ["Slice"]), (2**63 - 1, [])])
def test_a_dynamic_axis_may_be_longer_than_32_bits_hold(end, kept):
    optimized = check(f"""g (float[n] x) => (float[?] y)
        <int64[1] a = {{0}}, int64[1] b = {{{end}}}> {{ cut = Slice(x, a, b) y = Neg(cut) }}""")
    assert [node.op_type for node in optimized.graph.node] == [*kept, "Neg"]


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("node", ["Conv<ATTRS>(x, w)", "AveragePool<ATTRS>(x)"])
@pytest.mark.parametrize("length", range(6, 11))
def test_windows_that_onnxruntime_shifts_are_refused(length, node, mode):
    node = node.replace("ATTRS", f'kernel_shape = [1], strides = [5], auto_pad = "{mode}"')
    text = f"g (float[1, 1, {length}] x, float[1, 1, 1] w) => (float[1, 1, 2] y) {{ y = {node} }}"
    model = check(text, opset=21)
    feed = feeds(model) | {"w": np.ones((1, 1, 1), "f")}
    (expected,) = oracle.run(model, feed)
    if np.array_equal(expected, feed["x"][..., ::5]):
        oracle.assert_agree(ge_mlir.evaluate(ge_mlir.load(model), feed), [expected])
    else:
        with pytest.raises(ge_mlir.GeError, match="is not modelled"):
            ge_mlir.evaluate(ge_mlir.load(model), feed)


def test_the_windows_of_ge_are_not_shifted_by_an_export():
    x, w = np.arange(10, dtype="f").reshape(1, 1, 10), np.ones((1, 1, 1), "f")
    module = ge_mlir.parse("""!x = tensor<1x1x10xf32> !w = tensor<1x1x1xf32> !y = tensor<1x1x2xf32>
    func.func @main(%x: !x, %w: !w) -> (!y, !y) {
      %a = ge.AvgPool1D(%x) {ksize = [1, 1, 1], strides = [1, 1, 5], padding_mode = "SAME"}
        : (!x) -> !y
      %b = ge.Conv1D(%x, %w) {strides = [1, 1, 5], pads = [0, 0], data_format = "NCW",
        auto_pad = "SAME_UPPER"} : (!x, !w) -> !y
      func.return %a, %b : !y, !y
    }""")
    oracle.assert_agree(oracle.run(ge_mlir.to_onnx(module), {"x": x, "w": w}), [x[..., ::5]] * 2)
