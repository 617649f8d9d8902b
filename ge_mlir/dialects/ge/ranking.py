"""Ops in which the order of the elements along an axis matters."""

from __future__ import annotations

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import BOOL, DTYPE, INT, TYPE, attr, operand, result
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import insist
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Shape, Spec, normal_axis, scalar_int, unknown_shape
from ge_mlir.tensors.symbolic import at_least, is_bound, is_size, unknown_size

_INDEX_CODES = (DType.I32.ge_code, DType.I64.ge_code)


class ArgExtreme(GeOp):
    kind = FusionKind.REDUCTION

    x = operand(DTypes.NUMBER)
    dimension = operand(DTypes.INDEX, structural=True)
    y = result()
    dtype = attr(TYPE, DType.I64.ge_code, choices=_INDEX_CODES)
    keep_dims = attr(BOOL, False, extension=True)
    select_last_index = attr(BOOL, False, extension=True)

    def find(self, x: Array, axis: int) -> Array:
        raise NotImplementedError

    def infer(self, x: Spec, dimension: Spec) -> Spec:
        dtype, axis = DType.of_ge_code(self.dtype), scalar_int(dimension, "dimension")
        if x.shape is None:
            return Spec(dtype, None)
        if axis is None:
            return Spec(dtype, unknown_shape(len(x.shape) - (not self.keep_dims)))
        axis = normal_axis(axis, len(x.shape))
        require(x.shape[axis] != 0, f"at least 1 element on axis {axis}", x)
        return Spec(dtype, (*x.shape[:axis], *[1] * self.keep_dims, *x.shape[axis + 1 :]))

    def evaluate(self, x: Array, dimension: Array) -> Array:
        axis = dimension.item()
        if self.select_last_index:
            y = x.shape[axis] - 1 - self.find(np.flip(x, axis), axis)
        else:
            y = self.find(x, axis)
        return np.expand_dims(y, axis) if self.keep_dims else y


class ArgMaxV2(ArgExtreme):
    """The index of the first maximum along an axis, or of the last with `select_last_index`."""

    name = "ge.ArgMaxV2"

    def find(self, x: Array, axis: int) -> Array:
        return x.argmax(axis)


class ArgMin(ArgExtreme):
    """The index of the first minimum along an axis, or of the last with `select_last_index`."""

    name = "ge.ArgMin"

    def find(self, x: Array, axis: int) -> Array:
        return x.argmin(axis)


def _top_shape(x: Spec, k: Spec, dim: int) -> Shape | None:
    scalar_int(k, "k")
    (count,), shape = k.reshaped(()).elements_of_static(), x.shape
    if shape is None:
        return None
    axis = normal_axis(dim, len(shape))
    fits = not at_least(-1, count) and not at_least(count, shape[axis] + 1)
    require(fits, f"'k' in [0, {shape[axis]}]", count)
    insist(shape[axis], "be at least", count)
    insist(count, "be at least", 0)
    is_known = is_size(count) or is_bound(count)
    return (*shape[:axis], count if is_known else unknown_size(), *shape[axis + 1 :])


def _top_indices(x: Array, k: Array, axis: int, largest: bool) -> Array:
    if largest:  # negating would overflow, so sort the reverse and reverse that
        order = x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, stable=True), axis)
    else:
        order = x.argsort(axis, stable=True)
    return order.take(np.arange(k.item()), axis)


class TopIndices(GeOp):
    """The second result of TopKV2 alone, since a kernel gives one tensor."""

    name = "ge.top_indices"
    extension = True

    x = operand(DTypes.NUMBER)
    k = operand(DTypes.INDEX, structural=True)
    y = result()
    dim = attr(INT, -1)
    largest = attr(BOOL, True)

    def infer(self, x: Spec, k: Spec) -> Spec:
        return Spec(DType.I64, _top_shape(x, k, self.dim))

    def evaluate(self, x: Array, k: Array) -> Array:
        return _top_indices(x, k, self.dim, self.largest)


class TopKV2(GeOp):
    """The k largest or smallest elements along `dim`, in order; the first of equals leads."""

    name = "ge.TopKV2"

    x = operand(DTypes.NUMBER)
    k = operand(DTypes.INDEX, structural=True)
    values = result()
    indices = result()
    sorted = attr(BOOL, True)
    dim = attr(INT, -1)
    largest = attr(BOOL, True)
    indices_dtype = attr(DTYPE, DType.I32.ge_code, choices=_INDEX_CODES)

    def infer(self, x: Spec, k: Spec) -> list[Spec]:
        shape = _top_shape(x, k, self.dim)
        return [x.with_shape(shape), Spec(DType.of_ge_code(self.indices_dtype), shape)]

    def evaluate(self, x: Array, k: Array) -> list[Array]:
        indices = _top_indices(x, k, self.dim, self.largest)
        return [np.take_along_axis(x, indices, self.dim), indices]


class TopK(TopKV2):
    """The same as TopKV2, under the name that GE gives ONNX's TopK."""

    name = "ge.TopK"


class Cumulative(GeOp):
    x = operand(DTypes.NUMBER)
    axis = operand(DTypes.INDEX, structural=True)
    y = result()
    exclusive = attr(BOOL, False)
    reverse = attr(BOOL, False)

    def infer(self, x: Spec, axis: Spec) -> Spec:
        position = scalar_int(axis, "axis")
        if x.rank is not None and position is not None:
            normal_axis(position, x.rank)
        return x.with_shape(x.shape)

    def _accumulate(self, combine: np.ufunc, x: Array, axis: Array) -> Array:
        step = -1 if self.reverse else 1
        rows = np.moveaxis(x, axis.item(), 0)[::step]
        if self.exclusive:
            rows = np.concatenate([np.full_like(rows[:1], combine.identity), rows[:-1]])
        return np.moveaxis(combine.accumulate(rows)[::step], 0, axis.item())


class Cumsum(Cumulative):
    """Running sums along an axis; with `exclusive`, each leaves out its own element."""

    name = "ge.Cumsum"

    def evaluate(self, x: Array, axis: Array) -> Array:
        return self._accumulate(np.add, x, axis)


class Cumprod(Cumulative):
    """Running products along an axis; with `exclusive`, each leaves out its own element."""

    name = "ge.Cumprod"

    def evaluate(self, x: Array, axis: Array) -> Array:
        return self._accumulate(np.multiply, x, axis)
