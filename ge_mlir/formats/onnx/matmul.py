"""Matrix products. A Gemm is split as GE splits it, and joined again on the way out."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.formats.onnx.elementwise import export_with_number
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.node_writer import NodeInput
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import modelled
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

rules = OnnxRules()

rules.same("MatMul", ge.BatchMatMulV2)


def _fits_gemm(addend: Spec, product: Spec) -> bool:
    """Whether the types prove that adding does not broadcast the product."""
    if addend.shape is None or product.shape is None or len(addend.shape) > 2:
        return False
    pairs = zip(addend.shape[::-1], product.shape[::-1], strict=False)
    return all(a == 1 or (isinstance(b, int) and (b != 1 or a == b)) for a, b in pairs)


@rules.imports("Gemm")
def _import_gemm(node: OnnxNode, a: SSAValue, b: SSAValue, c: SSAValue | None = None) -> SSAValue:
    dtype = node.spec(a).dtype
    modelled(dtype.is_float and (node.opset < 29 or node.rank(a) == 2))
    alpha, beta = node.attr("alpha", 1.0), node.attr("beta", 1.0)
    left, right = node.attr("transA", 0), node.attr("transB", 0)
    product = node.build(ge.MatMulV2, a, b, transpose_x1=left, transpose_x2=right)
    if c is None or beta == 0:
        return product if alpha == 1 else node.build(ge.Muls, product, value=alpha)
    if not _fits_gemm(node.spec(c), node.spec(product)):  # an Add could not be joined again
        node.discard()
        factors = node.constant(alpha, DType.F32), node.constant(beta, DType.F32)
        return node.build(ge.GEMM, a, b, c, *factors, transpose_a=left, transpose_b=right)
    if (alpha, beta) != (1, 1):
        product, c = node.build(ge.Muls, product, value=alpha), node.build(ge.Muls, c, value=beta)
    return node.build(ge.Add, product, c)


def _gemm(
    w: Writer, op: ge.MatMulLike, alpha: float = 1, c: SSAValue | None = None, beta: float = 1
) -> str:
    return w.node(
        "Gemm",
        op.x1,
        op.x2,
        w.number(0, op.y) if c is None and w.opset < 11 else c,
        alpha=None if alpha == 1 else alpha,
        beta=None if beta == 1 else beta,
        transA=op.transposes[0] or None,
        transB=op.transposes[1] or None,
    )


def _sole_product(w: Writer, value: SSAValue) -> ge.MatMul | None:
    product = w.sole(value, ge.MatMul)
    return product if product and not product.bias and w.spec(value).dtype.is_float else None


@rules.exports(ge.Add)
def _export_add(w: Writer, op: ge.Add) -> str:
    for term, c in ((op.x1, op.x2), (op.x2, op.x1)):
        scaling = w.sole(term, ge.Muls)
        product = _sole_product(w, scaling.x if scaling else term)
        if product and _fits_gemm(w.spec(c), w.spec(product.y)):
            beta = 1.0
            if isinstance(scaled := c.owner, ge.Muls) and scaled.value:  # a beta of 0 skips C
                c, beta = scaled.x, scaled.value
            return _gemm(w, product, scaling.value if scaling else 1, c, beta)
    return w.node("Add", op.x1, op.x2)


@rules.exports(ge.Muls)
def _export_muls(w: Writer, op: ge.Muls) -> str:
    product = _sole_product(w, op.x)
    return _gemm(w, product, op.value) if product else export_with_number(w, op)


def _swapped(w: Writer, x: SSAValue, swap: bool) -> NodeInput:
    if not swap or (rank := w.rank(x)) < 2:
        return x
    return w.transpose(x, [*range(rank - 2), rank - 1, rank - 2])


@rules.exports(ge.BatchMatMulV2, ge.MatMulLike)
def _export_product(w: Writer, op: ge.MatMulLike) -> str:
    is_matrix = isinstance(op, ge.MatMul) or w.spec(op.x1).rank == w.spec(op.x2).rank == 2
    if is_matrix and w.spec(op.y).dtype.is_float and (op.addend or any(op.transposes)):
        return _gemm(w, op, c=op.addend)
    left, right = op.transposes
    y = w.node("MatMul", _swapped(w, op.x1, left), _swapped(w, op.x2, right))
    if op.addend is None:
        return y
    return w.node("Add", y, w.scalar(op.addend) if w.spec(op.x2).rank == 1 else op.addend)


@rules.exports(ge.GEMM)
def _export_gemm(w: Writer, op: ge.GEMM) -> str:
    dtype = w.spec(op.y).dtype
    known = [k for k in map(w.constant_of, (op.alpha, op.beta)) if k and k.spec.dtype.size <= 4]
    if dtype.is_float and len(known) == 2:
        alpha, beta = (float(constant.array().item()) for constant in known)
        if beta != 0:
            flags = {"transA": op.transpose_a or None, "transB": op.transpose_b or None}
            return w.node("Gemm", op.a, op.b, op.c, alpha=alpha, beta=beta, **flags)
    product = w.node("MatMul", _swapped(w, op.a, op.transpose_a), _swapped(w, op.b, op.transpose_b))
    terms = (product, op.alpha), (op.c, op.beta)
    return w.node("Add", *(w.node("Mul", x, w.scalar(factor, dtype)) for x, factor in terms))


@rules.imports("Einsum")
def _import_einsum(node: OnnxNode, first: SSAValue, *others: SSAValue) -> SSAValue:
    inputs = node.present(first, *others)
    return node.build(ge.Einsum, inputs, equation=node.attr("equation", str), N=len(inputs))


@rules.exports(ge.Einsum)
def _export_einsum(w: Writer, op: ge.Einsum) -> str:
    return w.node("Einsum", *op.x, equation=op.equation)
