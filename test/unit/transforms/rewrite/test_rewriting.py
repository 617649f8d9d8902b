"""Faults in a pass are reported with its name."""

from dataclasses import dataclass

import pytest
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern, op_type_rewrite_pattern

import ge_mlir
from ge_mlir import GeError
from ge_mlir.dialects import ge
from ge_mlir.transforms.rewrite.passes import PassGroup, PatternPass
from ge_mlir.transforms.rewrite.patterns import replace

TEXT = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = ge.Relu(%x) {ge.name = "act"} : (tensor<4xf32>) -> tensor<4xf32>
  %y = ge.Neg(%a) : (tensor<4xf32>) -> tensor<4xf32>
  func.return %y : tensor<4xf32>
}"""


def relu_pass(make):
    class Rule(RewritePattern):
        @op_type_rewrite_pattern
        def match_and_rewrite(self, op: ge.Relu, rewriter):
            replace(rewriter, op, make(op.x))

    @dataclass(frozen=True)
    class Pass(PatternPass):
        name = "mine"

        def patterns(self):
            return [Rule()]

    return Pass()


def test_a_replacement_is_one_expression_and_keeps_the_value_and_the_name():
    module = ge_mlir.parse(TEXT)
    value = next(op.y for op in module.walk() if isinstance(op, ge.Relu))
    ge_mlir.run_passes(module, [relu_pass(lambda x: ge.Abs(ge.Tanh(x)))])
    assert isinstance(value.owner, ge.Abs)
    assert '%a = ge.Abs(%0) {ge.name = "act"}' in ge_mlir.to_mlir(module)


def test_a_pattern_that_never_stops():
    with pytest.raises(GeError, match="is still being rewritten by Rule"):
        ge_mlir.run_passes(ge_mlir.parse(TEXT), [relu_pass(ge.Relu)])


@pytest.mark.parametrize(("verifies", "blamed"), [(True, "mine"), (False, "group")])
def test_invalid_ir_is_blamed_on_the_pass_or_its_group(verifies, blamed):
    class Group(PassGroup):
        name = "group"
        verifies_members = verifies

        def schedule(self):
            yield relu_pass(lambda x: ge.Unsqueeze(x, axes=[0]))

    with pytest.raises(GeError, match=f"after the pass '{blamed}'"):
        ge_mlir.run_passes(ge_mlir.parse(TEXT), [Group()])


def test_an_exception_in_a_foreign_pass():
    class Broken(ModulePass):
        name = "broken"

        def apply(self, ctx, op):
            raise KeyError("weights")

    with pytest.raises(GeError, match="the pass 'broken' failed: 'weights'"):
        ge_mlir.run_passes(ge_mlir.parse(TEXT), [Broken()])
