"""Whole networks, the traps and random graphs, compiled and compared with onnxruntime."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import ge_mlir

from helpers import oracle
from helpers.random_graphs import GraphMaker
from tools.models import make as make_models

TRAPS = Path(__file__).parents[1] / "data/traps"
MLIR_OPT = shutil.which("mlir-opt-22") or shutil.which("mlir-opt")


@pytest.mark.parametrize("name", make_models.LIGHT_MODELS)
def test_network_is_native_and_right(name, tmp_path):
    path = tmp_path / f"{name}.onnx"
    make_models.randomise_light(name, path)
    result = ge_mlir.compile(ge_mlir.load(path), cache=False)
    assert result.ok and result.fallbacks == []
    ((input, spec),) = result.program.inputs
    feed = {input: np.random.default_rng(0).standard_normal(spec.shape, np.float32)}
    oracle.assert_agree(result.program.run(feed), oracle.run(path, feed))
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="module")
def shufflenet_dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shufflenet")
    make_models.randomise_light("shufflenet", folder / "model.onnx")
    for jobs in (1, 2):
        module = ge_mlir.load(folder / "model.onnx")
        assert ge_mlir.compile(module, jobs=jobs, dump_dir=folder / str(jobs)).ok
    return folder


def test_dumps_do_not_depend_on_the_workers(shufflenet_dumps):
    def contents(folder):
        files = {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        report = Path("index.html")
        files[report], lines = re.subn(rb'(?m)^<script [^>]* id="times">.*$', b"", files[report])
        assert lines == 1
        return files

    alone = contents(shufflenet_dumps / "1")
    assert len(alone) > 300
    assert alone == contents(shufflenet_dumps / "2")


@pytest.mark.skipif(MLIR_OPT is None, reason="needs upstream mlir-opt")
def test_upstream_accepts_every_kernel(shufflenet_dumps):
    kernels = dict.fromkeys(
        p.read_text() for p in shufflenet_dumps.glob("1/*/lowered_function.mlir")
    )
    printed = subprocess.run(
        [MLIR_OPT], input="".join(kernels), capture_output=True, text=True, check=True
    )
    assert len(ge_mlir.parse(printed.stdout).body.block.ops) == len(kernels) > 20


def trap_feed(session, seed):
    rng, feed = np.random.default_rng(seed), {}
    for input in session.get_inputs():
        shape = [{"N": 3, "M": 5}.get(dim, dim) for dim in input.shape]
        type = input.type.removeprefix("tensor(").removesuffix(")")
        if type == "bool":
            feed[input.name] = np.full(shape, seed % 2, bool)
        elif type == "float":
            feed[input.name] = np.asarray(rng.standard_normal(shape), np.float32)
        else:
            feed[input.name] = np.asarray(rng.choice([-5, -3, -2, 2, 3, 5], shape), type)
    return feed


@pytest.mark.parametrize("target", ["cpu", "ptx:emulate"])
@pytest.mark.parametrize("path", sorted(TRAPS.glob("*.onnxtxt")), ids=lambda path: path.stem)
def test_trap_is_right_when_compiled(path, target):
    result = ge_mlir.compile(ge_mlir.load(path), target=target)
    if path.stem == "custom-domain-op":
        assert not result.ok and "cannot be compiled" in result.message
        return
    session = oracle.session(onnx.parser.parse_model(path.read_text()))
    for seed in range(2):
        feed = trap_feed(session, seed)
        oracle.assert_agree(result.require_program().run(feed), session.run(None, feed))
    assert result.fallbacks == []


@pytest.mark.parametrize("seed", range(1000, 1130))
def test_random_graph(seed):
    target = "cpu" if seed < 1100 else "ptx:emulate"
    maker = GraphMaker(seed)
    model = maker.model()
    feed = {"x": np.random.default_rng(seed).standard_normal(maker.input.shape, np.float32)}
    program = ge_mlir.compile(ge_mlir.load(model), target=target, cache=False).require_program()
    for ours, theirs in zip(program.run(feed), oracle.run(model, feed), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * max(1, abs(theirs).max(initial=0)))
