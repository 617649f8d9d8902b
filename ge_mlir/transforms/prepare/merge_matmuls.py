"""Merging matrix products that share their left operand, as the projections of attention do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ge_mlir.analysis.constants import scalar_of
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.quantization import is_single
from ge_mlir.support.lazy import np
from ge_mlir.transforms.rewrite.derived import derive
from ge_mlir.transforms.rewrite.editing import inherit, only_reader
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import replace
from ge_mlir.transforms.rewrite.shaping import sliced_along


class MergeSiblingMatMuls(RewritePattern):
    """x @ a, x @ b -> slices of x @ concat(a, b), so that x passes through the cache once."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, first: ge.MatrixProduct, rewriter: PatternRewriter) -> None:
        if not _has_own_weights(first):
            return
        readers = {use.operation for use in first.x1.uses if use.index == 0}
        waiting = {op for op in readers if op.parent is first.parent and _is_like(op, first)}
        siblings: list[Any] = []
        op: Any = first
        while op is not None and len(siblings) < len(waiting):
            siblings += [op] * (op in waiting)
            op = op.next_op
        if len(siblings) < 2:
            return
        axis = 0 if first.transposes[1] else 1
        weights = [constant for op in siblings if (constant := ge.constant_of(op.x2))]
        shape = list(ge.shape_of(first.x2))
        shape[axis] = sum(ge.shape_of(op.x2)[axis] for op in siblings)
        joined = derive(
            weights[0].spec.with_shape(shape), weights, lambda *parts: np.concatenate(parts, axis)
        )
        merged = first.with_operands(first.x1, joined, *first.by_port(first.operands)[2:])
        inherit([joined], first)
        rewriter.insert([joined, merged], InsertPoint.before(first))
        start = 0
        for op in siblings:
            columns = range(start, start + ge.shape_of(op.x2)[axis])
            replace(rewriter, op, results=[sliced_along(merged.y, -1, columns)])
            start = columns.stop


def _has_own_weights(op: ge.MatrixProduct) -> bool:
    """Whether `op` is a product, not empty, by a constant matrix that only it reads."""
    others = [ge.spec_of(x) for x in op.operands[2:]]
    is_plain = op.addend is None and all(map(is_single, others))
    return bool(
        is_plain
        and ge.spec_of(op.x1).shape
        and ge.spec_of(op.y).size
        and ge.constant_of(op.x2)
        and ge.spec_of(op.x2).rank == 2
        and only_reader(op.x2) is op
    )


def _is_like(op: object, first: ge.MatrixProduct) -> bool:
    if not isinstance(op, ge.MatrixProduct) or not _has_own_weights(op):
        return False
    return _form(op) == _form(first)


def _form(op: ge.MatrixProduct) -> tuple[object, ...]:
    zeros = op.zero_points if isinstance(op, ge.MatMulInteger) else ()
    numbers = (zero if (number := scalar_of(zero)) is None else number for zero in zeros)
    return op.transposes, ge.spec_of(op.x2).dtype, *numbers


@dataclass(frozen=True)
class MergeMatMuls(PatternPass):
    """Turn products of one tensor with several constant matrices into one product."""

    name = "merge-matmuls"

    def patterns(self) -> list[RewritePattern]:
        return [MergeSiblingMatMuls()]
