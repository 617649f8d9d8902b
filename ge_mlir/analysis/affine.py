"""Recognising ops that scale and shift each channel by constants."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ge_mlir.analysis.constants import small_array
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.normalization import channel_axis
from ge_mlir.support.lazy import Array, np


@dataclass(frozen=True)
class Affine:
    """x * scale + shift. Each is a finite float64 vector along `axis`, or of one element."""

    x: SSAValue
    axis: int | None
    """Counted from the front; None if every element of x is treated alike."""
    scale: Array
    shift: Array

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    @property
    def shifts(self) -> bool:
        return bool(self.shift.any())

    def is_along(self, axis: int) -> bool:
        return self.axis in (None, axis)


def data_operand(op: Operation) -> SSAValue | None:
    """The float tensor that `op` would scale and shift, or None. It reads no constants."""
    match op:
        case ge.BatchNormLike() if op.is_affine:
            x = op.x
        case ge.Muls() | ge.Adds() | ge.BiasAdd():
            x = op.x
        case ge.Add() | ge.Sub() | ge.Mul() if ge.constant_of(op.x1):
            x = op.x2
        case ge.Add() | ge.Sub() | ge.Mul() | ge.Div() if ge.constant_of(op.x2):
            x = op.x1
        case _:
            return None
    spec = ge.spec_of(x)
    return x if spec.dtype.is_float and spec.shape is not None else None


def affine_of(op: Operation) -> Affine | None:
    """`op` as an `Affine`, or None if it is not one or changes the shape of its operand."""
    if (x := data_operand(op)) is None:
        return None
    with np.errstate(all="ignore"):
        if isinstance(op, ge.BatchNormLike):
            affine = _batch_norm(op)
        elif isinstance(op, ge.Muls):
            affine = Affine(x, None, np.array([op.value]), np.zeros(1))
        elif isinstance(op, ge.Adds):
            affine = Affine(x, None, np.ones(1), np.array([op.value]))
        elif isinstance(op, ge.BiasAdd):
            bias, axis = small_array(op.bias), op.axis % (ge.spec_of(x).rank or 1)
            affine = None if bias is None else Affine(x, axis, np.ones(1), bias.astype(np.float64))
        else:
            affine = _arithmetic(op, x)
    is_finite = affine and np.isfinite(affine.scale).all() and np.isfinite(affine.shift).all()
    return affine if is_finite else None


def _batch_norm(op: ge.BatchNormLike) -> Affine | None:
    arrays = [small_array(value) for value in op.operands[1:]]
    known = [array.astype(np.float64) for array in arrays if array is not None]
    if len(known) != len(arrays):
        return None
    scale, offset, mean, variance = known
    factor = scale / np.sqrt(variance + op.epsilon)
    axis = channel_axis(op.data_format, ge.spec_of(op.x).rank or 0)
    return Affine(op.x, axis, factor, offset - mean * factor)


def _arithmetic(op: Operation, x: SSAValue) -> Affine | None:
    is_first = op.operands[0] is x
    other, shape = op.operands[int(is_first)], ge.spec_of(x).shape or ()
    sizes = ge.shape_of(other)
    varying = {axis: n for axis, n in enumerate(sizes, len(shape) - len(sizes)) if n != 1}
    if len(sizes) > len(shape) or len(varying) > 1:
        return None
    if any(shape[axis] != size for axis, size in varying.items()):
        return None
    if (array := small_array(other)) is None:
        return None
    axis, vector = next(iter(varying), None), array.astype(np.float64).reshape(-1)
    one, zero = np.ones(1), np.zeros(1)
    match op:
        case ge.Add():
            return Affine(x, axis, one, vector)
        case ge.Sub():
            return Affine(x, axis, one, -vector) if is_first else Affine(x, axis, -one, vector)
        case ge.Mul():
            return Affine(x, axis, vector, zero)
    return Affine(x, axis, 1 / vector, zero)
