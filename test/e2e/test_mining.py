"""From real graphs to patterns, split models and passes, checked by torch.fx and onnxruntime."""

import json
import random
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import ge_mlir
from ge_mlir.cli import compile, mine, opt, run
from ge_mlir.dialects.ge.signature import entry_function, functions
from ge_mlir.mining.samples import read_sample
from ge_mlir.mining.segments import compute_ops
from ge_mlir.mining.trace import MatchLevel

from helpers import oracle
from helpers.commands import caller
from helpers.onnx_models import feeds, parse
from helpers.random_graphs import GraphMaker
from tools.models import make_resnets

TRAPS = sorted((Path(__file__).parents[1] / "data/traps").glob("*.onnxtxt"))


@pytest.fixture(scope="module")
def resnets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resnets")
    for name in make_resnets.STAGES:
        model, x = make_resnets.resnet(name, width=4, side=64)
        make_resnets.write_sample(model, [x], folder / name)
        make_resnets.write_onnx(model, x, folder / f"{name}.onnx")
    return folder


@pytest.fixture
def mined(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def mined(models, *flags):
        arguments = ["--models", *models, "-j1", "--quiet", "--output-json", "all.json", *flags]
        assert mine.main(list(map(str, arguments))) == 0
        return list(json.loads(Path("all.json").read_text()).values())

    return mined


def test_each_residual_block_of_a_sample_is_a_segment(resnets, mined):
    small, large = mined([resnets / name for name in make_resnets.STAGES], "--window", 10)
    assert (small["total_length"], large["total_length"]) == (69, 125)
    assert small["split_positions"] == [4, 11, 18, 27, 34, 43, 50, 59, 66]
    lengths = [end - start for start, end in large["subgraph_ranges"]]
    assert lengths == [4, 7, 7, 7, 9, 7, 7, 7, 9, 7, 7, 7, 7, 7, 9, 7, 7, 3]


def test_each_residual_block_of_an_onnx_file_is_a_segment(resnets, mined):
    paths = [resnets / f"{name}.onnx" for name in make_resnets.STAGES]
    for path, found in zip(paths, mined(paths, "--window", 10), strict=True):
        nodes = [node for node in onnx.load(path).graph.node if node.op_type != "Identity"]
        ends = [index + 2 for index, node in enumerate(nodes) if node.op_type == "Add"]
        assert found["split_positions"] == [3, *ends]
        for cut in found["split_positions"]:
            made = {name for node in nodes[:cut] for name in node.output}
            assert len(made & {name for node in nodes[cut:] for name in node.input}) == 1


def test_a_sample_has_the_ops_and_edges_of_its_fx_graph(tmp_path):
    def attention(x, w):
        q, k, v = (x @ w).view(2, 3, 4).permute(1, 0, 2).unbind(0)
        scores = torch.softmax(q @ k.T / 2, dim=-1).masked_fill(torch.arange(2) > 0, -torch.inf)
        return torch.cat([-(scores.to(torch.float32) ** 2) @ v, q[:, None, 1:][:, 0]], 1), k == 0

    graph = make_resnets.write_sample(attention, [torch.ones(2, 5), torch.ones(5, 12)], tmp_path)
    calls = [node for node in graph.nodes if node.op.startswith("call_")]
    steps = read_sample(tmp_path, MatchLevel.OPS).steps
    assert [step.name for step in steps] == [
        f"Tensor.{node.target}" if node.op == "call_method" else node.target.__name__
        for node in calls
    ]
    producers = {step.results[0]: node for step, node in zip(steps, calls, strict=True)}
    for step, node in zip(steps, calls, strict=True):
        expected = [source for source in node.all_input_nodes if source in calls]
        assert [producers[tensor] for tensor in step.operands if tensor in producers] == expected


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torchs_files_are_mined_and_compiled_with_the_others(mined, capsys):
    model, x = make_resnets.resnet("resnet18", width=4, side=64)
    torch.jit.save(torch.jit.script(model), "scripted.pt")
    onnx.save(parse("g (float[n] v) => (float[n] y) { y = Exp(v) }"), "other.onnx")
    shapes = "--input-shape=x=1x3x64x64", "--input-shape=v=5"
    scripted, _ = mined(["scripted.pt", "other.onnx"], *shapes)
    assert sorted(len(pattern["ranges"]) for pattern in scripted["patterns"]) == [3, 5]
    Path("list").write_text("scripted.pt\nother.onnx")
    assert caller(capsys, compile)("--model-dirs-file", "list", "-j1", *shapes)[::2] == (0, "")
    found = ge_mlir.load_program("scripted.gem").run([x.numpy()])
    oracle.assert_agree(found, [model(x).detach().numpy()])


@pytest.mark.parametrize("flag", ["--outline-repeats", "--split-at=3,8,13,15,24"])
def test_a_split_model_computes_the_same_compiled_and_exported(resnets, tmp_path, flag):
    path, split = resnets / "resnet18.onnx", tmp_path / "split.mlir"
    assert opt.main([str(path), flag, "-o", str(split)]) == 0
    module, feed = ge_mlir.load(split), feeds(onnx.load(path))
    assert ge_mlir.to_mlir(module).count("func.call") == len(functions(module))  # two share one
    expected = oracle.run(path, feed)
    oracle.assert_agree(oracle.run(ge_mlir.to_onnx(module), feed), expected)
    ge_mlir.save(module, tmp_path / "split.air")
    oracle.assert_agree(ge_mlir.evaluate(ge_mlir.load(tmp_path / "split.air"), feed), expected)
    result = ge_mlir.compile(module, jobs=1)
    oracle.assert_agree(result.require_program().run(feed), expected)


def test_splitting_hides_nothing_from_the_compilers_passes():
    text = "g (float[4] x) => (float[4] y) { a = Transpose(x) b = Identity(a) y = Relu(b) }"
    whole, split = (ge_mlir.load(parse(text)) for _ in range(2))
    ge_mlir.run_passes(split, "split-at{1,2}")
    for module in (whole, split):
        ge_mlir.optimize(module, goal="compile")
    assert [op.name for op in compute_ops(entry_function(split))] == ["ge.Relu"]


def test_a_split_dynamic_model_takes_an_input_shape(tmp_path):
    model = parse("g (float[n] x) => (float[n] y) { a = Exp(x) y = Add(a, x) }")
    module, feed = ge_mlir.load(model), {"x": np.float32([1, 2, 3])}
    ge_mlir.run_passes(module, "split-at{1}")
    ge_mlir.save(module, tmp_path / "split.mlir")
    for each in (module, ge_mlir.load(tmp_path / "split.mlir", {"x": [3]})):
        program = ge_mlir.compile(each).require_program()
        oracle.assert_agree(program.run(feed), oracle.run(model, feed))


def split_randomly(model, seed):
    module, rng = ge_mlir.load(model), random.Random(seed)
    places = range(1, len(compute_ops(entry_function(module))))
    points = rng.sample(places, rng.randint(len(places) // 2, len(places)))
    passes = ["outline-repeats{min-ops=1 match=ops}", f"split-at{{{','.join(map(str, points))}}}"]
    ge_mlir.run_passes(module, passes[seed % 4 > 0])
    return module


@pytest.mark.parametrize("seed", range(80))
def test_random_graphs_survive_random_cuts(seed):
    maker = GraphMaker(seed)
    model = maker.model()
    feed = {"x": np.random.default_rng(seed).standard_normal(maker.input.shape, np.float32)}
    module, expected = split_randomly(model, seed), oracle.run(model, feed)
    oracle.assert_agree(oracle.run(ge_mlir.to_onnx(module), feed), expected)
    for ours, whole in zip(
        *(ge_mlir.evaluate(m, feed) for m in (module, ge_mlir.load(model))), strict=True
    ):
        np.testing.assert_array_equal(ours, whole)
    ge_mlir.optimize(module)
    oracle.assert_agree(oracle.run(ge_mlir.to_onnx(module), feed), expected, 1e-3)


@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_the_traps_export_as_before(path):
    module = split_randomly(path, 1)
    before, after = (ge_mlir.to_onnx(each) for each in (ge_mlir.load(path), module))
    onnx.checker.check_model(after)
    if not re.search("custom-domain|random", path.stem):
        feed = feeds(before)
        oracle.assert_agree(oracle.run(after, feed), oracle.run(before, feed))


BLOCKS = {
    "plain": "{y} = Softmax<axis=0>({x}) ",
    "attributes": "{y}a = LeakyRelu<alpha=inf>({x}) {y}b = Mul({y}a, two) {y} = Sub({y}b, {x}) ",
    "outputs": "{y}a, {y}b = TopK({x}, four) {y}c = Cast<to=1>({y}b) {y} = Add({y}a, {y}c) ",
    "concat": "{y}a, {y}b = Split<axis=1, num_outputs=2>({x}) {y} = Concat<axis=1>({y}b, {y}a) ",
    "unread": "{y}a = Neg({x}) {y}b = Exp({y}a) {y} = Add({y}a, {x}) ",
    "sizes": "{y}a = Reshape({x}, sizes) {y} = Tanh({y}a) ",
    "region": "{y} = If(flag) <then_branch = t () => (float[n,4] t) {{ t = Neg({x}) }}, "
    "else_branch = e () => (float[n,4] e) {{ e = Abs({x}) }}> ",
}


@pytest.mark.parametrize("block", BLOCKS.values(), ids=BLOCKS)
def test_an_emitted_pattern_runs_alone_and_its_pass_finds_it(block, mined, capsys):
    body = "".join(block.format(x=f"v{index}", y=f"v{index + 1}") for index in range(3))
    head = "g (float[n,4] v0, bool flag) => (float[n,4] v3) <float two = {2}, int64[1] four = {4}>"
    sizes = "sizes = Shape(v0) " if "sizes" in block else ""
    onnx.save(parse(f"{head} {{ {sizes}{body} }}"), "model.onnx")
    (found,) = mined(["model.onnx"], "--min-ops", 1, "--emit-subgraphs", "out")
    assert found["patterns"]
    for pattern in found["patterns"]:
        stem = f"out/pattern_{pattern['id']}"
        assert caller(capsys, run)(f"{stem}.mlir", "--verify")[0] == 0
        for model, least in ((f"{stem}.mlir", 1), ("model.onnx", pattern["occurrences"])):
            flags = "--load-pass-plugin", f"{stem}.py", "--run-ge-passes"
            status, _, errors = caller(capsys, opt)(model, *flags)
            assert status == 0 and errors.count(f"Pattern{pattern['id']} matches") >= least


def test_shapes_that_no_rule_infers_are_fixed_by_a_run(mined, capsys):
    text = """g (float[2,6] x) => (float[4,3] y) <float[2] f = {4, 3}> {
        zero = Sub(x, x) total = ReduceSum<keepdims=0>(zero) sum = Add(total, f) s = Cast<to=7>(sum)
        a = Reshape(x, s) b = Tanh(a) c = Reshape(b, s) y = Tanh(c) }"""
    onnx.save(parse(text), "model.onnx")
    mined(["model.onnx"], "--emit-subgraphs", "out")
    status, printed, _ = caller(capsys, run)("out/pattern_1.mlir", "--verify")
    assert status == 0 and "tensor<4x3xf32>" in printed


def test_text_from_a_model_stays_text_in_its_pass(mined, capsys):
    model = parse("g (float[2] x) => (float[2] y) { a = acme.Op(x) y = acme.Op(a) }")
    model.opset_import.add(domain="acme", version=1)
    for node in model.graph.node:
        node.op_type = '\'"""{0}\n算子'
    onnx.save(model, "model.onnx")
    mined(["model.onnx"], "--min-ops", 1, "--emit-subgraphs", "out")
    flags = "--load-pass-plugin", "out/pattern_1.py", "--run-ge-passes"
    assert caller(capsys, opt)("model.onnx", *flags)[2].count("Pattern1 matches") == 2
