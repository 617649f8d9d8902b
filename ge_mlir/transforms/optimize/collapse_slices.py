"""Collapsing chains of slices and concats."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.movement import cuts_of
from ge_mlir.analysis.shapes import Specs
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import END, Cut
from ge_mlir.tensors.symbolic import Dim
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import forward, missed, replace

_Spans = dict[tuple[Dim, Dim], int]
"""The position among a concat's operands of the input that fills each range of its axis."""


@dataclass
class MergeSlices(RewritePattern):
    """x[a][b] -> x[c]."""

    specs: Specs

    @op_type_rewrite_pattern
    def match_and_rewrite(self, outer: ge.SliceLike, rewriter: PatternRewriter) -> None:
        if not isinstance(inner := outer.x.owner, ge.SliceLike):
            return None
        first, second = cuts_of(inner, self.specs), cuts_of(outer, self.specs)
        if first is None or second is None:
            return None
        rows = []
        lengths = self.specs[inner.x].shape or ()
        for axis, (a, b, length) in enumerate(zip(first, second, lengths, strict=True)):
            cut = _composed(a, b, length)
            row = (
                [n for n in (cut.start, cut.stop, axis, cut.step) if isinstance(n, int)]
                if cut
                else []
            )
            if len(row) < 4:
                return missed(
                    outer, f"two slices stay apart: axis {axis} is known only at run time"
                )
            if not _is_whole(cut, length):
                rows.append(row)
        if not rows:
            return forward(rewriter, outer, inner.x)
        bounds = map(ge.Const.of_ints, zip(*rows, strict=True))
        return replace(rewriter, outer, ge.StridedSliceV2(inner.x, *bounds))


def _is_whole(cut: Cut | None, length: Dim) -> bool:
    return cut is not None and cut.step == 1 and cut.count(length) == length


def _composed(first: Cut, second: Cut, length: Dim) -> Cut | None:
    if _is_whole(first, length):
        return second
    if _is_whole(second, first.count(length)):
        return first
    taken = first.over(length)
    if taken is None or (picks := second.over(len(taken))) is None:
        return None
    if not picks:
        return Cut(0, 0)
    start, last = taken[picks[0]], taken[picks[-1]]
    step = taken.step * picks.step if len(picks) > 1 else 1
    return Cut(start, last + 1 if step > 0 else last - 1 if last else -END, step)


@dataclass
class SliceOfConcat(RewritePattern):
    """concat(a, b)[len(a):] -> b."""

    specs: Specs
    _maps: dict[Operation, tuple[int, _Spans]] = field(default_factory=dict)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.SliceLike, rewriter: PatternRewriter) -> None:
        if not isinstance(concat := op.x.owner, ge.ConcatLike):
            return
        if concat not in self._maps:
            self._maps[concat] = self._map(concat)
        axis, spans = self._maps[concat]
        if spans and (span := _span(op, axis, self.specs)) is not None and span in spans:
            forward(rewriter, op, concat.operands[spans[span]])

    def _map(self, concat: ge.ConcatLike) -> tuple[int, _Spans]:
        if (axis := _axis_of(concat)) is None:
            return 0, {}
        rank, inputs = ge.spec_of(concat.y).rank or 0, concat.inputs
        ends = accumulate((self.specs[x].dims(rank, "x")[axis] for x in inputs), initial=0)
        first = int(isinstance(concat, ge.Concat))  # that op has its axis first
        return axis, {span: position for position, span in enumerate(pairwise(ends), first)}


def _span(op: ge.SliceLike, axis: int, specs: Specs) -> tuple[int, int] | None:
    """The start and stop of a slice with step 1 on `axis` that leaves the other axes whole."""
    cuts, shape = cuts_of(op, specs), specs[op.x].shape or ()
    if cuts is None or not all(_is_whole(c, shape[a]) for a, c in enumerate(cuts) if a != axis):
        return None
    taken = cuts[axis].over(shape[axis])
    return (taken.start, taken.stop) if taken and taken.step == 1 else None


@dataclass
class ConcatOfPieces(RewritePattern):
    """concat(split(x)) -> x, and concat(x[:n], x[n:]) -> x."""

    specs: Specs

    @op_type_rewrite_pattern
    def match_and_rewrite(self, concat: ge.ConcatLike, rewriter: PatternRewriter) -> None:
        inputs = concat.inputs
        first = inputs[0].owner
        if not isinstance(first, ge.SplitLike | ge.SliceLike) or (axis := _axis_of(concat)) is None:
            return
        if isinstance(first, ge.SplitLike):
            is_undone = first.split_axis in (axis, axis - (ge.spec_of(concat.y).rank or 0))
            if is_undone and not first.drops_axis and inputs == tuple(first.results):
                forward(rewriter, concat, first.source)
        elif self._cover(inputs, first.x, axis):
            forward(rewriter, concat, first.x)

    def _cover(self, pieces: Sequence[SSAValue], x: SSAValue, axis: int) -> bool:
        end = 0
        for op in (piece.owner for piece in pieces):
            span = (
                _span(op, axis, self.specs) if isinstance(op, ge.SliceLike) and op.x is x else None
            )
            if span is None or span[0] != end:
                return False
            end = span[1]
        return end == (self.specs[x].shape or ())[axis]


class FlattenConcats(RewritePattern):
    """concat(concat(a, b), c) -> concat(a, b, c), without the inputs that are empty on the axis."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, concat: ge.ConcatLike, rewriter: PatternRewriter) -> None:
        axis = _axis_of(concat)
        # The outermost takes in all the others at once, which keeps a long chain linear.
        if axis is None or _continues(concat.y.get_user_of_unique_use(), axis):
            return
        inputs, pending = [], list(reversed(concat.inputs))
        while pending:
            x = pending.pop()
            shape, inner = ge.spec_of(x).shape, x.owner
            if isinstance(inner, ge.ConcatLike) and x.has_one_use() and _continues(inner, axis):
                pending += reversed(inner.inputs)
            elif shape is None or shape[axis] != 0:
                inputs.append(x)
        if inputs and tuple(inputs) != concat.inputs:
            joined = inputs[0] if len(inputs) == 1 else concat.with_inputs(inputs).y
            replace(rewriter, concat, results=[joined])


def _axis_of(concat: ge.ConcatLike) -> int | None:
    rank, axis = ge.spec_of(concat.y).rank, concat.axis
    return axis % rank if rank and axis is not None else None


def _continues(op: Operation | None, axis: int) -> bool:
    return isinstance(op, ge.ConcatLike) and _axis_of(op) == axis


@dataclass(frozen=True)
class CollapseSlices(PatternPass):
    """Collapse chains of Slice, Split and Concat."""

    name = "collapse-slices"

    def patterns(self) -> list[RewritePattern]:
        specs = Specs()
        return [MergeSlices(specs), SliceOfConcat(specs), ConcatOfPieces(specs), FlattenConcats()]
