"""Collapsing chains of Relu, Clip, and Maximum or Minimum with a constant."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.constants import scalar_of
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import forward, replace


class _Clip(NamedTuple):
    x: SSAValue
    low: float
    high: float

    def of(self, number: float) -> float:
        return min(max(number, self.low), self.high)


class MergeClips(RewritePattern):
    """clip(clip(x)) -> clip(x), whose bounds are what the pair gives for -inf and for inf."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        if (outer := _clip_of(op)) is None or (inner := _clip_of(outer.x.owner)) is None:
            return
        bounds = outer.of(inner.of(-inf)), outer.of(inner.of(inf))
        dtype = ge.spec_of(inner.x).dtype
        has_clip = any(isinstance(each, ge.ClipByValue) for each in (op, outer.x.owner))
        if bounds == (inner.low, inner.high):
            forward(rewriter, op, outer.x)
        elif bounds == (outer.low, outer.high):
            replace(rewriter, op, op.with_operands(inner.x, *op.operands[1:]))
        elif dtype is DType.F32 or (has_clip and dtype.is_float):
            # Runtimes have Clip for fewer types than they have Max and Min.
            replace(rewriter, op, ge.ClipByValue(inner.x, *(ge.Const(n, dtype) for n in bounds)))


def _clip_of(op: object) -> _Clip | None:
    bounds: tuple[float | None, float | None]
    match op:
        case ge.Relu():
            bounds = 0, inf
        case ge.Relu6():
            bounds = 0, 6
        case ge.Maximum():
            bounds = _bound(op.x2), inf
        case ge.Minimum():
            bounds = -inf, _bound(op.x2)
        case ge.ClipByValue():
            bounds = _bound(op.clip_value_min), _bound(op.clip_value_max)
        case _:
            return None
    low, high = bounds
    return (
        _Clip(op.operands[0], low, high)
        if low is not None and high is not None and low <= high
        else None
    )


def _bound(value: SSAValue) -> float | None:
    return scalar_of(value) if ge.spec_of(value).rank == 0 else None


@dataclass(frozen=True)
class CollapseClips(PatternPass):
    """Merge a Relu or a Clip with the one before it."""

    name = "collapse-clips"

    def patterns(self) -> list[RewritePattern]:
        return [MergeClips()]
