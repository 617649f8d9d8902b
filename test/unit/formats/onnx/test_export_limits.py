"""GE's ops where ONNX's are newer, or take other types."""

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir.driver.compiler.target_check import check_target

from helpers import oracle


def module_of(given, result, body, opset=None):
    function = f"""func.func @main(%x: {given}) -> {result} {{
        {body} -> {result}
        func.return %y : {result}
    }}"""
    attributes = f"attributes {{onnx.opset = {opset}}}" if opset else ""
    return ge_mlir.parse(f"module {attributes} {{ {function} }}")


T = "tensor<3xi32>"
AXIS = "%k = ge.Const dense<0> : tensor<i32>"
CUMPROD = f"{AXIS} %y = ge.Cumprod(%x, %k) : ({T}, tensor<i32>)"


@pytest.mark.parametrize(
    ("body", "opset", "expected"),
    [
        (f"%y = ge.Neg(%x) : ({T})", 21, [-1, -2, -3]),
        (CUMPROD, 26, [1, 2, 6]),
        (f"%y = ge.LeftShift(%x, %x) : ({T}, {T})", 28, [2, 8, 24]),
    ],
)
def test_a_module_without_an_opset_takes_the_one_that_it_needs(body, opset, expected):
    module = module_of(T, T, body)
    model = ge_mlir.to_onnx(module)
    onnx.checker.check_model(model, full_check=True)
    assert [entry.version for entry in model.opset_import] == [opset]
    assert oracle.run(model, {"x": np.array([1, 2, 3], np.int32)})[0].tolist() == expected
    assert not check_target(module, "onnx").problems


def test_a_declared_opset_is_kept():
    with pytest.raises(ge_mlir.GeError, match="expected opset 26 or later for CumProd, found 21"):
        ge_mlir.to_onnx(module_of(T, T, CUMPROD, opset=21))


IMAGE = "tensor<1x4x2x2xf32>"
RESIZE = f"""%s = ge.Const dense<1.0> : tensor<4xf32>
    %y = ge.Resize(%x, %s)
      {{{{operandSegmentSizes = array<i32: 1, 0, 1, 0>, mode = "linear", {{}}}}}}
      : ({IMAGE}, tensor<4xf32>)"""


@pytest.mark.parametrize(
    ("body", "since"),
    [
        (RESIZE.format("antialias = 1"), 18),
        (RESIZE.format("axes = [0, 1, 3, 2]"), 18),
        (RESIZE.format('coordinate_transformation_mode = "half_pixel_symmetric"'), 19),
        (f'%y = ge.DepthToSpace(%x) {{block_size = 1, mode = "CRD"}} : ({IMAGE})', 11),
    ],
)
def test_an_attribute_that_the_opset_lacks_is_refused(body, since):
    onnx.checker.check_model(ge_mlir.to_onnx(module_of(IMAGE, IMAGE, body, since)), full_check=True)
    with pytest.raises(ge_mlir.GeError, match=f"expected opset {since} or later"):
        ge_mlir.to_onnx(module_of(IMAGE, IMAGE, body, since - 1))


def test_the_statistics_of_halves_keep_32_bits():
    given, vector = "tensor<3x1xf16>", "tensor<1xf32>"
    module = ge_mlir.parse(f"""func.func @main(%x: {given}, %k: {vector}) -> {vector} {{
        %y, %mean = ge.BatchNorm(%x, %k, %k, %k, %k)
          : ({given}, {vector}, {vector}, {vector}, {vector}) -> ({given}, {vector})
        func.return %mean : {vector}
    }}""")
    feed = {"x": np.array([[1], [1], [2]], np.float16), "k": np.ones(1, np.float32)}
    np.testing.assert_allclose(oracle.run(ge_mlir.to_onnx(module), feed)[0], [4 / 3], rtol=1e-6)


def test_a_window_of_only_padding_gives_the_lowest_integer():
    type, window = "tensor<1x1x1xi16>", "ksize = [1, 1, 2], dilations = [1, 1, 2], pads = [1, 1]"
    body = f"%y = ge.MaxPool1D(%x) {{{window}, strides = [1, 1, 1]}} : ({type})"
    model = ge_mlir.to_onnx(module_of(type, type, body))
    assert oracle.run(model, {"x": np.ones((1, 1, 1), np.int16)})[0].item() == -(2**15)


def test_no_top_elements_need_opset_10():
    body = f"""{AXIS} %y, %i = ge.TopKV2(%x, %k) : (tensor<3xf32>, tensor<i32>)
        -> (tensor<0xf32>, tensor<0xi32>) %z = ge.Identity(%y) : (tensor<0xf32>)"""
    with pytest.raises(ge_mlir.GeError, match="expected opset 10 or later for a 'k' of 0"):
        ge_mlir.to_onnx(module_of("tensor<3xf32>", "tensor<0xf32>", body, 9))


@pytest.mark.parametrize(("width", "slopes"), [(3, [[2] * 3, [3] * 3]), (2, [[2, 3]] * 2)])
def test_a_slope_finds_its_axis_when_the_width_is_dynamic(width, slopes):
    type = "tensor<1x2x?xf32>"
    body = f"""%k = ge.Const dense<[2.0, 3.0]> : tensor<2xf32>
        %y = ge.PRelu(%x, %k) : ({type}, tensor<2xf32>)"""
    model = ge_mlir.to_onnx(module_of(type, type, body))
    (found,) = oracle.run(model, {"x": -np.ones((1, 2, width), np.float32)})
    assert (-found[0]).tolist() == slopes


def test_floor_division_does_not_overflow_on_the_way():
    body = f"""%k = ge.Const dense<[3, -2, -2]> : {T} %y = ge.FloorDiv(%x, %k) : ({T}, {T})"""
    x = np.array([-(2**31), 2**31 - 1, -4], np.int32)
    (found,) = oracle.run(ge_mlir.to_onnx(module_of(T, T, body)), {"x": x})
    assert found.tolist() == [-(2**31) // 3, (2**31 - 1) // -2, 2]


@pytest.mark.parametrize(("sizes", "last"), [([1, 0, -1], [2, 3, 4]), ([-1, 2, 1], [4])])
def test_a_computed_size_of_a_piece_may_stand_for_the_rest(sizes, last):
    piece = "tensor<?xi32>"
    body = f"""{AXIS} %v = ge.Const dense<[1, 2, 3, 4]> : tensor<4xi32>
        %a, %b, %c = ge.SplitV(%v, %x, %k) {{num_split = 3}}
          : (tensor<4xi32>, {T}, tensor<i32>) -> ({piece}, {piece}, {piece})
        %y = ge.Identity(%c) : ({piece})"""
    model = ge_mlir.to_onnx(module_of(T, piece, body))
    assert oracle.run(model, {"x": np.array(sizes, np.int32)})[0].tolist() == last


def test_crossed_bounds_give_the_upper_one_at_an_old_opset():
    type = "tensor<f32>"
    body = f"""%a = ge.Const dense<2.0> : {type} %b = ge.Const dense<1.0> : {type}
        %y = ge.ClipByValue(%x, %a, %b) : ({type}, {type}, {type})"""
    model = ge_mlir.to_onnx(module_of(type, type, body, 9))
    assert oracle.run(model, {"x": np.array(0, np.float32)})[0] == 1


def test_same_padding_that_onnxruntime_would_shift_needs_static_sizes():
    module = ge_mlir.parse("""func.func @main(%x: tensor<1x?x?x2xf32>) -> tensor<1x?x?x2xf32> {
        %y = ge.MaxPoolV3(%x) {ksize = [1, 2, 2, 1], strides = [1, 5, 5, 1], padding_mode = "SAME",
            data_format = "NHWC"} : (tensor<1x?x?x2xf32>) -> tensor<1x?x?x2xf32>
        func.return %y : tensor<1x?x?x2xf32>
    }""")
    with pytest.raises(ge_mlir.GeError, match="expected static sizes for SAME padding"):
        ge_mlir.to_onnx(module)
