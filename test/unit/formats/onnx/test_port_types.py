"""Ops on element types, or with flags, that ONNX's op or onnxruntime does not take."""

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir.tensors.dtypes import DType

from helpers import oracle
from tools.generate import onnx_types

pytestmark = pytest.mark.filterwarnings("error")


def module_of(body, x, y, opset=None):
    """`body` computes %y from %x. X and Y stand for their types."""
    attributes = f"attributes {{onnx.opset = {opset}}}" if opset else ""
    text = f"""module {attributes} {{
      func.func @main(%x: X {{ge.name = "x"}}) -> Y {{
        {body}
        func.return %y : Y
      }}
    }}"""
    return ge_mlir.parse(text.replace("X", f"tensor<{x}>").replace("Y", f"tensor<{y}>"))


def module_like(body, x, y, opset=None):
    types = ("x".join([*map(str, a.shape), str(DType.from_numpy(a.dtype))]) for a in (x, y))
    return module_of(body, *types, opset)


def exported_result(body, x, y, opset=None):
    model = ge_mlir.to_onnx(module_like(body, x, y, opset))
    onnx.checker.check_model(model, full_check=True)
    return oracle.run(model, {"x": x})


def reduction(name):
    return f"""%axes = ge.Const dense<[1]> : tensor<1xi32>
        %y = ge.{name}(%x, %axes) : (X, tensor<1xi32>) -> Y"""


SQUARE = "%y = ge.Mul(%x, %x) : (X, X) -> Y"
RELU = "%y = ge.Relu(%x) : (X) -> Y"
NEG = "%y = ge.Neg(%x) : (X) -> Y"


@pytest.mark.parametrize(
    ("body", "x", "y", "opset"),
    [
        (RELU, np.uint8([0, 200]), np.uint8([0, 200]), None),
        (RELU, np.int64([-3, 2**60 + 1]), np.int64([0, 2**60 + 1]), 13),
        (RELU, np.int32([-3, 2**30 + 1]), np.int32([0, 2**30 + 1]), 9),
        (NEG, np.uint8([0, 1, 200]), np.uint8([0, 255, 56]), None),
        (NEG, np.uint64([1, 2**63 + 1]), np.uint64([2**64 - 1, 2**63 - 1]), None),
        (SQUARE, np.int8([-3, 100]), np.int8([9, 16]), 13),
        (reduction("ReduceSum"), np.uint8([[200, 100]]), np.uint8([44]), None),
        (
            reduction("ReduceSum"),
            np.full((1, 70_000), 40_001, np.uint16),
            np.uint16([44_400]),
            None,
        ),
        (reduction("ReduceSumSquare"), np.int16([[30_000] * 3]), np.int16([-17_664]), None),
        (reduction("ReduceL2"), np.uint8([[30, 40], [200, 200]]), np.uint8([50, 282 - 256]), None),
        (reduction("ReduceL2"), np.int8([[-30, 40]]), np.int8([50]), None),
        (reduction("ReduceL2"), np.int32([[-60_000, 80_000]]), np.int32([100_000]), None),
        (reduction("ReduceL2"), np.int64([[-3, 4]]) * 10**9, np.int64([5 * 10**9]), None),
        ("%y = ge.Pow(%x, %x) : (X, X) -> Y", np.uint8([3, 5]), np.uint8([27, 3125 % 256]), None),
        (RELU, np.int8([-3, 3]), np.int8([0, 3]), 7),
        (reduction("ReduceMax"), np.zeros((1, 0), np.int16), np.int16([-32768]), None),
        (reduction("ReduceMin"), np.zeros((1, 0), np.uint16), np.uint16([65535]), None),
    ],
)
def test_another_type_stands_in(body, x, y, opset):
    oracle.assert_agree(exported_result(body, x, y, opset), [y])
    module = module_like(body, x, y, opset)
    oracle.assert_agree(ge_mlir.evaluate(module, [x]), [y])
    oracle.assert_agree(ge_mlir.compile(module, jobs=1).require_program().run([x]), [y])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("divisor", [2.0, -2.0, np.inf, -np.inf])
def test_a_floored_remainder_has_the_sign_of_the_divisor_even_if_it_is_zero(dtype, divisor):
    x, name = dtype([-4, 4, -0.0, 0.0, -3, 3]), DType.from_numpy(np.dtype(dtype))
    bits = dtype(divisor).view(f"u{x.itemsize}")
    body = f"""%d = ge.Const dense<{bits:#x}> : tensor<{name}>
        %y = ge.FloorMod(%x, %d) : (X, tensor<{name}>) -> Y"""
    y, module = dtype([float(each) % divisor for each in x]), module_like(body, x, x)
    results = [exported_result(body, x, y), ge_mlir.evaluate(module, [x])] + [
        ge_mlir.compile(module, target=target, jobs=1).require_program().run([x])
        for target in ("cpu", "ptx:emulate")
    ]
    assert [found.tobytes() for (found,) in results] == [y.tobytes()] * 4


def test_a_closed_range_may_end_where_its_type_does():
    body = """%end = ge.Const dense<127> : tensor<i8>
        %one = ge.Const dense<1> : tensor<i8>
        %y = ge.Range(%x, %end, %one) {is_closed = true} : (X, X, X) -> Y"""
    model = ge_mlir.to_onnx(module_of(body, "i8", "?xi8"))
    oracle.assert_agree(
        oracle.run(model, {"x": np.array(125, np.int8)}), [np.int8([125, 126, 127])]
    )


def test_bfloat16_is_computed_in_float32():
    model = ge_mlir.to_onnx(module_of("%y = ge.Sin(%x) : (X) -> Y", "2xbf16", "2xbf16"))
    onnx.checker.check_model(model, full_check=True)
    assert [node.op_type for node in model.graph.node] == ["Cast", "Sin", "Cast"]


def test_a_type_that_the_op_takes_gets_no_cast():
    model = ge_mlir.to_onnx(module_of(SQUARE, "2xi8", "2xi8", 14))
    assert [node.op_type for node in model.graph.node] == ["Mul"]


def test_a_later_opset_is_chosen_if_nothing_else_serves():
    module = module_of("%y = ge.RandomNormalLike(%x) {dtype = 27} : (X) -> Y", "2xbf16", "2xbf16")
    onnx.checker.check_model(model := ge_mlir.to_onnx(module), full_check=True)
    assert model.opset_import[0].version == 22


@pytest.mark.parametrize(
    ("body", "type", "opset", "node"),
    [
        ("%y = ge.Pow(%x, %x) : (X, X) -> Y", "ui64", None, "Pow"),
        ("%y = ge.Maximum(%x, %x) : (X, X) -> Y", "i64", 11, "Max"),
        (RELU, "bf16", 12, "Relu"),
        ('%y = ge.Opaque(%x) {type = "Det", domain = ""} : (X) -> Y', "i32", 21, "Det"),
    ],
)
def test_otherwise_the_export_is_refused(body, type, opset, node):
    module = module_of(body, f"2x{type}", f"2x{type}", opset)
    with pytest.raises(
        ge_mlir.GeError, match=f"a {node} node on {type}, which opset {opset or 21} "
    ):
        ge_mlir.to_onnx(module)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ('mode = "nearest", antialias = 1, exclude_outside = 1', [0, 0, 4, 4]),
        ('mode = "linear", exclude_outside = 1', [0, 1, 3, 4]),
    ],
)
def test_a_resize_loses_the_flags_that_its_mode_ignores(flags, expected):
    body = f"""%scales = ge.Const dense<[1.0, 1.0, 1.0, 2.0]> : tensor<4xf32>
        %y = ge.Resize(%x, %scales) {{operandSegmentSizes = array<i32: 1, 0, 1, 0>, {flags}}}
            : (X, tensor<4xf32>) -> Y"""
    x, y = np.float32([[[[0, 4]]]]), np.float32([[[expected]]])
    oracle.assert_agree(exported_result(body, x, y), [y])


def test_the_adaptive_pool_of_an_empty_image_reads_back():
    body = "%y = ge.AdaptiveAvgPool2d(%x) {output_size = [2, 1]} : (X) -> Y"
    model = ge_mlir.to_onnx(module_of(body, "1x1x0x4xf32", "1x1x2x1xf32"))
    (y,) = ge_mlir.evaluate(ge_mlir.load(model), [np.zeros((1, 1, 0, 4), np.float32)])
    np.testing.assert_array_equal(y, np.full((1, 1, 2, 1), np.nan))


def test_the_formula_of_log1p_keeps_the_sign_of_a_zero():
    x = np.float32([-0.0, 0.0, 1e-10, 3])
    (y,) = exported_result("%y = ge.Log1p(%x) : (X) -> Y", x, x)
    np.testing.assert_allclose(y, np.log1p(x), rtol=1e-6)
    assert np.signbit(y).tolist() == [True, False, False, False]


def test_an_input_that_is_returned_is_checked_too():
    module = ge_mlir.parse("""module attributes {onnx.opset = 12} {
      func.func @main(%x: tensor<2xbf16>) -> tensor<2xbf16> { func.return %x : tensor<2xbf16> }
    }""")
    with pytest.raises(ge_mlir.GeError, match="Identity node on bf16"):
        ge_mlir.to_onnx(module)


@pytest.mark.parametrize(("opset", "nodes"), [(12, []), (13, ["Expand", "Cast"])])
def test_a_huge_splat_of_bfloat16(opset, nodes):
    model = ge_mlir.to_onnx(
        module_of("%y = ge.Const dense<1.5> : Y", "f32", "34000000xbf16", opset)
    )
    onnx.checker.check_model(model, full_check=True)
    assert [node.op_type for node in model.graph.node] == nodes


def test_the_table_is_what_onnx_says():
    assert onnx_types.TABLE.read_text("ascii") == onnx_types.table()
