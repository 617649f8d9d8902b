"""Ops of another dialect that bring their own rules, and a user's policies. NumPy is the judge."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from xdsl.dialects.builtin import IntegerAttr
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.pattern_rewriter import RewritePattern, op_type_rewrite_pattern
from xdsl.traits import Pure

import ge_mlir
from ge_mlir import GeError
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.foreign import MEANINGS
from ge_mlir.passes import PatternPass, element_formula, kernel, reference, replace, shape_rule
from ge_mlir.testing import search_pass

from helpers import oracle
from helpers.linalg import as_linalg, needs_mlir
from helpers.native import EMULATED, Net, residual_network
from helpers.onnx_models import feeds

EXAMPLE = Path(__file__).parents[2] / "examples/research_compiler"
X = np.float32([[-2, -0.5, 0, 0.25, 3], [1, 2, -3, 0.75, -1]])


@irdl_op_definition
class Own(IRDLOperation):
    name = "my.own"
    x = var_operand_def()
    y = var_result_def()
    k = opt_prop_def(IntegerAttr)
    traits = traits_def(Pure())


@pytest.fixture(autouse=True)
def _forgotten():
    yield
    MEANINGS.pop(Own.name, None)


def graph(given="2x5xf32", result=None, after="Identity"):
    x, y = f"tensor<{given}>", f"tensor<{result or given}>"
    return ge_mlir.parse(f"""func.func @main(%x: {x}) -> {y} {{
      %a = ge.Neg(%x) : ({x}) -> {x}
      %b = "my.own"(%a) <{{k = 3}}> : ({x}) -> {y}
      %y = ge.{after}(%b) : ({y}) -> {y}
      func.return %y : {y} }}""")


def run(module, x=X, **options):
    result = ge_mlir.compile(module, jobs=1, **options)
    return result.require_program().run([x])[0], [group.title for group in result.groups]


def scaled_in_place(x):
    y = x + 1
    y *= np.float64(0.1)
    return y


FORMULAS = [
    lambda x: np.where(x > 0, np.log1p(abs(x)), np.expm1(x)) * np.tanh(x) - 1 / (2 + x**2),
    lambda x: np.clip(x, -1, None) ** 3 + np.sqrt(np.square(x)) + 2.0**x + np.arctan(x),
    lambda x: (x.astype(np.int32) ** 2 + 1) / 4 + (np.logical_and(x, x < 1) + (x > 2)),
    lambda x: np.maximum(np.floor(x), np.rint(x * np.float64(1.5))) * np.sign(x) * np.isfinite(x),
    lambda x: 7,
    lambda x: (x / 7).astype(np.float16).astype(np.float32) * 1000,
    scaled_in_place,
]


@pytest.mark.parametrize("target", ["cpu", EMULATED])
@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_fuses_and_computes_as_numpy_does(formula, target):
    element_formula(Own)(lambda op, x: formula(x) * op.k.value.data)
    expected = np.broadcast_to(formula(-X) * 3, X.shape).astype("f")
    y, titles = run(graph(after="Relu"), target=target)
    assert titles == ["Neg + my.own + Relu"]
    oracle.assert_agree([y, *ge_mlir.evaluate(graph(), [X])], [expected.clip(0), expected], 1e-6)


@needs_mlir
def test_a_formula_becomes_linalg():
    element_formula(Own)(lambda _, x: FORMULAS[0](x))
    oracle.assert_agree(as_linalg(graph("?x?xf32"))([X]), [FORMULAS[0](-X)], 1e-6)


def test_a_formula_serves_any_shape_and_type_and_is_never_stale(tmp_path):
    for factor in (2, 5):
        element_formula(Own)(lambda _, x, factor=factor: x * factor > 1)
        result = ge_mlir.compile(graph("?x?xf16", "?x?xi1"), cache=tmp_path)
        result.program.save(tmp_path / "m.gem")
        MEANINGS.clear()
        (y,) = ge_mlir.load_program(tmp_path / "m.gem").run([X.astype("e")])
        assert y.tolist() == (-X * factor > 1).tolist()


def shifted(op, code, x, y):
    for (row,) in code.parallel(y.shape[:1]):
        total, most = code.fold(
            x.shape[1],
            lambda i, a, b, row=row: (a + x[row, i], np.maximum(b, x[row, i])),
            0.0,
            -9.0,
        )
        for column in code.loop(y.shape[1]):
            y[row, column] = x[row, column + op.k.value.data] * total + most


@pytest.mark.parametrize(("shape", "target"), [("2x5", "cpu"), ("?x?", "cpu"), ("?x?", EMULATED)])
def test_a_kernel_of_its_own(shape, target):
    kernel(Own)(shifted)
    shape_rule(Own)(lambda op, x: x.with_shape((x.shape[0], x.shape[1] - op.k.value.data)))
    program = ge_mlir.compile(graph(f"{shape}xf32", "?x?xf32"), target=target, jobs=1).program
    for x in (-X, -np.tile(X, (70, 3)))[: 1 + ("?" in shape)]:
        expected = x[:, 3:] * x.sum(1, keepdims=True) + x.max(1, keepdims=True)
        oracle.assert_agree(program.run([-x], 2), [expected], 1e-6)
    assert not program.fallbacks


@pytest.mark.parametrize("columns", [1, 5])
def test_loops_may_share_names_and_add_in_place(columns):
    @kernel(Own)
    def sums(op, code, x, y):
        for (row,) in code.parallel(y.shape[:1]):
            for column in code.loop(columns):
                element = x[row, column]
                y[row, column] = element
            for column in code.loop(columns):
                element = x[row, 0]
                y[row, column] += element

    x = X[:, :columns]
    assert run(graph(f"2x{columns}xf32"), -x)[0].tolist() == (x + x[:, :1]).tolist()


def test_a_saved_gpu_program_is_emulated(tmp_path):
    element_formula(Own)(lambda _, x: x * 3)
    ge_mlir.compile(graph(), target="ptx", jobs=1).program.save(path := tmp_path / "m.gem")
    assert ge_mlir.load_program(path, emulate=True).run([X])[0].tolist() == (X * -3).tolist()
    element_formula(Own)(lambda _, x: x * 4)
    with pytest.raises(GeError, match="its kernels were edited"):
        ge_mlir.load_program(path, emulate=True)


def test_a_kernel_needs_the_size_of_its_result():
    kernel(Own)(shifted)
    with pytest.raises(GeError, match="the size of its result, which a shape rule gives"):
        run(graph("2x5xf32", "?x?xf32"))


def test_a_kernel_that_reads_beyond_its_tensor_fails_the_run():
    kernel(Own)(shifted)
    with pytest.raises(GeError, match=r"out of range in .*my\.own"):
        run(graph())


def test_a_reference_alone_runs_by_numpy_and_says_so():
    reference(Own)(lambda _, x: np.sort(x[x > 0]))
    result = ge_mlir.compile(graph("2x5xf32", "?xf32", "Neg"))
    assert result.program.run([X])[0].tolist() == [-0.5, -1, -2, -3]
    assert "my.own" in result.fallbacks[0]


def test_a_shape_rule_refines_and_verifies():
    shape_rule(Own)(lambda _, x: x.with_shape(x.shape[::-1]))
    ge_mlir.run_passes(module := graph("2x5xf32", "?x?xf32"), "infer-shapes")
    assert '"my.own"(%a) <{k = 3 : i64}> : (tensor<2x5xf32>) -> tensor<5x2' in ge_mlir.to_mlir(
        module
    )
    with pytest.raises(GeError, match=r"'my\.own' op expected the result type tensor<5x2xf32>"):
        graph()


class SwapWithNeg(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Own, rewriter):
        if isinstance(neg := op.x[0].owner, ge.Neg):
            own = Own.build(operands=[[neg.x]], result_types=[op.result_types])
            replace(rewriter, op, ge.Neg(own.y[0]))


@dataclass(frozen=True)
class Swap(PatternPass):
    name = "swap"

    def patterns(self):
        return [SwapWithNeg()]


@pytest.mark.parametrize(("function", "is_right"), [(np.sin, True), (np.cos, False)])
def test_the_checks_of_a_pass_see_through_it(function, is_right):
    reference(Own)(lambda _, x: function(x))
    (report,) = search_pass(Swap(), [graph()], count=30)
    assert report.rewritten and bool(report.faults) != is_right
    if is_right:
        assert ge_mlir.run_passes(graph(), [Swap()], verify_numerics=True).passes == ["swap"]
    else:
        with pytest.raises(GeError, match="the pass 'swap' changed the result"):
            ge_mlir.run_passes(graph(), [Swap()], verify_numerics=True)


def writing(statement):
    def write(op, code, x, y):
        for at in code.parallel(y.shape):
            statement(code, x, y, at)

    return write


def leaving_early(op, code, x, y):
    next(code.parallel(y.shape))


def carrying(op, code, x, y):
    for (row,) in code.parallel(y.shape[:1]):
        total = 0
        for column in code.loop(y.shape[1]):
            y[row, column] = total = total + x[row, column]


def using_the_last(op, code, x, y):
    for at in code.parallel(y.shape):
        for column in code.loop(y.shape[1]):
            last = x[0, column]
        y[at] = last


def aliased(op, x):
    y = x
    y *= 2
    return x + y


@pytest.mark.parametrize(
    ("give", "function", "message"),
    [
        (element_formula, lambda _, x: x if x > 0 else 0, "use np.where in place of 'if'"),
        (element_formula, lambda _, x: np.cbrt(x), "a kernel has no np.cbrt in this form"),
        (element_formula, lambda _, x: np.sum(x), "a kernel has no np.sum in this form"),
        (element_formula, lambda _, x: np.asarray(x), "it cannot be an array"),
        (element_formula, lambda _, x: x + np.ones(2), "expected an element or one number"),
        (element_formula, lambda _, x: 2 ** x.astype(int), "only for a constant exponent"),
        (element_formula, lambda _, x: x.astype("u8") < x.astype(int), "of uint64 and int64"),
        (element_formula, lambda _, x: x.y, f"raised AttributeError at {__file__}:"),
        (element_formula, aliased, "changed in place and then read by another name"),
        (element_formula, lambda _, x: np.exp(x, out=x > 0), "cannot be put in place of bool"),
        (kernel, carrying, "'total' is set both before a loop and in it"),
        (kernel, using_the_last, "is used after the loop that made it"),
        (
            kernel,
            writing(lambda code, x, y, at: code.fold(4, lambda i, a: a + x[at], 0)),
            "expected a step to give int64, as its initial value is, found float64",
        ),
        (shape_rule, lambda _, x: x.shape, "expected 1 Spec from its shape rule"),
        (shape_rule, lambda _, x: x, "has no element formula, kernel or reference"),
        (reference, lambda _, x: x.T, "from its reference, found the shape (5, 2)"),
        (reference, lambda _, x: (x, x), "expected 1 result, found 2"),
        (kernel, lambda *_: None, "expected a kernel to have a parallel loop"),
        (kernel, leaving_early, "to leave no loop early"),
        (kernel, lambda op, code, x, y: x[0, 0], "to be inside the parallel loop"),
        (kernel, writing(lambda code, x, y, at: x[at[0]]), "an index for each axis"),
        (kernel, writing(lambda code, x, y, at: x[0, 0.5]), "an integer as an index, found 0.5"),
        (kernel, writing(lambda code, x, y, at: x.__setitem__(at, 1)), "write only its output"),
        (kernel, writing(lambda code, x, y, at: [*code.loop(x[at])]), "a loop's bounds"),
        (kernel, writing(lambda code, *_: [*code.parallel([2])]), "one outermost parallel loop"),
        (kernel, writing(lambda code, *_: code.fold(4, lambda i, a: (a, a), 0)), "1 value from"),
    ],
)
def test_a_faulty_rule_is_named(give, function, message):
    give(Own)(function)
    with pytest.raises(GeError, match=re.escape(message)) as raised:
        run(graph())
    assert "my.own" in str(raised.value) and raised.value.location.line == 3


def test_only_another_dialects_op_takes_rules():
    with pytest.raises(TypeError, match="expected the class of an op of another dialect"):
        reference(ge.Add)


@pytest.fixture(scope="module")
def network():
    model = (net := Net()).model(residual_network(net))
    return model, feeds(model)


@pytest.mark.parametrize("answer", [False, True])
def test_any_fusion_policy_keeps_the_results(answer, network):
    asked = []

    def policy(producer, reader, usual):
        asked.append((producer.name, reader.name, usual))
        return answer

    result = ge_mlir.compile(ge_mlir.load(network[0]), fusion=policy, jobs=1)
    oracle.assert_agree(result.program.run(network[1]), oracle.run(*network))
    assert any("+" in group.title for group in result.groups) == answer
    assert ("ge.Add", "ge.Relu", True) in asked


def test_a_chosen_tile_shapes_the_code_and_keeps_the_results(network):
    module = ge_mlir.load(network[0])
    usual = ge_mlir.compile(module, jobs=1)
    worst = ge_mlir.compile(module, tile=lambda tiles, *sizes: tiles[-1], jobs=1)
    oracle.assert_agree(worst.program.run(network[1]), oracle.run(*network))
    counts = [
        sum(
            group.lowered_function.count("math.fma")
            for group in each.groups
            if "Conv" in group.title
        )
        for each in (worst, usual)
    ]
    assert counts[0] < counts[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": lambda *_: (4, 2)}, "expected one of the tiles that were offered, found (4, 2)"),
        ({"tile": min, "target": "ptx"}, "has no register tiles to choose"),
        ({"fusion": lambda *_: None}, "expected True or False from the fusion policy, found None"),
        ({"fusion": lambda: 1}, "the fusion policy raised TypeError"),
    ],
)
def test_a_faulty_policy_is_named(options, message, network):
    with pytest.raises(GeError, match=re.escape(message)):
        ge_mlir.compile(ge_mlir.load(network[0]), jobs=1, **options)


def test_an_installed_package_reaches_the_commands(tmp_path):
    (record := tmp_path / "snake_compiler-0.1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: snake-compiler\nVersion: 0.1\n")
    (record / "entry_points.txt").write_text("[xdsl.universe]\nsnake = snake:UNIVERSE\n")
    paths = os.pathsep.join(map(str, (tmp_path, EXAMPLE, EXAMPLE.parents[1])))

    def command(name, *words):
        line = [sys.executable, "-m", f"ge_mlir.cli.{name}", *words]
        environment = os.environ | {"PYTHONPATH": paths}
        return subprocess.check_output(line, env=environment, text=True, cwd=tmp_path)

    model = EXAMPLE / "test/run.mlir"
    command("compile", model, "-p", "sink-activations", "-o", "m.gem")
    assert re.search(
        r"(?s)verified.*MatMulV2 \+ snake", command("run", "m.gem", "--verify", "--profile")
    )
    assert "MatMulV2 + Mul + Sin" in command("run", model, "-p", "lower-snake", "--profile")
