"""Ops that move or repeat elements."""

from __future__ import annotations

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import operand, result
from ge_mlir.support.dtypes import DTypes
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.shapes import Shape, Spec, normal_axes, shape_text, unknown_shape
from ge_mlir.support.symbolic import differ, is_size, unknown_size


def sizes_in(spec: Spec, name: str) -> Shape | None:
    """The shape that the vector at port `name` spells out."""
    spec.dims(1, name)
    entries = spec.elements()
    if entries is None:
        return None
    is_valid = all(entry >= 0 for entry in entries if isinstance(entry, int))
    require(is_valid, f"'{name}' to hold no negative size", shape_text(entries))
    return tuple(entry if is_size(entry) else unknown_size() for entry in entries)


class TensorMove(GeOp):
    """A copy of x, in memory of its own."""

    name = "ge.TensorMove"
    kind = FusionKind.INJECTIVE

    x = operand()
    y = result()

    def infer(self, x: Spec) -> Spec:
        return x

    def evaluate(self, x: Array) -> Array:
        return x


class Transpose(GeOp):
    """Axis i of the result is axis perm[i] of x."""

    name = "ge.Transpose"
    kind = FusionKind.INJECTIVE

    x = operand()
    perm = operand(DTypes.INDEX, structural=True)
    y = result()

    def infer(self, x: Spec, perm: Spec) -> Spec:
        (length,) = perm.dims(1, "perm")
        rank = length if x.rank is None else x.rank
        require(not differ(length, rank), f"'perm' to have one entry per axis of {x}", perm)
        if not isinstance(rank, int):
            return x.with_shape(None)
        if perm.ints is None:
            return x.with_shape(unknown_shape(rank))
        dims = x.dims(rank, "x")
        return x.with_shape(dims[axis] for axis in normal_axes(perm.ints, rank))

    def evaluate(self, x: Array, perm: Array) -> Array:
        return x.transpose(perm.tolist())


class Fill(GeOp):
    """A tensor of shape `dims` with `value` everywhere."""

    name = "ge.Fill"
    kind = FusionKind.INJECTIVE

    dims = operand(DTypes.INDEX, structural=True)
    value = operand()
    y = result()

    def infer(self, dims: Spec, value: Spec) -> Spec:
        require(not differ(value.size, 1), "'value' to hold one element", value)
        return value.with_shape(sizes_in(dims, "dims"))

    def evaluate(self, dims: Array, value: Array) -> Array:
        return np.broadcast_to(value.reshape(()), dims.tolist())
