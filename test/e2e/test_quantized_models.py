"""Small networks as onnxruntime's quantisers write them, and the commands on such models."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

import ge_mlir
from ge_mlir.cli import opt, run
from ge_mlir.dialects import ge
from ge_mlir.runtime.host import host_features

from helpers import oracle
from helpers.commands import caller
from helpers.native import Net, encoder, residual_network
from helpers.quantized_nets import VENDOR, QuantizedNet
from tools.checks.saturation import without_saturation

FORMS = {
    "qdq": {"per_channel": True, "activation_type": quantization.QuantType.QUInt8},
    "operators": {
        "quant_format": quantization.QuantFormat.QOperator,
        "activation_type": quantization.QuantType.QUInt8,
    },
    "dynamic": {"per_channel": True},
}


class Quantized:
    def __init__(self, form, folder):
        net, self.form, self.path = Net(), form, folder / "model.onnx"
        self.exact = net.model((encoder if form == "dynamic" else residual_network)(net))
        self.exact, self.feed = onnx.shape_inference.infer_shapes(self.exact), net.feed
        batches = iter([net.feed])

        class Batches(quantization.CalibrationDataReader):
            def get_next(self):
                return next(batches, None)

        source = onnx.ModelProto.FromString(self.exact.SerializeToString())
        if form == "dynamic":
            quantization.quantize_dynamic(source, self.path, **FORMS[form])
        else:
            quantization.quantize_static(source, self.path, Batches(), **FORMS[form])
        self.result = ge_mlir.compile(ge_mlir.load(self.path), jobs=1)

    def distance(self, outputs):
        return np.linalg.norm(outputs[0] - oracle.run(self.exact, self.feed)[0])

    def assert_as_near_as_onnxruntime(self, outputs):
        peer = oracle.run(without_saturation(onnx.load(self.path)), self.feed)
        assert self.distance(outputs) <= 1.25 * self.distance(peer)


@pytest.fixture(scope="module", params=FORMS)
def quantized(request, tmp_path_factory):
    return Quantized(request.param, tmp_path_factory.mktemp(request.param))


def test_it_runs_in_integers_and_is_saved(quantized, tmp_path):
    result = quantized.result
    quantized.assert_as_near_as_onnxruntime(outputs := result.program.run(quantized.feed))
    assert result.fallbacks == []
    groups = [op for op in result.module.walk() if isinstance(op, ge.FusionGroup)]
    if quantized.form != "dynamic":
        assert not any(isinstance(op, ge.ConvLike | ge.MatMulLike) for op in result.module.walk())
        between = {str(ge.spec_of(group.results[0]).dtype) for group in groups[:-2]}
        assert between == {"ui8"}
    result.program.save(tmp_path / "model.gem")
    again = ge_mlir.load_program(tmp_path / "model.gem").run(quantized.feed, threads=3)
    assert again[0].tobytes() == outputs[0].tobytes()


def test_the_stored_graph_verifies_and_the_profile_has_a_peak(quantized, tmp_path, capsys):
    quantized.result.program.save(tmp_path / "model.gem")
    np.savez(tmp_path / "feed.npz", **quantized.feed)
    options = "--input", tmp_path / "feed.npz", "--verify", "--profile", "--threads=1"
    status, out, errors = caller(capsys, run)(tmp_path / "model.gem", *options)
    assert status == 0 and re.search("verified: 1 output|ties in quantising", out + errors)
    assert re.search(r"\d+%  .*(Conv|MatMul)Integer", out)
    assert re.search(r"int8 peak: [1-9][\d.]+ GOP/s", out)


def test_the_optimised_file_stays_quantised(quantized, tmp_path, capsys):
    status, *_ = caller(capsys, opt)(
        quantized.path, "--optimize", "--verify-numerics", "-o", small := tmp_path / "small.onnx"
    )
    assert status == 0 and small.stat().st_size <= quantized.path.stat().st_size
    outputs = oracle.run(without_saturation(onnx.load(small)), quantized.feed)
    quantized.assert_as_near_as_onnxruntime(outputs)


def narrow_product(net, form, depth=512, columns=256):
    x = net.input([1, depth])
    if form == "f16":
        return net.op("MatMul", x, net.op("Cast", net.random([depth, columns]).astype("e"), to=1))
    if form == "left":
        weights = net.op("DequantizeLinear", net.codes([columns, depth], np.int8), net.scale())
        return net.op("MatMul", weights, net.op("Transpose", x))
    order = ["", net.rng.permutation(depth).astype("i") // 32] * (form == "g_idx")
    codes = net.codes([columns, depth // 32, 4 * (bits := 4 if order else form)], np.uint8)
    options = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
    return net.op(f"{VENDOR}MatMulNBits", x, codes, net.scale(codes.shape[:2]), *order, **options)


@pytest.mark.parametrize("form", ["f16", 2, 4, 8, "g_idx", "left"])
def test_narrow_weights_stay_narrow_for_any_number_of_rows(form, tmp_path, capsys):
    net = QuantizedNet()
    model = net.model(narrow_product(net, form))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    ge_mlir.compile(ge_mlir.load(model), jobs=1).program.save(path := tmp_path / "model.gem")
    assert path.stat().st_size < model.ByteSize() + 40_000
    for rows in (1, 3, 20):
        feed = {"x0": net.random([rows, 512])}
        oracle.assert_agree(ge_mlir.load_program(path).run(feed), oracle.run(model, feed))
    assert caller(capsys, run)(path, "--verify", "--input-shape", "x0=2x512")[0] == 0


@pytest.mark.skipif("avx2" not in host_features(), reason="needs x86-64")
def test_only_a_model_with_integer_products_asks_for_vnni():
    def target_for(type, x):
        net = Net()
        module = ge_mlir.load(net.model(net.op(type, net.input(value=x), x)))
        return ge_mlir.compile(module, target="cpu:avx2-vnni", jobs=1).program.target

    assert target_for("MatMul", np.ones([2, 2], "f")) == "cpu:avx2"
    assert target_for("MatMulInteger", np.ones([2, 2], "u1")) == "cpu:avx2-vnni"


def test_air_holds_a_qlinear_node_as_ges_ops(tmp_path):
    net, grid = QuantizedNet(), (np.float32(0.1), np.uint8(3))
    x = net.input(value=(codes := net.codes([2, 3], np.uint8)))
    model = net.model(net.op(f"{VENDOR}QLinearSigmoid", x, *grid * 2))
    ge_mlir.save(ge_mlir.load(model), tmp_path / "model.air")
    module = ge_mlir.load(tmp_path / "model.air")
    assert "Linear" not in ge_mlir.to_mlir(module, generic=True).replace('"QLinearSigmoid', "")
    oracle.assert_agree(ge_mlir.evaluate(module, [codes]), oracle.run(model, {"x0": codes}))


@pytest.mark.parametrize(("nudge", "outcome"), [(1e-6, "is unchecked"), (1.0, "changed the")])
def test_a_change_that_ties_explain_is_not_called_checked(nudge, outcome):
    module = ge_mlir.parse("""func.func @f(%x: tensor<2xf32>) -> tensor<2xui8> {
      %k = ge.Const dense<[4.5, 9.0]> : tensor<2xf32>
      %y = ge.QuantizeLinear(%k) : (tensor<2xf32>) -> tensor<2xui8>
      func.return %y : tensor<2xui8>
    }""")

    class Nudge(ModulePass):
        name = "nudge"

        def apply(self, _, module):
            constant = next(op for op in module.walk() if isinstance(op, ge.Const))
            Rewriter.replace_op(constant, ge.Const(constant.array() * np.float32(1 + nudge)))

    with pytest.raises((ge_mlir.GeError, UserWarning), match=outcome), warnings.catch_warnings():
        warnings.simplefilter("error")
        ge_mlir.run_passes(module, [Nudge()], verify_numerics=True)


def test_air_has_no_storage_types(tmp_path):
    module = ge_mlir.parse("func.func @f(%x: tensor<2xi4>) {\n  func.return\n}")
    with pytest.raises(ge_mlir.GeError, match="expected no storage type in an AIR file"):
        ge_mlir.save(module, tmp_path / "model.air")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "most"), [("bits=4 block=16", 0.4), ("bits=8 accuracy-level=4", 0.05)]
)
def test_quantize_weights_reports_what_onnxruntime_finds(options, most, tmp_path, capsys):
    net = Net()
    onnx.save(model := net.model(encoder(net, width=96)), source := tmp_path / "model.onnx")
    np.savez(feed := tmp_path / "feed.npz", **net.feed)
    status, _, err = caller(capsys, opt)(
        f"--quantize-weights={options}", source, "--input", feed, "-o", small := tmp_path / "q.onnx"
    )
    assert status == 0 and "quantised the weights of 4 matmuls" in err
    saved = int(re.search(r"which saves (\d+) bytes", err)[1])
    assert abs(source.stat().st_size - small.stat().st_size - saved) < 1000
    (exact,), (rounded,) = oracle.run(model, net.feed), oracle.run(small, net.feed)
    distance = np.linalg.norm(rounded - exact) / np.linalg.norm(exact)
    reported = float(re.search(r"on these inputs, .* changes by ([\d.]+)% of its norm", err)[1])
    assert 0 < distance < most and reported / 100 == pytest.approx(distance, rel=0.03)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("bits=3", "'bits' to be 4 or 8, found 3"),
        ("block=48", "'block' to be a power of two from 16, found 48"),
        ("block=512", "'block' to be at most 256, found 512"),
        ("accuracy-level=5", "'accuracy-level' to be from 0 to 4, found 5"),
    ],
)
def test_quantize_weights_refuses_bad_options(options, expected, capsys):
    status, _, err = caller(capsys, opt)(f"--quantize-weights={options}", "model.onnx")
    assert status == 2 and f"expected {expected}" in err
