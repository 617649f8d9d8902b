"""Quantising and dequantising, as ONNX defines them.

GE's AscendQuant multiplies by its scale and AscendAntiQuant adds its offset, so they round
differently, and these ops keep ONNX's names.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.dialects.ge.base import FusionKind, GeOp, spec_of
from ge_mlir.dialects.ge.constant import constant_of
from ge_mlir.dialects.ge.fields import (
    BOOL,
    INT,
    STRING,
    attr,
    operand,
    optional_attr,
    optional_operand,
    result,
)
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import assume, differ
from ge_mlir.tensors.dtypes import DType, DTypes, largest_float
from ge_mlir.tensors.shapes import Spec, ceil_div, normal_axis
from ge_mlir.tensors.symbolic import Dim
from ge_mlir.tensors.weights import UnavailableBlob

_MOST_CHECKED_BYTES = 64 << 10

_nudge: ContextVar[float] = ContextVar("nudge", default=0.0)


@contextmanager
def nudged_rounding(share: float) -> Iterator[None]:
    """Make the reference scale each value by 1 + `share` before it is quantised.

    Only values next to a tie change, so this shows how far rounding alone can move a result.
    """
    token = _nudge.set(share)
    try:
        yield
    finally:
        _nudge.reset(token)


def nudged(steps: Array) -> Array:
    """`steps`, which is about to be rounded, as `nudged_rounding` asks."""
    return steps * np.float32(1 + _nudge.get())


def quantized(steps: Array, zero: Array | int, dtype: DType) -> Array:
    """Round to even, add the zero point and saturate. A NaN becomes the lowest code."""
    least, greatest = dtype.bounds
    codes = np.rint(nudged(steps)) + np.asarray(zero).astype(np.float32)
    return np.fmin(np.fmax(codes, least), greatest).astype(np.int32).astype(dtype.numpy)


def check_scale(
    scale: SSAValue | None, name: str, *, divides: bool = False, any_size: bool = False
) -> None:
    """Refuse a small constant that is not finite, or is 0 where it `divides`."""
    constant = constant_of(scale)
    if constant is None or isinstance(constant.blob, UnavailableBlob):
        return
    if constant.spec.dtype.is_float and (any_size or constant.blob.size <= _MOST_CHECKED_BYTES):
        values = constant.array().astype(np.float32)
        bad = values[~np.isfinite(values) | ((values == 0) & divides)]
        expected = f"'{name}' to be finite{' and not 0' * divides}"
        require(not bad.size, expected, bad[0] if bad.size else "")


def is_single(spec: Spec) -> bool:
    """Whether a scale or a zero point is one number for a whole tensor."""
    return spec.shape in ((), (1,))


def fits_axis(count: Dim, size: Dim) -> bool:
    """Whether a table may have an entry for each of `size` slices. A dynamic one might have one."""
    if isinstance(count, int):
        return not differ(count, size)
    assume(count, "equal", size)
    return True


def _names(family: DTypes) -> list[str]:
    return [dtype.mlir_name for dtype in DType if dtype in family.members]


class Quantization(GeOp):
    """An op that takes a scale and a zero point for each element of x.

    They are single numbers, or vectors along `axis`. With a `block_size` they have the shape of x,
    but for `axis`, on which that many elements share each.
    """

    kind = FusionKind.BROADCAST
    extension = True
    reads_rounded = True

    x = operand()
    scale: Any = operand(DTypes.SCALE)
    zero_point = optional_operand(DTypes.STORED)
    y = result()
    axis = attr(INT, 1)
    block_size = attr(INT, 0)

    @property
    def is_per_tensor(self) -> bool:
        return all(is_single(spec_of(operand)) for operand in self.operands[1:])

    def _check_shapes(self, x: Spec, scale: Spec | None, zero_point: Spec | None) -> None:
        block = self.block_size
        require(block >= 0, "'block_size' to be 0 or more", block)
        if scale and zero_point and not (is_single(scale) and is_single(zero_point)):
            fits = scale.agrees_with(scale.with_shape(zero_point.shape))
            require(fits, f"'zero_point' to have the shape of 'scale', {scale}", zero_point)
        given = scale or zero_point
        if given is None or given.shape is None or (is_single(given) and not block):
            return
        require(block or given.rank == 1, "a 'block_size' for a scale of rank 2 or more", given)
        if x.shape is None:
            return
        axis = normal_axis(self.axis, len(x.shape))
        if not block:
            expected = f"1 scale, or one for each element on axis {axis} of {x}"
            require(fits_axis(given.shape[0], x.shape[axis]), expected, given)
            return
        shape = (*x.shape[:axis], ceil_div(x.shape[axis], block), *x.shape[axis + 1 :])
        expected = f"'scale' to be {given.with_shape(shape)} for blocks of {block} in {x}"
        require(given.agrees_with(given.with_shape(shape)), expected, given)

    def _spread(self, parameter: Array, x: Array) -> Array:
        """A scale or a zero point, in a shape that broadcasts against x."""
        if parameter.shape in ((), (1,)):
            return parameter.reshape(())
        axis = self.axis % x.ndim
        if self.block_size:
            return parameter.take(np.arange(x.shape[axis]) // self.block_size, axis)
        return parameter.reshape([len(parameter), *[1] * (x.ndim - 1 - axis)])


class QuantizeLinear(Quantization):
    """x / scale, rounded to even, plus the zero point, saturated. A NaN gives the lowest code.

    The result has the type of the zero point, or `output_dtype`, or else ui8. Without a scale, x is
    not divided. For a float type the zero point is added before rounding, and `saturate` applies.
    See `DequantizeLinear` for the shapes of the scale and the zero point.
    """

    name = "ge.QuantizeLinear"

    x = operand(DTypes.NUMBER)
    scale = optional_operand(DTypes.SCALE)
    zero_point = optional_operand(DTypes.QUANTIZED)
    output_dtype = optional_attr(STRING, choices=_names(DTypes.QUANTIZED))
    saturate = attr(BOOL, True)

    def _target(self, zero_point: Spec | None) -> DType:
        stated = DType.named(self.output_dtype or "")
        if zero_point is None:
            return stated or DType.U8
        require(stated in (None, zero_point.dtype), f"'zero_point' to hold {stated}", zero_point)
        return zero_point.dtype

    def infer(self, x: Spec, scale: Spec | None, zero_point: Spec | None) -> Spec:
        is_real = x.dtype in DTypes.SCALE.members or x.dtype is DType.I32
        require(is_real, "'x' to hold f16, bf16, f32 or i32", x)
        self._check_shapes(x, scale, zero_point)
        return Spec(self._target(zero_point), x.shape)

    def check(self) -> None:
        super().check()
        check_scale(self.scale, "scale", divides=True)

    def evaluate(self, x: Array, scale: Array | None, zero_point: Array | None) -> Array:
        dtype = self._target(None if zero_point is None else Spec.of_array(zero_point))
        steps = x.astype(np.float32) / (1 if scale is None else self._spread(scale, x))
        zero = 0 if zero_point is None else self._spread(zero_point.astype(np.float32), x)
        if dtype.is_integer:
            return quantized(steps, zero, dtype)
        steps, largest = nudged(steps if zero_point is None else steps + zero), largest_float(dtype)
        if dtype is DType.F4E2M1:  # it has no NaN and no infinity
            return np.fmax(np.fmin(steps, largest), -largest)
        return steps.clip(-largest, largest) if self.saturate else steps


class DequantizeLinear(Quantization):
    """(x - zero_point) * scale, in the type of the scale or in `output_dtype`.

    The scale and the zero point are single numbers, or vectors along `axis`. With a `block_size`
    they have the shape of x, but for `axis`, on which that many elements share each. The zero point
    has the type of x. Unlike in ONNX, it may instead have that of the scale, and be a fraction.
    """

    name = "ge.DequantizeLinear"

    x = operand(DTypes.STORED)
    output_dtype = optional_attr(STRING, choices=_names(DTypes.SCALE))

    def infer(self, x: Spec, scale: Spec, zero_point: Spec | None) -> Spec:
        is_code = x.dtype in DTypes.QUANTIZED.members or x.dtype is DType.I32
        require(is_code, f"'x' to hold i32, {DTypes.QUANTIZED.description}", x)
        fits = zero_point is None or zero_point.dtype in (x.dtype, scale.dtype)
        require(fits, f"'zero_point' to hold {x.dtype}, as 'x' does", zero_point)
        self._check_shapes(x, scale, zero_point)
        return Spec(DType.named(self.output_dtype or "") or scale.dtype, x.shape)

    def check(self) -> None:
        super().check()
        check_scale(self.scale, "scale")

    def evaluate(self, x: Array, scale: Array, zero_point: Array | None) -> Array:
        steps = x if x.dtype == np.int32 else x.astype(np.float32)
        if zero_point is not None:
            zero = zero_point if zero_point.dtype == np.int32 else zero_point.astype(np.float32)
            steps = steps - self._spread(zero, x)
        return steps.astype(np.float32) * self._spread(scale, x)


class DynamicQuantizeLinear(GeOp):
    """x as ui8, with the one scale and zero point that span its values and 0.

    If x holds only zeros, the scale is 1. If it holds a NaN, so does the scale.
    """

    name = "ge.DynamicQuantizeLinear"
    extension = True

    x = operand(DTypes.FLOAT)
    y = result()
    scale = result()
    zero_point = result()

    def infer(self, x: Spec) -> list[Spec]:
        require(x.dtype is DType.F32, "'x' to hold f32", x)
        return [Spec(DType.U8, x.shape), Spec(DType.F32, ()), Spec(DType.U8, ())]

    def evaluate(self, x: Array) -> list[Array]:
        least, greatest = x.min(initial=0), x.max(initial=0)
        scale = np.asarray(1 if least == greatest else (greatest - least) / 255, np.float32)
        zero = quantized(-least / scale, 0, DType.U8)
        return [quantized(x / scale, zero, DType.U8), scale, zero]
