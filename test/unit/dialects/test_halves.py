"""One rule for 16-bit floats, on every route."""

import numpy as np
import pytest

import ge_mlir

from helpers import oracle
from helpers.native import EMULATED, Net
from helpers.onnx_models import parse

ROUTES = ["evaluate", "cpu", EMULATED]
ROWS = np.float16([[300, -20, 5, 1, -280, 7, 2, 0], [1, 2, 3, 4, 5, 6, 7, 8]])
LAST = np.array([-1])


def run(module, feed, route):
    if route == "evaluate":
        return ge_mlir.evaluate(module, feed)
    if route == "optimize":
        ge_mlir.optimize(module)
        return oracle.run(ge_mlir.to_onnx(module), feed)
    result = ge_mlir.compile(module, target=route, jobs=1, cache=False)
    assert result.fallbacks == []
    return result.require_program().run(feed)


def layer_norm(net, x):
    d = net.op("Sub", x, net.op("ReduceMean", x, LAST))
    variance = net.op("ReduceMean", net.op("Pow", d, np.float16(2)), LAST)
    return net.op("Div", d, net.op("Sqrt", net.op("Add", variance, np.float16(1e-5))))


def softmax(net, x):
    powers = net.op("Exp", net.op("Div", x, np.float16(8)))
    return net.op("Div", powers, net.op("ReduceSum", powers, LAST))


def attention(net, x):
    scores = net.op("MatMul", x, net.op("Transpose", x))
    return net.op("MatMul", net.op("Softmax", net.op("Mul", scores, np.float16(1e-4))), x)


def moved_squares(net, x):
    return net.op("Sqrt", net.op("Reshape", net.op("Mul", x, x), np.array([4, 4])))


def tiny_squares(net, x):
    tiny = net.op("Mul", x, np.float16(1e-6))
    return net.op("Div", tiny, net.op("Sqrt", net.op("ReduceSumSquare", tiny, LAST)))


def constant_squares(net, x):
    return net.op("Div", x, net.op("Sqrt", net.op("Mul", ROWS + 1, ROWS + 1)))


def projected_squares(net, x):
    return net.op("MatMul", net.op("Mul", x, x), np.full((8, 3), 1e-3, np.float16))


def convolved_squares(net, x):
    image = net.op("Reshape", net.op("Mul", x, x), np.array([1, 2, 2, 4]))
    return net.op("Conv", image, np.full((3, 2, 2, 2), 1e-3, np.float16))


def clipped_squares(net, x):
    squares = net.op("Clip", net.op("ReduceSum", net.op("Mul", x, x), LAST), np.float16(1e-4))
    return net.op("Div", x, net.op("Sqrt", squares))


def saturated_squares(net, x):
    return net.op("Clip", net.op("Mul", x, x), np.float16(1))


def guarded_squares(net, x):
    squares = net.op("Mul", x, x)
    return net.op("Where", net.op("IsInf", squares), np.float16(0), squares)


def constant_angles(net, x):
    angles = net.op("Mul", np.arange(2040, 2048, dtype=np.float16), np.float16(0.75))
    return net.op("Mul", x, net.op("Sin", angles))


def widened_squares(net, x):
    return net.op("Cast", net.op("Mul", x, x), to=1)


@pytest.mark.parametrize("route", [*ROUTES, "optimize"])
@pytest.mark.parametrize(
    "build",
    [
        layer_norm,
        softmax,
        attention,
        moved_squares,
        tiny_squares,
        constant_squares,
        projected_squares,
        convolved_squares,
        clipped_squares,
        saturated_squares,
        guarded_squares,
        constant_angles,
        widened_squares,
    ],
)
def test_a_run_of_onnx_ops_does_not_overflow_where_onnxruntime_does_not(build, route):
    net = Net()
    model = net.model(build(net, net.input(value=ROWS)))
    expected = oracle.run(model, net.feed)
    assert np.isfinite(expected).all()
    oracle.assert_agree(run(ge_mlir.load(model), net.feed, route), expected, 2e-3)


@pytest.mark.parametrize("route", ROUTES)
def test_a_cast_to_16_bits_and_an_output_round(route):
    net = Net()
    x = net.input(value=np.float32([1e6, 1024.25]))
    half = net.op("Cast", x, to=10)
    model = net.model(net.op("Sub", half, np.float16(1024)), net.op("Mul", half, half))
    found = run(ge_mlir.load(model), net.feed, route)
    assert [type(y) for y in found] == [np.ndarray] * 2
    np.testing.assert_array_equal(found, [[np.inf, 0], [np.inf, np.inf]])


@pytest.mark.parametrize("route", ROUTES)
def test_elsewhere_each_op_rounds_once(route):
    module = ge_mlir.parse("""!t = tensor<2x2xf16>
    func.func @main(%a: !t, %b: !t) -> (!t, !t, !t) {
      %sum = ge.Add(%a, %b) : (!t, !t) -> !t
      %back = ge.Sub(%sum, %a) : (!t, !t) -> !t
      %k = ge.Const dense<0.0009765625> : tensor<f16>
      %gemm = ge.GEMM(%a, %a, %b, %k, %k) : (!t, !t, !t, tensor<f16>, tensor<f16>) -> !t
      %three = ge.Einsum(%a, %a, %b) {equation = "ij,jk,ik->ik"} : (!t, !t, !t) -> !t
      func.return %back, %gemm, %three : !t, !t, !t
    }""")
    a, b = np.float16([[1024, 1], [2, 3]]), np.float16([[1 / 64, 1], [1, 1]])
    squared = a.astype(np.float32) @ a
    expected = [a + b - a, np.float16((squared + b) / 1024), np.float16(squared * b)]
    np.testing.assert_array_equal(run(module, [a, b], route), expected)


@pytest.mark.parametrize("route", ["evaluate", "cpu", "optimize"])
@pytest.mark.parametrize("opset", [12, 21])
@pytest.mark.parametrize(
    "body",
    [
        "c = Clip(s, zero) y = Div(c, k)",
        "c = Clip(s, zero) y = Transpose(c)",
        "c = Clip(s, zero) t = Transpose(c) y = Div(t, k)",
        "t = Transpose(s) c = Clip(t, zero) y = Div(c, k)",
        "low = Cast<to = 10>(wide) c = Clip(s, low) y = Div(c, k)",
    ],
)
def test_an_absent_bound_of_clip_is_the_one_that_onnxruntime_takes(body, opset, route):
    constants = "float16 zero = {0}, float16 k = {25552}, float wide = {0}"  # k has 1000's bits
    text = f"g (float16[2, 8] x) => (float16[?, ?] y) <{constants}> {{ s = Mul(x, x) {body} }}"
    model, feed = parse(text, opset), {"x": ROWS}
    oracle.assert_agree(run(ge_mlir.load(model), feed, route), oracle.run(model, feed), 2e-3)


def test_a_product_of_constants_is_computed_when_compiling():
    net = Net()
    a, b = np.full((8, 2), 0.1, np.float16), np.full((2, 8), 0.3, np.float16)
    weights = net.op("Add", np.eye(8, dtype=np.float16), net.op("MatMul", a, b))
    module = ge_mlir.load(net.model(net.op("MatMul", net.input(value=ROWS), weights)))
    assert len(ge_mlir.compile(module, jobs=1).groups) == 1


@pytest.mark.parametrize("route", ROUTES)
def test_a_transposed_convolution_by_a_computed_filter_rounds_once(route):
    net = Net()
    x = net.input(value=np.float16([4, 2**-10]).reshape(1, 2, 1, 1))
    y = net.op("ConvTranspose", x, net.input(value=np.ones((2, 1, 2, 2), "e")), np.float16([-4]))
    (found,) = run(ge_mlir.load(net.model(y)), net.feed, route)
    assert (found == 2**-10).all()
