"""Matrix products."""

from __future__ import annotations

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import BOOL, INT, attr, operand, optional_operand, result
from ge_mlir.support.dtypes import DTypes
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.shapes import Shape, Spec, broadcast, same_dtype
from ge_mlir.support.symbolic import Dim, differ


def check_bias(bias: Spec | None, size: Dim) -> None:
    if bias is not None:
        require(not differ(bias.dims(1, "bias")[0], size), f"a bias of {size} elements", bias)


def check_unquantised(offset_w: Spec | None, offset_x: int) -> None:
    found = f"offset_x = {offset_x}" if offset_w is None else "an 'offset_w' operand"
    require(offset_w is None and offset_x == 0, "no quantisation offsets", found)


class MatMulLike(GeOp):
    """Any matrix product. Passes use `transposes`, and so handle every spelling."""

    kind = FusionKind.CONTRACTION

    x1 = operand(DTypes.NUMBER)
    x2 = operand(DTypes.NUMBER)
    y = result()

    @property
    def transposes(self) -> tuple[bool, bool]:
        """Whether the last two axes of x1, and of x2, are swapped first."""
        raise NotImplementedError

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

    def evaluate(self, x1: Array, x2: Array, bias: Array | None = None, _: None = None) -> Array:
        left, right = (
            np.swapaxes(x, -1, -2) if swap and x.ndim > 1 else x
            for x, swap in zip((x1, x2), self.transposes, strict=True)
        )
        y = np.matmul(left, right)
        return y if bias is None else y + (bias if x2.ndim > 1 else bias[0])


def _swapped(shape: Shape, swap: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if swap and len(shape) > 1 else shape


class MatMulV2(MatMulLike):
    """x1 @ x2 + bias, on matrices."""

    name = "ge.MatMulV2"

    bias = optional_operand(DTypes.NUMBER)
    offset_w = optional_operand()
    transpose_x1 = attr(BOOL, False)
    transpose_x2 = attr(BOOL, False)
    offset_x = attr(INT, 0)

    @property
    def transposes(self) -> tuple[bool, bool]:
        return self.transpose_x1, self.transpose_x2

    def infer(self, x1: Spec, x2: Spec, bias: Spec | None, offset_w: Spec | None) -> Spec:
        check_unquantised(offset_w, self.offset_x)
        return self._product(x1.with_shape(x1.dims(2, "x1")), x2.with_shape(x2.dims(2, "x2")), bias)


class BatchMatMulV2(MatMulLike):
    """x1 @ x2 + bias, with NumPy's rules for batches and vectors."""

    name = "ge.BatchMatMulV2"

    bias = optional_operand(DTypes.NUMBER)
    offset_w = optional_operand()
    adj_x1 = attr(BOOL, False)
    adj_x2 = attr(BOOL, False)
    offset_x = attr(INT, 0)

    @property
    def transposes(self) -> tuple[bool, bool]:
        return self.adj_x1, self.adj_x2

    def infer(self, x1: Spec, x2: Spec, bias: Spec | None, offset_w: Spec | None) -> Spec:
        check_unquantised(offset_w, self.offset_x)
        return self._product(x1, x2, bias)
