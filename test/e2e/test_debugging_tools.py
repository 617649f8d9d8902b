"""mlir-opt's flags for seeing what passes do, `--update-checks`, and `ge-reduce`."""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

import ge_mlir
from ge_mlir.cli import opt, reduce
from ge_mlir.dialects import ge
from ge_mlir.driver.pipeline import registry
from ge_mlir.passes import error_at
from ge_mlir.transforms.rewrite.passes import GePass

from helpers.commands import caller
from helpers.linalg import needs_mlir, upstream
from helpers.native import Net, residual_network
from helpers.onnx_models import parse

TEXT = """func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = ge.Const dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %dead = ge.Exp(%x) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %y = ge.Sub(%x, %w) {ge.name = "50% {{of}} [[it]]"} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}
"""  # noqa: E501


@dataclass(frozen=True)
class Break(GePass):
    name = "break"

    how: str = "error"

    def run(self, module):
        sub = next(op for op in module.walk() if isinstance(op, ge.Sub))
        if self.how == "error":
            raise error_at(sub, "breaks")
        sub.operands = sub.operands[::-1] if self.how == "wrong one" else sub.operands[:1]
        return True


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(registry.OUR_PASSES, "break", lambda: Break)
    Path("in.mlir").write_text(TEXT)
    return caller(capsys, opt)


@pytest.mark.parametrize(
    ("flags", "titles"),
    [
        (
            "--cse --dce --mlir-print-ir-after=dce --mlir-print-ir-before cse",
            "Before cse, After dce",
        ),
        ("--cse --dce --cse --mlir-print-ir-after=cse,dce", "After cse, After dce, After cse"),
        ("--cse --dce --dce --mlir-print-ir-after-change", "After dce"),
        ("--dce --xdsl-cse --mlir-print-ir-after-all --mlir-print-ir-after-change", "After dce"),
        ("--dce --cse --mlir-print-ir-after=cse --mlir-print-ir-after-change", ""),
        ("--optimize --mlir-print-ir-after=optimize,form-gemm", "After form-gemm, After optimize"),
        ("--dce --mlir-print-ir-after-failure", ""),
        ("--dce --break=how=invalid --cse --mlir-print-ir-after-failure", "After Failed break"),
    ],
)
def test_the_ir_is_printed_where_it_is_asked_for(flags, titles, call):
    said = call("in.mlir", *flags.split())[2]
    found = re.findall(r"IR Dump (\w+) \w+( Failed)? \(([\w-]+)\)", said)
    assert ", ".join(f"{when}{failed} {name}" for when, failed, name in found) == titles
    assert said.count("ge.Const") == len(found)


@pytest.mark.parametrize(
    ("flags", "pipeline"),
    [
        ("--dce --break --cse", "dce,break,cse"),
        ("--dce --break --cse --mlir-pass-pipeline-local-reproducer", "break"),
        ("""--break='how="wrong one"' --verify-numerics""", r"break{how=\"wrong one\"}"),
    ],
)
def test_a_reproducer_fails_in_the_same_way(flags, pipeline, call):
    flag = "--mlir-pass-pipeline-crash-reproducer=r.mlir"
    assert call("in.mlir", "--dce", flag)[0] == 0 and not Path("r.mlir").exists()
    status, _, said = call("in.mlir", *shlex.split(flags), flag)
    text = Path("r.mlir").read_text()
    assert status == 1 and f'pipeline: "builtin.module({pipeline})"' in text
    assert ("ge.Exp" in text) != ("local" in flags)
    status, _, again = call("r.mlir", "--run-reproducer")
    error = re.search("error: .*", said)[0]
    assert status == 1 and error in again


@pytest.mark.parametrize("local", [[], ["--mlir-pass-pipeline-local-reproducer"]])
def test_a_plugin_changes_neither_a_reproducer_nor_what_is_printed(local, call):
    Path("own.py").write_text("""
from dataclasses import dataclass
from xdsl.passes import ModulePass
@dataclass(frozen=True)
class Picky(ModulePass):
    name = "picky"
    most: int = 9
    def apply(self, ctx, op):
        assert self.most > 1, "too few"
""")
    plugin, flag = "--load-pass-plugin=own.py", "--mlir-pass-pipeline-crash-reproducer=r.mlir"
    passes = "--optimize=disable=form-gemm", "--picky=most=1", "--mlir-print-ir-after=optimize"
    status, _, said = call("in.mlir", plugin, flag, *passes, *local)
    assert status == 1 and "(optimize) //" in said
    assert ("form-gemm" in Path("r.mlir").read_text()) == (not local)
    assert "too few" in call("r.mlir", plugin, "--run-reproducer")[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("in.mlir --mlir-print-ir-after=dcee", "unknown pass 'dcee'"),
        ("in.mlir --run-reproducer", "expected a reproducer"),
        ("in.mlir --run-reproducer --dce", "no passes but those that it holds"),
        ("in.mlir --mlir-pass-pipeline-local-reproducer", "a local reproducer needs"),
        ("in.mlir --mlir-pass-pipeline-crash-reproducer=in.mlir", "is the input itself"),
        ("in.mlir --mlir-pass-pipeline-crash-reproducer=m.onnx", "name it .mlir"),
        ("in.mlir --break --mlir-pass-pipeline-crash-reproducer=in.mlir/r", "no reproducer was"),
        ("--update-checks --dce", "needs an MLIR file"),
        ("in.mlir --update-checks --dce -o x.mlir", "takes no -o"),
        ("in.mlir --update-checks", "expected passes to run, or the line"),
        ("in.mlir --update-checks --break", "breaks"),
        (
            "in.mlir --update-checks --mlir-print-op-generic",
            "to have a function, in its usual form",
        ),
    ],
)
def test_a_refusal_leaves_the_input(flags, message, call):
    status, _, said = call(*flags.split())
    assert status and message in said and Path("in.mlir").read_text() == TEXT


def passes_filecheck(call, *flags):
    command = [sys.executable, "-m", "filecheck", "in.mlir"]
    done = subprocess.run(command, input=call("in.mlir", *flags)[1], text=True, capture_output=True)
    return done.returncode == 0


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_checks_that_are_written_pass_and_notice_a_change(newline, call):
    second = TEXT.replace("@main", "@other")
    text = f"// Why.\n// CHECK: stale\n// OTHER: kept\n{TEXT}\n// -----\n\n{second}"
    (path := Path("in.mlir")).write_text(text, newline=newline)
    flags = "--split-input-file", "--dce"
    assert call("--update-checks", path, *flags) == (0, "", "")
    written = path.read_bytes()
    assert written.decode().split(newline)[:4] == [
        "// RUN: ge-opt %s --split-input-file --dce | filecheck %s",
        "",
        "// Why.",
        "// OTHER: kept",
    ]
    assert passes_filecheck(call, *flags) and not passes_filecheck(
        call, *flags, "--break=how=wrong"
    )
    assert not passes_filecheck(call, flags[0])
    for others in ([], ["--quiet"], [flags[0]]):
        assert call("--update-checks", path, *others)[0] == 0 and path.read_bytes() == written


def test_other_flags_join_the_passes_of_a_test(call):
    (path := Path("in.mlir")).write_text(f"// RUN: ge-opt %s --dce | FileCheck %s\n{TEXT}")
    assert call("--update-checks", path, flag := "--mlir-print-debuginfo")[0] == 0
    assert path.read_text().startswith(f"// RUN: ge-opt %s --dce {flag} | FileCheck %s\n")
    assert passes_filecheck(call, "--dce", flag)


def noted_model():
    inputs = ", ".join(f"float[2] x{n}" for n in range(12))
    model = parse(f"g ({inputs}) => (float[2] y) {{ y = Sum(x0, x11) }}")
    model.doc_string = model.graph.input[0].doc_string = "".join(map(chr, range(256, 3000)))
    return model


def test_a_models_notes_are_printed_last_and_kept():
    text = ge_mlir.to_mlir(module := ge_mlir.load(noted_model()))
    assert max(map(len, text.partition("{-#")[0].splitlines())) < 200
    assert ge_mlir.to_onnx(ge_mlir.parse(text)) == ge_mlir.to_onnx(module)
    with pytest.raises(ge_mlir.GeError, match="'ge_text_0' is missing"):
        ge_mlir.parse(text.replace("ge_text_0:", "other:"))
    with pytest.raises(ge_mlir.GeError, match="expected compressed text"):
        ge_mlir.parse(text.replace("0x0100000078", "0x0100000000"))


@needs_mlir
def test_upstream_keeps_those_notes():
    text = ge_mlir.to_mlir(module := ge_mlir.load(noted_model()), generic=True)
    again = ge_mlir.parse(upstream(text, "--allow-unregistered-dialect"))
    assert ge_mlir.to_onnx(again).doc_string == ge_mlir.to_onnx(module).doc_string != ""


def reduced(capsys, model, test, output="small.mlir"):
    status, _, said = caller(capsys, reduce)(model, "--test", test, "-o", output)
    assert status == 0, said
    ops = (op for op in ge_mlir.load(output).walk() if isinstance(op, ge.GeOp))
    return [op.name for op in ops if not isinstance(op, ge.Const)], said


def test_a_long_chain_comes_down_to_the_ops_that_matter(capsys, call):
    types = ["Sin" if n == 7 else "Cos" if n == 250 else "Neg" for n in range(300)]
    nodes = " ".join(f"v{n + 1} = {type}(v{n})" for n, type in enumerate(types))
    onnx.save(parse(f"g (float[n] v0) => (float[n] v300) {{ {nodes} }}"), "a b.onnx")
    ops, said = reduced(capsys, "a b.onnx", """sh -c 'grep -q Sin "$0" && grep -q Cos "$0"'""")
    assert ops == ["ge.Sin", "ge.Cos"]
    assert int(re.search(r"300 ops came down to 2 in (\d+) runs", said)[1]) < 80


def test_weights_stay_only_if_the_fault_needs_them(capsys, call):
    onnx.save((net := Net()).model(residual_network(net)), "m.onnx")
    assert reduced(capsys, "m.onnx", "grep -q Conv2D")[0] == ["ge.Conv2D"]
    assert not Path("small.mlir.weights").exists()
    assert reduced(capsys, "m.onnx", "grep -q ge.weight", "kept.mlir")[0] == ["ge.Conv2D"]
    (weights,) = (
        op
        for op in ge_mlir.load("kept.mlir").walk()
        if "weight" in str(op)[:200].lower() and isinstance(op, ge.Const)
    )
    assert np.ptp(weights.array()) > 0
    assert reduced(capsys, "m.onnx", "grep -q Relu", "small.onnx")[0] == ["ge.Relu"]


def test_a_fault_inside_a_branch_or_a_callee_is_taken_out(capsys, call):
    Path("calls.mlir").write_text("""
    func.func @main(%c: i1, %x: tensor<2xf32>) -> tensor<2xf32> {
      %y = func.call @f(%c, %x) : (i1, tensor<2xf32>) -> tensor<2xf32>
      func.return %y : tensor<2xf32> }
    func.func private @f(%c: i1, %x: tensor<2xf32>) -> tensor<2xf32> {
      %y = scf.if %c -> (tensor<2xf32>) {
        %a = ge.Neg(%x) : (tensor<2xf32>) -> tensor<2xf32>
        %b = ge.Tanh(%a) : (tensor<2xf32>) -> tensor<2xf32>
        scf.yield %b : tensor<2xf32>
      } else { scf.yield %x : tensor<2xf32> }
      func.return %y : tensor<2xf32> }""")
    assert reduced(capsys, "calls.mlir", "grep -q Tanh")[0] == ["ge.Tanh"]
    assert "scf" not in Path("small.mlir").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            ["--test", "sh -c 'echo why; exit 3'", "-o", "x.mlir"],
            "on the whole model, found 3: why",
        ),
        (["--test", "false", "-o", "none/x.mlir"], "cannot write the file"),
        (["--test", " "], "expected a command"),
        (["--test", "true", "-o", "./in.mlir"], "is the model itself"),
    ],
)
def test_what_reducing_refuses(words, message, capsys, call):
    status, _, said = caller(capsys, reduce)("in.mlir", *words)
    assert status and message in said and [*Path().iterdir()] == [Path("in.mlir")]
