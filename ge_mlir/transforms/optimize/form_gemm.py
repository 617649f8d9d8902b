"""Turning products of matrices into MatMulV2, which ONNX writes with its bias as one Gemm."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.shapes import Specs
from ge_mlir.dialects import ge
from ge_mlir.transforms.rewrite.passes import PatternPass, opset_lacks
from ge_mlir.transforms.rewrite.patterns import missed, replace

_OPSET_OF_OPTIONAL_BIAS = 11


@dataclass
class MatMulAddToGemm(RewritePattern):
    """add(batch_matmul(a, b), c) -> add(matmul(a, b), c), on matrices."""

    specs: Specs

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.BatchMatMulV2, rewriter: PatternRewriter) -> None:
        add = op.y.get_user_of_unique_use()
        if not isinstance(add, ge.Add) or op.bias is not None:
            return None
        if not _is_on_float_matrices(op):
            return missed(op, "no Gemm is formed: its operands are not matrices of floats")
        if any(isinstance(x.owner, ge.DequantizeLinear) for x in op.operands):
            return missed(op, "no Gemm is formed: runtimes fuse a quantised MatMul more readily")
        shape = self.specs[op.y].dims(2, "y")
        bias = self.specs[add.x2 if add.x1 is op.y else add.x1].shape
        sizes = zip(reversed(bias or ()), reversed(shape), strict=False)
        if bias is None or len(bias) > 2 or any(size not in (1, full) for size, full in sizes):
            return missed(op, "no Gemm is formed: the Add may broadcast the product")
        left, right = op.transposes
        return replace(
            rewriter, op, ge.MatMulV2(op.x1, op.x2, transpose_x1=left, transpose_x2=right)
        )


class AbsorbTranspose(RewritePattern):
    """matmul(transpose(a), b) -> matmul(a, b, transpose_x1), and likewise for b."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.MatMulLike, rewriter: PatternRewriter) -> None:
        (x1, flips_x1), (x2, flips_x2) = map(_untransposed, (op.x1, op.x2))
        if not (flips_x1 or flips_x2) or not _is_on_float_matrices(op):
            return None
        if any(isinstance(x.owner, ge.DequantizeLinear) for x in (x1, x2)):
            return missed(op, "the Transpose stays: runtimes fuse a quantised MatMul more readily")
        is_gemm = isinstance(op, ge.MatMulV2) and op.y.has_one_use()
        if not is_gemm and (
            reason := opset_lacks(op, "Gemm without a bias", _OPSET_OF_OPTIONAL_BIAS)
        ):
            return missed(op, f"the Transpose stays: {reason}")
        left, right = op.transposes
        product = ge.MatMulV2(
            x1, x2, *op.operands[2:], transpose_x1=left != flips_x1, transpose_x2=right != flips_x2
        )
        return replace(rewriter, op, product)


def _is_on_float_matrices(op: ge.MatMulLike) -> bool:
    x1, x2 = ge.spec_of(op.x1), ge.spec_of(op.x2)
    return x1.rank == x2.rank == 2 and x1.dtype.is_float


def _untransposed(x: SSAValue) -> tuple[SSAValue, bool]:
    op = x.owner
    if isinstance(op, ge.TransposeLike) and op.permutation == (1, 0):
        return op.operands[0], True
    return x, False


@dataclass(frozen=True)
class FormGemm(PatternPass):
    """Turn MatMul and Add on matrices, and any Transpose before them, into a Gemm."""

    name = "form-gemm"

    def patterns(self) -> list[RewritePattern]:
        return [MatMulAddToGemm(Specs()), AbsorbTranspose()]
