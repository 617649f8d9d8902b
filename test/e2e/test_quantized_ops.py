"""Single quantised ops give onnxruntime's integers, on every route."""

import ml_dtypes
import numpy as np
import pytest

import ge_mlir

from helpers import oracle
from helpers.native import EMULATED, LEVELS, VNNI_LEVELS
from helpers.quantized_nets import KINDS, VENDOR, QuantizedNet, check, covering_cases

PRODUCTS = ["integer_matmul", "integer_convolution", "qdq_product", "weights_only", "matmul_nbits"]
OTHER_TARGETS = {**VNNI_LEVELS, **LEVELS, "generic": "cpu:generic"}


@pytest.mark.parametrize(("name", "seed"), covering_cases())
def test_each_node(name, seed):
    check(name, seed, ["evaluate", "optimize", "cpu"])


@pytest.mark.parametrize("name", KINDS)
def test_dynamic_shapes_and_ptx(name):
    check(name, 40, [("cpu",), EMULATED])


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize(("seed", "level"), enumerate(OTHER_TARGETS, 41))
def test_products_on_each_level(name, seed, level):
    check(name, seed, [OTHER_TARGETS[level]])


@pytest.mark.parametrize("level", ["avx2", "avx2-vnni"])
def test_the_largest_products_do_not_saturate(level):
    net = QuantizedNet()
    x = np.array([[255], [0], [128], [127]], np.uint8).repeat(512, 1)
    weights = np.tile(np.array([127, -128], np.int8), [512, 8])
    model = net.model(net.op("MatMulInteger", net.input(value=x), weights))
    result = ge_mlir.compile(ge_mlir.load(model), target=OTHER_TARGETS[level], jobs=1)
    np.testing.assert_array_equal(result.program.run([x])[0], x.astype(int) @ weights)


@pytest.mark.parametrize(("level", "is_exact"), [(0, True), (3, True), (4, False)])
def test_only_accuracy_level_4_rounds_activations(level, is_exact):
    net = QuantizedNet()
    x, ones = net.random([3, 32]), np.full([1, 1, 16], 0x99, np.uint8)
    options = {"K": 32, "N": 1, "block_size": 32, "accuracy_level": level}
    y = net.op(f"{VENDOR}MatMulNBits", net.input(value=x), ones, np.ones([1, 1], "f"), **options)
    (found,) = net.check(y).program.run([x])
    assert (abs(found[:, 0] - x.sum(1)).max() < 1e-5) == is_exact


def test_codes_of_4_bits_can_be_inputs_and_outputs():
    net = QuantizedNet()
    codes = np.arange(-8, 7).astype(ml_dtypes.int4)
    x = net.op("DequantizeLinear", net.input(value=codes), np.float32(3))
    model = net.model(net.op("QuantizeLinear", x, np.float32(2), np.array(8, ml_dtypes.uint4)))
    (found,) = ge_mlir.compile(ge_mlir.load(model)).program.run([codes])
    assert found.dtype == ml_dtypes.uint4
    assert found.tolist() == [0, 0, 0, 0, 2, 4, 5, 6, 8, 10, 11, 12, 14, 15, 15]


def test_a_block_that_g_idx_names_must_exist():
    net = QuantizedNet()
    operands = net.input([2, 32]), net.codes([3, 2, 8], np.uint8), net.scale([3, 2]), ""
    places = net.input(value=net.rng.integers(0, 2, 32, np.int32))
    y = net.op(f"{VENDOR}MatMulNBits", *operands, places, K=32, N=3, block_size=16)
    program, module = net.check(y).program, ge_mlir.load(net.model(y))
    oracle.assert_agree(ge_mlir.evaluate(module, net.feed), oracle.run(net.model(y), net.feed))
    net.feed[places][5] = 2
    with pytest.raises(ge_mlir.GeError, match="expected 'g_idx' to name one of 2 blocks"):
        ge_mlir.evaluate(module, net.feed)
    with pytest.raises(ge_mlir.GeError, match="index"):
        program.run(net.feed)


@pytest.mark.parametrize("shape", [[2], [2, 1], [1, 1]])
def test_the_scales_of_a_product_to_floats_broadcast(shape):
    net = QuantizedNet()
    a, b = net.input(value=net.codes([2, 3], np.uint8)), net.codes([3, 2], np.uint8)
    net.check(net.op(f"{VENDOR}MatMulIntegerToFloat", a, b, net.scale(shape), net.scale([1, 1])))


def test_an_average_counts_what_overhangs_as_padding():
    net, grid = QuantizedNet(), (np.float32(1), np.uint8(0))
    x = net.input(value=np.full([1, 1, 3, 3], 100, np.uint8))
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
    net.check(net.op(f"{VENDOR}QLinearAveragePool", x, *grid * 2, **window))


def test_a_scale_of_dynamic_length_may_be_one_number():
    net = QuantizedNet()
    x, scale = net.input(value=net.codes([2, 3], np.int8)), net.input(value=net.scale([1]))
    model = net.model(net.op("DequantizeLinear", x, scale))
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "n"
    program = ge_mlir.compile(ge_mlir.load(model), jobs=1).program
    oracle.assert_agree(program.run(net.feed), oracle.run(model, net.feed))


def test_compiling_checks_a_large_table():
    net = QuantizedNet()
    scales = np.full([20_000, 1], np.nan, "f")
    operands = net.input([1, 16]), np.zeros([20_000, 1, 8], np.uint8), scales
    module = ge_mlir.load(
        net.model(net.op(f"{VENDOR}MatMulNBits", *operands, K=16, N=20_000, block_size=16))
    )
    with pytest.raises(ge_mlir.GeError, match="op expected 'scales' to be finite, found nan"):
        ge_mlir.compile(module)


ONE, ZERO, SIGNED = np.float32(1), np.uint8(0), np.int8(0)
GRID, MATRIX, VECTOR = (ONE, ZERO), np.ones([2, 2], np.uint8), np.ones(2, np.uint8)
FILTER, TWO, THREE = np.ones([2, 2, 1], np.uint8), np.ones(2, "f"), np.ones(3, "f")
BAD_NODES = [
    ("QuantizeLinear", [TWO, ONE * 0], "'scale' to be finite and not 0, found 0.0"),
    ("QuantizeLinear", [TWO, ZERO], "a scale of floats"),
    ("QuantizeLinear", [TWO, ONE, {"output_dtype": 1}], "'output_dtype' to be a storage type"),
    ("DequantizeLinear", [MATRIX, ONE, {"block_size": 3}], "'scale' to be tensor<2x1xf32> for"),
    ("DequantizeLinear", [MATRIX, ONE * np.nan], "'scale' to be finite, found nan"),
    ("DequantizeLinear", [MATRIX, THREE], "1 scale, or one for each element on axis 1"),
    ("DequantizeLinear", [MATRIX, ONE, ONE], "'zero_point' to hold ui8, as 'x' does"),
    ("QLinearMatMul", [MATRIX, ZERO, ZERO, MATRIX, *GRID * 2], "'a_scale' to hold floats"),
    ("QLinearMatMul", [*(MATRIX, *GRID) * 2, ONE * 0, ZERO], "'y_scale' to be finite and not 0"),
    ("QLinearMatMul", [*(MATRIX, *GRID) * 2, TWO, ZERO], "'y_scale' to be one number"),
    ("QLinearMatMul", [MATRIX, *GRID, VECTOR, TWO, ZERO, *GRID], "'b_scale' to be one number,"),
    ("QLinearConv", [FILTER, *GRID, FILTER, THREE, ZERO, *GRID], "'w_scale' to be one number, or"),
    (
        f"{VENDOR}QGemm",
        [*(MATRIX, *GRID) * 2, FILTER.astype("i")],
        "'c' to broadcast to the",
    ),
    (
        "QLinearMatMul",
        [MATRIX, MATRIX * ONE, ZERO, MATRIX, *GRID * 2],
        "'a_scale' to be one number,",
    ),
    (f"{VENDOR}QLinearAdd", [*(MATRIX, *GRID) * 2, ONE, SIGNED], "'y_zero_point' to hold ui8"),
    (f"{VENDOR}QLinearConcat", [*GRID, MATRIX, ONE], "3 inputs for each tensor to join"),
    (f"{VENDOR}QLinearGlobalAveragePool", [MATRIX, *GRID * 2], "'x' to have rank 3 or more"),
    (f"{VENDOR}GatherBlockQuantized", [MATRIX, [0], TWO], "'scales' to be tensor<2x1xf32>"),
]


@pytest.mark.parametrize(("type", "operands", "expected"), BAD_NODES)
def test_a_bad_node_is_named(type, operands, expected):
    net, attributes = QuantizedNet(), {}
    if isinstance(operands[-1], dict):
        *operands, attributes = operands
    model = net.model(net.op(type, net.input(value=operands[0]), *operands[1:], **attributes))
    model.graph.node[0].name = "culprit"
    with pytest.raises(ge_mlir.GeError) as caught:
        ge_mlir.load(model)
    assert "culprit" in str(caught.value) and f"expected {expected}" in str(caught.value)
