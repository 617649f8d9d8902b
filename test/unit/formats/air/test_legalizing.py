"""What GE's ops lack is rewritten or refused. onnxruntime judges the file that is read back."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import ge_mlir
from ge_mlir import GeError

from helpers import air_rules, oracle
from helpers.onnx_models import feeds, ops, parse

CASES = Path(__file__).parents[3] / "data/air"
IMAGE, LINE, VOLUME = "float[2,4,6,6] x", "float[N,4,7] x", "float[1,2,4,5,6] x"
COUNTED = """<int64 n = {3}, bool go = {1}> { y = Loop<body = b (int64 i, bool c, float[N,4,7] v)
    => (bool d, float[N,4,7] w) { d = Identity(c) w = Add(v, x) }>(n, go, x) }"""

REWRITTEN = [
    (IMAGE, "int64", "{ y = ArgMin<axis = 1, select_last_index = 1>(x) }"),
    (f"{LINE}, float[4,2,3] w", "float", '{ y = Conv<group = 2, auto_pad = "SAME_LOWER">(x, w) }'),
    (f"{LINE}, float[4,2,3] w", "float", "{ y = ConvTranspose<strides = [2]>(x, w) }"),
    (LINE, "float", "{ y = MaxPool<kernel_shape = [2], dilations = [2], pads = [1, 0]>(x) }"),
    (LINE, "float", "{ y = AveragePool<kernel_shape = [3], pads = [1, 1]>(x) }"),
    (IMAGE, "float", '{ y = MaxPool<kernel_shape = [2, 2], auto_pad = "SAME_LOWER">(x) }'),
    (IMAGE, "float", "{ y = AveragePool<kernel_shape = [2, 2], dilations = [2, 1]>(x) }"),
    (VOLUME, "float", "{ y = AveragePool<kernel_shape = [2, 2, 2], pads = [1,0,0,0,0,1]>(x) }"),
    (VOLUME, "float", "{ y = GlobalMaxPool(x) }"),
    (IMAGE, "float", "{ y = Hardmax<axis = 1>(x) }"),
    (IMAGE, "float", "{ y = LpNormalization<axis = 1, p = 1>(x) }"),
    (IMAGE, "float", "{ y = ReduceL2(x) }"),
    (IMAGE, "float", "{ y = Mean(x, x, x) }"),
    (f"{IMAGE}, float[6] s", "float", "{ y = PRelu(x, s) }"),
    (IMAGE, "float", '<int64[8] p = {0,0,1,7,0,0,2,0}> { y = Pad<mode = "wrap">(x, p) }'),
    (IMAGE, "float", "<float[1] s = {1.5}> { y = Resize<axes = [3]>(x, , s) }"),
    ("float[N,4,7,3] x", "float", "<float[1] s = {2}> { y = Resize<axes = [2]>(x, , s) }"),
    (IMAGE, "bool", "<float z = {0}> { q = Div(x, z) y = IsInf<detect_positive = 0>(q) }"),
    (LINE, "int64", "{ y = Shape<start = -2>(x) }"),
    (LINE, "float", "{ a, b, y = Split<axis = 2, num_outputs = 3>(x) }"),
    (LINE, "float", COUNTED),
    ("bool[5] a, bool[5] b", "bool", "{ y = Xor(a, b) }"),
    ("int64[3] i", "float", "<int64 d = {5}, float[2] v = {-1, 2}> { y = OneHot(i, d, v) }"),
    (IMAGE, "int8", "<float s = {0.01}, int8 z = {-9}> { y = QuantizeLinear(x, s, z) }"),
    ("int8[3] x", "float", "<float s = {0.5}, int8 z = {3}> { y = DequantizeLinear(x, s, z) }"),
]


def model_of(inputs, result, body):
    return parse(f"g ({inputs}) => ({result}[] y) {body}", opset=19)


def check(model):
    ge_mlir.save(ge_mlir.load(model), "model.air")
    assert air_rules.problems("model.air") == []
    module, given = ge_mlir.load("model.air"), feeds(model)
    assert "Opaque" not in ops(module)
    oracle.assert_agree(ge_mlir.evaluate(module, given), oracle.run(model, given))


@pytest.mark.parametrize(("inputs", "result", "body"), REWRITTEN)
def test_rewritten(inputs, result, body):
    check(model_of(inputs, result, body))


@pytest.mark.filterwarnings("ignore:.*no inputs with a default")
@pytest.mark.parametrize("path", sorted(CASES.glob("*.onnxtxt")), ids=lambda path: path.stem)
def test_models(path):
    model = onnx.parser.parse_model(path.read_text())
    ge_mlir.save(ge_mlir.load(model), "model.air")
    assert air_rules.problems("model.air") == []
    weights = {each.name for each in model.graph.initializer}
    given = {name: x for name, x in feeds(model).items() if name not in weights}
    found = ge_mlir.evaluate(ge_mlir.load("model.air"), given)
    oracle.assert_agree(found, oracle.run(model, given))


def test_a_nan_is_quantised_to_the_lowest_code():
    ge_mlir.save(ge_mlir.load(model_of("float[2] x", *REWRITTEN[-2][1:])), "model.air")
    (found,) = ge_mlir.evaluate(ge_mlir.load("model.air"), [np.float32([np.nan, 9])])
    assert found.tolist() == [-128, 127]


@pytest.mark.parametrize(
    ("inputs", "result", "body", "words"),
    [
        (
            "float[2,3] x, int64[2,1] i",
            "float",
            "{ [n] y = GatherND<batch_dims = 1>(x, i) }",
            "GE's GatherNd has no attribute 'batch_dims'",
        ),
        (
            "float[1,1,H,W] x",
            "float",
            "<float[4] s = {1, 1, 0.5, 0.5}>"
            '{ [n] y = Resize<antialias = 1, mode = "linear">(x, , s) }',
            "'antialias', and it cannot be rewritten: the sizes that it resamples are not known",
        ),
        (
            "string[2] x",
            "string",
            "{ [n] y = StringNormalizer(x) }",
            "ONNX's 'StringNormalizer' is not modelled",
        ),
    ],
)
def test_refused(inputs, result, body, words):
    with pytest.raises(GeError, match=f"node 'n': cannot write AIR: .*{words}"):
        ge_mlir.save(ge_mlir.load(model_of(inputs, result, body)), "model.air")
    assert not Path("model.air").exists()


def test_an_input_with_a_default_becomes_a_constant():
    model = model_of("float[2] x, float[2] w", "float", "<float[2] w = {1, 2}> { y = Add(x, w) }")
    with pytest.warns(UserWarning, match="written as constants: 'w'"):
        ge_mlir.save(ge_mlir.load(model), "model.air")
    (found,) = ge_mlir.evaluate(ge_mlir.load("model.air"), [np.float32([1, 1])])
    assert found.tolist() == [2, 3]


def test_a_check_is_left_out():
    module = ge_mlir.parse("""func.func @main(%c: tensor<i1>, %x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = ge.Check(%c) {message = "no"} : (tensor<i1>) -> tensor<i1>
      func.return %x : tensor<2xf32>
    }""")
    with pytest.warns(UserWarning, match="written without 1 check of its inputs"):
        ge_mlir.save(module, "model.air")
    assert ops(ge_mlir.load("model.air")) == []
