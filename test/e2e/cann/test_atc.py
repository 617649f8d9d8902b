"""The flags of `ge-atc` that change the program, its other modes, and what its passes see."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir import GeError
from ge_mlir.cann.graph import Format
from ge_mlir.cli import atc, atc_flags

from helpers import oracle
from helpers.commands import caller
from helpers.ge_passes import arrays, build, onnx_model
from helpers.onnx_models import feeds, ops, parse

MODEL = onnx_model("""g (float[N,3,H,W] x, float[N,1,1,1] s) => (float[N,3,H,W] y, float[N,3,H,W] z)
    { [scale] p = Mul(x, s) [act] y = Relu(p) [flip] z = Neg(p) }""")
COPY = onnx_model("g (float[1,3,2,4] x) => (float[1,3,2,4] y) { y = Identity(x) }")
STATIC = "--input_shape=x:2,3,4,4;s:2,1,1,1"


@pytest.fixture
def call(capsys):
    onnx.save(MODEL, "m.onnx")
    onnx.save(COPY, "copy.onnx")
    command = caller(capsys, atc)
    return lambda *flags: command("--model=m.onnx", "--framework=5", "--output=m", *flags)


@pytest.fixture
def compiled(call):
    def program(*flags):
        status, _, errors = call(*flags)
        assert status == 0, errors
        return ge_mlir.load_program("m.gem")

    return program


def feed(n=2, h=4, w=4):
    return dict(zip("xs", arrays((n, 3, h, w), (n, 1, 1, 1)), strict=True))


def test_outputs_and_types(compiled):
    program = compiled(
        STATIC,
        "--out_nodes=flip:0;scale:0",
        "--output_type=scale:0:FP16",
        "--input_fp16_nodes=x",
    )
    x, s = feed()["x"].astype(np.float16), feed()["s"]
    oracle.assert_agree(program.run([x, s]), [-(x * s), (x * s).astype(np.float16)], 1e-3)


def test_outputs_by_name_and_spellings(compiled):
    program = compiled("-input-shape", STATIC.partition("=")[2], "--out-nodes=z", "--output_t=INT8")
    oracle.assert_agree(program.run(feed()), [oracle.run(MODEL, feed())[1].astype(np.int8)])


@pytest.mark.parametrize(
    ("shapes", "flag", "listed", "other"),
    [
        ("x:-1,3,4,4;s:-1,1,1,1", "--dynamic_batch_size=1,4", [(1, 4, 4), (4, 4, 4)], (2, 4, 4)),
        ("x:1,3,-1,-1;s:1,1,1,1", "--dynamic_image_size=2,3;5,4", [(1, 2, 3)], (1, 2, 4)),
        ("s:-1,1,1,1;x:-1,3,4,-1", "--dynamic_dims=1,1,6;2,2,3", [(2, 4, 3)], (1, 4, 3)),
    ],
)
def test_variants(compiled, shapes, flag, listed, other):
    program = compiled(f"--input_shape={shapes}", flag)
    for sizes in listed:
        oracle.assert_agree(program.run(feed(*sizes)), oracle.run(MODEL, feed(*sizes)))
    with pytest.raises(GeError, match=f"none of those in {flag.partition('=')[0]}"):
        program.run(feed(*other))


def test_hints_are_accepted_and_mentioned_once(call):
    hints = [f"--{hint}=no/such" for hint in atc_flags.HINTS]
    status, _, errors = call(STATIC, *hints, "--sparsity", "--precision_mode_v2=fp16")
    assert (status, len(hints), errors.count("\n")) == (0, 35, 1) and not Path("no").exists()
    assert "have no effect here" in errors and "computed in its own types" in errors
    assert call(STATIC, "--precision_mode_v2=origin")[2] == ""


BATCHES = "--input_shape=x:-1,3,4,4;s:-1,1,1,1"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["stray"], "'stray': it belongs to no flag"),
        (["--input_shap_e=x"], "did you mean '--input_shape'?"),
        (["--out_nodes"], "--out_nodes: expected a value"),
        (["--weight=w.caffemodel"], "Caffe models are not read"),
        (["--precision_mode=force_fp16", "--precision_mode_v2=fp16"], "give either"),
        (["--output=folder/"], "--output: expected a name"),
        (["--mode=1"], "required: --om, --json"),
        (["--input_shape=x:8~3,3,4,4"], "a range from its low end, found '8~3'"),
        (["--input_format=CHW"], "an --input_format of NCHW"),
        (["--out_nodes=acts:0"], "no such node; did you mean 'act'?"),
        (["--out_nodes=act:1"], "that node has 1 output"),
        (["--out_nodes=act:0;z"], "the two forms do not mix"),
        (["--out_nodes=y;y"], "distinct --out_nodes"),
        (["--output_type=FP12"], "cannot give an output the type 'FP12'"),
        (["--output_type=act:0:FP16"], "which --out_nodes does not list"),
        (["--output_type=FP16;FP32"], "one --output_type for all, or a list"),
        (["--input_fp16_nodes=t"], "there is no input 't'"),
        (["--dynamic_dims=1;2", "--dynamic_batch_size=1,2"], "one flag for dynamic sizes"),
        (["--dynamic_batch_size=1,x"], "such as '1,2,4'"),
        (["--dynamic_batch_size=2"], "2 to 256 distinct variants"),
        (["--dynamic_image_size=1,1;2,2", "--input_format=ND"], "NCHW or NHWC beside"),
        ([STATIC, "--dynamic_batch_size=1,2"], "a size of -1 in --input_shape"),
        (["--dynamic_batch_size=1,2"], "found one on axis 2 of 'x'"),
        ([BATCHES, "--dynamic_dims=1;2"], "2 numbers in each variant"),
        ([BATCHES, "--dynamic_dims=1,1;2,3"], "for the variant 2,3 of --dynamic_dims"),
    ],
)
def test_refused(call, flags, words):
    status, _, errors = call(*flags)
    assert status and words in errors and not Path("m.gem").exists()


# AIPP


def aipp(text, format="RGB888_U8"):
    block = f"\ufeff# saved on Windows\r\naipp_op {{ aipp_mode: static input_format: {format}\r\n"
    Path("aipp.cfg").write_bytes(f"{block}{text} }}".encode())
    return "--model=copy.onnx", "--insert_op_conf=aipp.cfg"


def image(*shape):
    return np.random.default_rng(0).integers(0, 256, (1, *shape), np.uint8)


def test_aipp_swaps_crops_normalises_and_pads(compiled):
    flags = aipp("""src_image_size_h: 5 src_image_size_w: 6 rbuv_swap_switch: true
        crop: true load_start_pos_h: 1 load_start_pos_w: 2 crop_size_h: 2 crop_size_w: 3
        mean_chn_0: 100 min_chn_1: 0.5 var_reci_chn_2: 0.25
        padding: true left_padding_size: 1 padding_value: 7""")
    x = image(5, 6, 3)
    kept = (x[:, 1:3, 2:5, ::-1] - np.float32([100, 0.5, 0])) * np.float32([1, 1, 0.25])
    expected = np.pad(kept, [(0, 0), (0, 0), (1, 0), (0, 0)], constant_values=7)
    oracle.assert_agree(compiled(*flags).run([x]), [expected.transpose(0, 3, 1, 2)])


def test_aipp_takes_its_layout_from_an_air_descriptor(compiled):
    build(lambda x: x * 2.0, [1, 4, 5, 3], format=Format.FORMAT_NHWC).save_to_air("m.air")
    x, program = image(4, 5, 3), compiled(*aipp(""), "--model=m.air", "--framework=1")
    oracle.assert_agree(program.run([x]), [x * np.float32(2)])


def test_aipp_converts_nv12(compiled):
    matrix = np.array([[256, 0, 359], [256, -88, -183], [256, 454, 0]])
    entries = " ".join(f"matrix_r{r}c{c}: {n}" for (r, c), n in np.ndenumerate(matrix))
    flags = aipp(f"csc_switch: true {entries} input_bias_1: 128 input_bias_2: 128", "YUV420SP_U8")
    x, expected = image(3, 4, 1), np.zeros((1, 3, 2, 4), np.float32)
    for row, column in np.ndindex(2, 4):
        u, v = x[0, 2, column // 2 * 2 :, 0][:2].astype(int) - 128
        pixel = matrix @ [int(x[0, row, column, 0]), u, v] >> 8
        expected[0, :, row, column] = pixel.clip(0, 255)
    oracle.assert_agree(compiled(*flags).run([x]), [expected])


@pytest.mark.parametrize(
    ("text", "flag", "words"),
    [
        ("corp: true", "", "aipp.cfg:3:1: error: cannot read the configuration"),
        ("aipp_mode: dynamic", "", "found dynamic, which takes its parameters"),
        ("related_input_rank: 1", "", "a 'related_input_rank' below 1"),
        ("} aipp_op { aipp_mode: static", "", "an 'input_format' of"),
        ("crop: true", "", "a 'src_image_size' to crop or pad"),
        ("src_image_size_h: 3", "", "the AIPP of 'x': expected the model's height of 2, found 3"),
        ("crop: true src_image_size_h: 1 src_image_size_w: 4", "", "a crop within the image's"),
        ("", "--input_format=ND", "an --input_format of NCHW or NHWC"),
        ("", "--input_fp16_nodes=x", "has AIPP, so --input_fp16_nodes cannot list it"),
    ],
)
def test_bad_aipp(call, text, flag, words):
    status, _, errors = call(*aipp(text), *flag.split())
    assert status == 1 and words in errors


# Other modes


def test_modes_that_describe(call, capsys):
    assert call(STATIC)[0] == 0
    ge_mlir.save(ge_mlir.load(MODEL), "ge_proto_0.txt")
    command = caller(capsys, atc)

    def written(*flags):
        assert command(*flags, "--json=out/o.json")[0] == 0
        return json.loads(Path("out/o.json").read_text())

    assert written("--mode=1", "--om=m.om")["inputs"][0]["name"] == "x"
    assert written("--mode=1", "--om=m.onnx", "--framework=5")["graph"]["name"] == "g"
    assert written("--mode=5", "--om=ge_proto_0.txt")["graph"][0]["op"][2]["type"] == "Mul"
    assert "input x: tensor<2x3x4x4xf32>" in command("--mode=6", "--om=m.gem")[1]
    assert "would replace the file" in command("--mode=1", "--om=m.gem", "--json=m.gem")[2]


def test_the_mode_that_checks(call):
    assert call("--mode=3")[0] == 0 and not Path("m.gem").exists()
    assert json.loads(Path("check_result.json").read_text())["pass"] == 3
    onnx.save(onnx_model("g (float[1] x) => (float[1] y) { [n] y = my.Thing(x) }"), "m.onnx")
    status, _, errors = call("--mode=3", "--check_report=r.json")
    assert status == 1 and "node 'n': 'my.Thing' is not modelled" in errors
    assert json.loads(Path("r.json").read_text())["op"][0]["result"] == "failed"


# The graph that passes see

X = "float[N,4,6,6] x"
LIKE_ATC = [
    (
        f"{X}, float[6] g",
        "{ y = LayerNormalization(x, g, g) }",
        "Identity Identity Shape BroadcastTo Identity BroadcastTo LayerNorm",
    ),
    ("float[N,4,6] x, float[2,4,3] w", "{ y = Conv(x, w) }", "Unsqueeze Unsqueeze Conv2D Squeeze"),
    (
        X,
        '<float[4] s = {1, 1, 2, 2}> { y = Resize<mode = "nearest">(x, , s) }',
        "Identity Shape Cast Identity Mul Cast Slice ResizeNearestNeighborV2",
    ),
    (
        "float[1,4,6,6] x",
        '<int64[4] s = {1, 4, 9, 4}> { y = Resize<mode = "linear">(x, , , s) }',
        "Identity Identity Cast Resize",
    ),
    (X, "{ i = ArgMax<axis = 1>(x) y = Cast<to = 1>(i) }", "ArgMaxV2 ExpandDims Cast"),
    (f"{X}, float[6] d", "{ y = Div(x, d) }", "RealDiv"),
    (X, "<float low = {0.5}> { y = Clip(x, low) }", "Maximum"),
    (X, "{ a, y = Split<axis = 1, num_outputs = 2>(x) }", "SplitV"),
    (X, "{ y = Concat<axis = 1>(x) }", "Identity"),
    (
        "float[2,3] a, float[4,3] b, float[4] c",
        "{ y = Gemm<transB = 1, alpha = 2.0>(a, b, c) }",
        "MatMulV2 Muls Muls Add",
    ),
]


@pytest.mark.parametrize(("inputs", "body", "seen"), LIKE_ATC, ids=range(len(LIKE_ATC)))
def test_passes_see_atcs_nodes_and_the_program_gives_onnxs_results(
    call, monkeypatch, inputs, body, seen
):
    onnx.save(model := parse(f"g ({inputs}) => (float[] y) {body}"), "m.onnx")
    for name, value in {"GE_GRAPH": "1", "GRAPH_LEVEL": "4", "GRAPH_FORMAT": "GE_PROTO"}.items():
        monkeypatch.setenv(f"DUMP_{name}", value)
    assert call()[::2] == (0, "")
    (dump,) = Path().glob("ge_proto_*")
    assert sorted(ops(ge_mlir.load(dump))) == sorted(seen.split())
    given = feeds(model)
    oracle.assert_agree(ge_mlir.load_program("m.gem").run(given), oracle.run(model, given))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = Softmax<axis = 0>(x)", "normalise along 'axis' alone"),
        ("y = PRelu(x, w)", "apply the slope along axis 1"),
        ("a = Flatten(x) y = Gemm<alpha = 2.0, transB = 1>(a, a)", "ignore the 'alpha' of a Gemm"),
    ],
)
def test_a_warning_says_where_atc_would_compute_something_else(call, body, words):
    text = f"g (float[2,3,3] x, float[3] w) => (float[] y) {{ {body} }}"
    onnx.save(parse(text, opset=11), "m.onnx")
    assert f"atc would {words}" in call("--mode=3")[2]


def test_an_initializer_is_no_input_and_a_late_opset_is_mentioned(call):
    text = "g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}> { y = Mul(x, w) }"
    onnx.save(parse(text, opset=19), "m.onnx")
    assert "atc would refuse this model: its opset is 19, and atc reads up to 18" in call()[2]
    with pytest.raises(GeError, match="there is no input 'w'"):
        ge_mlir.load_program("m.gem").run({"x": np.float32([1]), "w": np.float32([1])})
