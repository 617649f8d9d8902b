"""Matrix products."""

from __future__ import annotations

import re
from collections import Counter

from xdsl.ir import SSAValue

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.elementwise import check_input_count
from ge_mlir.dialects.ge.fields import (
    BOOL,
    INT,
    STRING,
    attr,
    operand,
    optional_attr,
    optional_operand,
    result,
    variadic_operand,
)
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Shape, Spec, broadcast, same_dtype
from ge_mlir.tensors.symbolic import Dim


def check_bias(bias: Spec | None, size: Dim) -> None:
    if bias is not None:
        require(not differ(bias.dims(1, "bias")[0], size), f"a bias of {size} elements", bias)


def check_unquantised(offset_w: Spec | None, offset_x: int) -> None:
    found = f"offset_x = {offset_x}" if offset_w is None else "an 'offset_w' operand"
    require(offset_w is None and offset_x == 0, "no quantisation offsets", found)


class MatrixProduct(GeOp):
    """The shapes of a matrix product, which a quantised one shares."""

    kind = FusionKind.CONTRACTION

    x1 = operand(DTypes.NUMBER)
    x2 = operand(DTypes.NUMBER)
    y = result()

    @property
    def transposes(self) -> tuple[bool, bool]:
        """Whether the last two axes of x1, and of x2, are swapped first."""
        raise NotImplementedError

    @property
    def addend(self) -> SSAValue | None:
        """The `bias`, if the op has that port and it is given."""
        return getattr(self, "bias", None)

    def _product(self, x1: Spec, x2: Spec, bias: Spec | None = None) -> Spec:
        dtype = same_dtype(x1, x2, bias)
        if x1.shape is None or x2.shape is None:
            return Spec(dtype, None)
        require(x1.shape and x2.shape, "operands of rank 1 or more", f"{x1} and {x2}")
        left, right = map(_swapped, (x1.shape, x2.shape), self.transposes)
        depth, columns = (right[0], ()) if len(right) == 1 else (right[-2], right[-1:])
        found = f"{left[-1]} in {x1} and {depth} in {x2}"
        require(not differ(left[-1], depth), "equal contracted sizes", found)
        check_bias(bias, columns[0] if columns else 1)
        batch = broadcast(left[:-2], right[:-2]) or ()
        return Spec(dtype, (*batch, *left[-2:-1], *columns))


class MatMulLike(MatrixProduct):
    """Any plain matrix product. Passes use `transposes`, and so handle every variant."""

    def evaluate(self, x1: Array, x2: Array, bias: Array | None = None, _: None = None) -> Array:
        left, right = (
            np.swapaxes(x, -1, -2) if swap and x.ndim > 1 else x
            for x, swap in zip((x1, x2), self.transposes, strict=True)
        )
        y = np.matmul(left, right)
        return y if bias is None else y + (bias if x2.ndim > 1 else bias[0])


def _swapped(shape: Shape, swap: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if swap and len(shape) > 1 else shape


class MatMul(MatMulLike):
    """x1 @ x2 + bias, on matrices."""

    name = "ge.MatMul"

    bias = optional_operand(DTypes.NUMBER)
    transpose_x1 = attr(BOOL, False)
    transpose_x2 = attr(BOOL, False)

    @property
    def transposes(self) -> tuple[bool, bool]:
        return self.transpose_x1, self.transpose_x2

    def infer(self, x1: Spec, x2: Spec, bias: Spec | None, *_: Spec | None) -> Spec:
        return self._product(x1.with_shape(x1.dims(2, "x1")), x2.with_shape(x2.dims(2, "x2")), bias)


class MatMulV2(MatMul):
    """MatMul, with ports for quantisation that must be left out."""

    name = "ge.MatMulV2"

    offset_w = optional_operand()
    offset_x = attr(INT, 0)

    def infer(self, x1: Spec, x2: Spec, bias: Spec | None, *offset_w: Spec | None) -> Spec:
        check_unquantised(offset_w[0], self.offset_x)
        return super().infer(x1, x2, bias)


class BatchMatMul(MatMulLike):
    """x1 @ x2, with NumPy's rules for batches and vectors."""

    name = "ge.BatchMatMul"

    adj_x1 = attr(BOOL, False)
    adj_x2 = attr(BOOL, False)

    @property
    def transposes(self) -> tuple[bool, bool]:
        return self.adj_x1, self.adj_x2

    def infer(self, x1: Spec, x2: Spec, *_: Spec | None) -> Spec:
        return self._product(x1, x2)


class BatchMatMulV2(BatchMatMul):
    """BatchMatMul plus a bias, with ports for quantisation that must be left out."""

    name = "ge.BatchMatMulV2"

    bias = optional_operand(DTypes.NUMBER)
    offset_w = optional_operand()
    offset_x = attr(INT, 0)

    def infer(self, x1: Spec, x2: Spec, *others: Spec | None) -> Spec:
        bias, offset_w = others
        check_unquantised(offset_w, self.offset_x)
        return self._product(x1, x2, bias)


class GEMM(GeOp):
    """alpha * a @ b + beta * c, on matrices. The factors are single numbers of any type."""

    name = "ge.GEMM"
    kind = FusionKind.CONTRACTION

    a = operand(DTypes.NUMBER)
    b = operand(DTypes.NUMBER)
    c = operand(DTypes.NUMBER)
    alpha = operand(DTypes.NUMBER)
    beta = operand(DTypes.NUMBER)
    y = result()
    transpose_a = attr(BOOL, False)
    transpose_b = attr(BOOL, False)

    def infer(self, a: Spec, b: Spec, c: Spec, alpha: Spec, beta: Spec) -> Spec:
        for name, factor in (("alpha", alpha), ("beta", beta)):
            require(not differ(factor.size, 1), f"'{name}' to hold one element", factor)
        rows, depth = _swapped(a.dims(2, "a"), self.transpose_a)
        other, columns = _swapped(b.dims(2, "b"), self.transpose_b)
        require(
            not differ(depth, other), "equal contracted sizes", f"{depth} in {a} and {other} in {b}"
        )
        spec = Spec(same_dtype(a, b, c), (rows, columns))
        fits = spec.agrees_with(c.with_shape(broadcast(spec.shape, c.shape)))
        require(fits, f"'c' to broadcast to {spec}", c)
        return spec

    def evaluate(self, a: Array, b: Array, c: Array, alpha: Array, beta: Array) -> Array:
        product = (a.T if self.transpose_a else a) @ (b.T if self.transpose_b else b)
        return alpha.item() * product + beta.item() * c


_TERM = r"[A-Za-z]*(\.\.\.)?[A-Za-z]*"


class Einsum(GeOp):
    """Sums of products in Einstein's notation, as `numpy.einsum` has it."""

    name = "ge.Einsum"
    kind = FusionKind.CONTRACTION

    x = variadic_operand(DTypes.NUMBER)
    y = result()
    equation = attr(STRING)
    N = optional_attr(INT)

    @property
    def terms(self) -> tuple[list[str], str]:
        """The labels of each operand's axes and of the result's, with "." for an ellipsis."""
        equation = self.equation.replace(" ", "")
        is_valid = re.fullmatch(f"{_TERM}(,{_TERM})*(->{_TERM})?", equation)
        require(is_valid, "an equation such as 'ij,jk->ik'", f"'{self.equation}'")
        left, arrow, right = equation.replace("...", ".").partition("->")
        counts = Counter(left.replace(",", ""))
        if not arrow:
            right = "".join(sorted(label for label, n in counts.items() if n == 1 or label == "."))
        fits = len(set(right)) == len(right) and set(right) <= {*counts, "."}
        require(fits, "a result of distinct labels that the operands have", f"'{right}'")
        return left.split(","), right

    def infer(self, x: tuple[Spec, ...]) -> Spec:
        check_input_count(self.N, len(x))
        dtype, (terms, output) = same_dtype(*x), self.terms
        require(len(terms) == len(x), f"{len(x)} terms in the equation", len(terms))
        if any(spec.shape is None for spec in x):
            return Spec(dtype, None)
        sizes: dict[str, Shape] = {".": ()}
        for term, spec in zip(terms, x, strict=True):
            dims = spec.shape or ()
            spare = len(dims) - len(term.replace(".", ""))
            require(
                spare >= 0 if "." in term else not spare, f"an axis per label of '{term}'", spec
            )
            own: dict[str, Shape] = {}
            for label in term:
                width = spare if label == "." else 1
                found, dims = dims[:width], dims[width:]
                is_square = not any(map(differ, own.setdefault(label, found), found))
                require(is_square, f"one size for the label '{label}'", spec)
                sizes[label] = broadcast(sizes.get(label, ()), found) or ()
        require("." in output or not sizes["."], "an ellipsis in the result", f"'{output}'")
        return Spec(dtype, tuple(dim for label in output for dim in sizes[label]))

    def evaluate(self, x: tuple[Array, ...]) -> Array:
        # NumPy's einsum adds in order, so a long float32 sum would drift.
        wide = [each.astype(np.float64) if each.dtype == np.float32 else each for each in x]
        return np.einsum(self.equation.replace(" ", ""), *wide, optimize=len(x) > 1)
