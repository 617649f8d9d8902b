"""Collapsing chains of reshapes and transposes."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.constants import ints_of
from ge_mlir.analysis.movement import (
    inserted_axes,
    is_view,
    permutation_of,
    permutation_through,
    reshape_target,
)
from ge_mlir.analysis.shapes import Specs
from ge_mlir.dialects import ge
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import missed, replace


def _transposed(x: SSAValue, perm: list[int]) -> SSAValue:
    return x if perm == sorted(perm) else ge.Transpose(x, ge.Const.of_ints(perm)).y


class MergeTransposes(RewritePattern):
    """transpose(transpose(x, p), q) -> transpose(x, p[q])."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, outer: ge.TransposeLike, rewriter: PatternRewriter) -> None:
        inner = outer.operands[0].owner
        first, second = permutation_of(inner), permutation_of(outer)
        if isinstance(inner, ge.TransposeLike) and first and second and len(first) == len(second):
            perm = [first[axis] for axis in second]
            replace(rewriter, outer, results=[_transposed(inner.operands[0], perm)])


@dataclass
class MergeViews(RewritePattern):
    """view(view(x)) -> view(x), for Reshape, Flatten, Squeeze and Unsqueeze."""

    specs: Specs

    @op_type_rewrite_pattern
    def match_and_rewrite(self, outer: ge.GeOp, rewriter: PatternRewriter) -> None:
        if not is_view(outer) or not is_view(inner := outer.x.owner):
            return None
        if (view := self._one_view(inner.x, outer)) is None:
            return missed(outer, "two views stay apart: no one view gives these dynamic sizes")
        return replace(rewriter, outer, results=[view])

    def _one_view(self, x: SSAValue, outer: ge.GeOp) -> SSAValue | None:
        source, result = self.specs[x], self.specs[outer.results[0]]
        if source.shape is not None and source.shape == result.shape:
            return x
        entries = None
        if isinstance(outer, ge.Reshape) and (outer.axis, outer.num_axes) == (0, -1):
            entries = ints_of(outer.shape)
            # An entry of 0 would copy a size from another tensor than it did.
            if outer.allowzero or (entries is not None and 0 not in entries):
                return outer.with_operands(x, outer.shape).y
        if source.shape is not None and result.shape is not None:
            if axes := inserted_axes(source.shape, result.shape):
                return ge.Unsqueeze(x, axes=axes).y
            if axes := inserted_axes(result.shape, source.shape):
                return ge.Squeeze(x, axis=axes).y
        target = reshape_target(source, result, -1 in (entries or ()))
        return None if target is None else ge.Reshape(x, ge.Const.of_ints(target)).y


@dataclass
class TransposeWithoutViews(RewritePattern):
    """reshape(transpose(reshape(x))) -> transpose(x), where the second undoes the first's merge."""

    specs: Specs

    @op_type_rewrite_pattern
    def match_and_rewrite(self, outer: ge.Reshape, rewriter: PatternRewriter) -> None:
        middle = outer.x.owner
        if not isinstance(middle, ge.Transpose) or not is_view(inner := middle.x.owner):
            return
        source, merged, result = (self.specs[value].shape for value in (inner.x, inner.y, outer.y))
        perm = permutation_of(middle)
        if perm is None or source is None or merged is None or result is None:
            return
        if middle.y.has_one_use() and (whole := permutation_through(source, merged, perm, result)):
            replace(rewriter, outer, results=[_transposed(inner.x, whole)])


class BringMovesTogether(RewritePattern):
    """move(f(move(x))) -> move(move(f(x))) for an element-wise f, so that the moves can merge."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, middle: ge.Unary, rewriter: PatternRewriter) -> None:
        inner, outer = middle.x.owner, middle.y.get_user_of_unique_use()
        if not isinstance(inner, ge.GeOp) or outer is None or not middle.x.has_one_use():
            return
        are_views = is_view(inner) and is_view(outer) and outer.x is middle.y
        are_static = are_views and outer is not None and ge.spec_of(outer.results[0]).is_static
        if are_static or (permutation_of(inner) and permutation_of(outer)):
            x, *others = inner.operands
            replace(rewriter, middle, inner.with_operands(middle.with_operands(x), *others))


@dataclass(frozen=True)
class CollapseMoves(PatternPass):
    """Collapse chains of Reshape, Flatten, Squeeze, Unsqueeze and Transpose."""

    name = "collapse-moves"

    def patterns(self) -> list[RewritePattern]:
        specs = Specs()
        return [
            MergeTransposes(),
            MergeViews(specs),
            TransposeWithoutViews(specs),
            BringMovesTogether(),
        ]
