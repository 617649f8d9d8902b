"""One optimisation across the two dialects, and the lowering from `snake` to `ge`."""

from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.dialects import ge
from ge_mlir.passes import PatternPass, missed, replace
from snake.dialect import Activate


class ActivateAfterSlice(RewritePattern):
    """slice(activate(x)) -> activate(slice(x)), so that fewer sines are computed."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, cut: ge.SliceLike, rewriter: PatternRewriter) -> None:
        activation = cut.x.owner
        if not isinstance(activation, Activate):
            return None
        if not activation.y.has_one_use():
            return missed(cut, "the whole activation is read as well")
        smaller = cut.with_operands(activation.x, *cut.operands[1:])
        return replace(rewriter, cut, Activate(smaller.y, activation.frequency))


class DecomposeActivate(RewritePattern):
    """The formula, in ops that ge-mlir fuses into the kernel of their producer."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Activate, rewriter: PatternRewriter) -> None:
        frequency = ge.Const(op.frequency.value.data, ge.spec_of(op.x).dtype)
        wave = ge.Square(ge.Sin(ge.Mul(op.x, frequency)))
        replace(rewriter, op, ge.Add(op.x, ge.RealDiv(wave, frequency)))


@dataclass(frozen=True)
class SinkActivations(PatternPass):
    """Move each activation below the slice that is its only reader."""

    name = "sink-activations"

    def patterns(self) -> list[RewritePattern]:
        return [ActivateAfterSlice()]


@dataclass(frozen=True)
class LowerSnake(PatternPass):
    """Replace `snake.activate` by ops of `ge`."""

    name = "lower-snake"

    def patterns(self) -> list[RewritePattern]:
        return [DecomposeActivate()]
