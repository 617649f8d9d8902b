"""`--canonicalize`: the local rewrites that only simplify, for our ops and for xDSL's."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.transforms.canonicalize import CanonicalizationRewritePattern, CanonicalizePass

from ge_mlir.transforms.optimize.cleanup import DeadCodeElimination
from ge_mlir.transforms.optimize.collapse_casts import CollapseCasts
from ge_mlir.transforms.optimize.collapse_clips import CollapseClips
from ge_mlir.transforms.optimize.collapse_moves import CollapseMoves
from ge_mlir.transforms.optimize.collapse_slices import CollapseSlices
from ge_mlir.transforms.optimize.fold_constants import FoldConstants
from ge_mlir.transforms.optimize.fold_shapes import FoldShapes
from ge_mlir.transforms.optimize.infer_shapes import InferShapes
from ge_mlir.transforms.optimize.inline import InlineBranches, InlineCallees
from ge_mlir.transforms.optimize.no_ops import RemoveNoOps
from ge_mlir.transforms.rewrite.passes import PassGroup, Schedule, to_fixed_point


def _is_ours(op: Operation) -> bool:
    return op.name.startswith("ge.")


@dataclass
class _OnOtherDialects(RewritePattern):
    pattern: RewritePattern

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not _is_ours(op):
            self.pattern.match_and_rewrite(op, rewriter)


@dataclass(frozen=True)
class CanonicalizeOthers(ModulePass):
    """xDSL's own pass. It may not erase our ops, as it cannot tell that a branch may fail."""

    name = "canonicalize-other-dialects"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(map(_is_ours, op.walk())):
            return CanonicalizePass().apply(ctx, op)
        patterns = GreedyRewritePatternApplier(
            [CanonicalizationRewritePattern()], ctx=ctx, folding_enabled=True, dce_enabled=False
        )
        PatternRewriteWalker(_OnOtherDialects(patterns)).rewrite_module(op)
        return None


@dataclass(frozen=True)
class Canonicalize(PassGroup):
    """Fold constants and shapes, and remove or merge the ops that cancel, in every dialect."""

    name = "canonicalize"
    verifies_members = False

    def schedule(self) -> Schedule:
        passes = [DeadCodeElimination(), InferShapes(), FoldShapes(), FoldConstants()]
        passes += [InlineBranches(), RemoveNoOps(), CollapseCasts(), CollapseMoves()]
        passes += [CollapseSlices(), CollapseClips()]
        for _ in range(2):  # each side may leave work for the other
            yield CanonicalizeOthers()
            yield from to_fixed_point(passes)


@dataclass(frozen=True)
class Inline(PassGroup):
    """Inline each call that can be, erase unused private functions, and canonicalize."""

    name = "inline"
    verifies_members = False

    def schedule(self) -> Schedule:
        yield InlineCallees()
        yield from Canonicalize().schedule()
