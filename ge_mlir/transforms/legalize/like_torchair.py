"""Turning a model that was imported from PyTorch into the ops that torchair would give GE."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.legalize.passes import legalize, rewrite_by
from ge_mlir.transforms.legalize.rules import Rule
from ge_mlir.transforms.rewrite.passes import GePass
from ge_mlir.transforms.rewrite.shaping import ints


def _matmul(op: ge.MatMulV2) -> SSAValue:
    """torch transposes with an op of its own, so a pass for torchair need not read the flags."""
    x1, x2 = (
        ge.Transpose(x, ints([1, 0])).y if swaps else x
        for x, swaps in zip((op.x1, op.x2), op.transposes, strict=True)
    )
    return ge.MatMul(x1, x2, op.bias).y


def _batch_matmul(op: ge.BatchMatMulV2) -> SSAValue | None:
    return None if op.bias else ge.BatchMatMul(op.x1, op.x2, adj_x1=op.adj_x1, adj_x2=op.adj_x2).y


def _concat(op: ge.ConcatD) -> SSAValue:
    return ge.ConcatV2(op.x, ge.Const.of_ints(op.concat_dim, DType.I32), N=len(op.x)).y


def _div(op: ge.Div) -> SSAValue | None:
    is_real = ge.spec_of(op.y).dtype.is_float and not isinstance(op, ge.RealDiv)
    return ge.RealDiv(op.x1, op.x2).y if is_real else None


_RULES: dict[type, Rule] = {
    ge.BatchMatMulV2: _batch_matmul,
    ge.ConcatD: _concat,
    ge.Div: _div,
    ge.MatMulV2: _matmul,
}


class ConvertLikeTorchair(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        rewrite_by(_RULES, op, rewriter)


@dataclass(frozen=True)
class ImportLikeTorchair(GePass):
    """Give a model that was imported from PyTorch the ops that torchair would make of it."""

    name = "import-like-torchair"

    def run(self, module: ModuleOp) -> bool:
        return legalize(module, ConvertLikeTorchair())[0]
