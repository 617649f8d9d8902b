"""Finding rotary positions where an exporter wrote out their formula, whose concat cannot fuse."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.dialects import ge
from ge_mlir.transforms.rewrite.editing import only_reader
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import replace


def _half(value: SSAValue, number: int) -> SSAValue | None:
    """The tensor, if any, of whose last axis `value` is the first or the second half."""
    if not isinstance(op := value.owner, ge.SliceLike) or not op.keeps_rank:
        return None
    x, *bounds = op.port_specs()
    if not x.shape or not isinstance(size := x.shape[-1], int):
        return None
    *others, last = op.cuts(x.rank, *bounds) or [None]
    half = range(size // 2 * number, size // 2 * (number + 1))
    is_half = last is not None and not size % 2 and last.over(size) == half
    return op.x if is_half and all(cut == ge.Cut() for cut in others) else None


def _factors(value: SSAValue) -> list[tuple[SSAValue, ...]]:
    op = value.owner
    return [*permutations(op.operands)] if isinstance(op, ge.Mul) and only_reader(value) else []


def _unturned(value: SSAValue) -> SSAValue | None:
    """The x of concat(-x[half:], x[:half])."""
    if not isinstance(op := value.owner, ge.ConcatLike) or len(op.inputs) != 2:
        return None
    (first, second), rank = op.inputs, ge.spec_of(value).rank or 0
    if op.axis not in (-1, rank - 1) or not isinstance(negation := first.owner, ge.Neg):
        return None
    return x if (x := _half(negation.x, 1)) is _half(second, 0) else None


class RecognizeRotaryFormula(RewritePattern):
    """x * cos + concat(-x[half:], x[:half]) * sin -> rotary(x, cos, sin)."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, add: ge.Add, rewriter: PatternRewriter) -> None:
        for plain, other in permutations(add.operands):
            for turned, sin in _factors(other):
                for x, cos in _factors(plain):
                    if _unturned(turned) is x and ge.spec_of(x).dtype.is_float:
                        return replace(rewriter, add, ge.RotaryPositionEmbedding(x, cos, sin))
        return None


@dataclass(frozen=True)
class RecognizeRotary(PatternPass):
    """Replace the formula of rotary positions by RotaryPositionEmbedding."""

    name = "recognize-rotary"

    def patterns(self) -> list[RewritePattern]:
        return [RecognizeRotaryFormula()]
