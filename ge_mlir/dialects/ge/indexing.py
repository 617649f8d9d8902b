"""Reading and writing elements by index.

A negative index counts from the end, whatever `negative_index_support` says. One that is out of
range is an error.
"""

from __future__ import annotations

from math import prod
from typing import Any

from ge_mlir.dialects.ge.base import GeOp
from ge_mlir.dialects.ge.fields import BOOL, INT, STRING, TYPE, Attr, attr, operand, result
from ge_mlir.dialects.ge.movement import Movement
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ, insist
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import (
    MAX_TRACKED_VALUES,
    Shape,
    Spec,
    normal_axis,
    picked,
    same_dtype,
    scalar_int,
    unknown_shape,
)
from ge_mlir.tensors.symbolic import Dim, at_least, is_size, unknown_size


def _checked(indices: Array, size: int) -> Array:
    outside = indices[(indices < -size) | (indices >= size)]
    if outside.size:
        raise GeError(f"expected indices in [{-size}, {size - 1}], found {outside.flat[0]}")
    return indices


def _shared_batch(x: Spec, indices: Spec, batch: int, most: int) -> None:
    require(0 <= batch <= most, f"'batch_dims' in [0, {most}]", batch)
    fits = not any(map(differ, (x.shape or ())[:batch], indices.shape or ()))
    require(fits, f"the first {batch} sizes to be equal", f"{x} and {indices}")


class GatherLike(Movement):
    """Slices of x along one axis. The first `batch_dims` axes of x and the indices pair up."""

    indices = operand(DTypes.INDEX)

    @property
    def batch(self) -> int:
        return self.prototype.attrs["batch_dims"].read(self)

    @property
    def gather_axis(self) -> int | None:
        """The axis as it is written, so perhaps negative; None if it is not a constant."""
        return self._axis(*self.port_specs()[2:])

    def _axis(self, axis: Spec | None = None) -> int | None:
        return self.batch if axis is None else scalar_int(axis, "axis")

    def infer(self, x: Spec, indices: Spec, *rest: Spec) -> Spec:
        axis, batch = self._axis(*rest), self.batch
        if x.shape is None or indices.shape is None:
            return x.with_shape(None)
        if axis is None:
            return x.with_shape(unknown_shape(len(x.shape) - 1 + len(indices.shape) - batch))
        axis = normal_axis(axis, len(x.shape))
        _shared_batch(x, indices, batch, min(axis, len(indices.shape)))
        spec = x.with_shape((*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :]))
        if x.values is None or indices.ints is None or batch:
            return spec
        picks: list[Any] = list(map(range, x.static_shape))
        size = len(picks[axis])
        if not all(-size <= index < size for index in indices.ints):
            return spec
        picks[axis] = [index % size for index in indices.ints]
        fits = prod(map(len, picks)) <= MAX_TRACKED_VALUES
        return picked(x, picks).reshaped(spec.shape) if fits else spec

    def evaluate(self, x: Array, indices: Array, *rest: Array) -> Array:
        axis, batch = (self._axis(*map(Spec.of_array, rest)) or 0) % x.ndim, self.batch
        _checked(indices, x.shape[axis])
        if not batch:
            return np.take(x, indices, axis)
        y = np.empty((*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :]), x.dtype)
        for item in np.ndindex(x.shape[:batch]):
            y[item] = np.take(x[item], indices[item], axis - batch)
        return y


class Gather(GatherLike):
    """The slices of x at `indices` along its first axis after `batch_dims`."""

    name = "ge.Gather"

    validate_indices = attr(BOOL, True)
    batch_dims = attr(INT, 0)
    is_preprocessed = attr(BOOL, False)
    negative_index_support = attr(BOOL, False)


class GatherV2(GatherLike):
    """The slices of x at `indices` along `axis`."""

    name = "ge.GatherV2"

    axis = operand(DTypes.INDEX, structural=True)
    batch_dims = attr(INT, 0)
    is_preprocessed = attr(BOOL, False)
    negative_index_support = attr(BOOL, False)


def _check_element_indices(x: Spec, index: Spec, axis: int) -> None:
    if x.shape is not None and index.shape is not None:
        require(x.rank == index.rank, f"indices of the rank of {x}", index)
        axis = normal_axis(axis, len(x.shape))
        for other, (size, count) in enumerate(zip(x.shape, index.shape, strict=True)):
            if other != axis:
                expected = f"indices no larger than {x} on axis {other}"
                require(not at_least(count, size + 1), expected, index)
                insist(size, "be at least", count)


def _element_positions(x: Array, index: Array, axis: int) -> tuple[Array, ...]:
    positions: list[Array] = list(np.indices(index.shape, sparse=True))
    positions[axis] = _checked(index, x.shape[axis])
    return tuple(positions)


class GatherElements(Movement):
    """For each index, the element of x at the same position but for axis `dim`."""

    name = "ge.GatherElements"

    index = operand(DTypes.INDEX)
    dim = attr(INT, 0)

    def infer(self, x: Spec, index: Spec) -> Spec:
        _check_element_indices(x, index, self.dim)
        return x.with_shape(index.shape)

    def evaluate(self, x: Array, index: Array) -> Array:
        return x[_element_positions(x, index, self.dim)]


def _slices_shape(x: Spec, indices: Spec, batch: int) -> Shape | None:
    if x.shape is None or indices.shape is None:
        return None
    require(indices.shape, "indices of rank 1 or more", indices)
    _shared_batch(x, indices, batch, min(len(x.shape), len(indices.shape) - 1))
    depth, most = indices.shape[-1], len(x.shape) - batch
    if not isinstance(depth, int):
        return None
    require(1 <= depth <= most, f"1 to {most} coordinates in each index into {x}", depth)
    return (*indices.shape[:-1], *x.shape[batch + depth :])


def _slice_positions(x: Array, indices: Array, batch: int) -> tuple[Array, ...]:
    leading = np.indices(indices.shape[:-1], sparse=True)[:batch]
    return (*leading, *map(_checked, map(np.asarray, np.moveaxis(indices, -1, 0)), x.shape[batch:]))


class GatherNd(Movement):
    """The slices of x whose leading coordinates are the rows of `indices`."""

    name = "ge.GatherNd"

    indices = operand(DTypes.INDEX)
    negative_index_support = attr(BOOL, False)
    batch_dims = attr(INT, 0, extension=True)

    def infer(self, x: Spec, indices: Spec) -> Spec:
        return x.with_shape(_slices_shape(x, indices, self.batch_dims))

    def evaluate(self, x: Array, indices: Array) -> Array:
        return x[_slice_positions(x, indices, self.batch_dims)]


_REDUCTIONS = ("none", "add", "mul", "max", "min")


class ScatterLike(GeOp):
    """A copy of `data` with `updates` written, or combined by `reduction`, at the indices."""

    data = operand()
    indices = operand(DTypes.INDEX)
    updates = operand()
    y = result()
    reduction: Attr[str]

    def _updated(self, data: Spec, updates: Spec, shape: Shape | None) -> Spec:
        expected = data.with_shape(shape)
        require(expected.agrees_with(updates), f"updates of type {expected}", updates)
        return data.with_shape(data.shape)

    def _scatter(self, data: Array, positions: tuple[Array, ...], updates: Array) -> Array:
        y = data.copy()
        if self.reduction == "none":
            y[positions] = updates
        else:
            combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
            combine[self.reduction].at(y, positions, updates)
        return y


class ScatterElements(ScatterLike):
    """Writes `updates` into a copy of `data`, where GatherElements would read."""

    name = "ge.ScatterElements"

    axis = attr(INT, 0)
    reduction = attr(STRING, "none", choices=_REDUCTIONS)

    def infer(self, data: Spec, indices: Spec, updates: Spec) -> Spec:
        _check_element_indices(data, indices, self.axis)
        return self._updated(data, updates, indices.shape)

    def evaluate(self, data: Array, indices: Array, updates: Array) -> Array:
        return self._scatter(data, _element_positions(data, indices, self.axis), updates)


class TensorScatterUpdate(ScatterLike):
    """Writes `updates` into a copy of x, where GatherNd would read. In Python, x is `data`."""

    name = "ge.TensorScatterUpdate"

    data = operand().called("x")
    reduction = attr(STRING, "none", choices=_REDUCTIONS, extension=True)

    def infer(self, data: Spec, indices: Spec, updates: Spec) -> Spec:
        return self._updated(data, updates, _slices_shape(data, indices, 0))

    def evaluate(self, data: Array, indices: Array, updates: Array) -> Array:
        return self._scatter(data, _slice_positions(data, indices, 0), updates)


class _OneHotLike(GeOp):
    x = operand(DTypes.INTEGER)
    depth = operand(DTypes.INDEX, structural=True)
    y = result()
    axis = attr(INT, -1)

    def _encoded(self, x: Spec, size: Dim | None, value: Spec) -> Spec:
        require(size is None or is_size(size), "a 'depth' of 0 or more", size)
        if x.shape is None:
            return value.with_shape(None)
        shape = list(x.shape)
        shape.insert(normal_axis(self.axis, len(shape) + 1), size or unknown_size())
        return value.with_shape(shape)

    def _encode(self, index: Array, size: int, off_and_on: Array) -> Array:
        hot = index[..., None] == np.arange(size)
        return np.moveaxis(off_and_on[hot.astype(np.intp)], -1, self.axis)


class OneHot(_OneHotLike):
    """A new axis of size `depth` that holds `on_value` at index x, and `off_value` elsewhere.

    A negative index matches nothing. Of the last three operands, only the first element counts.
    """

    name = "ge.OneHot"

    on_value = operand()
    off_value = operand()

    def infer(self, x: Spec, depth: Spec, on: Spec, off: Spec) -> Spec:
        same_dtype(on, off)
        for port, spec in zip(self.prototype.inputs[1:], (depth, on, off), strict=True):
            require(spec.size != 0, f"an element in '{port.name}'", spec)
        return self._encoded(x, depth.ints[0] if depth.ints else None, on)

    def evaluate(self, x: Array, depth: Array, on: Array, off: Array) -> Array:
        return self._encode(x, int(depth.flat[0]), np.stack([off.flat[0], on.flat[0]]))


class OnnxOneHot(_OneHotLike):
    """OneHot with the `values` [off, on], in which a negative index counts from the end."""

    name = "ge.OnnxOneHot"
    extension = True

    x = operand(DTypes.NUMBER)
    depth = operand(DTypes.NUMBER, structural=True)
    values = operand()

    def infer(self, x: Spec, depth: Spec, values: Spec) -> Spec:
        require(not differ(values.size, 2), "'values' to hold two elements", values)
        return self._encoded(x, scalar_int(depth, "depth"), values)

    def evaluate(self, x: Array, depth: Array, values: Array) -> Array:
        size, index = int(depth.item()), x.astype(np.int64)
        return self._encode(np.where(index < 0, index + size, index), size, values.ravel())


class NonZero(GeOp):
    """The coordinates of each element that is not zero, as a row; with `transpose`, as a column."""

    name = "ge.NonZero"

    x = operand()
    y = result()
    transpose = attr(BOOL, False, stated=True)
    dtype = attr(TYPE, DType.I64.ge_code, choices=(DType.I32.ge_code, DType.I64.ge_code))

    def infer(self, x: Spec) -> Spec:
        shape = unknown_size(), x.rank or unknown_size()
        return Spec(DType.of_ge_code(self.dtype), shape[::-1] if self.transpose else shape)

    def evaluate(self, x: Array) -> Array:
        rows = np.argwhere(np.atleast_1d(x))
        return np.ascontiguousarray(rows.T if self.transpose else rows)
