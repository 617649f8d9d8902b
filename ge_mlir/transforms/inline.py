"""Replacing an op by the region that it is known to run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.constants import scalar_of
from ge_mlir.dialects import ge
from ge_mlir.transforms.editing import erase, replace_uses
from ge_mlir.transforms.passes import PatternPass
from ge_mlir.transforms.rewriting import missed, replace


class InlineKnownBranch(RewritePattern):
    """if (true) {a} else {b} -> a."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Branching, rewriter: PatternRewriter) -> None:
        if (selector := scalar_of(op.operands[0])) is None:
            return missed(op, f"'{op.name}' is not inlined: its condition is not a constant")
        return _inline(rewriter, op, op.chosen(selector), op.operands[1:])


class InlineDefinition(RewritePattern):
    """An op that is defined by a region -> that region."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: ge.Composite | ge.PartitionedCall, rewriter: PatternRewriter
    ) -> None:
        _inline(rewriter, op, op.regions[0], op.operands)


def _inline(
    rewriter: PatternRewriter, op: ge.GeOp, region: Region, arguments: Sequence[SSAValue]
) -> None:
    block = region.block
    replace_uses(dict(zip(block.args, arguments, strict=True)))
    *body, terminator = block.ops
    results = list(terminator.operands)
    erase(terminator)
    for inner in body:
        inner.detach()
    replace(rewriter, op, body, results)


@dataclass(frozen=True)
class InlineBranches(PatternPass):
    """Replace an If or a Case whose condition is a constant by the branch that it takes."""

    name = "inline-branches"

    def patterns(self) -> list[RewritePattern]:
        return [InlineKnownBranch()]


@dataclass(frozen=True)
class InlineComposites(PatternPass):
    """Replace each Composite and PartitionedCall by the ops that define it."""

    name = "inline-composites"

    def patterns(self) -> list[RewritePattern]:
        return [InlineDefinition()]
