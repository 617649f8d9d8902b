"""After a shape that only the data can tell, the rest of the graph is native too."""

import numpy as np
import pytest

import ge_mlir

from helpers import oracle
from helpers.guard_pages import compile_apart, run_guarded
from helpers.onnx_models import parse
from helpers.open_nets import OpenNet, assert_compiled_once

ROWS = np.arange(24, dtype=np.float32).reshape(6, 4) / 10


def check(text, *requests):
    model = parse(text)
    program, names = compile_apart(ge_mlir.load(model)), [x.name for x in model.graph.input]
    for request in requests:
        arrays = [*map(np.asarray, request)]
        expected = oracle.run(model, dict(zip(names, arrays, strict=True)))
        oracle.assert_agree(run_guarded(program, arrays), expected)
        oracle.assert_agree(program.run(arrays, threads=2), expected)
    return program


@pytest.mark.parametrize("length", [12, "n"])
def test_nonzero(length):
    net = OpenNet()
    x, mask = net.input([length, 4]), net.input([length], np.int64)
    rows = net.op("Gather", x, net.op("Squeeze", net.op("NonZero", mask), [0]))
    y = net.op("Softmax", net.op("MatMul", rows, net.weight([4, 9])))
    none = net.inputs_at(n=3)
    none[mask][:] = 0
    net.check(y, [{"n": 1}, {"n": 40}, none, {"n": 7}])


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_range(dtype):
    type = "int64" if dtype is np.int64 else "float"
    text = f"""g ({type} a, {type} b, {type} step) => ({type}[?] y) {{
        r = Range(a, b, step)
        y = Mul(r, r)
    }}"""
    bounds = [(0, 40, 1), (5, 5, 1), (9, -4, -3), (2, 0, 1), (-3, 4, 2)]
    assert_compiled_once(check(text, *([*map(dtype, each)] for each in bounds)))


def test_reshape_by_a_computed_shape():
    text = """g (float[6, 4] x, int64[2] shape) => (float[?, ?] y) {
        r = Reshape(x, shape)
        y = Softmax(r)
    }"""
    program = check(text, *((ROWS, shape) for shape in ([3, 8], [-1, 2], [0, -1], [24, 1])))
    assert_compiled_once(program)
    for shape in ([5, 5], [-1, -1], [-1, 7], [-2, -12]):
        with pytest.raises(ge_mlir.GeError, match=r"'ge\.Reshape' op.*computed from the data"):
            program.run([ROWS, np.array(shape)])


def test_expand_by_a_computed_shape():
    text = """g (float[1, 4] x, int64[3] shape) => (float[?, ?, ?] y) {
        e = Expand(x, shape)
        y = Softmax<axis = 1>(e)
    }"""
    program = check(text, *((ROWS[:1], shape) for shape in ([2, 3, 4], [1, 1, 1], [0, 5, 1])))
    assert_compiled_once(program)
    with pytest.raises(ge_mlir.GeError, match=r"'ge\.Expand' op"):
        program.run([ROWS[:1], np.array([1, 1, 3])])


def test_slice_by_computed_bounds():
    text = """g (float[n, 4] x, int64[1] start, int64[1] end) => (float[?, 4] y) {
        s = Slice(x, start, end)
        y = Softmax(s)
    }"""
    bounds = [(1, 4), (-2, 2**63 - 1), (4, 2), (-100, -1), (-(2**63), 3)]
    assert_compiled_once(check(text, *((ROWS, [start], [end]) for start, end in bounds)))


def test_a_step_from_the_data_leaves_only_its_slice_to_numpy():
    text = """g (float[n, 4] x, int64[1] start, int64[1] end, int64[1] step) => (float[?, 4] y) {
        s = Slice(x, start, end, , step)
        y = Softmax(s)
    }"""
    program = check(text, (ROWS, [0], [5], [2]), (ROWS, [5], [0], [-2]))
    assert (len(program.fallbacks), program._by_shapes) == (1, {})
    assert "Slice" in program.fallbacks[0]


def test_data_that_the_code_assumed_away_is_evaluated():
    text = """g (float[6, 4] x, int64[1] a, int64[1] b) => (float[?, 4] y) {
        start = Constant<value_ints = [0]>()
        first = Slice(x, start, a)
        second = Slice(x, start, b)
        rows = Softmax(first)
        y = Add(rows, second)
    }"""
    (label,) = check(text, (ROWS, [4], [4]), (ROWS, [1], [5])).fallbacks
    assert "the whole graph" in label


def test_loop_whose_value_grows():
    text = """g (float[n, 4] x, int64 turns) => (float[?, 4] y) {
        grown = Loop(turns, , x) <body = body (int64 i, bool go, float[?, 4] past)
            => (bool on, float[?, 4] longer) {
            on = Identity(go)
            first = Constant<value_ints = [0]>()
            total = ReduceSum(past, first)
            next = Tanh(total)
            longer = Concat<axis = 0>(past, next)
        }>
        y = Softmax<axis = 0>(grown)
    }"""
    assert_compiled_once(check(text, (ROWS, 0), (ROWS[:1], 3), (ROWS, 70), (ROWS[:2], 1)))


def test_branches_of_different_shapes():
    text = """g (float[n, 4] x, bool twice) => (float[?, 4] y) {
        chosen = If(twice) <
            then_branch = a () => (float[?, 4] p) { p = Concat<axis = 0>(x, x) },
            else_branch = b () => (float[?, 4] q) { q = Neg(x) }>
        y = Softmax<axis = 0>(chosen)
    }"""
    assert_compiled_once(check(text, (ROWS, True), (ROWS, False), (ROWS[:1], True)))


def test_a_loop_collects_rows_natively():
    text = """g (float[n, 4] x, int64 turns) => (float[?, ?, 4] y) {
        last, all = Loop(turns, , x) <body = body (int64 i, bool go, float[?, 4] now)
            => (bool on, float[?, 4] next, float[?, 4] kept) {
            on = Identity(go)
            next = Tanh(now)
            kept = Identity(next)
        }>
        y = Softmax(all)
    }"""
    assert check(text, (ROWS, 3), (ROWS[:2], 1)).fallbacks == []


def test_a_measured_shape_inside_a_chain_of_halves():
    text = """g (float16[1, 1, n] x, float16[1, 1, k] filter) => (float16[1, 1, ?] y) {
        squares = Mul(x, x)
        sums = Conv(squares, filter)
        y = Mul(sums, sums)
    }"""
    x = np.float16([[[1, 2, -1, 0.5, 2]]])
    (label,) = check(text, (x, x[..., :2]), (x[..., :3], x[..., :3])).fallbacks
    assert "Conv" in label
