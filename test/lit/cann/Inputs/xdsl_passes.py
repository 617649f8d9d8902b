"""Plain xDSL: a pattern alone, a pass with an option, and a pass with a pattern of its own."""

from dataclasses import dataclass

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from ge_mlir.dialects import ge


class FoldDoubleNeg(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Neg, rewriter):
        if isinstance(op.x.owner, ge.Neg):
            rewriter.replace(op, [], [op.x.owner.x])


class AbsToSquareRoot(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Abs, rewriter):
        square = ge.Square.untyped(op.x)
        rewriter.replace(op, [square, ge.Sqrt.untyped(square)])


class ExpandAbs(ModulePass):
    name = "expand-abs"

    def apply(self, ctx, op):
        PatternRewriteWalker(AbsToSquareRoot()).rewrite_module(op)


@dataclass(frozen=True)
class Divide(ModulePass):
    name = "divide"

    by: int

    def apply(self, ctx, op):
        print("quotient", 12 // self.by)
