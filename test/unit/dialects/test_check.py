"""ge.Check stops a run on every route, though nothing reads its result."""

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import ge_mlir
from ge_mlir.dialects import ge

from helpers import oracle

T = "tensor<f32>"
CHECK = f"""%zero = ge.Const dense<0.0> : {T}
    %holds = ge.Greater(%a, %zero) : ({T}, {T}) -> tensor<i1>
    %unread = ge.Check(%holds) {{message = "a is positive"}} : (tensor<i1>) -> tensor<i1>"""
IN_A_BRANCH = f"""%unread = ge.If(%flag, %x) ({{
    ^bb0(%a: {T}): {CHECK.replace("%unread", "%inner")} ge.yield %a : {T}
    }}, {{ ^bb0(%a: {T}): ge.yield %a : {T} }}) : (tensor<i1>, {T}) -> {T}"""


def module_of(body):
    return ge_mlir.parse(f"""func.func @main(%x: {T}, %flag: tensor<i1>) -> {T} {{
        {body}
        %y = ge.Neg(%x) : ({T}) -> {T}
        func.return %y : {T}
    }}""")


def feed(x, flag=True):
    return {"x": np.array(x, np.float32), "flag": np.array(flag)}


@pytest.mark.parametrize("body", [CHECK.replace("%a", "%x"), IN_A_BRANCH], ids=["plain", "branch"])
@pytest.mark.parametrize("target", [None, "cpu", "ptx:emulate"])
def test_it_survives_the_optimiser_and_fails(body, target):
    ge_mlir.optimize(module := module_of(body))
    if target:
        result = ge_mlir.compile(module, target=target, jobs=1)
        assert not result.fallbacks
    run = result.require_program().run if target else lambda x: ge_mlir.evaluate(module, x)
    with pytest.raises(ge_mlir.GeError, match=r"fails.*a is positive"):
        run(feed(-1))
    assert run(feed(2)) == [-2]
    if body is IN_A_BRANCH:
        assert run(feed(-1, False)) == [1]


@pytest.mark.parametrize("holds", [True, False])
def test_only_a_true_constant_removes_it(holds):
    module = module_of(f"""%c = ge.Const dense<{str(holds).lower()}> : tensor<i1>
        %unread = ge.Check(%c) : (tensor<i1>) -> tensor<i1>""")
    ge_mlir.optimize(module)
    assert any(isinstance(op, ge.Check) for op in module.walk()) != holds
    if not holds:
        with pytest.raises(ge_mlir.GeError, match="a check fails"):
            ge_mlir.compile(module, jobs=1).require_program().run(feed(1))


def test_the_condition_has_rank_0():
    with pytest.raises(ge_mlir.GeError, match="expected 'condition' to have rank 0"):
        ge.Check(ge.Const(np.ones(2, bool)))


def test_onnx_keeps_it():
    model = ge_mlir.to_onnx(module_of(CHECK.replace("%a", "%x")))
    ge_mlir.optimize(again := ge_mlir.load(model))
    for each in (model, ge_mlir.to_onnx(again)):
        assert oracle.run(each, feed(2)) == [-2]
        with pytest.raises(InvalidArgument, match="out of data bounds"):
            oracle.run(each, feed(-1))
    branching = ge_mlir.to_onnx(module_of(IN_A_BRANCH))
    assert oracle.run(branching, feed(-1, False)) == [1]
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        oracle.run(branching, feed(-1))


def test_onnx_needs_a_result_to_hang_it_on():
    check = CHECK.replace("%a", "%x")
    module = ge_mlir.parse(f"func.func @main(%x: {T}) {{ {check} func.return }}")
    with pytest.raises(ge_mlir.GeError, match="expected a tensor among the results"):
        ge_mlir.to_onnx(module)
