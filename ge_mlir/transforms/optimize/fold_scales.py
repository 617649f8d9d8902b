"""Folding per-channel scales and shifts into the weights of the op before them."""

from __future__ import annotations

from dataclasses import dataclass, field
from dataclasses import replace as with_fields

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.affine import Affine, affine_of, data_operand
from ge_mlir.analysis.movement import permutation_of, source_axis
from ge_mlir.analysis.zeros import SignedZeros
from ge_mlir.dialects import ge
from ge_mlir.transforms.rewrite.derived import MAX_GROWTH
from ge_mlir.transforms.rewrite.layers import layer_of
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import missed, replace

_MAX_MOVES = 4


@dataclass
class FoldScaleIntoLayer(RewritePattern):
    """layer(x, w, b) * s + t -> layer(x, w * s, b * s + t), also across reshapes and transposes."""

    max_growth: int
    _signs: SignedZeros = field(default_factory=SignedZeros)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        if (source := data_operand(op)) is None:
            return None
        moves: list[Operation] = []
        while len(moves) < _MAX_MOVES and (move := _private_move(source)):
            moves.append(move)
            source = move.operands[0]
        if _is_matmul_bias(op, source) or (layer := layer_of(source)) is None:
            return None
        affine = affine_of(op)
        for move in moves:
            affine = affine and _before(move, affine)
        declined = f"'{op.name}' is not folded into '{layer.op.name}'"
        if affine is None:
            return missed(op, f"{declined}: it is not a finite constant per channel")
        if not source.has_one_use():
            return missed(op, f"{declined}: its operand has other readers")
        if (affine.scale <= 0).any() and self._signs.matter_in(op.results[0]):
            return missed(op, f"{declined}: the sign of a zero could change, and reach a divisor")
        if reason := layer.obstacle_to(affine, self.max_growth):
            return missed(op, f"{declined}: {reason}")
        value = layer.followed_by(affine)
        for move in reversed(moves):
            value = move.clone({move.operands[0]: value}).results[0]
        return replace(rewriter, op, results=[value])


def _private_move(value: SSAValue) -> Operation | None:
    """The view or Transpose that defines `value`, if `value` has only one use."""
    op = value.owner
    is_move = isinstance(op, ge.View) or permutation_of(op) is not None
    return op if is_move and isinstance(op, Operation) and value.has_one_use() else None


def _is_matmul_bias(op: Operation, source: SSAValue) -> bool:
    """Whether `op` adds a bias to a plain matmul. GE's passes expect that Add, so it stays."""
    product = source.owner
    is_bare = isinstance(product, ge.MatMulLike) and len(product.operands) == 2
    return is_bare and isinstance(op, ge.Add | ge.Sub | ge.Adds | ge.BiasAdd)


def _before(move: Operation, affine: Affine) -> Affine | None:
    if affine.axis is None:
        return affine
    axis = source_axis(move, affine.axis)
    return None if axis is None else with_fields(affine, axis=axis)


@dataclass(frozen=True)
class FoldScales(PatternPass):
    """Fold BatchNorm and per-channel Mul and Add into the Conv, MatMul or BatchNorm before."""

    name = "fold-scales"

    max_growth: int = MAX_GROWTH

    def patterns(self) -> list[RewritePattern]:
        return [FoldScaleIntoLayer(self.max_growth)]
