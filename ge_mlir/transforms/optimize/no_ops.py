"""Removing ops whose result is one of their operands."""

from __future__ import annotations

from dataclasses import dataclass
from math import copysign

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.constants import splat_of
from ge_mlir.analysis.movement import cuts_of, permutation_of
from ge_mlir.analysis.shapes import Specs, on_tensors
from ge_mlir.analysis.zeros import SignedZeros
from ge_mlir.dialects import ge
from ge_mlir.tensors.symbolic import at_least
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import forward, missed


@dataclass
class RemoveCopy(RewritePattern):
    """op(x) -> x, for a move or a conversion that changes nothing."""

    specs: Specs

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        if len(op.results) == 1 and op.operands and (x := self._copied(op)) is not None:
            forward(rewriter, op, x)

    def _copied(self, op: ge.GeOp) -> SSAValue | None:
        x = op.operands[0]
        match op:
            case ge.Identity():
                is_copy = True
            case ge.Cast():
                is_copy = ge.spec_of(x).dtype is op.target
            case ge.TransposeLike():
                is_copy = (perm := permutation_of(op)) is not None and list(perm) == sorted(perm)
            case ge.PadLike():
                is_copy = op.amounts is not None and not any(map(any, op.amounts))
            case ge.SliceLike():
                cuts = cuts_of(op, self.specs)
                is_forward = cuts is not None and all(at_least(cut.step, 1) for cut in cuts)
                is_copy = is_forward and _same_shape(self.specs, x, op.y)
            case ge.View() | ge.Expand() | ge.Tile():
                is_copy = _same_shape(self.specs, x, op.y)
            case ge.ReduceByOperand() if op.keeps_lone_element:
                shape, axes = self.specs[x].shape or (), op.reduced_axes
                is_copy = axes is not None and all(op.keep_dims and shape[a] == 1 for a in axes)
            case ge.AccumulateNV2():
                is_copy = len(op.operands) == 1
            case ge.ConcatLike() if len(op.operands) <= 2 and len(op.inputs) == 1:
                return op.inputs[0]
            case ge.SplitLike() if not op.drops_axis:
                return op.source
            case _:
                return None
        return x if is_copy else None


@dataclass
class RemoveNeutralOperand(RewritePattern):
    """x * 1, x + 0, x and true, where(true, x, y) -> x, unless x is also broadcast."""

    specs: Specs
    zeros: SignedZeros

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        if (x := _beside_neutral(op)) is None or not on_tensors(op):
            return None
        y, others = op.results[0], [other for other in op.operands if other is not x]
        if any(ge.spec_of(other).rank != 0 for other in others) and not _same_shape(
            self.specs, x, y
        ):
            return missed(op, f"'{op.name}' stays: it may broadcast its operand")
        if _clears_negative_zero(op, others) and self.zeros.matter_in(y):
            return missed(op, f"'{op.name}' stays: it turns -0.0 into 0.0, and a reader can tell")
        return forward(rewriter, op, x)


class RemoveInvolution(RewritePattern):
    """-(-x) -> x, and not (not x) -> x."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.Neg | ge.LogicalNot, rewriter: PatternRewriter) -> None:
        if isinstance(inner := op.x.owner, type(op)):
            forward(rewriter, op, inner.x)


def _same_shape(specs: Specs, a: SSAValue, b: SSAValue) -> bool:
    return specs[a].shape is not None and specs[a].shape == specs[b].shape


def _beside_neutral(op: ge.GeOp) -> SSAValue | None:
    match op:
        case ge.Muls():
            return op.x if op.value == 1 else None
        case ge.SelectV2():
            condition = splat_of(op.condition)
            return None if condition is None else op.then if condition else op.else_
        case ge.Add() | ge.LogicalOr() | ge.LogicalXor():
            neutral, commutes = 0, True
        case ge.Mul() | ge.LogicalAnd():
            neutral, commutes = 1, True
        case ge.Sub():
            neutral, commutes = 0, False
        case ge.Div() | ge.Pow():
            neutral, commutes = 1, False
        case _:
            return None
    if splat_of(op.x2) == neutral:
        return op.x1
    return op.x2 if commutes and splat_of(op.x1) == neutral else None


def _clears_negative_zero(op: ge.GeOp, others: list[SSAValue]) -> bool:
    if not isinstance(op, ge.Add | ge.Sub) or not others or not ge.spec_of(op.y).dtype.is_float:
        return False
    zero = splat_of(others[0])
    return zero is not None and (copysign(1, zero) > 0) == isinstance(op, ge.Add)


@dataclass(frozen=True)
class RemoveNoOps(PatternPass):
    """Remove ops whose result is one of their operands, such as Identity or a Mul by 1."""

    name = "remove-no-ops"

    def patterns(self) -> list[RewritePattern]:
        specs = Specs()
        return [RemoveCopy(specs), RemoveNeutralOperand(specs, SignedZeros()), RemoveInvolution()]
