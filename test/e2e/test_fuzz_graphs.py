"""The graph fuzzer: a quick run, what it reaches, and that it would notice a fault."""

import os
from collections import Counter
from contextlib import contextmanager
from itertools import chain, takewhile

import numpy as np
import pytest

import ge_mlir
from ge_mlir.analysis.groups import anchors
from ge_mlir.backends.cpu import lower
from ge_mlir.backends.fused.elements import FORMULAS
from ge_mlir.backends.fused.rules.reductions import REDUCTIONS
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import INT
from ge_mlir.driver.compiler.stage_passes import FuseGroups
from ge_mlir.driver.pipeline.runner import Instrument, run_pipeline
from ge_mlir.formats.onnx.table import RULES
from ge_mlir.tensors.dtypes import COMPUTED_TYPES, DType
from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.generate import OPS
from ge_mlir.transforms.optimize.pipeline import Optimize
from ge_mlir.transforms.prepare.pipeline import PrepareForKernels

from tools.fuzz.graphs import campaign, routes
from tools.fuzz.graphs.generate import generate
from tools.fuzz.graphs.models import Model, generate_model
from tools.fuzz.graphs.rounding import rounding_explains
from tools.fuzz.graphs.routes import AGREED, EXCUSED, FAULT, Verdict, verdict_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# No one result is right for a random op, and a Check gives no value to compare. An Opaque comes
# from `models.py`, and a Composite is its definition in the other ops, which ONNX's node tests run.
# Lower-case ops are the compiler's own.
EXEMPT = (ge.Random, ge.ForeignNode, ge.Check)


@pytest.fixture(scope="module")
def cases():
    return [generate(seed) for seed in range(420)]


@pytest.mark.parametrize("first", range(0, 90, 30))
def test_a_quick_run_finds_no_fault(first):
    counts = Counter()
    for seed in range(first, first + 30):
        for name, verdict in campaign.check_seed(seed * 7).items():
            assert verdict.kind != FAULT, (seed * 7, name, verdict.reason)
            counts[name] += verdict.kind == AGREED
    assert min(counts["onnxruntime"], counts["optimized"]) > 15
    assert min(counts["native"], counts["text"]) > 27
    assert counts["model-optimized"] >= 7


def test_every_op_and_type_is_drawn(cases):
    modelled = {op for op in ge.GE.operations if not op.name.islower()}
    drawn = {type(op) for case in cases for op in case.module.walk()}
    assert {op for op in modelled if not issubclass(op, EXEMPT)} - drawn == set()
    inputs = [x for case in cases for x in case.inputs]
    assert {DType.from_numpy(x.dtype) for x in inputs} >= set(COMPUTED_TYPES)
    assert {x.ndim for x in inputs if x.size == 0} >= {1, 2, 3}
    floats = np.concatenate([x.ravel() for x in inputs if x.dtype == np.float32])
    assert np.isnan(floats).any() and np.isposinf(floats).any() and np.isneginf(floats).any()


def test_a_seed_always_gives_the_same_graph(cases):
    for seed in range(0, 60, 3):
        again = generate(seed)
        assert ge_mlir.to_mlir(again.module) == ge_mlir.to_mlir(cases[seed].module)
        assert [x.tobytes() for x in again.inputs] == [x.tobytes() for x in cases[seed].inputs]


class Firings(Instrument):
    def __init__(self):
        self.ran, self.fired, self.leaking = set(), set(), set()

    @contextmanager
    def around(self, run):
        yield
        self.ran.add(run.pass_.name)
        if run.changed:
            self.fired.add(run.pass_.name)
            # A reader that was built and dropped would keep dead ops alive.
            ops = set(run.module.walk())
            if any(use.operation not in ops for op in ops for x in op.results for use in x.uses):
                self.leaking.add(run.pass_.name)


def test_every_pass_and_schedule_finds_work(cases, monkeypatch):
    firings, groups = Firings(), []
    # A new op or motif changes what every seed draws, so a rare pattern may need further seeds.
    spare = map(generate, range(len(cases), 2000))
    spare = takewhile(lambda _: firings.ran - firings.fired != {"inline-calls"}, spare)
    for case in chain(cases, spare):
        run_pipeline(case.module.clone(), [Optimize()], [firings])
        if all(ge.spec_of(argument).is_static for argument in case.block.args):
            passes = [Optimize(goal="compile"), PrepareForKernels(), FuseGroups()]
            run_pipeline(module := case.module.clone(), passes, [firings])
            groups += [anchors(op) for op in module.walk() if isinstance(op, ge.FusionGroup)]
    assert firings.ran - firings.fired == {"inline-calls"}, "see step 6 of docs/adding-a-pass.md"
    assert firings.leaking == set()
    assert {len(group) for group in groups} >= {0, 1, 3}  # a map, an anchor, and attention
    scheduled = {*lower.SCHEDULES.others._rules, *REDUCTIONS._rules}
    reached = {cls for group in groups for anchor in group for cls in type(anchor).__mro__}
    # The first becomes a ReduceMean, only an ONNX node's definition holds the second, and the
    # third is a user's.
    assert scheduled - reached == {ge.GlobalAveragePool, ge.SelectBoxes, ge.Foreign}

    waiting = {"depthwise", "lower_winograd", "FloatProduct"}
    for name in waiting:
        monkeypatch.setattr(lower, name, noting(waiting, name, getattr(lower, name)))
    for case in cases:
        if waiting and any(isinstance(op, ge.Conv2D) for op in case.module.walk()):
            verdict_of("generic", case)
    assert waiting == set()


def noting(waiting, name, function):
    return lambda *arguments: waiting.discard(name) or function(*arguments)


def case_of(body, x):
    type = f"tensor<{x.size}xf32>"
    lines = [f"%{line} : ({', '.join([type] * (line.count('%')))}) -> {type}" for line in body]
    text = f"func.func @main(%x: {type}) -> {type} {{ {' '.join(lines)} func.return %y : {type} }}"
    return Case(ge_mlir.parse(f"module attributes {{onnx.opset = 21}} {{ {text} }}"), [x])


def test_a_wrong_kernel_is_found_shrunk_and_saved(monkeypatch, tmp_path):
    body = ["a = ge.Tanh(%x)", "b = ge.Abs(%a)", "c = ge.Add(%b, %x)", "y = ge.Sin(%c)"]
    case = case_of(body, np.array([-1, 2, np.nan], np.float32))
    monkeypatch.setattr(campaign, "generate", lambda _: case)
    monkeypatch.setitem(FORMULAS._rules, ge.Abs, (lambda _, x: x, None))
    verdicts = campaign.check_seed(0, tmp_path)
    assert [name for name, verdict in verdicts.items() if verdict.kind != AGREED] == ["native"]
    saved = Case.load(tmp_path / "0-native.mlir")
    assert [op.name for op, *_ in saved.steps] == ["ge.Abs"]
    assert verdict_of("native", saved).kind == FAULT


def test_rounding_excuses_only_the_elements_that_it_can_move():
    case = case_of(["a = ge.Sqrt(%x)", "y = ge.Floor(%a)"], np.array([9, 11], np.float32))
    assert rounding_explains(case, [np.array([2, 3], np.float32)])
    assert not rounding_explains(case, [np.array([3, 2], np.float32)])


def test_onnxruntime_is_excused_only_for_the_op_that_departs(monkeypatch):
    body, x = ["a = ge.Hardmax(%x)", "y = ge.Abs(%a)"], np.array([np.nan], np.float32)
    assert verdict_of("onnxruntime", case_of(body, x)).kind == EXCUSED
    monkeypatch.setattr(ge.Abs, "evaluate", lambda _, x: x + 1)
    assert verdict_of("onnxruntime", case_of(body, x)).kind == FAULT


def test_rounding_is_not_measured_by_our_own_reference(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(ge.Sqrt, "evaluate", lambda _, x: np.sqrt(x) + rng.random(x.shape))
    case = case_of(["y = ge.Sqrt(%x)"], np.array([9, 11], np.float32))
    assert verdict_of("native", case).kind == FAULT


def test_a_departure_does_not_excuse_what_both_peers_agree_on(monkeypatch):
    x = np.array([np.nan, 1], np.float16)
    text = "func.func @main(%x: T) -> T { %y = ge.Sign(%x) : (T) -> T func.return %y : T }"
    module = ge_mlir.parse(text.replace("T", "tensor<2xf16>"))
    assert verdict_of("onnxruntime", Case(module, [x])).kind == EXCUSED
    monkeypatch.setattr(routes, "departure", lambda *_: "is under suspicion")
    monkeypatch.setattr(ge.Sign, "evaluate", lambda _, x: -x)
    assert verdict_of("onnxruntime", Case(module, [np.ones_like(x)])).kind == FAULT


def test_a_departure_on_nans_does_not_excuse_the_other_elements(monkeypatch):
    text = "func.func @main(%x: T) -> T { %y = ge.Sign(%x) : (T) -> T func.return %y : T }"
    case = Case(ge_mlir.parse(text.replace("T", "tensor<2xf16>")), [np.float16([np.nan, 1])])
    monkeypatch.setattr(ge.Sign, "evaluate", lambda _, x: -x)
    assert verdict_of("onnxruntime", case).kind == FAULT


def test_a_refusal_by_the_reference_is_a_fault(monkeypatch):
    def refuse(*_):
        raise ge_mlir.GeError("planted")

    index = OPS.index(ge.Tanh)
    monkeypatch.setattr(ge.Tanh, "evaluate", refuse)
    assert "planted" in campaign.check_seed(index + index // 19)["reference"].reason


def test_optimising_may_not_need_a_kernel_that_onnxruntime_lacks(monkeypatch):
    def case(op):
        text = f"func.func @main(%x: T) -> T {{ %y = {op}(%x) : (T) -> T func.return %y : T }}"
        text = text.replace("T", "tensor<2xf64>")
        module = ge_mlir.parse(f"module attributes {{onnx.opset = 21}} {{ {text} }}")
        return Case(module, [np.zeros(2)])

    monkeypatch.setattr(routes, "_optimized", lambda _: case("ge.Asinh"))
    assert verdict_of("optimized", case("ge.Abs")).kind == FAULT


def test_an_export_is_not_excused_for_an_opset_that_onnx_does_not_need(monkeypatch):
    export = RULES.exporters[ge.Abs]
    monkeypatch.setitem(RULES.exporters, ge.Abs, lambda w, op: w.needs(22, "it") or export(w, op))
    verdict = verdict_of("onnxruntime", case_of(["y = ge.Abs(%x)"], np.ones(2, np.float32)))
    assert verdict.kind == FAULT and "expected opset 22" in verdict.reason


def test_optimising_may_not_raise_the_opset(monkeypatch):
    def optimize(module):
        module.attributes["onnx.opset"] = INT.encode(8)

    monkeypatch.setattr(ge_mlir, "optimize", optimize)
    verdict = verdict_of("optimized", case_of(["y = ge.Erf(%x)"], np.ones(2, np.float32)))
    assert verdict.kind == FAULT and "expected opset 9" in verdict.reason


def test_a_model_that_goes_wrong_is_saved(monkeypatch, tmp_path):
    models = enumerate(map(generate_model, range(99)))
    seed = next(n for n, m in models if "v2, s1_all = Loop" in m.text and "n, m" not in m.text)
    monkeypatch.setattr(ge.Sin, "evaluate", lambda _, x: x)
    (verdict,) = campaign.check_seed(seed, tmp_path, ["model-evaluated"]).values()
    saved = Model.load(tmp_path / f"{seed}-model-evaluated.onnxtxt")
    assert verdict.kind == verdict_of("model-evaluated", saved).kind == FAULT


def test_a_dead_worker_is_a_fault_and_the_run_goes_on(monkeypatch, tmp_path, capsys):
    agreed = {"text": Verdict(AGREED)}
    monkeypatch.setattr(campaign, "check_seed", lambda seed, *_: agreed if seed else os._exit(1))
    assert campaign.run(range(3), tmp_path) == 1
    printed = capsys.readouterr().out
    assert "seed 0, worker: it died or hung" in printed and "2 agreed" in printed
