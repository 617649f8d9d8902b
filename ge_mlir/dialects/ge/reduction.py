"""Reductions over whole axes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import BOOL, INTS, attr, operand, result
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Spec, mapped, normal_axes, unknown_shape
from ge_mlir.tensors.symbolic import Dim, product


def lowest(x: Array) -> Any:
    """The lowest value of x's type, which is the identity of a maximum."""
    return -np.inf if x.dtype.kind == "f" else x.dtype.kind != "b" and np.iinfo(x.dtype).min


def _highest(x: Array) -> Any:
    return np.inf if x.dtype.kind == "f" else x.dtype.kind == "b" or np.iinfo(x.dtype).max


def _total(x: Array, axes: tuple[int, ...]) -> Array:
    return x.sum(axes, np.float64 if x.dtype.kind == "f" else None, keepdims=True)


def mean_of(x: Array, axes: tuple[int, ...]) -> Array:
    """The mean over `axes`, which are kept. That of nothing is NaN, without NumPy's warning."""
    count = prod(x.shape[axis] for axis in axes)
    mean = _total(x, axes) / count
    if x.dtype == np.float64:  # with no wider type, a second pass makes a constant row exact
        error = _total(x - mean, axes) / count
        mean = np.where(abs(error) < abs(mean) * count * 2.0**-52, mean + error, mean)
    return mean.astype(x.dtype)


def moments_of(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """The mean and the variance, with the axes kept."""
    mean = mean_of(x, axes)
    return mean, mean_of(np.square(x - mean), axes)


def log_of_sum(x: Array, axes: tuple[int, ...]) -> Array:
    """log(sum(x)), accurate also for a sum close to 1, as that of a confident softmax is."""
    total, is_one = _total(x, axes), x == 1
    excess = _total(np.where(is_one, 0, x), axes) + (_total(is_one, axes) - 1)
    return np.where(np.abs(excess) < 0.5, np.log1p(excess), np.log(total))


class Reduce(GeOp):
    """Any reduction. With no axes, each element is reduced by itself."""

    kind = FusionKind.REDUCTION
    combiner: ClassVar[str] = ""
    """What ONNX calls it after "Reduce", such as Sum or Max; empty if ONNX lacks it."""
    keeps_lone_element: ClassVar[bool] = False
    """Whether the reduction of a single element is that element."""

    x = operand(DTypes.NUMBER)
    y = result()
    keep_dims = attr(BOOL, False)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        """The reduction, with the reduced axes kept."""
        raise NotImplementedError

    def on_dims(self, dims: Sequence[Dim]) -> Dim | None:
        """The reduction of integers that may be symbols, so that shapes can be computed."""
        return None

    @property
    def reduced_axes(self) -> tuple[int, ...] | None:
        """The axes that are reduced, counted from the front, if they are known."""
        return self._resolve(*self.port_specs())

    def _resolve(self, x: Spec, *axes: Any) -> tuple[int, ...] | None:
        raise NotImplementedError

    def infer(self, x: Spec, *axes: Spec) -> Spec:
        reduced = self._resolve(x, *axes)
        if x.shape is None or reduced is None:
            keeps_rank = self.keep_dims and x.rank is not None
            return x.with_shape(unknown_shape(x.rank or 0) if keeps_rank else None)
        kept = [1 if axis in reduced else dim for axis, dim in enumerate(x.shape)]
        spec = x.with_shape(
            d for axis, d in enumerate(kept) if self.keep_dims or axis not in reduced
        )
        if (values := x.values) is not None and spec.size == 1:
            return mapped(lambda _: self.on_dims(values), spec, Spec(x.dtype, (), (0,)))
        return spec

    def evaluate(self, x: Array, *axes: Array) -> Array:
        reduced = self._resolve(Spec.of_array(x), *map(Spec.of_array, axes))
        assert reduced is not None
        y = np.asarray(self.reduce(x, reduced))
        return y if self.keep_dims else y.squeeze(reduced)


class ReduceByOperand(Reduce):
    """A reduction over the operand `axes`; if empty, over all unless `noop_with_empty_axes`."""

    axes = operand(DTypes.INDEX, structural=True)
    noop_with_empty_axes = attr(BOOL, True)

    def _resolve(self, x: Spec, axes: Spec) -> tuple[int, ...] | None:
        require(axes.rank in (None, 0, 1), "'axes' to be a scalar or a vector", axes)
        given = () if axes.size == 0 else axes.ints
        if x.rank is None or given is None:
            return None
        if not given and not self.noop_with_empty_axes:
            return tuple(range(x.rank))
        return tuple(dict.fromkeys(normal_axes([axis], x.rank)[0] for axis in given))


class _Axes(GeOp):
    axes = attr(INTS)


class ReduceByAttribute(Reduce, _Axes):
    def _resolve(self, x: Spec) -> tuple[int, ...] | None:
        return None if x.rank is None else normal_axes(self.axes, x.rank)


class _Sum(Reduce):
    combiner = "Sum"
    keeps_lone_element = True

    def on_dims(self, dims: Sequence[Dim]) -> Dim:
        return sum(dims)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return _total(x, axes)


class _Mean(Reduce):
    combiner = "Mean"
    keeps_lone_element = True

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        total, count = _total(x, axes), prod(x.shape[axis] for axis in axes)
        return total / count if x.dtype.kind == "f" else (total - np.fmod(total, count)) // count


class ReduceSum(_Sum, ReduceByOperand):
    """The sum over `axes`. Empty axes stand for all unless `noop_with_empty_axes`."""

    name = "ge.ReduceSum"


class ReduceSumD(_Sum, ReduceByAttribute):
    """ReduceSum, with the axes as an attribute."""

    name = "ge.ReduceSumD"


class ReduceMean(_Mean, ReduceByOperand):
    """The mean over `axes`. The mean of integers rounds towards zero."""

    name = "ge.ReduceMean"


class ReduceMeanD(_Mean, ReduceByAttribute):
    """ReduceMean, with the axes as an attribute."""

    name = "ge.ReduceMeanD"

    noop_with_empty_axes = attr(BOOL, False, stated=True)

    def _resolve(self, x: Spec) -> tuple[int, ...] | None:
        is_whole = x.rank is not None and not (self.axes or self.noop_with_empty_axes)
        return tuple(range(x.rank or 0)) if is_whole else super()._resolve(x)


class ReduceMax(ReduceByOperand):
    """The largest element over `axes`; NaN if there is one."""

    name = "ge.ReduceMax"
    combiner = "Max"
    keeps_lone_element = True

    x = operand()

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.max(axes, keepdims=True, initial=lowest(x))


class ReduceMin(ReduceByOperand):
    """The smallest element over `axes`; NaN if there is one."""

    name = "ge.ReduceMin"
    combiner = "Min"
    keeps_lone_element = True

    x = operand()

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.min(axes, keepdims=True, initial=_highest(x))


class ReduceProd(ReduceByOperand):
    """The product over `axes`."""

    name = "ge.ReduceProd"
    combiner = "Prod"
    keeps_lone_element = True

    def on_dims(self, dims: Sequence[Dim]) -> Dim:
        return product(dims)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.prod(axes, keepdims=True)


class ReduceSumSquare(ReduceByOperand):
    """The sum of x² over `axes`."""

    name = "ge.ReduceSumSquare"
    combiner = "SumSquare"
    extension = True

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return _total(x * x, axes)


class ReduceL1(ReduceByOperand):
    """The sum of abs(x) over `axes`."""

    name = "ge.ReduceL1"
    combiner = "L1"
    extension = True

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return _total(np.abs(x), axes)


class ReduceL2(ReduceByOperand):
    """The square root of the sum of x² over `axes`."""

    name = "ge.ReduceL2"
    combiner = "L2"
    extension = True

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        if x.dtype.kind == "f":
            return np.sqrt(_total(x * x, axes))
        # A square may overflow a type that holds the root.
        wide = x.astype(np.float64 if x.itemsize == 8 else np.uint64)
        return np.sqrt(_total(wide * wide, axes)).astype(np.uint64)


class ReduceLogSum(ReduceByOperand):
    """The logarithm of the sum over `axes`."""

    name = "ge.ReduceLogSum"
    combiner = "LogSum"

    x = operand(DTypes.FLOAT)
    noop_with_empty_axes = attr(BOOL, True, extension=True)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return log_of_sum(x, axes)


class ReduceLogSumExp(ReduceByOperand):
    """The logarithm of the sum of exp(x) over `axes`."""

    name = "ge.ReduceLogSumExp"
    combiner = "LogSumExp"

    x = operand(DTypes.FLOAT)
    noop_with_empty_axes = attr(BOOL, False, stated=True)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        peak = x.max(axes, keepdims=True, initial=-np.inf)
        shift = np.where(np.isfinite(peak), peak, 0)
        return log_of_sum(np.exp(x - shift), axes) + shift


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
