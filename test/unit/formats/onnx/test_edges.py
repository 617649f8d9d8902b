"""Results at the ends of the floats' range and precision."""

import math

import numpy as np
import pytest
from onnx import parser

import ge_mlir

from helpers import oracle


def load(type, body):
    header = f'<ir_version: 10, opset_import: ["": 21]> g ({type}[3] x) => ({type}[?] y)'
    return ge_mlir.load(parser.parse_model(f"{header} {{ {body} }}"))


@pytest.mark.parametrize(("type", "dtype"), [("float16", "e"), ("float", "f"), ("double", "d")])
@pytest.mark.parametrize("operands", ["x", "x, zero", 'x, "", zero'])
def test_an_absent_bound_of_clip_is_the_largest_finite_float(type, dtype, operands):
    module = load(type, f"zero = Constant<value = {type} {{0}}>() y = Clip({operands})")
    ge_mlir.optimize(module)
    x, largest = np.array([-np.inf, 1, np.inf], dtype), np.finfo(dtype).max
    low = 0 if operands == "x, zero" else -largest
    high = 0 if '""' in operands else largest
    (found,) = ge_mlir.evaluate(ge_mlir.load(ge_mlir.to_onnx(module)), [x])
    np.testing.assert_array_equal(found, np.clip(x, low, high))


@pytest.mark.parametrize("x", [[1, 1e-20, 3e-20], [0.25, 7, 100], [1, 1, -0.75]])
def test_the_logarithm_of_any_sum_is_accurate(x):
    (found,) = ge_mlir.evaluate(load("double", "y = ReduceLogSum(x)"), [np.array(x, "d")])
    np.testing.assert_allclose(found, [np.log1p(x[0] - 1 + x[1] + x[2])], rtol=1e-14)


@pytest.mark.parametrize(("type", "dtype"), [("float", "f"), ("double", "d")])
def test_a_power_of_one_half_is_not_a_square_root(type, dtype):
    module = load(type, f"half = Constant<value = {type} {{0.5}}>() y = Pow(x, half)")
    (found,) = ge_mlir.evaluate(module, [np.array([-np.inf, -0.0, 9], dtype)])
    assert found.tolist() == [math.pow(-math.inf, 0.5), 0, 3] and not np.signbit(found).any()


@pytest.mark.parametrize(
    ("shape", "given", "aligned"),
    [
        ((2, 3, 1), (3,), (3, 1)),
        ((2, 3, 4, 2), (3,), (3, 1, 1)),
        ((2, 3, 3), (3,), (3,)),
        ((2, 3), (3,), (3,)),
        ((2, 3, 4), (3, 1), (3, 1)),
        ((), (), ()),
    ],
)
def test_a_prelu_of_unknown_rank_finds_its_channels(shape, given, aligned):
    module = ge_mlir.parse(
        """func.func @main(%x: T, %w: T) -> T {
          %y = ge.PRelu(%x, %w) : (T, T) -> T
          func.return %y : T
        }""".replace("T", "tensor<*xf32>")
    )
    x, weight = np.full(shape, -1, "f"), np.arange(2, 2 + math.prod(given), dtype="f")
    (y,) = oracle.run(ge_mlir.to_onnx(module), {"x": x, "w": weight.reshape(given)})
    oracle.assert_agree([y], [np.asarray(x * weight.reshape(aligned))])


def test_a_huge_splat_is_written_as_one_element():
    module = ge_mlir.parse("""func.func @main() -> (tensor<5000x5000xf32>, tensor<5000x5000xf32>) {
      %c = ge.Const dense<1.5> : tensor<5000x5000xf32>
      %y = ge.Neg(%c) : (tensor<5000x5000xf32>) -> tensor<5000x5000xf32>
      func.return %c, %y : tensor<5000x5000xf32>, tensor<5000x5000xf32>
    }""")
    model = ge_mlir.to_onnx(module)
    assert model.ByteSize() < 1000
    c, y = oracle.run(model, {})
    assert c.shape == y.shape == (5000, 5000) and (c == 1.5).all() and (y == -1.5).all()


def test_a_crop_keeps_a_nan_in_its_channel():
    model = parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        g (float[1, 2, 1, 2] x) => (float[1, 2, 1, 3] y) {
            roi = Constant <value_floats = [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.5]> ()
            sizes = Constant <value_ints = [1, 2, 1, 3]> ()
            y = Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize">
                (x, roi, , sizes)
        }""")
    x = np.float32([[[[0, 4]], [[np.nan, np.nan]]]])
    assert ge_mlir.evaluate(ge_mlir.load(model), [x])[0][0, 0, 0].tolist() == [0, 1, 2]


def exported(body, inputs, result, opset=18):
    text = f"func.func @main({inputs}) -> {result} {{ {body} func.return %y : {result} }}"
    return ge_mlir.to_onnx(
        ge_mlir.parse(f"module attributes {{onnx.opset = {opset}}} {{ {text} }}")
    )


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        *((shape, (0, 6, 7)) for shape in ("0x6x7", "?x6x7", "?x6x?")),
        *((shape, (3, 6, 2, 0)) for shape in ("3x6x2x0", "3x6x?x?", "?x6x?x?")),
    ],
)
@pytest.mark.parametrize("opset", [13, 18])
def test_a_group_norm_of_no_elements_is_read_back(shape, sizes, opset):
    x, k = f"tensor<{shape}xf32>", "tensor<6xf32>"
    body = f"%y = ge.GroupNorm(%x, %k, %k) {{num_groups = 2}} : ({x}, {k}, {k}) -> {x}"
    module = ge_mlir.load(exported(body, f"%x: {x}, %k: {k}", x, opset))
    assert ge_mlir.evaluate(module, [np.ones(sizes, "f"), np.ones(6, "f")])[0].shape == sizes


def test_a_training_batch_norm_of_one_sample_gives_its_offset():
    x, k = "tensor<1x2xf32>", "tensor<2xf32>"
    body = f"%y = ge.BatchNorm(%x, %k, %k, %k, %k) : ({x}, {k}, {k}, {k}, {k}) -> {x}"
    feed = {"x": np.float32([[1e8, 2]]), "k": np.float32([-3, 1])}
    (y,) = oracle.run(exported(body, f"%x: {x}, %k: {k}", x), feed)
    assert y.tolist() == [[-3, 1]]


def test_a_nearest_resize_takes_a_size_of_unknown_length():
    x, size, y = "tensor<1x1x1x1xf32>", "tensor<?xi32>", "tensor<1x1x?x?xf32>"
    body = f"%y = ge.ResizeNearestNeighborV2(%x, %size) : ({x}, {size}) -> {y}"
    feed = {"x": np.ones((1, 1, 1, 1), "f"), "size": np.int32([2, 3])}
    (found,) = oracle.run(exported(body, f"%x: {x}, %size: {size}", y), feed)
    assert found.shape == (1, 1, 2, 3)


def test_a_group_norm_of_float64_is_exported_in_that_precision():
    x, k = "tensor<1x2x2xf64>", "tensor<2xf64>"
    body = f"%y = ge.GroupNorm(%x, %k, %k) {{num_groups = 2}} : ({x}, {k}, {k}) -> {x}"
    model = exported(body, f"%x: {x}, %k: {k}", x, opset=21)
    feed = {"x": np.array([[[0.1, 0.7], [3.3, 1.9]]]), "k": np.ones(2)}
    centred = feed["x"] - feed["x"].mean(2, keepdims=True)
    expected = centred / np.sqrt(centred**2 + float(np.float32(1e-4))) + 1
    for (y,) in oracle.run(model, feed), ge_mlir.evaluate(ge_mlir.load(model), feed):
        np.testing.assert_allclose(y, expected, rtol=1e-10)
