"""Removing ops whose result is one of their operands."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.shapes import Specs
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.views import View
from ge_mlir.transforms.passes import PatternPass
from ge_mlir.transforms.rewriting import forward


@dataclass
class RemoveIdleView(RewritePattern):
    specs: Specs

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: View, rewriter: PatternRewriter) -> None:
        before, after = self.specs[op.x].shape, self.specs[op.y].shape
        if isinstance(op, ge.Identity) or (before is not None and before == after):
            forward(rewriter, op, op.x)


@dataclass(frozen=True)
class RemoveNoOps(PatternPass):
    """Remove ops whose result is one of their operands."""

    name = "remove-no-ops"

    def patterns(self) -> list[RewritePattern]:
        return [RemoveIdleView(Specs())]
