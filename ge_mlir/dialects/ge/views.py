"""Ops that keep the elements and their order, and change only the shape."""

from __future__ import annotations

from collections.abc import Sequence

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import INT, INTS, attr, operand, optional_operand, result
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.conditions import assume, differ, insist
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Spec, normal_axes, scalar_int, shape_text, unknown_shape
from ge_mlir.tensors.symbolic import (
    Dim,
    exact_quotient,
    is_bound,
    is_size,
    product,
    smaller,
    unknown_size,
)


class View(GeOp):
    """An op that changes only the shape, so that its shape rule also serves to evaluate it."""

    kind = FusionKind.VIEW

    x = operand(DTypes.STORED)
    y = result()

    def evaluate(self, x: Array, *others: Array | None) -> Array:
        specs = [Spec.of_array(array) for array in (x, *others) if array is not None]
        return x.reshape(self.infer_results(specs)[0].static_shape)


class Identity(View):
    """x itself."""

    name = "ge.Identity"

    def infer(self, x: Spec) -> Spec:
        return x


class Reshape(View):
    """x with `num_axes` axes from `axis` on (by default, all) replaced by `shape`.

    One entry of `shape` may be -1, for whatever size fits. An entry of 0 keeps the size that x has
    there, unless `allowzero` is 1.
    """

    name = "ge.Reshape"

    shape = operand(DTypes.INDEX, structural=True)
    axis = attr(INT, 0)
    num_axes = attr(INT, -1)
    allowzero = attr(INT, 0, choices=(0, 1), extension=True)

    def infer(self, x: Spec, shape: Spec) -> Spec:
        shape.dims(1, "shape")
        entries = shape.elements()
        is_whole = (self.axis, self.num_axes) == (0, -1)
        if entries is None or (x.shape is None and not is_whole):
            return x.with_shape(None)
        if x.shape is None:
            return x.with_shape(self._resolve(entries, x))
        rank = len(x.shape)
        start = self.axis + rank + 1 if self.axis < 0 else self.axis
        end = rank if self.num_axes == -1 else start + self.num_axes
        found = f"axis {self.axis} and num_axes {self.num_axes}"
        require(0 <= start <= end <= rank, f"a range of the axes of {x}", found)
        middle = self._resolve(entries, x.with_shape(x.shape[start:end]))
        return x.reshaped((*x.shape[:start], *middle, *x.shape[end:]))

    def _resolve(self, entries: Sequence[Dim], x: Spec) -> list[Dim]:
        text = shape_text(entries)
        require(entries.count(-1) <= 1, "at most one -1 in the shape", text)
        dims: list[Dim] = []
        for axis, entry in enumerate(entries):
            if isinstance(entry, int):
                require(entry >= -1, "sizes of -1 or more", text)
            if entry == 0 and not self.allowzero:
                require(x.shape is None or axis < len(x.shape), f"0 only on an axis of {x}", text)
                dims.append(unknown_size() if x.shape is None else x.shape[axis])
            elif isinstance(entry, int):
                dims.append(entry)
            else:
                own = (x.shape or ())[axis : axis + 1] or (1,)
                assume(entry, "be at least", 0 if self.allowzero else smaller(own[0], 1))
                dims.append(entry if entry.is_bound or is_size(entry) else unknown_size())
        size, rest = x.size, product(dim for dim in dims if dim != -1)
        if -1 not in dims:
            fits = not differ(size, rest)
        else:
            quotient = exact_quotient(size, rest)
            fits = quotient is not None or not (isinstance(size, int) and isinstance(rest, int))
            if quotient is None and fits and is_bound(size) and is_bound(rest):
                quotient = size // rest
                insist(quotient * rest, "equal", size)
            dims[dims.index(-1)] = unknown_size() if quotient is None else quotient
        if not fits:
            raise GeError(f"expected a shape that holds the {size} elements of {x}, found {text}")
        return dims


class Flatten(View):
    """A matrix: the axes before `axis` make its rows, and the rest its columns."""

    name = "ge.Flatten"

    axis = attr(INT, 1)

    def infer(self, x: Spec) -> Spec:
        if x.shape is None:
            return x.with_shape(unknown_shape(2))
        rank, axis = len(x.shape), self.axis
        require(-rank <= axis <= rank, f"an axis in [{-rank}, {rank}]", axis)
        return x.reshaped((product(x.shape[:axis]), product(x.shape[axis:])))


def _squeezed(x: Spec, axes: Sequence[int] | None) -> Spec:
    if x.shape is None or axes is None or not (axes or x.is_static):
        return x.with_shape(None)
    dropped = normal_axes(axes, len(x.shape)) or [i for i, dim in enumerate(x.shape) if dim == 1]
    for axis in dropped:
        require(not differ(x.shape[axis], 1), f"size 1 on axis {axis}", x)
    return x.reshaped(dim for axis, dim in enumerate(x.shape) if axis not in dropped)


def _unsqueezed(x: Spec, axes: Sequence[int] | None) -> Spec:
    if x.shape is None or axes is None:
        return x.with_shape(None)
    dims = list(x.shape)
    for axis in sorted(normal_axes(axes, len(dims) + len(axes))):
        dims.insert(axis, 1)
    return x.reshaped(dims)


class Squeeze(View):
    """x without the given axes of size 1, or without all such axes if none is given."""

    name = "ge.Squeeze"

    axis = attr(INTS, ())

    def infer(self, x: Spec) -> Spec:
        return _squeezed(x, self.axis)


class SqueezeV3(View):
    """Squeeze, with the axes as an operand."""

    name = "ge.SqueezeV3"

    axes = optional_operand(DTypes.INDEX, structural=True)

    def infer(self, x: Spec, axes: Spec | None) -> Spec:
        return _squeezed(x, () if axes is None else axes.ints)


class Unsqueeze(View):
    """x with new axes of size 1, at the given positions of the result."""

    name = "ge.Unsqueeze"

    axes = attr(INTS, ())

    def infer(self, x: Spec) -> Spec:
        return _unsqueezed(x, self.axes)


class UnsqueezeV3(View):
    """Unsqueeze, with the axes as an operand."""

    name = "ge.UnsqueezeV3"

    axes = operand(DTypes.INDEX, structural=True)

    def infer(self, x: Spec, axes: Spec) -> Spec:
        if axes.ints is None and x.rank is not None and isinstance(axes.size, int):
            return x.with_shape(unknown_shape(x.rank + axes.size))
        return _unsqueezed(x, axes.ints)


class ExpandDims(View):
    """x with one new axis of size 1."""

    name = "ge.ExpandDims"

    axis = operand(DTypes.INDEX, structural=True)

    def infer(self, x: Spec, axis: Spec) -> Spec:
        position = scalar_int(axis, "axis")
        return _unsqueezed(x, None if position is None else [position])
