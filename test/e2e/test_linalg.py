"""`--convert-ge-to-linalg`. mlir-opt checks and lowers the result, and onnxruntime judges it."""

import numpy as np
import onnx
import pytest
from xdsl.dialects.builtin import ModuleOp, StringAttr

import ge_mlir
from ge_mlir.cli import opt
from ge_mlir.dialects.ge.signature import entry_function

from helpers import oracle
from helpers.commands import caller
from helpers.linalg import DIALECTS, Library, as_linalg, converted, needs_mlir, upstream
from helpers.native import Net, residual_network
from helpers.onnx_models import feeds, parse
from helpers.op_cases import EXAMPLES, seeded_inputs

pytestmark = needs_mlir


def test_every_ops_example():
    """In one module, since each run of mlir-opt costs more than an example does."""
    modules = {name: ge_mlir.parse(text) for name, text in EXAMPLES.items() if name != "Opaque"}
    functions = [entry_function(converted(module)).clone() for module in modules.values()]
    for name, function in zip(modules, functions, strict=True):
        assert function.sym_name == StringAttr(name)
    whole = ModuleOp(functions)
    assert {op.name.partition(".")[0] for op in whole.walk()} <= DIALECTS
    text = ge_mlir.to_mlir(whole)
    assert "ge." not in text and ge_mlir.to_mlir(ge_mlir.parse(text)) == text
    upstream(ge_mlir.to_mlir(whole, generic=True))
    library = Library(text)
    for name, module in modules.items():
        inputs = seeded_inputs(module, 0)
        if "Random" in name:
            draws = [
                library.run(entry_function(module), [*inputs.values(), np.uint64(seed)])[0]
                for seed in (1, 1, 2)
            ]
            assert (draws[0] == draws[1]).all() and (draws[0] != draws[2]).any()
        else:  # test_every_op.py holds the reference to onnxruntime, on these inputs
            found = library.run(entry_function(module), inputs.values())
            oracle.assert_agree(found, ge_mlir.evaluate(module, inputs), 1e-5)


def test_the_saved_file_holds_its_weights_and_nothing_of_ours(tmp_path, capsys):
    model = (net := Net()).model(residual_network(net))
    onnx.save(model, source := tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    (folder := tmp_path / "out").mkdir()
    flags = "--convert-ge-to-linalg", "--verify-numerics", "-o", folder / "m.mlir"
    status, _, said = caller(capsys, opt)(source, *flags)
    assert status == 0 and "'emit-linalg' is not checked" in said
    (saved,) = folder.iterdir()
    text, module, feed = saved.read_text(), ge_mlir.load(source), feeds(model := onnx.load(source))
    assert "linalg.conv_2d_nhwc_hwcf" in text and "ge." not in text and "onnx." not in text
    found = Library(text).run(entry_function(module), feed.values())
    oracle.assert_agree(found, oracle.run(model, feed))


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        (  # kernels would assume that the product is not broadcast
            """g (float[?,?,4] a, float[4,4] w, float[?,?,4] b) => (float[?,?,4] y) {
                p = MatMul(a, w) s = Add(p, b) y = Softmax<axis = 1>(s) }""",
            [[(2, 3, 4), (4, 4), (2, 3, 4)], [(1, 1, 4), (4, 4), (3, 5, 4)]],
        ),
        (
            """g (float[n,4,h,w] x, float[6,2,3,3] k) => (float[?,?,?,?] y) {
                c = Conv<group = 2, auto_pad = "SAME_UPPER", strides = [2, 1]>(x, k)
                y = AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(c) }""",
            [[(1, 4, 5, 7), (6, 2, 3, 3)], [(2, 4, 8, 4), (6, 2, 3, 3)]],
        ),
        (  # a size that depends on the data, and may be 0
            """g (float[n] x, float[m] past) => (float[?] y) <float zero = {0}> {
                b = Greater(x, zero) c = Compress(x, b) y = Concat<axis = 0>(past, c) }""",
            [[(9,), (0,)], [(0,), (2,)]],
        ),
        (
            """g (float[1,n,4] boxes, float[1,2,n] scores) => (int64[?,3] y)
                <int64[1] most = {5}, float[1] overlap = {0.2}, float[1] least = {-0.5}> {
                y = NonMaxSuppression(boxes, scores, most, overlap, least) }""",
            [[(1, 30, 4), (1, 2, 30)], [(1, 3, 4), (1, 2, 3)]],
        ),
    ],
)
def test_one_function_serves_every_shape(text, shapes):
    run, random = as_linalg(ge_mlir.load(model := parse(text))), np.random.default_rng(0)
    for each in shapes:
        inputs = [random.standard_normal(shape, np.float32) for shape in each]
        feed = dict(zip((x.name for x in model.graph.input), inputs, strict=True))
        oracle.assert_agree(run(inputs), oracle.run(model, feed), 1e-5)


def test_asserts_check_what_the_code_needs():
    module = ge_mlir.load(parse("g (float[n,2] x) => (float[n,2] y) { y = Squeeze(x) }"))
    text = upstream(ge_mlir.to_mlir(converted(module, "asserts")))
    assert "cf.assert" in text and "'ge.SqueezeV3' op needs n to differ from 1" in text


def test_a_size_may_have_a_negative_divisor():
    text = """g (int64 a, int64 b, int64 d) => (int64[?] y, int64[1] n) {
        y = Range(a, b, d) s = Shape(y) n = Mul(s, d) }"""
    run = as_linalg(ge_mlir.load(model := parse(text)))
    program = ge_mlir.compile(ge_mlir.load(model), jobs=1).program
    for bounds in [(10, 3, -3), (10, 4, -3), (3, 10, -1), (-3, 10, 4)]:
        feed = dict(zip("abd", map(np.array, bounds), strict=True))
        for found in (run(feed.values()), program.run(feed)):
            oracle.assert_agree(found, oracle.run(model, feed))
