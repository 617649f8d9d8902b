"""`InferenceSession` beside onnxruntime's, ONNX's backend interface, and pickles."""

import copy
import multiprocessing
import os
import pickle
import re
import sys
import unittest
import warnings

import numpy as np
import onnx
import pytest

import ge_mlir
import ge_mlir.onnx_backend
from ge_mlir.driver.compiler import stages
from ge_mlir.driver.jobs.folder import trim
from ge_mlir.serving.session import ModelMetadata

from helpers import oracle
from helpers.onnx_models import parse
from helpers.oracle import onnxruntime

FEED = {"x": np.arange(6, dtype=np.float32).reshape(2, 3), "i": np.int32([1])}
TEXT = """g (float[n,3] x, int32[?] i, float k = {2}) => (float[n,400] y, double[?,3] z) {
    m = MatMul(x, w) y = Mul(m, k) r = Gather(x, i) z = Cast<to = 11>(r) }"""


def model_with(weight):
    model = parse(TEXT)
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(np.full((3, 400), weight, "f"), "w")
    )
    model.producer_name, model.doc_string, model.model_version = "maker", "about it", 7
    onnx.helper.set_model_props(model, {"labels": "猫\ndog"})
    return model


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("GE_MLIR_CACHE_DIR", str(tmp_path / "cache"))
    onnx.save(model_with(1), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def described(session):
    ports = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    meta = session.get_modelmeta()
    fields = [getattr(meta, name) for name in vars(ModelMetadata())]
    return (
        [[(x.name, x.type, x.shape) for x in each] for each in ports],
        fields,
        session.get_providers(),
    )


@pytest.mark.parametrize("form", ["path", "other name", "bytes", "gem", "gem's bytes"])
def test_it_answers_as_onnxruntime_does(form, path):
    ge_mlir.compile(ge_mlir.load(path)).program.save(gem := path.with_suffix(".gem"))
    (other := path.with_suffix(".model")).write_bytes(path.read_bytes())
    sources = {"path": str(path), "bytes": path.read_bytes(), "gem": gem, "other name": other}
    ours, theirs = (
        ge_mlir.InferenceSession(sources.get(form, gem.read_bytes())),
        oracle.session(path),
    )
    assert described(ours) == described(theirs)
    for names, feed in (
        (None, FEED),
        ([], FEED),
        (["z"], FEED),
        (["z", "y"], FEED | {"k": np.array(5, "f")}),
    ):
        oracle.assert_agree(ours.run(names, feed), theirs.run(names, feed))


@pytest.mark.parametrize("maker", [ge_mlir, onnxruntime])
def test_the_thread_count_is_taken_from_either_kind_of_options(maker, path, monkeypatch):
    (options := maker.SessionOptions()).intra_op_num_threads = 3
    options.graph_optimization_level = maker.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    session = ge_mlir.InferenceSession(path, options, providers=[("CPUExecutionProvider", {})])
    session = pickle.loads(pickle.dumps(session))
    monkeypatch.setattr(ge_mlir.Program, "run", lambda _, feed, threads: [threads])
    assert session.run(None, FEED, maker.RunOptions()) == [3]


def test_what_cannot_be_honoured_is_refused_by_name(path):
    session, Session = ge_mlir.InferenceSession(path), ge_mlir.InferenceSession
    refusals = {
        "'CUDAExecutionProvider'": lambda: Session(path, providers=["CUDAExecutionProvider"]),
        "a list of providers": lambda: Session(path, providers="CPUExecutionProvider"),
        "'enable_profiling'": lambda: Session(path, ge_mlir.SessionOptions(enable_profiling=True)),
        "'read_config_from_model'": lambda: Session(path, read_config_from_model=True),
        "a path or bytes, found int": lambda: Session(3),
        "the bytes of an ONNX model": lambda: Session(b"\xff\xff"),
        "none.onnx": lambda: Session(path.with_name("none.onnx")),
        "InferenceSession.io_binding": lambda: session.io_binding(),
        "SessionOptions.add_initializer": lambda: ge_mlir.SessionOptions().add_initializer,
        "'session.x'": lambda: ge_mlir.SessionOptions().add_session_config_entry("session.x", "1"),
        "SessionOptions.x": lambda: setattr(ge_mlir.SessionOptions(), "x", 1),
        "provider option 'a'": lambda: Session(path, None, ["CPUExecutionProvider"], [{"a": 1}]),
        "provider option 'b'": lambda: Session(path, None, [("CPUExecutionProvider", {"b": 1})]),
        "'terminate'": lambda: session.run(None, FEED, ge_mlir.RunOptions(terminate=True)),
        "no output 'yy'": lambda: session.run(["yy"], FEED),
        "a list of output names": lambda: session.run("y", FEED),
        "the input 'i' is missing": lambda: session.run(None, {"x": FEED["x"]}),
    }
    for message, call in refusals.items():
        with pytest.raises(ge_mlir.GeError, match=re.escape(message)):
            call()
    assert not hasattr(session, "io_binding")
    with pytest.warns(UserWarning, match="no provider 'CUDAExecutionProvider'"):
        Session(path, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])


def test_the_cache_serves_only_the_same_model_and_weights(path, monkeypatch):
    compiles, compile = [], stages.compile
    monkeypatch.setattr(stages, "compile", lambda module: compiles.append(1) or compile(module))

    def start(path):
        return float(ge_mlir.InferenceSession(path).run(["y"], FEED)[0][0, 0]), len(compiles)

    assert [start(path), start(path)] == [(6, 1), (6, 1)]
    onnx.save(model_with(2), path, save_as_external_data=True, location="w.bin")
    assert [start(path), start(path)] == [(12, 2), (12, 2)]
    before = (weights := path.with_name("w.bin")).stat()
    weights.write_bytes(np.full(1200, 3, "f").tobytes())
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert start(path) == (18, 3)
    for entry in path.with_name("cache").glob("*.gem"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [start(path), start(path)] == [(18, 4), (18, 4)]
    monkeypatch.setenv("GE_MLIR_PROGRAM_CACHE_BYTES", "1")
    onnx.save(model_with(4), path)
    assert start(path) == (24, 5) and not list(path.with_name("cache").glob("*.gem"))


def test_an_entry_that_can_never_fit_pushes_out_no_other(tmp_path):
    for number, size in enumerate([4, 4, 4, 11]):
        (entry := tmp_path / f"{number:064}.gem").write_bytes(bytes(size))
        os.utime(entry, (number, number))
    trim(tmp_path, [".gem"], 10)
    assert sorted(int(entry.stem) for entry in tmp_path.iterdir()) == [1, 2]


def test_onnxs_own_runner():
    from onnx.backend.test import BackendTest

    with warnings.catch_warnings(action="ignore"):
        tests = BackendTest(ge_mlir.onnx_backend, __name__).test_cases
    names = [
        f"test_{name}_cpu"
        for name in ("lstm_defaults", "top_k", "if", "strnormalizer_nostopwords_nochangecase")
    ]
    outcome = unittest.TestResult()
    unittest.TestSuite(map(tests["OnnxBackendNodeModelTest"], [*names, "test_relu_cuda"])).run(
        outcome
    )
    assert (outcome.testsRun, outcome.errors, outcome.failures) == (5, [], [])
    assert len(outcome.skipped) == 2


def test_the_backend_runs_a_node_and_knows_its_limits():
    backend, node = ge_mlir.onnx_backend, onnx.helper.make_node("Clip", ["x", "", "top"], ["y"])
    assert backend.run_node(node, [np.float32([1, 5]), np.float32(2)])["y"].tolist() == [1, 2]
    assert backend.run_model(model_with(1), FEED).z.tolist() == [[3, 4, 5]]
    assert not backend.is_compatible(parse("g (string[1] x) => (string[1] y) { y = Identity(x) }"))
    with pytest.raises(ge_mlir.GeError, match="expected the device 'CPU', found 'CUDA'"):
        backend.prepare(model_with(1), "CUDA")


DUPLICATES = [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]


@pytest.mark.parametrize("duplicate", DUPLICATES)
def test_a_module_is_carried_whole(duplicate, path):
    module = ge_mlir.load(path)
    twin = duplicate(module)
    assert ge_mlir.to_onnx(twin) == ge_mlir.to_onnx(module)
    assert [op.location for op in twin.walk()] == [op.location for op in module.walk()]
    before = ge_mlir.to_mlir(module)
    ge_mlir.run_passes(twin, "bind-sizes,fuse-groups")
    assert ge_mlir.to_mlir(module) == before


def test_a_pickle_needs_no_file_and_no_deep_recursion(path):
    pickled = pickle.dumps(ge_mlir.load(path))
    path.unlink()
    oracle.assert_agree(
        ge_mlir.evaluate(pickle.loads(pickled), FEED), oracle.run(model_with(1), FEED)
    )
    chain = " ".join(f"v{n + 1} = Neg(v{n})" for n in range(sys.getrecursionlimit()))
    module = ge_mlir.load(
        parse(f"g (float[1] v0) => (float[1] y) {{ {chain} y = Abs(v{sys.getrecursionlimit()}) }}")
    )
    assert copy.deepcopy(module).is_structurally_equivalent(module)


@pytest.mark.parametrize("duplicate", DUPLICATES)
def test_programs_and_sessions_are_carried(duplicate, path):
    session = ge_mlir.InferenceSession(path)
    for twin in (duplicate(session).program, duplicate(session.program)):
        oracle.assert_agree(twin.run(FEED), oracle.run(path, FEED))
    text = "g (float[2] x, float[2] h) => (float[2] y, float[2] hn) { hn = Add(x, h) y = Neg(hn) }"
    stateful = ge_mlir.compile(ge_mlir.load(parse(text)), state={"h": "hn"}).program.session()
    stateful.run([x := np.float32([1, 2])])
    assert duplicate(stateful).run([x])[0].tolist() == stateful.run([x])[0].tolist() == [-2, -4]


def test_a_new_process_is_sent_a_program_and_a_module(path):
    program = ge_mlir.compile(module := ge_mlir.load(path)).program
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for found in (
            pool.apply(program.run, [FEED]),
            pool.apply(ge_mlir.evaluate, [module, FEED]),
        ):
            oracle.assert_agree(found, oracle.run(path, FEED))


def test_dask_carries_a_module(path):
    import dask

    task = dask.delayed(ge_mlir.evaluate, pure=True)(ge_mlir.load(path), FEED)
    oracle.assert_agree(task.compute(scheduler="sync"), oracle.run(path, FEED))


def test_a_pickled_session_keeps_the_sizes_of_empty_state():
    text = """g (float[b,n] x, float[b,p] past) => (float[b,t] y, float[b,t] present) {
        present = Concat<axis=1>(past, x) y = Neg(present) }"""
    program = ge_mlir.compile(ge_mlir.load(parse(text)), state={"past": "present"}).program
    (session := program.session()).run([np.zeros((3, 0), "f")])
    assert pickle.loads(pickle.dumps(session)).state["past"].shape == (3, 0)


def test_an_output_that_is_a_sequence_is_refused_by_name():
    model = parse("g (float[2] a) => (seq(float[2]) y) { y = SequenceConstruct(a) }")
    with pytest.raises(ge_mlir.GeError, match="expected the output 'y' to be a tensor of"):
        ge_mlir.compile(ge_mlir.load(model))
