"""Queries on constants, for rewrite patterns. None of them reads a large weight."""

from __future__ import annotations

from typing import TypeGuard

from xdsl.ir import Operation, SSAValue

from ge_mlir.analysis.shapes import on_tensors
from ge_mlir.dialects import ge
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.weights import UnavailableBlob

_MAX_READ_BYTES = 1 << 20


def has_reference(op: Operation) -> TypeGuard[ge.GeOp]:
    """Whether the op has a NumPy reference. The ops in its regions are not checked."""
    if isinstance(op, ge.Proxy):
        return op.has_reference
    return isinstance(op, ge.GeOp) and type(op).evaluate is not ge.GeOp.evaluate and on_tensors(op)


def readable_constant(value: SSAValue | None) -> ge.Const | None:
    """The constant that defines `value`, or None if there is none or its weights are missing."""
    constant = ge.constant_of(value)
    return None if constant is None or isinstance(constant.blob, UnavailableBlob) else constant


def small_array(value: SSAValue | None) -> Array | None:
    """The contents of `value`, if it is a constant that is cheap to read."""
    constant = readable_constant(value)
    if constant is None or constant.blob.size > _MAX_READ_BYTES:
        return None
    return constant.array()


def splat_of(value: SSAValue | None) -> float | None:
    """The number that a constant holds everywhere, if there is one. 0.0 and -0.0 are two."""
    if value is not None and isinstance(value.owner, ge.Fill):
        value = value.owner.value
    array = small_array(value)
    if array is None or not array.size:
        return None
    data = array.tobytes()
    return array.item(0) if data == data[: array.itemsize] * array.size else None


def scalar_of(value: SSAValue | None) -> float | None:
    """The element of a constant that has only one, whatever its rank."""
    constant = ge.constant_of(value)
    return splat_of(value) if constant and constant.spec.size == 1 else None


def ints_of(value: SSAValue | None) -> tuple[int, ...] | None:
    """The elements of a small integer constant."""
    constant = ge.constant_of(value)
    return None if constant is None else constant.known_values()
