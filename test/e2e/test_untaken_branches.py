"""A branch or a loop's body that does not suit the shapes fails only if it runs."""

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir.transforms.optimize.infer_shapes import set_input_shapes

from helpers import oracle
from helpers.onnx_models import parse

CONSTANTS = """int64[1] five = {5}, int64[1] first = {0}, int64 nine = {9}, int64 none = {0},
    bool go = {1}, float[4] four = {1, 2, 3, 4}, float[1] half = {0.5}"""
FAILURES = {
    "broadcast": "s = Shape(x) r = Reshape(x, s) a = Add(r, four)",
    "reshape": "a = Reshape(x, five)",
    "squeeze": "s = Shape(x) r = Reshape(x, s) q = Squeeze(r, first) a = Unsqueeze(q, first)",
    "folded": "f = Div(half, half) n = Cast<to = 7>(f) r = Tile(x, n) a = Add(r, four)",
    "index": "g = Gather(four, nine) a = Add(x, g)",
    "division": "z = Abs(none) q = Div(nine, z) f = Cast<to = 1>(q) a = Add(x, f)",
}
HOLDERS = {
    "then": """y = If(bad)<then_branch = t () => (float[?] a) { BODY },
        else_branch = e () => (float[?] b) { b = Neg(x) }>""",
    "nested else": """good = Not(bad)
        y = Loop(nine, go, x)<body = l (int64 i, bool c, float[?] v) => (bool c2, float[?] w) {
            c2 = Identity(c)
            w = If(good)<then_branch = t () => (float[?] b) { b = Add(v, x) },
                else_branch = e () => (float[?] a) { BODY }> }>""",
    "loop": """trips = Cast<to = 7>(bad)
        y = Loop(trips, go, x)<body = l (int64 i, bool c, float[?] v) => (bool c2, float[?] a) {
            c2 = Identity(c) BODY }>""",
}
X = np.float32([1, -2, 3])


def runners(model):
    yield lambda feed: ge_mlir.evaluate(ge_mlir.load(model), feed)
    yield ge_mlir.compile(ge_mlir.load(model), jobs=1).require_program().run
    set_input_shapes(module := ge_mlir.load(model), {"x": X.shape})
    ge_mlir.optimize(module)
    onnx.checker.check_model(optimized := ge_mlir.to_onnx(module), full_check=True)
    yield lambda feed: oracle.run(optimized, feed)


@pytest.mark.parametrize("size", ["3", "n"])
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("failure", FAILURES)
def test_only_the_run_that_enters_it_fails(failure, holder, size):
    body = HOLDERS[holder].replace("BODY", FAILURES[failure])
    text = f"g (float[SIZE] x, bool bad) => (float[?] y) <{CONSTANTS}> {{ {body} }}"
    expected = oracle.run(parse(text.replace("SIZE", "n")), {"x": X, "bad": np.array(False)})
    for run in runners(parse(text.replace("SIZE", size))):
        oracle.assert_agree(run({"x": X, "bad": np.array(False)}), expected)
        with pytest.raises(Exception, match=r"'ge\.|fails|out of range|by zero|ONNXRuntimeError"):
            run({"x": X, "bad": np.array(True)})


@pytest.mark.parametrize("target", ["cpu", "ptx:emulate"])
def test_a_merged_decoder_runs_natively_on_a_dummy_past(target):
    model = parse("""g (float[B, S, 2] x, float[C, P, 2] past, float[B, T] mask, bool cached)
            => (float[?, ?] y) <int64[1] last = {-1}> {
        y = If(cached)<
            then_branch = t () => (float[?, ?] a) { all = Concat<axis = 1>(past, x)
                s = ReduceSum<keepdims = 0>(all, last) a = Add(s, mask) },
            else_branch = e () => (float[?, ?] b) { r = ReduceSum<keepdims = 0>(x, last)
                b = Add(r, mask) }> }""")
    program = ge_mlir.compile(ge_mlir.load(model), target=target, jobs=1).require_program()
    for new, past, cached in (1, 3, True), (3, 1, False):
        shapes = {"x": (1, new, 2), "past": (1, past, 2), "mask": (1, new + past * cached)}
        feed = {name: np.random.default_rng(0).random(n, "f") for name, n in shapes.items()}
        feed["cached"] = np.array(cached)
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))
    assert program.fallbacks == []
    with pytest.raises(ge_mlir.GeError, match=r"expected (shapes that|P \+ S to) broadcast"):
        program.run(feed | {"cached": np.array(True)})


def test_a_loop_that_never_runs_collects_nothing():
    model = parse(f"""g (float[n] x, int64 trips) => (float[?, ?] y) <{CONSTANTS}> {{
        y = Loop(trips, go)<body = l (int64 i, bool c) => (bool c2, float[4] a) {{
            c2 = Identity(c) a = Add(x, four) }}> }}""")
    feed = {"x": X, "trips": np.array(0)}
    for run in runners(model):
        oracle.assert_agree(run(feed), oracle.run(model, feed))


def test_a_failing_branch_does_not_hide_the_rank_of_the_result():
    body = HOLDERS["then"].replace("BODY", FAILURES["broadcast"]).replace("y =", "z =")
    text = f"g (float[3] x, bool bad) => (float[?] y) <{CONSTANTS}> {{ {body} y = Transpose(z) }}"
    for run in runners(parse(text)):
        oracle.assert_agree(run({"x": X, "bad": np.array(False)}), [-X])


@pytest.mark.parametrize(
    "vast",
    [
        "t = Tile(x, k) u = Softmax(t) v = Softmax(u)",
        "t = ConstantOfShape(k) u = Softmax(t) v = Softmax(u)",
    ],
)
def test_only_the_run_that_enters_a_vast_branch_runs_out_of_memory(vast):
    body = HOLDERS["then"].replace("BODY", f"{vast} m = ReduceMax(v) a = Add(x, m)")
    text = f"g (float[3] x, bool bad) => (float[?] y) <int64[1] k = {{{2**38}}}> {{ {body} }}"
    program = ge_mlir.compile(ge_mlir.load(parse(text)), jobs=1).require_program()
    for _ in range(2):
        oracle.assert_agree(program.run({"x": X, "bad": np.array(False)}), [-X])
        with pytest.raises(ge_mlir.GeError, match=r"out of memory.*this part"):
            program.run({"x": X, "bad": np.array(True)})
