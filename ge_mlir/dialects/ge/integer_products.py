"""Matrix products and convolutions of 8-bit integers, summed in i32, which may wrap around."""

from __future__ import annotations

from xdsl.ir import SSAValue

from ge_mlir.dialects.ge.convolution import Convolution
from ge_mlir.dialects.ge.fields import INTS, STRING, attr, operand, optional_attr, optional_operand
from ge_mlir.dialects.ge.matmul import MatrixProduct
from ge_mlir.dialects.ge.quantization import fits_axis, is_single
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Spec

_LAYOUTS = ("NCW", "NWC", "NCHW", "NHWC", "NCDHW", "NDHWC")


def check_table(table: Spec, name: str, codes: Spec, axis: int | None) -> None:
    """Refuse a scale or a zero point that is not one number, nor one for each slice on `axis`.

    For a batch of matrices it may have their rank, with a 1 on the axis that is summed.
    """
    if table.shape is None or codes.shape is None or is_single(table):
        return
    if axis is None or len(codes.shape) < 2:
        require(not differ(table.size, 1) and table.rank == 1, f"'{name}' to be one number", table)
        return
    expected = f"'{name}' to be one number, or one for each element on axis {axis} of {codes}"
    if table.rank == 1:
        require(fits_axis(table.shape[0], codes.shape[axis]), expected, table)
        return
    summed = -1 if axis == -2 else -2
    fits = axis < 0 and len(table.shape) <= len(codes.shape) and not differ(table.shape[summed], 1)
    require(fits, expected, table)
    for own in range(-len(table.shape), 0):
        is_shared = own == summed or table.shape[own] == 1
        require(is_shared or fits_axis(table.shape[own], codes.shape[own]), expected, table)


def _check_zero_point(zero: Spec | None, name: str, codes: Spec, axis: int | None) -> None:
    if zero is not None:
        require(zero.dtype is codes.dtype, f"'{name}' to hold {codes.dtype}", zero)
        check_table(zero, name, codes, axis)


def _centred(codes: Array, zero: Array | None, axis: int) -> Array:
    """The codes less their zero point, in float64, which holds any sum of products exactly."""
    if zero is not None and zero.ndim == 1:
        zero = zero.reshape([len(zero), *[1] * (codes.ndim - 1 - axis % codes.ndim)])
    return codes.astype(np.float64) - (0 if zero is None else zero)


class MatMulInteger(MatrixProduct):
    """(x1 - x1_zero_point) @ (x2 - x2_zero_point), with NumPy's rules for batches and vectors.

    A zero point is one number, or there is one for each row of x1 or each column of x2.
    """

    name = "ge.MatMulInteger"
    extension = True

    x1 = operand(DTypes.BYTE)
    x2 = operand(DTypes.BYTE)
    x1_zero_point = optional_operand(DTypes.BYTE)
    x2_zero_point = optional_operand(DTypes.BYTE)

    @property
    def transposes(self) -> tuple[bool, bool]:
        return False, False

    @property
    def zero_points(self) -> tuple[SSAValue | None, SSAValue | None]:
        return self.x1_zero_point, self.x2_zero_point

    def infer(self, x1: Spec, x2: Spec, zero1: Spec | None, zero2: Spec | None) -> Spec:
        _check_zero_point(zero1, "x1_zero_point", x1, -2)
        _check_zero_point(zero2, "x2_zero_point", x2, -1)
        return Spec(DType.I32, self._product(x1, x1.with_shape(x2.shape)).shape)

    def evaluate(self, x1: Array, x2: Array, zero1: Array | None, zero2: Array | None) -> Array:
        return np.asarray(_centred(x1, zero1, -2) @ _centred(x2, zero2, -1)).astype(np.int64)


class ConvInteger(Convolution):
    """The convolution of x and a filter, each less its zero point, in one to three dimensions.

    The attributes are those of Conv2D. x has one zero point, which is what its padding holds. The
    filter has one, or one for each output channel.
    """

    name = "ge.ConvInteger"
    extension = True

    x = operand(DTypes.BYTE)
    filter = operand(DTypes.BYTE)
    x_zero_point = optional_operand(DTypes.BYTE)
    filter_zero_point = optional_operand(DTypes.BYTE)
    dilations = attr(INTS)
    data_format = attr(STRING, choices=_LAYOUTS)
    filter_format = optional_attr(
        STRING, choices=(*_LAYOUTS, "WCN", "HWCN", "DHWCN"), extension=True
    )

    @property
    def zero_points(self) -> tuple[SSAValue | None, SSAValue | None]:
        return self.x_zero_point, self.filter_zero_point

    def infer(self, x: Spec, filter: Spec, zero1: Spec | None, zero2: Spec | None) -> Spec:
        layouts = self.layout, self.filter_layout
        require(len(set(map(len, layouts))) == 1, "formats of one rank", " and ".join(layouts))
        shape = self._convolved(x, filter).shape
        _check_zero_point(zero1, "x_zero_point", x, None)
        _check_zero_point(zero2, "filter_zero_point", filter, self.filter_layout.index("N"))
        return Spec(DType.I32, shape)

    def evaluate(self, x: Array, filter: Array, zero1: Array | None, zero2: Array | None) -> Array:
        weights = _centred(filter, zero2, self.filter_layout.index("N"))
        return self._convolve(_centred(x, zero1, 0), weights).astype(np.int64)
