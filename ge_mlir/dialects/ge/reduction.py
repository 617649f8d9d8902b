"""Reductions over whole axes."""

from __future__ import annotations

from math import prod

from ge_mlir.dialects.ge.base import FusionKind, GeOp, spec_of
from ge_mlir.dialects.ge.fields import BOOL, attr, operand, result
from ge_mlir.support.dtypes import DTypes
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.shapes import Spec, normal_axes, unknown_shape


class Reduce(GeOp):
    """With no axes, a reduction does nothing, or covers all if `noop_with_empty_axes` is false."""

    kind = FusionKind.REDUCTION

    x = operand(DTypes.NUMBER)
    axes = operand(DTypes.INDEX, structural=True)
    y = result()
    keep_dims = attr(BOOL, False)
    noop_with_empty_axes = attr(BOOL, True)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        """The reduction, with the reduced axes kept."""
        raise NotImplementedError

    @property
    def reduced_axes(self) -> tuple[int, ...] | None:
        """The axes that are reduced, counted from the front, if they are known."""
        return self._resolve(spec_of(self.x), spec_of(self.axes))

    def _resolve(self, x: Spec, axes: Spec) -> tuple[int, ...] | None:
        require(axes.rank in (None, 0, 1), "'axes' to be a scalar or a vector", axes)
        if x.rank is None or axes.ints is None:
            return None
        if not axes.ints and not self.noop_with_empty_axes:
            return tuple(range(x.rank))
        return normal_axes(dict.fromkeys(axes.ints), x.rank)

    def infer(self, x: Spec, axes: Spec) -> Spec:
        reduced = self._resolve(x, axes)
        if x.shape is None or reduced is None:
            keeps_rank = self.keep_dims and x.rank is not None
            return x.with_shape(unknown_shape(x.rank or 0) if keeps_rank else None)
        if self.keep_dims:
            return x.with_shape(1 if axis in reduced else dim for axis, dim in enumerate(x.shape))
        return x.with_shape(dim for axis, dim in enumerate(x.shape) if axis not in reduced)

    def evaluate(self, x: Array, axes: Array) -> Array:
        reduced = self._resolve(Spec.of_array(x), Spec.of_array(axes))
        assert reduced is not None
        y = np.asarray(self.reduce(x, reduced))
        return y if self.keep_dims else y.squeeze(reduced)


def _total(x: Array, axes: tuple[int, ...]) -> Array:
    return x.sum(axes, np.float64 if x.dtype.kind == "f" else None, keepdims=True)


class ReduceSum(Reduce):
    """The sum over `axes`."""

    name = "ge.ReduceSum"

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return _total(x, axes)


class ReduceMean(Reduce):
    """The mean over `axes`. The mean of integers rounds towards zero."""

    name = "ge.ReduceMean"

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        total, count = _total(x, axes), prod(x.shape[axis] for axis in axes)
        return total / count if x.dtype.kind == "f" else (total - np.fmod(total, count)) // count


class GlobalAveragePool(GeOp):
    """The mean over every axis after the first two, which are kept with size 1."""

    name = "ge.GlobalAveragePool"
    kind = FusionKind.REDUCTION

    x = operand(DTypes.FLOAT)
    y = result()

    def infer(self, x: Spec) -> Spec:
        if x.shape is None:
            return x
        require(len(x.shape) >= 3, "'x' to have rank 3 or more", x)
        return x.with_shape((*x.shape[:2], *[1] * (len(x.shape) - 2)))

    def evaluate(self, x: Array) -> Array:
        return _total(x, tuple(range(2, x.ndim))) / prod(x.shape[2:])
