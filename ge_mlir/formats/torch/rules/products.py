"""Matrix products, spelt as GE spells ONNX's, since that is what GE's passes match."""

from __future__ import annotations

from collections.abc import Sequence

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.formats.torch.rules.arithmetic import scaled
from ge_mlir.formats.torch.table import Layout, rule
from ge_mlir.formats.torch.values import Operand, Val, lifted, op, promoted, settled


def _untransposed(x: Val) -> tuple[Val, bool]:
    """`x` without a swap of its last axes, which the product can make itself."""
    swap = x.ssa.owner
    if isinstance(swap, ge.Transpose) and x.rank >= 2:
        order = ge.spec_of(swap.perm).ints
        if order == (*range(x.rank - 2), x.rank - 1, x.rank - 2):
            return Val(x.builder, swap.x), True
    return x, False


def product(a: Val, b: Val, *, transposes: bool = False) -> Val:
    """`a @ b`, or `a @ b.mT`."""
    b, was_transposed = _untransposed(b)
    transposes = transposes != was_transposed and b.rank > 1
    if a.rank == b.rank == 2:
        return op(ge.MatMulV2, a, b, transpose_x2=transposes)
    return op(ge.BatchMatMulV2, a, b, adj_x2=transposes)


@rule("matmul", Layout.UNKNOWN)
def _matmul(a: Val, other: Val) -> Val:
    return product(a, other)


@rule("mm bmm", Layout.DENSE)
def _mm(a: Val, mat2: Val) -> Val:
    return product(a, mat2)


@rule("linear", Layout.DENSE)
def linear(x: Val, weight: Val, bias: Val | None = None) -> Val:
    y = product(x, weight, transposes=True)
    return y if bias is None else y + bias


@rule("addmm", Layout.DENSE)
def _addmm(x: Val, mat1: Val, mat2: Val, beta: Operand = 1, alpha: Operand = 1) -> Val:
    if not x.dtype.is_float:
        beta, alpha = (settled(lifted(x.builder, n).to(x.dtype)) for n in (beta, alpha))
    if x.dtype in HALVES and (settled(alpha), settled(beta)) != (1, 1):
        # The product may overflow 16 bits before it is scaled.
        return _addmm(x.widened(), mat1.widened(), mat2.widened(), beta, alpha).to(x.dtype)
    y = scaled(product(mat1, mat2), alpha).to(x.dtype)
    return y if settled(beta) == 0 else y + scaled(x, beta).to(x.dtype)


@rule("baddbmm", Layout.DENSE)
def _baddbmm(x: Val, batch1: Val, batch2: Val, beta: Operand = 1, alpha: Operand = 1) -> Val:
    return _addmm(x, batch1, batch2, beta, alpha)


@rule("einsum", Layout.UNKNOWN)
def _einsum(equation: str, tensors: Sequence[Val], path: Sequence[int] | None = None) -> Val:
    operands = tuple(promoted(*tensors))
    return op(ge.Einsum, operands, equation=equation.replace(" ", ""), N=len(operands))
