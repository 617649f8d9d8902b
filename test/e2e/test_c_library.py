"""A model as a C library. Its results must have the same bits as in Python."""

import ctypes
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir.cli import compile as ge_compile
from ge_mlir.runtime.standalone import library
from ge_mlir.runtime.standalone.header import prefix_of

from helpers import decoders, oracle, quantized_nets, rare_ops
from helpers.c_library import Failure, Raw, in_c
from helpers.commands import caller
from helpers.native import Net, residual_network
from helpers.onnx_models import feeds, parse

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

ROOT = Path(__file__).parents[2]
PRODUCT = """g (float[n,k] a, float[j,4] b, int64[n] i) => (float[n,4] y) {
    m = MatMul(a, b) y = Gather(m, i) }"""
GROWING = """g (float[b,n,2] x, float[b,p,2] past, int64[1] i)
    => (float[1,t,2] y, float[b,t,2] present) {
    present = Concat<axis=1>(past, x) s = Softmax<axis=1>(present) y = Gather(s, i) }"""
SCATTERED = """g (float[2,1,2] x, float[2,4,2] past, int64[2] at, int64[1] i)
    => (float[1,4,2] y, float[2,4,2] present) {
    present = TensorScatter(past, x, at) s = Softmax<axis=1>(present) y = Gather(s, i) }"""
RECURRENT = """g (float[b,3] x, float[?,3] h, int64[1] i) => (float[1,3] y, float[b,3] hn) {
    s = Add(x, h) hn = Tanh(s) y = Gather(hn, i) }"""


def compiled(model, **options):
    model = parse(model, 24, 11) if isinstance(model, str) else model
    return ge_mlir.compile(ge_mlir.load(model), jobs=1, **options).require_program()


def assert_same_bits(found, expected):
    assert [(y.shape, y.tobytes()) for y in found] == [(y.shape, y.tobytes()) for y in expected]


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("threads", [0, 1, 3])
def test_a_static_network(threads):
    model = (net := Net()).model(residual_network(net))
    with in_c(program := compiled(model), threads) as session:
        for _ in range(20):
            assert_same_bits(found := session.run([*net.feed.values()]), program.run(net.feed))
    oracle.assert_agree(found, oracle.run(model, net.feed))


@pytest.mark.parametrize(
    "name", ["unique", "sequences", "a loop that collects", "a quantised LSTM"]
)
def test_sizes_that_the_data_decides(name):
    text, _ = rare_ops.CASES[name]
    with in_c(program := compiled(model := rare_ops.model_of(*text))) as session:
        for sizes in ({"t": 5, "w": 7}, {"t": 40, "w": 300}, {"t": 6, "w": 2}):
            given = feeds(model, **sizes)
            assert_same_bits(session.run([*given.values()]), program.run(given))


def test_a_quantised_model():
    net, model = quantized_nets.draw(*next(quantized_nets.covering_cases()))
    with in_c(program := compiled(model)) as session:
        assert_same_bits(session.run([*net.feed.values()]), program.run(net.feed))


def test_a_decoder_keeps_its_cache_until_it_is_reset():
    program = compiled(decoders.grouped(net := decoders.Decoder()), state="auto")
    with in_c(program) as session:
        for batch in (1, 2):
            twin, past = program.session(), 0
            for new in (3, 1, 1, 9, 1, 1):
                given = decoders.step_inputs(net, past, new, [past + new] * batch)
                if batch > 1 and past and new > 1:
                    continue
                feed, past = [given[port.name] for port in twin.inputs], past + new
                assert_same_bits(session.run(feed), twin.run(feed))
            session.reset()


@pytest.mark.parametrize(
    ("text", "state", "inputs"),
    [
        (GROWING, "auto", lambda n: [noise(2, n, 2)]),
        (SCATTERED, "auto", lambda n: [noise(2, n, 2)[:, :1].copy(), np.int64([n % 4, 1])]),
        (RECURRENT, {"h": "hn"}, lambda n: [noise(2, n, 3)[:, 0].copy()]),
    ],
    ids=["growing", "scattered", "recurrent"],
)
def test_a_failed_call_leaves_the_state_as_it_was(text, state, inputs):
    twin = (program := compiled(text, state=state)).session()
    with in_c(program) as session:
        for n in (1, 2, 30, 3, 200, 5):
            with pytest.raises(
                Failure, match=r"index is out of range in fusion_group_\d"
            ) as raised:
                session.run([*inputs(n + 1), np.int64([9])])
            assert raised.value.status == 2
            assert_same_bits(session.run(feed := [*inputs(n), np.int64([1])]), twin.run(feed))


def test_bad_inputs_give_a_status_and_a_message():
    good = [noise(3, 5), noise(5, 4), np.arange(3)]
    faults = [
        (0, noise(5), "expected the input 'a' to have rank 2, found 1"),
        (1, noise(5, 3), "expected axis 1 of the input 'b' to have size 4, found 3"),
        (1, noise(6, 4), "to equal .*, found [56] and [56]; . is axis . of the input"),
        (2, np.arange(2), "expected axis 0 of the input 'i' to have size 3, found 2"),
        (0, Raw(2, [3, -5], b""), "no negative size, found -5 on axis 1"),
        (0, Raw(2, [2**40, 2**40], b""), "a size that memory can hold"),
        (0, Raw(2, None, b""), "a shape, found NULL"),
        (0, Raw(2, [3, 5], None), "data, found NULL"),
    ]
    with in_c(program := compiled(PRODUCT)) as session:
        for index, bad, message in faults:
            with pytest.raises(Failure, match=message) as raised:
                session.run([*good[:index], bad, *good[index + 1 :]])
            assert raised.value.status == 1
            assert_same_bits(session.run(good), program.run(good))
        assert session.run([Raw(2, [0, 5], None), good[1], Raw(1, [0], None)])[0].shape == (0, 4)


def test_a_lack_of_memory_and_what_the_code_assumes_away():
    program = compiled("g (float[1] x, int64[2] s) => (float[?,?] y) { y = Expand(x, s) }")
    with in_c(program) as session:
        with pytest.raises(Failure, match="out of memory: unable to allocate") as raised:
            session.run([noise(1), np.int64([2**24, 2**24])])
        assert raised.value.status == 3
        with pytest.raises(Failure, match=r"64 bits|out of memory"):
            session.run([noise(1), np.int64([2**40, 2**40])])
        assert session.run([noise(1), np.int64([2, 3])])[0].shape == (2, 3)
    program = compiled(
        "g (float[n,?] x, float[n,?] z) => (float[n,?] y) {s = Softmax(x) y = Add(s, z)}"
    )
    with in_c(program) as session, pytest.raises(Failure, match="does not serve that"):
        session.run([noise(2, 1), noise(2, 5)])


def test_defaults_and_seeds():
    program = compiled(
        "g (float[n] x, float k = {3}) => (float[n] y) {r = RandomNormalLike(x) y = Mul(r, k)}"
    )
    with in_c(program) as session:
        x, absent = noise(9), Raw(0, None, None)
        assert_same_bits(session.run([x, absent], seed=2**63), program.run([x], seed=2**63))
        assert_same_bits(session.run([x, k := np.array(2, "f")], 5), program.run([x, k], seed=5))
        assert not np.array_equal(session.run([x, absent]), session.run([x, absent]))


def test_state_starts_as_its_default():
    text = """g (float[2,n] x, float[2,2] past = {1, 2, 3, 4})
        => (float[2,t] y, float[2,t] present) {
        present = Concat<axis=1>(past, x) y = Neg(present) }"""
    model = parse(text)
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "p"
    with in_c(compiled(model, state={"past": "present"})) as session:
        assert session.run([np.float32([[5], [6]])])[0].tolist() == [[-1, -2, -5], [-3, -4, -6]]


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
@pytest.mark.parametrize(
    ("processor", "target", "lacks"),
    [
        ("Nehalem", "cpu:avx2", "avx"),
        ("Haswell", "cpu:avx512", "avx512f"),
        ("Haswell", "cpu:avx2", ""),
    ],
)
def test_a_processor_that_lacks_a_feature(processor, target, lacks):
    library = in_c(compiled(PRODUCT, target=target), under=["qemu-x86_64", "-cpu", processor])
    if lacks:
        with pytest.raises(Failure, match=f"needs {lacks}, which this CPU lacks"), library:
            pass
    else:
        with library as session:
            assert (
                session.run([np.ones((1, 2), "f"), np.ones((2, 4), "f"), np.int64([0])])[0][0, 0]
                == 2
            )


def test_a_bad_number_of_threads():
    with pytest.raises(Failure, match="expected 0 to 1024 threads"), in_c(compiled(PRODUCT), -1):
        pass


BOTH = r"""
#include <stdio.h>
#include "first.h"
#include "2 %s.h"

int main(void) {
    float x[] = {1, 2};
    const int64_t shape[] = {2};
    ge_tensor input = {x, 1, shape}, middle, output;
    first_session *a = first_create(1);
    model_2__s_session *b = model_2__s_create(2);
    if (first_run(a, &input, &middle)) return 1;
    if (first_run(a, &middle, &middle) || model_2__s_run(b, &middle, &output)) return 1;
    printf("%g %g\n", ((float *)output.data)[0], ((float *)output.data)[1]);
    printf("%s|%s|%d\n", first_inputs->name, first_inputs->type, (int)first_inputs->shape[0]);
    input.rank = 0;
    first_run(a, &input, &middle);
    puts(first_error(a));
    first_destroy(a);
    model_2__s_destroy(b);
    return first_run(NULL, NULL, NULL) != GE_BAD_INPUT;
}
"""


@pytest.mark.parametrize("suffix", [".so", ".O"])
def test_two_models_in_one_process(suffix, tmp_path, monkeypatch):
    name = '*/ "%n%s\\ ??/ 最'
    monkeypatch.chdir(tmp_path)
    if suffix == ".O":
        monkeypatch.setenv("CC", "no-such-compiler")
    for stem, body in (("first", "t = Slice(x, k, e, z, k) y = Add(t, t)"), ("2 %s", "y = Neg(x)")):
        constants = "<int64[1] k = {-1}, int64[1] e = {-9}, int64[1] z = {0}>"
        model = parse(f"g (float[n] x) => (float[n] y) {constants} {{ {body} }}")
        model.graph.input[0].name = model.graph.node[0].input[0] = name
        compiled(model).save(stem + suffix)
    Path("main.c").write_text(BOTH)
    flags = (
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-pedantic",
        "-fsanitize=address",
        "-lpthread",
    )
    subprocess.run(["cc", "main.c", f"./first{suffix}", f"./2 %s{suffix}", *flags], check=True)
    lines = subprocess.check_output(["./a.out"], env={}).decode().splitlines()
    assert lines == [
        "-4 -8",
        f"{name}|float32|-1",
        f"expected the input '{name}' to have rank 1, found 0",
    ]


def test_what_a_library_exports_and_needs(tmp_path):
    compiled((net := Net()).model(residual_network(net))).save(path := tmp_path / "net.so")
    names = subprocess.check_output(["nm", "-D", "--defined-only", "-j", path], text=True).split()
    assert names == [
        f"net_{name}" for name in ("create", "destroy", "error", "reset", "run", "seed")
    ]
    listing = subprocess.check_output(["readelf", "-dlW", path], text=True)
    assert set(re.findall(r"\[lib(\w+)\.so", listing)) <= {"c", "m", "pthread"}
    assert "TEXTREL" not in listing and "RWE" not in listing
    assert ctypes.CDLL(path).net_destroy(None) == 0


@pytest.mark.parametrize(
    ("stem", "prefix"),
    [
        ("a-b.c", "a_b_c"),
        ("3d", "model_3d"),
        ("timer", "model_timer"),
        ("模", "u6a21"),
        ("_x", "model__x"),
    ],
)
def test_any_name_gives_a_prefix(stem, prefix):
    assert prefix_of(stem) == prefix


def test_the_example_embeds(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = parse("""g (int64[b,t] input_ids, int64[b,t] attention_mask) => (float[b,t,8] y) {
        e = Gather(table, input_ids) m = MatMul(e, w) y = Tanh(m) }""")
    for name, shape in (("table", (50, 6)), ("w", (6, 8))):
        model.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape), name))
    onnx.save(model, "encoder.onnx")
    assert caller(capsys, ge_compile)("encoder.onnx", "-o", "model.so")[0] == 0
    subprocess.run(["cc", "-I.", ROOT / "examples/embed.c", "./model.so", "-lm"], check=True)
    found = np.float32(subprocess.check_output(["./a.out", "3", "41", "7"], env={}).split())
    ids = np.int64([[3, 41, 7]])
    mean = oracle.run(model, {"input_ids": ids, "attention_mask": ids})[0][0].mean(0)
    np.testing.assert_allclose(found, mean / np.linalg.norm(mean), atol=2e-6)
    done = subprocess.run(["./a.out", "50"], capture_output=True, text=True)
    assert done.returncode == 1 and "an index is out of range" in done.stderr


def test_refusals_leave_no_file(tmp_path, capsys, monkeypatch):
    def refused(program, message):
        with pytest.raises(ge_mlir.GeError, match=message):
            program.save(tmp_path / "m.so")

    net, plain = (
        Net(),
        compiled("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Pow(w, x) }"),
    )
    refused(compiled(net.model(net.by_numpy(net.input([3])))), r"1 step by NumPy, first .*Cumsum")
    refused(compiled(PRODUCT, target="ptx"), "it is for 'ptx")
    with pytest.warns(UserWarning, match="rank"):
        refused(compiled("g (float[] x) => (float[] y) { y = Neg(x) }"), "--input-shape")
    refused(ge_mlir.Program(replace(plain._executable, objects=[b""]), None), "an earlier release")
    with pytest.raises(ge_mlir.GeError, match=r"ends in \.gem, \.so or \.o, found \.dll"):
        plain.save(tmp_path / "m.dll")
    with pytest.raises(ge_mlir.GeError, match=r"found \.so\.1\.2"):
        plain.save(tmp_path / "libm.so.1.2")
    monkeypatch.setenv("CC", '"')
    refused(plain, "expected a command in CC: no closing quotation")
    monkeypatch.setenv("CC", "false")
    refused(plain, "'false' could not link the library: status 1")
    monkeypatch.setenv("CC", "no-such-compiler")
    status, _, errors = caller(capsys, ge_compile)(
        ROOT / "examples/relu_concat.mlir", "-o", tmp_path / "m.so"
    )
    assert status == 1 and "needs the C compiler 'no-such-compiler'" in errors
    monkeypatch.setattr(library, "MOST_WEIGHT_BYTES", 10)
    refused(plain, "its weights take 64 bytes, and at most 10 can be linked")
    assert list(tmp_path.iterdir()) == []
