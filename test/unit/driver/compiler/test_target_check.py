"""`--check-target` against what compiling and exporting really do."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from xdsl.dialects.builtin import IntegerAttr
from xdsl.rewriter import Rewriter

import ge_mlir
from ge_mlir.cli import opt
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import operand, result
from ge_mlir.driver.compiler.target_check import check_target

from helpers import op_cases
from helpers.native import Net
from helpers.onnx_models import parse

ROOT = Path(__file__).parents[4]
TRAPS = sorted((ROOT / "test/data/traps").glob("*.onnxtxt"))


def severities(module, target):
    return {problem.severity for problem in check_target(module, target).problems}


@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_agrees_with_a_compile(path):
    module = ge_mlir.load(path)
    before, found = ge_mlir.to_mlir(module), severities(module, "cpu")
    assert severities(module, "onnx") == set() and ge_mlir.to_mlir(module) == before
    result = ge_mlir.compile(module)
    assert result.ok == ("error" not in found)
    assert not result.ok or bool(result.fallbacks) == ("warning" in found)


@pytest.mark.parametrize("opset", [9, 13])
def test_agrees_with_an_export(opset):
    seen = set()
    for name in op_cases.OPS:
        (module := op_cases.forms(name)[-1].clone()).attributes["onnx.opset"] = IntegerAttr(
            opset, 64
        )
        try:
            onnx.checker.check_model(ge_mlir.to_onnx(module), full_check=True)
            expected = None
        except ge_mlir.GeError as error:
            expected = "error"
            assert error.diagnostic in check_target(module, "onnx").problems
        except onnx.shape_inference.InferenceError:
            expected = "warning"
        assert min(severities(module, "onnx"), default=None) == expected, name
        seen.add(expected)
    assert {None, "error"} <= seen


def test_an_op_that_nothing_can_run_fails():
    class Bare(ge.GeOp):
        name = "ge.Bare"
        x, y = operand(), result()

        def infer(self, x):
            return x

    module = ge_mlir.parse(op_cases.EXAMPLES["Relu"])
    (relu,) = [op for op in module.walk() if isinstance(op, ge.Relu)]
    Rewriter.replace_op(relu, Bare(relu.x))
    (problem,) = check_target(module, "cpu").problems
    assert problem.message == "'ge.Bare' op would fail to run: it has no kernel and no reference"
    with pytest.raises(ge_mlir.GeError):
        ge_mlir.compile(module).program.run([np.zeros((2, 3), np.float32)])


def test_a_trial_size_hides_no_refusal():
    module = ge_mlir.load(
        parse("""g (float[n, 3, 3] x) => (float[] y) <int64[1] one = {1}> {
            batch = Shape <end = 1> (x)
            is_single = Equal (batch, one)
            y = If (is_single) <then_branch = a () => (float[] t) { t = local.Odd (x) },
                                else_branch = b () => (float[] e) { e = Relu (x) }>
        }""")
    )
    with pytest.raises(ge_mlir.GeError) as raised:
        ge_mlir.compile(module)
    assert check_target(module, "cpu").problems == [raised.value.diagnostic]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("t = Identity(s) y = Size(t)", "is not modelled"),
        ("y = Size(x)", "expected the input 's' to be a tensor of booleans, integers or floats"),
    ],
)
def test_no_shape_is_asked_for_an_input_of_another_type(body, message):
    module = ge_mlir.load(parse(f"g (string[2] s, float[2] x) => (int64 y) {{ {body} }}"))
    with pytest.raises(ge_mlir.GeError, match=message) as raised:
        ge_mlir.compile(module)
    verdict = check_target(module, "cpu")
    assert verdict.problems[0] == raised.value.diagnostic and str(verdict).endswith("would fail")


def test_too_many_operands_for_ptx_are_named():
    net = Net()
    module = ge_mlir.load(net.model(net.op("Sum", *(net.input([3]) for _ in range(501)))))
    (problem,) = check_target(module, "ptx").problems
    assert problem.message.endswith("its group has 501 operands, and the limit is 500")


def test_the_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = Net()
    model = net.model(net.by_numpy(net.input([2, 3])))
    model.graph.node[0].name = "/head/最大"
    onnx.save(model, "m.onnx")
    assert opt.main(["m.onnx", "--check-target=cpu", "--check-target", "onnx", "-o", "m.mlir"]) == 0
    output, errors = capsys.readouterr()
    assert output == "cpu: 1 op would run by NumPy\nonnx: every op can be written\n"
    assert errors.startswith("m.onnx: warning: node '/head/最大': 'ge.Cumsum' op would run by")
    assert ge_mlir.to_mlir(ge_mlir.load("m.mlir")) == ge_mlir.to_mlir(ge_mlir.load("m.onnx"))

    vendor = str(ROOT / "test/data/traps/custom-domain-op.onnxtxt")
    assert opt.main([vendor, "--check-target=ptx", "-o", "never.mlir"]) == 1
    assert capsys.readouterr().out.startswith("ptx: 2 ops would fail")
    assert not Path("never.mlir").exists()

    stages = ["--fuse-groups", "--lower-groups", "--build-instructions"]
    assert opt.main(["m.onnx", *stages, "--check-target=cpu"]) == 1
    assert "is compiled already; check the graph that it came from" in capsys.readouterr().err

    with pytest.raises(SystemExit, match="2"):
        opt.main(["m.onnx", "--check-target=ascend"])
    assert "unknown target 'ascend'" in capsys.readouterr().err
