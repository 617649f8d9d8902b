"""Matrix products, as the ops that GE imports ONNX's to, since GE's passes match those."""

from __future__ import annotations

from collections.abc import Sequence

from ge_mlir.building.values import Operand, Tracer, folded, lifted, op, promoted
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.formats.torch.rules.arithmetic import scaled
from ge_mlir.formats.torch.table import ResultLayout, rule


def _untransposed(x: Tracer) -> tuple[Tracer, bool]:
    """`x` without a swap of its last axes, which the product can make itself."""
    swap = x.ssa.owner
    if isinstance(swap, ge.Transpose) and x.rank >= 2:
        order = ge.spec_of(swap.perm).ints
        if order == (*range(x.rank - 2), x.rank - 1, x.rank - 2):
            return Tracer(x.builder, swap.x), True
    return x, False


def product(a: Tracer, b: Tracer, *, transposes: bool = False) -> Tracer:
    """`a @ b`, or `a @ b.mT`."""
    b, was_transposed = _untransposed(b)
    transposes = transposes != was_transposed and b.rank > 1
    if a.rank == b.rank == 2:
        return op(ge.MatMulV2, a, b, transpose_x2=transposes)
    return op(ge.BatchMatMulV2, a, b, adj_x2=transposes)


@rule("matmul", ResultLayout.UNKNOWN)
def _matmul(a: Tracer, other: Tracer) -> Tracer:
    return product(a, other)


@rule("mm bmm", ResultLayout.DENSE)
def _mm(a: Tracer, mat2: Tracer) -> Tracer:
    return product(a, mat2)


@rule("linear", ResultLayout.DENSE)
def linear(x: Tracer, weight: Tracer, bias: Tracer | None = None) -> Tracer:
    y = product(x, weight, transposes=True)
    return y if bias is None else y + bias


@rule("addmm", ResultLayout.DENSE)
def _addmm(x: Tracer, mat1: Tracer, mat2: Tracer, beta: Operand = 1, alpha: Operand = 1) -> Tracer:
    if not x.dtype.is_float:
        beta, alpha = (folded(lifted(x.builder, n).to(x.dtype)) for n in (beta, alpha))
    if x.dtype in HALVES and (folded(alpha), folded(beta)) != (1, 1):
        # The product may overflow 16 bits before it is scaled.
        return _addmm(x.widened(), mat1.widened(), mat2.widened(), beta, alpha).to(x.dtype)
    y = scaled(product(mat1, mat2), alpha).to(x.dtype)
    return y if folded(beta) == 0 else y + scaled(x, beta).to(x.dtype)


@rule("baddbmm", ResultLayout.DENSE)
def _baddbmm(
    x: Tracer, batch1: Tracer, batch2: Tracer, beta: Operand = 1, alpha: Operand = 1
) -> Tracer:
    return _addmm(x, batch1, batch2, beta, alpha)


@rule("einsum", ResultLayout.UNKNOWN)
def _einsum(equation: str, tensors: Sequence[Tracer], path: Sequence[int] | None = None) -> Tracer:
    operands = tuple(promoted(*tensors))
    return op(ge.Einsum, operands, equation=equation.replace(" ", ""), N=len(operands))
