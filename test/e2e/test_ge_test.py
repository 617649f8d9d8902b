"""`ge-test` and its functions. `make check-faults` tries all the planted faults at full length."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import ge_mlir
from ge_mlir import GeError, cann
from ge_mlir.cli import test as ge_test
from ge_mlir.dialects import ge
from ge_mlir.testing import check_pass, search_pass

from helpers.commands import caller
from helpers.ge_passes import clean_slate, onnx_model  # noqa: F401
from tools.checks.planted_faults import FAULTS, planted, source_of

ROOT = Path(__file__).parents[2]
HEADER = """
from ge.es import all as es
from ge.passes import *

@register_fusion_pass(name="Own", stage=PassStage.AFTER_INFER_SHAPE)
class Own(PatternFusionPass):
    @pattern
    def twice(self, inputs):
        return es.Neg(es.Neg(inputs[0]))
"""


def own(*methods, header=HEADER):
    Path("own.py").write_text(header + "".join(f"\n    def {each}\n" for each in methods))
    return "own.py"


KEEP = "replacement(self, inputs): return inputs[0]"


@pytest.fixture
def call(capsys):
    return caller(capsys, ge_test)


def test_every_planted_fault_fits_its_pass(tmp_path):
    assert len({name for name, *_ in FAULTS}) >= 15
    for name, old, new in FAULTS:
        assert planted(name, old, new, tmp_path).read_text() != source_of(name).read_text()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("RemoveMulOne", "a changed result, only when Mul's x2 has unequal elements"),
        ("ClipToRelu6", "a changed result, only when ClipByValue's clip_value_max is not 6"),
        ("SubByNeg", "an invalid replacement, only when Sub's x1 and x2 are one tensor"),
        ("DropDoubleNeg", "an invalid replacement, only when Neg's result has another reader"),
        ("ShuffleByGather", "a changed result"),
    ],
)
def test_a_planted_fault_is_found_and_the_right_pass_is_cleared(tmp_path, name, words):
    path = planted(*next(row for row in FAULTS if row[0] == name), tmp_path)
    (report,) = search_pass(path, only=name, count=600)
    assert report.faults[0].summary.startswith(words)
    assert sum(isinstance(op, ge.GeOp) for op in report.faults[0].module.walk()) <= 6
    (right,) = check_pass(source_of(name), only=name, count=60)
    assert right.graphs == 60 >= right.matched >= right.rewritten > 0


def test_the_sample_drops_transposes_and_its_tests_fail_until_it_is_mended(call):
    sample = (ROOT / "test/e2e/cann/samples/matmul_add.py").read_text()
    guard = "    def meet_requirements(self, match):\n        return {}\n\n    def replacement"
    plain = "len(match.get_matched_nodes()[1].get_output_desc(0).shape) == 2"
    path = Path("my 100% passes/it's.py")
    path.parent.mkdir()
    path.write_text(sample.replace("    def replacement", guard.format(plain)))
    status, output, progress = call(path, "--count=120", "-o", "the faults")
    assert status == 1 and "MatMulAdd: searching, 60 of 120" in progress
    assert "a changed result, only when MatMul's transpose_x" in output

    def lit():
        search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        command = [
            sys.executable,
            "-c",
            "from lit.main import main; main()",
            "the faults/MatMulAdd-1.mlir",
            "-v",
        ]
        return subprocess.run(
            command, env=os.environ | {"PATH": search}, capture_output=True, text=True
        )

    assert "error: MatMulAdd: a changed result: output 0" in lit().stdout
    path.write_text(sample.replace("    def replacement", guard.format("False")))
    assert lit().returncode == 0


def test_a_seed_repeats_its_search_and_no_test_is_replaced(call):
    flags = own("replacement(self, inputs): return es.Abs(inputs[0])"), "--count=10", "-o=out"
    first, again, _ = (call(*flags, f"--seed={seed}")[1] for seed in (1, 1, 2))
    assert first == again and "out/Own-1.mlir" in first
    Path("out/Own-1.mlir").write_text("mine")
    assert "out/Own-1.mlir" not in call(*flags)[1] and Path("out/Own-1.mlir").read_text() == "mine"


def test_a_narrow_guard_is_passed_one_test_after_another():
    guard = """meet_requirements(self, match):
        desc = match.get_matched_nodes()[0].get_input_desc(0)
        return len(desc.shape) == 3 and desc.shape[2] == 37 and desc.data_type.name == "DT_INT8"
    """
    (report,) = search_pass(own(guard, KEEP), count=400)
    assert report.ok and report.rewritten < report.matched


def test_a_fault_at_one_dynamic_size():
    header = HEADER.replace("es.Neg(es.Neg(inputs[0]))", "es.ZerosLike(inputs[0]) + inputs[1]")
    guard = """meet_requirements(self, match):
        add = match.get_matched_nodes()[-1]
        return add.get_input_desc(0).shape == add.get_input_desc(1).shape
    """
    (report,) = search_pass(own(guard, KEEP.replace("[0]", "[1]"), header=header), count=120)
    (fault,) = report.faults
    assert fault.kind == "a changed shape or type" and "dynamic" in fault.summary


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ("meet_requirements(self, match): return False", "whose every match was declined"),
        ("meet_requirements(self, match): return False", "never reached: own.py, line 14"),
        (
            "meet_requirements(s, m): return m.get_matched_nodes()[0].get_input_desc(0).shape[0]",
            "an exception, only when Neg's x is a scalar",
        ),
        ("meet_requirements(self, match):\n        while True: pass", "does not come to an end"),
        (
            "meet_requirements(self, match, context): return context.get_option_value('k')",
            "there is no option 'k'",
        ),
    ],
    ids=["declined", "lines", "exception", "endless", "option"],
)
def test_what_fails(call, monkeypatch, method, words):
    monkeypatch.setattr("ge_mlir.testing.coverage._MOST_STEPS", 2000)
    status, output, _ = call(own(method, KEEP.replace(": ", ":\n        ")), "--count=40")
    assert status == 1 and words in output


def test_options_reach_the_pass(call):
    guard = "meet_requirements(self, match, context): return context.get_option_value('k') == 'v'"
    assert call(own(guard, KEEP), "--count=5", "--option=k=v")[0] == 0


def test_an_invalid_pattern_and_an_op_with_no_meaning(call):
    header = HEADER.replace("es.Neg(es.Neg(inputs[0]))", "es.AddN([inputs[0]], N=1)")
    status, output, _ = call(own(KEEP, header=header))
    assert status == 1 and "the pass never fired" in output and "invalid in GE" in output
    vendor = own("replacement(self, inputs): return es.GatedSilu(inputs[0], inputs[0])")
    output = call(vendor, "--op-protos", ROOT / "examples/vendor_op.h", "--count=3")[1]
    assert "no rewrite could be checked" in output and "give it a meaning" in output


def test_a_pattern_may_hold_an_unmodelled_op(call):
    header = HEADER.replace(
        "es.Neg(es.Neg(inputs[0]))", "es.GatedSilu(es.Neg(inputs[0]), inputs[1])"
    )
    flags = "--op-protos", ROOT / "examples/vendor_op.h", "--count=10"
    wrong = own(
        "replacement(self, inputs): return es.GatedSilu(inputs[0], inputs[1])", header=header
    )
    assert "a changed result" in call(wrong, *flags)[1]
    right = own(
        "replacement(self, inputs): return es.GatedSilu(inputs[0] * -1, inputs[1])", header=header
    )
    assert call(right, *flags)[0] == 0


def test_an_example_is_cut_to_the_place_and_varied():
    model = onnx_model("""g (float[2,64,40] x) => (float[4,64,40] y) {
        a = Tanh(x) b = Sigmoid(x) c = Concat<axis = 0>(a, b) r = Relu(c) y = Exp(r)
    }""")
    source = (ROOT / "test/e2e/cann/samples/move_relu.py").read_text()
    hidden = source.replace('"ConcatV2"', '"concatV2".replace("c", "C", 1)')
    Path("own.py").write_text(hidden.replace("= ConcatV2(", '= globals()["Concat" + "V2"]('))
    (report,) = search_pass("own.py", [ge_mlir.load(model)], count=400)
    (fault, *_) = report.faults
    assert "ConcatV2's result has another reader" in fault.summary
    assert max(x.size for x in fault.inputs) <= 8


@pytest.mark.parametrize("name", ["optimize", "collapse-moves", "fold-scales", "xdsl-dce,cse"])
def test_built_in_passes_are_cleared(name):
    (report,) = check_pass(name, count=120)
    assert report.rewritten > 5


def test_a_pass_on_calls_is_judged_on_the_whole_example():
    module = ge_mlir.parse("""!t = tensor<2xf32>
    func.func private @f(%x: !t) -> !t { %y = ge.Neg(%x) : (!t) -> !t  func.return %y : !t }
    func.func @main(%x: !t) -> !t { %y = func.call @f(%x) : (!t) -> !t  func.return %y : !t }""")
    assert check_pass("inline-calls", module, count=5)[0].rewritten == 1


def test_classes_are_targets_too():
    cann.load_plugins(source_of("SubByNeg"))
    descriptor = next(d for d in cann.passes.get_registered_passes() if d.pass_name == "SubByNeg")
    assert check_pass(descriptor.cls, count=5)[0].name == "SubByNeg"
    pattern = sys.modules[descriptor.module_name].MergeScales
    assert check_pass(pattern, count=20)[0].name == "merge-scales"
    with pytest.raises(AssertionError, match="the pass never fired"):
        check_pass("inline-calls", count=2)
    with pytest.raises(TypeError, match="expected a path, a pipeline"):
        search_pass(dict)
    with pytest.raises(GeError, match="a count of at least 1"):
        search_pass("cse", count=0)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ([], 2, "expected a file of passes, or a pipeline with -p"),
        (["own.py", "--seed=-1"], 2, "expected 0 or more"),
        (["own.py", "--option=k"], 2, "expected KEY=VALUE"),
        (["absent.py"], 1, "absent.py: error: there is no such file"),
        (["empty.py"], 1, "empty.py: error: it registers no pass"),
        (["own.py", "--only=Onw"], 1, "there is no pass 'Onw' to test"),
        (["own.py", "--example=absent.onnx"], 1, "absent.onnx: error: cannot read"),
        (["-p", "quantize-weights"], 1, "is meant to change results"),
        (["own.py", "--replay=bad.mlir"], 1, "bad.mlir: error: expected one INPUT line for each"),
    ],
)
def test_bad_command_lines(call, flags, status, words):
    own(KEEP)
    Path("empty.py").write_text("x = 1")
    graph = "func.func @main(%x: tensor<f32>) -> tensor<f32> { func.return %x : tensor<f32> }"
    Path("bad.mlir").write_text(f"// INPUT: [[2], [1]]\n{graph}")
    found, _, errors = call(*flags)
    assert found == status and words in errors


@pytest.mark.parametrize(("wide", "narrow"), [("INT64", "INT32"), ("INT32", "FLOAT")])
def test_integers_that_a_cast_loses(wide, narrow):
    casts = f"es.Cast(es.Cast(inputs[0], dst_type=T.DT_{narrow}), dst_type=T.DT_{wide})"
    header = "from ge.graph import DataType as T" + HEADER.replace(
        "es.Neg(es.Neg(inputs[0]))", casts
    )
    guard = f"""meet_requirements(self, match):
        a, b = match.get_matched_nodes()[-2:]
        ends = a.get_input_desc(0).data_type, b.get_output_desc(0).data_type
        return ends == (T.DT_{wide},) * 2 and a.get_output_desc(0).data_type == T.DT_{narrow}
    """
    (report,) = search_pass(own(guard, KEEP, header=header), count=150)
    assert report.faults[0].kind == "a changed result" and "inputs: " in str(report)
    assert not cann.passes.get_registered_passes()
