"""State: pairing it, starting it, keeping it in place, and keeping it through a failure."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import ge_mlir
from ge_mlir.cli import compile as ge_compile
from ge_mlir.runtime import in_place

from helpers import decoders, oracle
from helpers.commands import caller
from helpers.decoders import Decoder, step_inputs
from helpers.native import EMULATED
from helpers.onnx_models import parse

# The Gather comes last, so a bad index fails a call that has already written its cache.
GROWING = """g (float[b,n,2] x, float[b,p,2] past, int64[1] i)
    => (float[1,t,2] y, float[b,t,2] present) {
    present = Concat<axis=1>(past, x)
    s = Softmax<axis=1>(present)
    y = Gather(s, i) }"""
SCATTERED = """g (float[2,1,2] x, float[2,4,2] past, int64[2] at, int64[1] i)
    => (float[1,4,2] y, float[2,4,2] present) {
    present = TensorScatter(past, x, at)
    s = Softmax<axis=1>(present)
    y = Gather(s, i) }"""
RECURRENT = """g (float[b,3] x, float[?,3] h) => (float[b,3] y, float[b,3] hn) {
    s = Add(x, h)
    hn = Tanh(s)
    y = Neg(hn) }"""
MERGED = """g (float[b,n,2] x, float[b,e,2] heard, float[c,p,2] past, float[c,q,2] past_encoder,
    bool[1] use_cache) => (float[b,?,2] y, float[b,?,2] present, float[?,?,2] present_encoder) {
    y, present, present_encoder = If(use_cache) <
        then_branch = t () => (float[b,?,2] y1, float[b,?,2] p1, float[0,1,2] e1) {
            p1 = Concat<axis=1>(past, x)
            m1 = ReduceMax<axes=[1]>(past_encoder)
            y1 = Add(p1, m1)
            e1 = Constant<value = float[0,1,2] {}>() },
        else_branch = e () => (float[b,?,2] y2, float[b,?,2] p2, float[b,?,2] e2) {
            p2 = Identity(x)
            e2 = Relu(heard)
            m2 = ReduceMax<axes=[1]>(e2)
            y2 = Add(p2, m2) }> }"""

X, FIRST = np.random.default_rng(0).standard_normal([2, 9, 2], np.float32), np.array([0])


def compiled(text, state="auto", opset=24, **options):
    module = ge_mlir.load(parse(text, opset, 11))
    return ge_mlir.compile(module, state=state, jobs=1, **options).require_program()


@pytest.fixture(scope="module")
def growing():
    return compiled(GROWING)


def address(session):
    return [array.ctypes.data for array in session._state.values()]


def test_the_cache_grows_where_it_lies_and_moves_rarely(growing, monkeypatch):
    monkeypatch.setattr(in_place, "_LEAST_ROOM", 0)
    session, places = growing.session(), set()
    assert [[port.name for port in ports] for ports in (session.inputs, session.outputs)] == [
        ["x", "i"],
        ["y"],
    ]
    assert session.state["past"].shape == (0, 0, 2)
    for count in range(1, 100):
        (y,) = session.run([X[:, :1] * count, FIRST])
        places.add(*address(session))
    whole = X[:, :1] * np.arange(1, 100, dtype="f")[:, None]
    np.testing.assert_array_equal(session.state["past"], whole)
    oracle.assert_agree(
        [y], oracle.run(parse(GROWING), {"x": whole, "past": X[:, :0], "i": FIRST})[:1]
    )
    assert len(places) <= 4


def test_the_program_itself_stays_a_function(growing):
    feed = {"x": X[:1, :2], "past": X[:1, 2:].copy(), "i": FIRST}
    assert [str(port.spec) for port in growing.inputs[1:2]] == [
        str(compiled(GROWING, None).inputs[1].spec)
    ]
    for _ in range(2):
        oracle.assert_agree(growing.run(feed), oracle.run(parse(GROWING), feed))
    np.testing.assert_array_equal(feed["past"], X[:1, 2:])


def test_reset_and_assignment(growing):
    session, other = growing.session(), growing.session()
    session.run({"x": X, "i": FIRST})
    other.state = saved = session.state
    saved["past"][:] = 0
    assert other.run([X, FIRST])[0].tobytes() == session.run([X, FIRST])[0].tobytes()
    with pytest.raises(ge_mlir.GeError, match="expected axis 0 of the input 'past' to have size 1"):
        session.run({"x": X[:1], "i": FIRST})
    session.reset()
    assert session.run({"x": X[:1].tolist(), "i": [0]})[0].shape == (1, 9, 2)
    with pytest.raises(ge_mlir.GeError, match="the input 'past' is state; to set it, assign"):
        session.run({"x": X, "i": FIRST, "past": X})
    with pytest.raises(ge_mlir.GeError, match="expected the input 'past' to be tensor"):
        session.state = {"past": X[0]}


@pytest.mark.parametrize("text", [GROWING, SCATTERED], ids=["appended", "overwritten"])
def test_a_failed_call_leaves_the_state_as_it_was(text):
    session = compiled(text).session()

    def run(x, i, at=(1, 2)):
        feed = {"x": X[:, x : x + 1], "i": np.array([i]), "at": np.array(at)}
        return session.run({port.name: feed[port.name] for port in session.inputs})

    run(0, 0), run(1, 0)
    before, places = session.state["past"], address(session)
    for arguments in [(2, 7), *[(2, 0, (0, 4)), (2, 0, (-1, 0))] * (text is SCATTERED)]:
        with pytest.raises(ge_mlir.GeError, match="an index is out of range"):
            run(*arguments)
        np.testing.assert_array_equal(session.state["past"], before)
    run(3, 0)
    assert address(session) == places


def test_bad_lengths_are_named_and_change_nothing():
    net = Decoder()
    module = ge_mlir.load(decoders.grouped(net))
    session = ge_mlir.compile(module, state="auto", jobs=1).program.session()
    feed = {name: step_inputs(net, 0, 3, [3])[name] for name in ("x", "last", "total")}
    session.run(feed)
    with pytest.raises(ge_mlir.GeError, match="expected 'seqlens_k' to count the new tokens"):
        session.run(feed | {"total": np.array(6, "i"), "last": np.int32([1])})
    with pytest.raises(ge_mlir.GeError, match=r"found 6 and 9; .* = 3 is axis 2 of the input"):
        session.run(feed | {"total": np.array(9, "i"), "last": np.int32([8])})
    assert [x.shape for x in session.state.values()] == [(1, 2, 3, 16)] * 2


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_goes_on_separately(growing, duplicate):
    (session := growing.session()).run([X[:, :1], FIRST])
    other = duplicate(session)
    session.run([X[:, 1:2], FIRST])
    other.run([X[:, 2:3], FIRST])
    assert np.array_equal(session.state["past"], X[:, [0, 1]])
    assert np.array_equal(other.state["past"], X[:, [0, 2]])


def test_state_may_become_empty():
    text = """g (float[p] past, float[n] x) => (float[?] frames, float[?] present)
        <int64[1] four = {4}, int64[1] zero = {0}> {
        all = Concat<axis=0>(past, x)
        size = Shape(all)
        rest = Mod(size, four)
        end = Sub(size, rest)
        frames = Slice(all, zero, end)
        present = Slice(all, end, size) }"""
    session, samples = compiled(text).session(), np.arange(12, dtype=np.float32)
    frames = [session.run([part])[0].tolist() for part in np.split(samples, [3, 8])]
    assert frames == [[], [*range(8)], [*range(8, 12)]]


def test_an_assignment_outranks_a_default():
    text = """g (float[p] past, float[n] x) => (float[?] y, float[?] present)
        <float[2] past = {5, 6}> {
        present = Concat<axis=0>(past, x)
        y = Neg(present) }"""
    session, one = compiled(text).session(), np.float32([1])
    assert session.run([one])[0].tolist() == [-5, -6, -1]
    session.state = {"past": one[:0]}
    assert session.run([one])[0].tolist() == [-1]
    with pytest.raises(ge_mlir.GeError, match="expected the state as arrays by input name"):
        session.state = None


def test_sessions_run_on_threads_of_their_own(growing):
    def generate(seed):
        session = growing.session()
        return [session.run([X * (seed + n), FIRST], 2)[0].tobytes() for n in range(30)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(generate, range(8))) == list(map(generate, range(8)))


@pytest.mark.parametrize("target", ["cpu", EMULATED])
def test_recurrent_state_starts_as_zeros(target):
    text = RECURRENT if target == "cpu" else RECURRENT.replace("?", "b")
    session, h = compiled(text, target=target).session(), 0
    for x in X.reshape(6, 2, 3):
        h = np.tanh(x + h)
        oracle.assert_agree([*session.run([x]), session.state["h"]], [-h, h])


def test_a_merged_decoder_keeps_its_encoders_cache():
    program = compiled(MERGED, opset=17)
    session, heard = program.session(), X[:, :4] + 1
    places = []
    for stop in range(2, 6):
        new = X[:, :2] if stop == 2 else X[:, stop - 1 : stop]
        (y,) = session.run([new, heard * (stop == 2), np.array([stop > 2])])
        oracle.assert_agree([y], [X[:, :stop] + np.maximum(heard, 0).max(1, keepdims=True)])
        places.append(address(session))
    assert places[1] == places[-1] and program.fallbacks == []


def test_a_case_that_the_code_assumes_away_keeps_the_state_too():
    text = """g (float[n,2] x, float[p,2] past, float[m,k] bias)
        => (float[?,?] y, float[t,2] present) {
        present = Concat<axis=0>(past, x)
        s = Softmax(present)
        y = Add(s, bias) }"""
    session, bias = (program := compiled(text)).session(), np.ones([1, 1], "f")
    for stop in (1, 2, 3):
        (y,) = session.run([X[0, stop - 1 : stop], bias if stop == 2 else bias.repeat(2, 1)])
    feed = {"x": X[0, :3], "past": X[0, :0], "bias": bias}
    oracle.assert_agree([y, session.state["past"]], oracle.run(parse(text), feed))
    assert len(program._by_shapes) == 1


def test_the_command_keeps_state_in_the_file_and_in_dumps(tmp_path, capsys):
    ge_mlir.save(ge_mlir.load(parse(GROWING)), model := tmp_path / "model.onnx")
    call, dump, gem = caller(capsys, ge_compile), tmp_path / "dump", tmp_path / "model.gem"
    for arguments in [
        (model, "--state", "past=present", "--dump-dir", dump),
        (dump,),
        (dump / "program.mlir",),
    ]:
        assert call(*arguments, "-o", gem)[0] == 0
        session = ge_mlir.load_program(gem).session()
        session.run([X[:, :4], FIRST]), session.run([X[:, 4:], FIRST])
        np.testing.assert_array_equal(session.state["past"], X)
    for words, expected in [
        (["past"], "expected auto or INPUT=OUTPUT, found 'past'"),
        (["auto", "past=present"], "expected --state auto or pairs of names, found both"),
        (["past=y", "past=present"], "expected one --state for each input, found two"),
    ]:
        status, _, err = call(model, *(f"--state={word}" for word in words), "-o", gem)
        assert status and expected in err


@pytest.mark.parametrize(
    ("text", "state", "expected"),
    [
        (GROWING.replace("past", "old"), "auto", "found no input and output with the usual names"),
        (GROWING, "all", "expected the state 'auto', or outputs by input name, found 'all'"),
        (GROWING, {"pats": "present"}, "there is no input 'pats'"),
        (GROWING, {"past": "presnt"}, "there is no output 'presnt'; did you mean 'present'"),
        (GROWING, {"i": "y"}, "expected the output 'y' to fit the input 'i'"),
        (GROWING, {"x": "present", "past": "present"}, "to be one input's state, found two"),
    ],
)
def test_a_bad_pair_is_an_error(text, state, expected):
    with pytest.raises(ge_mlir.GeError, match=expected):
        compiled(text, state)


@pytest.mark.parametrize(
    ("dtype", "share"), [("bfloat16", 0.6), ("float16", 0.6), ("float32", 1.15)]
)
def test_weights_are_narrowed_only_where_that_is_exact(dtype, share, tmp_path):
    net = Decoder()
    weights = net.random([300, 300]).astype(getattr(ml_dtypes, dtype, dtype)).astype("f")
    y = net.op("MatMul", net.port("past", ["batch", 300]), weights)
    model = net.give(y=y, key=net.op("Relu", y))
    state = {"past": "present.0.key"}
    ge_mlir.compile(ge_mlir.load(model), state=state, jobs=1).program.save(
        path := tmp_path / "m.gem"
    )
    assert share - 0.2 < path.stat().st_size / weights.nbytes < share
    for rows in (1, 2, 7):
        feed = {"past": net.random([rows, 300])}
        oracle.assert_agree(ge_mlir.load_program(path).run(feed), oracle.run(model, feed), 2e-6)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ('ge.state = "z"', "expected 'ge.state' to name an input, found \"z\""),
        (
            'ge.state = "x", ge.leading_axis = 0',
            "expected output 0 to be planned, in memory of its",
        ),
    ],
)
def test_state_that_was_marked_by_hand_is_checked(attributes, expected):
    text = "func.func @f(%x: !t) -> (!t {ATTRIBUTES}) {\n  func.return %x : !t\n}"
    module = ge_mlir.parse(text.replace("!t", "tensor<2xf32>").replace("ATTRIBUTES", attributes))
    with pytest.raises(ge_mlir.GeError, match=expected):
        ge_mlir.compile(module, jobs=1)


def test_the_example_streams_the_likeliest_words(tmp_path):
    words, net = [f"w{n}" for n in range(30)], Decoder()
    ids, mask = (
        net.port(name, ["batch", size], int)
        for name, size in [("input_ids", "new"), ("attention_mask", "total")]
    )
    x = net.op("Gather", net.random([30, 32]), ids)
    last = net.op("Cast", net.op("Sub", net.op("ReduceSum", mask, [1]), 1), to=6)
    total = net.op("Cast", net.op("Shape", mask, start=1), to=6)
    inputs = (
        net.projected(x, 6),
        "",
        "",
        net.past("key"),
        net.past("value"),
        last,
        total,
        *net.tables(),
    )
    options = {"num_heads": 2, "kv_num_heads": 2, "do_rotary": 1}
    y, key, value = net.op("com.microsoft.GroupQueryAttention", *inputs, outputs=3, **options)
    model = net.give(
        y=net.op("MatMul", net.op("Add", x, y), net.random([32, 30])), key=key, value=value
    )
    onnx.save(model, tmp_path / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    text, empty = [3, 7], {port.name: np.zeros([1, 2, 0, 16], "f") for port in net.ports[2:]}
    for _ in range(8):
        feed = {"input_ids": np.array([text]), "attention_mask": np.ones([1, len(text)], int)}
        text.append(int(oracle.run(model, feed | empty)[0][0, -1].argmax()))
    (tmp_path / "config.json").write_text(f'{{"eos_token_id": {text[-1]}}}')
    script = Path(__file__).parents[2] / "examples/generate.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path, "w3 w7"], text=True)
    assert printed.split() == [words[n] for n in text[: text.index(text[-1], 2)]]
