"""Branches and loops as native code, and what is left to NumPy."""

import _thread
import signal
import threading

import numpy as np
import onnx
import pytest

import ge_mlir

from helpers import oracle

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'


@pytest.fixture(params=["cpu", "ptx:emulate", pytest.param("ptx", id="launcher")])
def compiled(request):
    if request.param == "ptx":
        request.getfixturevalue("cuda")

    def compile(text):
        model = onnx.parser.parse_model(HEADER + text)
        return model, ge_mlir.compile(ge_mlir.load(model), target=request.param).require_program()

    return compile


def test_both_branches_from_one_compile(compiled):
    model, program = compiled("""
        g (float[3, 5] a) => (float[3, 5] y, float[3, 5] z) <float one = {1.0}> {
          norm = ReduceL2 <keepdims = 0> (a)
          is_large = Greater(norm, one)
          y, z = If (is_large) <
            then_branch = t () => (float[3, 5] p, float[3, 5] q) { p = Abs(a)  q = Identity(a) },
            else_branch = e () => (float[3, 5] r, float[3, 5] s) { r = Mul(a, a)  s = Neg(r) }>
        }""")
    assert program.fallbacks == []
    for scale in (0.01, 10):
        feed = {"a": np.random.default_rng(0).standard_normal((3, 5), np.float32) * scale}
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))


@pytest.mark.parametrize("limit", [-1, 3, 500])
def test_a_loop_whose_length_depends_on_the_data(compiled, limit):
    model, program = compiled("""
        g (float[2, 2] a, float[2, 2] b, float limit) => (float[2, 2] y, float[2, 2] z)
          <int64 most = {100}, float zero = {0.0}, float[2, 2] w = {1.0, 0.5, 0.25, 1.0}> {
          starts = Greater(limit, zero)
          y, z = Loop (most, starts, a, b)
            <body = step (int64 i, bool c, float[2, 2] p, float[2, 2] q)
            => (bool again, float[2, 2] swapped, float[2, 2] next) {
            swapped = Identity(q)
            product = MatMul(p, w)
            count = Cast <to = 1> (i)
            next = Add(product, count)
            top = ReduceMax <keepdims = 0> (next)
            again = Less(top, limit)
          }>
        }""")
    assert program.fallbacks == []
    feed = {
        "a": np.ones((2, 2), np.float32),
        "b": np.eye(2, dtype=np.float32),
        "limit": np.array(limit, np.float32),
    }
    oracle.assert_agree(program.run(feed), oracle.run(model, feed))


@pytest.mark.parametrize("compiled", ["cpu"], indirect=True)
def test_a_long_loop_finishes_and_a_longer_one_can_be_interrupted(compiled):
    _, program = compiled("""
        g (int64 n) => (int64 total) <int64 zero = {0}> {
          total = Loop (n, , zero) <body = step (int64 i, bool c, int64 sum)
            => (bool again, int64 next) {
            again = Identity(c)
            next = Add(sum, i)
          }>
        }""")
    assert program.run([np.int64(3_000_000)], np.int64(2)) == [3_000_000 * 2_999_999 // 2]
    # A background job starts with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, _thread.interrupt_main).start()
            program.run([np.int64(10**9)])
    finally:
        signal.signal(signal.SIGINT, previous)
    assert program.run([np.int64(4)]) == [6]


def test_shapes_that_depend_on_the_data_run_by_numpy_only_for_a_gpu(compiled, tmp_path):
    model, program = compiled("""
        g (float[4, 3] x) => (int64[2, K] where, float[4, 3] kept, int64 total, int64[2, K] again) {
          kept = Relu(x)
          where = NonZero(kept)
          total = ReduceSum <keepdims = 0> (where)
          again = Identity(where)
        }""")
    program.save(tmp_path / "p.gem")
    for each in (program, ge_mlir.load_program(tmp_path / "p.gem")):
        is_gpu = each._executable.target.startswith("ptx")
        assert ["NonZero" in label for label in each.fallbacks] == [True] * is_gpu
        for seed in range(2):
            feed = {"x": np.random.default_rng(seed).standard_normal((4, 3), np.float32)}
            oracle.assert_agree(each.run(feed), oracle.run(model, feed))


def test_a_numpy_step_between_kernels_follows_strides(compiled):
    model, program = compiled("""
        g (float[4, 6] x, int64 k = {1}) => (float[4, 12] y) {
          r = Relu(x)
          h = CumSum(r, k)
          c = Concat <axis = 1> (r, h)
          y = Softmax(c)
        }""")
    feed = {"x": np.random.default_rng(0).standard_normal((4, 6), np.float32)}
    oracle.assert_agree(program.run(feed), oracle.run(model, feed))
    assert program.fallbacks == ["fusion_group_1 (Cumsum)"]
    assert [group.is_native for group in program.profile(feed, runs=1)] == [True, False, True]


def test_an_error_in_a_numpy_step_reaches_the_caller(compiled):
    _, program = compiled("g (float[3] x, int64 k) => (float[3] y) { y = CumSum(x, k) }")
    with pytest.raises(ge_mlir.GeError, match="found 7"):
        program.run([[1, 2, 3], 7])


def test_empty_tensors(compiled):
    model, program = compiled("""
        g (float[0, 3] x, float[2, 3] z) => (float[0, 3] y, float[2, 3] joined, float[3] total)
          <int64[1] axes = {0}> {
          y = Relu(x)
          joined = Concat <axis = 0> (y, z)
          total = ReduceSum <keepdims = 0> (y, axes)
        }""")
    feed = {"x": np.zeros((0, 3), np.float32), "z": np.ones((2, 3), np.float32)}
    oracle.assert_agree(program.run(feed), oracle.run(model, feed))
