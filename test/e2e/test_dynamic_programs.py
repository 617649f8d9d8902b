"""A dynamic model's program: its checks, its file, its dumps, and the commands that make it."""

import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir.cli import atc

from helpers import oracle
from helpers.commands import caller
from helpers.guard_pages import compile_apart, run_guarded
from helpers.onnx_models import parse
from helpers.open_nets import OpenNet, assert_compiled_once, classifier, encoder

IN_A_NEW_PROCESS = """
import sys, numpy, ge_mlir
program = ge_mlir.load_program(sys.argv[1])
numpy.savez(sys.argv[3], *program.run(dict(numpy.load(sys.argv[2]))))
assert not {"xdsl", "llvmlite"} & set(sys.modules)
"""


def ones(*shapes):
    return [np.ones(shape, np.float32) for shape in shapes]


def program_of(body, inputs="float[a, b] x, float[c, d] y"):
    model = parse(f"g ({inputs}) => (float[?, ?] z) {{ {body} }}")
    return model, compile_apart(ge_mlir.load(model))


@pytest.mark.parametrize(
    ("body", "shapes", "message"),
    [
        ("z = MatMul(x, y)", [(2, 3), (4, 5)], "expected b to equal c, found 3 and 4"),
        ("z = Add(x, y)", [(2, 3), (4, 3)], "expected a to broadcast with c, found 2 and 4"),
        ("z = Add(x, y)", [(2, 0), (2, 2)], "expected b to broadcast with d, found 0 and 2"),
        ("z = Concat<axis = 0>(x, y)", [(2, 3), (2, 4)], "expected . to equal ., found . and ."),
        ("s = Shape(y) z = Reshape(x, s)", [(2, 3), (2, 4)], r"'ge\.Reshape' op"),
        (
            "n = Shape<end = 1>(y) k = Constant<value_ints = [3]>() "
            "s = Concat<axis = 0>(n, k) z = Reshape(x, s)",
            [(2, 3), (4, 3)],
            r"'ge\.Reshape' op",
        ),
        ("s = Softmax(x) z = Add(s, y)", [(2, 3), (2, 4)], r"'ge\.Add' op"),
    ],
)
def test_inputs_that_do_not_fit_each_other_are_named(body, shapes, message):
    model, program = program_of(body)
    with pytest.raises(ge_mlir.GeError, match=message) as error:
        run_guarded(program, ones(*shapes))
    assert "of the input 'x'" in str(error.value)
    assert "of the input 'y'" in str(error.value)
    feed = dict(zip("xy", ones((3, 3), (3, 3)), strict=True))
    oracle.assert_agree(program.run(feed), oracle.run(model, feed))


def test_sizes_of_one_name_may_differ_where_the_ops_allow():
    _, program = program_of("z = Add(x, y)", "float[n, 2] x, float[n, 2] y")
    program.run(ones((3, 2), (3, 2)))
    assert program.run(ones((3, 2), (1, 2)))[0].tolist() == [[2, 2]] * 3
    with pytest.raises(ge_mlir.GeError, match=r"'y'.*'x'|'x'.*'y'"):
        program.run(ones((3, 2), (2, 2)))


def test_a_sequence_longer_than_its_table_of_positions():
    net = OpenNet()
    program = compile_apart(ge_mlir.load(net.model(encoder(net))))
    with pytest.raises(ge_mlir.GeError, match="t = 81 is axis 1 of the input 'x0'"):
        run_guarded(program, [*net.inputs_at(n=1, t=81).values()])


def test_sizes_beyond_64_bits_are_refused():
    _, program = program_of("z = MatMul(x, y)")
    with pytest.raises(ge_mlir.GeError, match="sizes that fit in 64 bits"):
        program.run(ones((2**40, 0), (0, 2**40)))


def integers(**values):
    kinds = {"i": "int32", "l": "int64"}
    return " ".join(
        f"{name} = Constant<value = {kinds[name[0]]}[1] {{{n}}}>()" for name, n in values.items()
    )


@pytest.mark.parametrize(
    "body",
    [
        "i = Cast<to = 6>(n) p = Mul(i, i_hash) q = Mod(p, i_small) z = Cast<to = 7>(q)",
        "i = Cast<to = 6>(n) p = Mul(i, i_hash) q = Div(p, i_hash) z = Cast<to = 7>(q)",
        "i = Cast<to = 6>(n) p = Mul(i, i) z = Cast<to = 7>(p)",
        "p = Mul(n, l_hash) z = Mod(p, l_small)",
        "p = Mul(n, n) q = Mul(p, p) z = Div(q, p)",
        "s = Slice(x, l_0, e) m = Shape(s) i = Cast<to = 6>(e) l = Cast<to = 7>(i) z = Add(l, m)",
        "s = Slice(x, l_0, e) m = Shape(s) l = Add(e, e) z = Min(l, m)",
        "s = Slice(x, l_0, e, l_0, l_last) z = Shape(s)",
    ],
)
def test_arithmetic_on_sizes_wraps_around_as_integers_do(body):
    constants = integers(i_hash=1103515245, i_small=1000, l_small=1000, l_0=0, l_last=2**63 - 1)
    body = f"{constants} {integers(l_hash=6364136223846793005)} n = Shape(x) {body}"
    model = parse(f"g (float[a] x, int64[1] e) => (int64[1] z) {{ {body} }}")
    program = compile_apart(ge_mlir.load(model))
    for length, end in ((3, 2), (70_000, 2**32 + 1), (3, 2**63 - 1)):
        feed = {"x": np.ones(length, np.float32), "e": np.array([end])}
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))


def test_sizes_that_the_code_assumed_away_are_compiled_for():
    model, program = program_of("s = Softmax(x) z = Add(s, y)")
    for shapes in ([(2, 3), (2, 3)], [(1, 3), (4, 3)], [(2, 3), (2, 1)]):
        feed = {name: np.cumsum(x, 1) for name, x in zip("xy", ones(*shapes), strict=True)}
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))
    assert len(program._by_shapes) == 2
    assert program.fallbacks == []


def test_threads_call_with_different_sizes_at_once():
    net = OpenNet()
    model, found = net.model(encoder(net)), {}
    program = ge_mlir.compile(ge_mlir.load(model)).require_program()
    feeds = [net.inputs_at(n=1 + t % 3, t=t) for t in range(1, 61)]

    def serve(first):
        found.update((at, program.run(feeds[at], 2)) for at in range(first, len(feeds), 4))

    threads = [threading.Thread(target=serve, args=[first]) for first in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    peer = oracle.session(model)
    for at, feed in enumerate(feeds):
        oracle.assert_agree(found[at], peer.run(None, feed))


@pytest.fixture
def network(tmp_path):
    """The file of a CNN that ends in a shape from the data, and the check of a program for it."""
    net = OpenNet()
    model = net.model(y := classifier(net), net.op("NonZero", net.op("Relu", y)))
    onnx.save(model, tmp_path / "model.onnx")

    def check(run):
        for sizes in ({"n": 1, "h": 9, "w": 20}, {"n": 3, "h": 31, "w": 5}):
            feed = net.inputs_at(**sizes)
            oracle.assert_agree(run(feed), oracle.run(model, feed))

    return tmp_path / "model.onnx", check


def test_a_gem_runs_without_xdsl_or_llvm(network, tmp_path):
    path, check = network
    files = [tmp_path / name for name in ("model.gem", "in.npz", "out.npz")]
    ge_mlir.compile(ge_mlir.load(path)).require_program().save(files[0])

    def run(feed):
        np.savez(files[1], **feed)
        subprocess.run([sys.executable, "-c", IN_A_NEW_PROCESS, *files], check=True)
        return [*np.load(files[2]).values()]

    check(run)


def test_every_dump_parses_and_compiling_resumes_from_it(network, tmp_path):
    (path, check), dump = network, tmp_path / "dump"
    ge_mlir.compile(ge_mlir.load(path), dump_dir=dump)
    for file in dump.rglob("*.mlir"):
        if file.name != "instruction.mlir":
            ge_mlir.verify(ge_mlir.load(file))
    (bound,), (fused,) = (dump.glob(f"passes/*_{name}*.mlir") for name in ("bind", "fuse"))
    for stage in (bound, fused, dump / "program.mlir"):
        assert "#ge.sizes<" in stage.read_text()
        program = ge_mlir.compile(ge_mlir.load(stage)).require_program()
        check(program.run)
        assert_compiled_once(program)


def test_ge_atc_leaves_dimensions_open(network, tmp_path, capsys):
    path, check = network
    flags = ["--framework=5", "--soc_version=Ascend910B3", "--input_shape=x0:-1,3,-1,1~64"]
    assert caller(capsys, atc)(f"--model={path}", f"--output={tmp_path}/out", *flags)[0] == 0
    program = ge_mlir.load_program(tmp_path / "out.gem")
    check(program.run)
    assert_compiled_once(program)


def test_a_program_resumed_from_a_dump_refuses_what_it_assumed_away(tmp_path):
    model, _ = program_of("s = Softmax(x) z = Add(s, y)")
    ge_mlir.compile(ge_mlir.load(model), dump_dir=tmp_path)
    program = ge_mlir.compile(ge_mlir.load(tmp_path / "program.mlir")).require_program()
    with pytest.raises(ge_mlir.GeError, match=r"input 'x'.*a dump has no other way"):
        program.run(ones((1, 3), (4, 3)))


def test_branches_of_different_ranks_are_compiled_for_each_shape():
    model = parse("""g (float[n, 2] x, bool flag) => (float z) {
        chosen = If(flag) <
            then_branch = a () => (float[?, 2] p) { p = Neg(x) },
            else_branch = b () => (float q) { q = ReduceMax<keepdims = 0>(x) }>
        z = ReduceSum<keepdims = 0>(chosen)
    }""")
    with pytest.warns(UserWarning, match=r"the shape that 'ge\.If' gives has no formula"):
        program = ge_mlir.compile(ge_mlir.load(model)).require_program()
    assert program.compiles_when_run
    for flag in (True, False):
        feed = {"x": np.ones((3, 2), np.float32), "flag": np.array(flag)}
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))


def test_a_plan_holds_only_statements():
    module = ge_mlir.parse("""ge.program @main : () -> () attributes {arena_size = 0} {
        ge.plan { %0 = ge.Const dense<1> : tensor<i32> }
    }""")
    with pytest.raises(ge_mlir.GeError, match="cannot be part of a plan"):
        ge_mlir.compile(module)


def test_evaluating_a_size_that_nothing_defines():
    module = ge_mlir.parse("""func.func @main() -> tensor<1xi64> {
        %0 = ge.sizes() {values = ["n"]} : () -> tensor<1xi64>
        func.return %0 : tensor<1xi64>
    }""")
    with pytest.raises(ge_mlir.GeError, match="uses the size 'n', which nothing has defined"):
        ge_mlir.evaluate(module, [])


def test_the_gpu_refuses_a_graph_whose_sizes_are_bound():
    module = ge_mlir.parse("""!t = tensor<?xf32, #ge.sizes<"n">>
    func.func @main(%x: !t) -> !t {
        %y = ge.Relu(%x) : (!t) -> !t
        func.return %y : !t
    }""")
    with pytest.raises(ge_mlir.GeError, match="has bound sizes, which the target 'ptx' cannot"):
        ge_mlir.compile(module, target="ptx")


def test_a_kernel_for_one_shape_cannot_stand_in_for_the_general_one(tmp_path):
    module = ge_mlir.load(parse("g (float[n] x) => (float[n] y) { y = Relu(x) }"))
    ge_mlir.compile(module, input_shapes={"x": [4]}, dump_dir=tmp_path)
    kernels = {0: tmp_path / "fusion_group_0/lowered_function.mlir"}
    with pytest.raises(ge_mlir.GeError, match=r"a kernel that takes the sizes \['s0'\]"):
        ge_mlir.compile(module, kernels=kernels).require_program()
