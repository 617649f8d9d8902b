"""Writing new tokens into a cache of keys or values, at a place of its own for each row."""

from __future__ import annotations

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import INT, STRING, attr, operand, result
from ge_mlir.dialects.ge.sizes import SIZE, size_now
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import as_size, differ, insist
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Shape, Spec, better_dim, normal_axis, same_dtype
from ge_mlir.tensors.symbolic import at_least, larger, unknown_size


class CacheUpdate(GeOp):
    """Row b of `update` goes into row b of `cache`, from `starts[b]` along `axis`."""

    kind = FusionKind.INJECTIVE
    extension = True

    cache = operand()
    update = operand()
    starts = operand(DTypes.INDEX)
    y = result()
    axis = attr(INT, -2)

    def _shape(self, cache: Spec, update: Spec, starts: Spec) -> Shape | None:
        """That of the cache, with what the other operands tell of it."""
        same_dtype(cache, update)
        require(starts.dtype is DType.I64, "'starts' to hold i64", starts)
        (batch,) = starts.dims(1, "starts")
        if cache.shape is None:
            return None
        axis = normal_axis(self.axis, len(cache.shape))
        require(axis, "an 'axis' after that of the batch", self.axis)
        others = list(update.dims(len(cache.shape), "update"))
        others[axis] = cache.shape[axis]
        fits = not any(map(differ, cache.shape, others))
        require(fits, f"'update' to be like {cache} on every axis but {axis}", update)
        require(not differ(batch, others[0]), f"a start for each row of {update}", starts)
        return tuple(map(better_dim, cache.shape, others))


class TensorScatter(CacheUpdate):
    """`cache`, with row b of `update` written from `starts[b]` along `axis`.

    A negative start is an error. So is a write past the end, unless `mode` is "circular".
    """

    name = "ge.TensorScatter"

    mode = attr(STRING, "linear", choices=("linear", "circular"))

    def infer(self, cache: Spec, update: Spec, starts: Spec) -> Spec:
        if (shape := self._shape(cache, update, starts)) and update.shape:
            length, count = shape[self.axis], update.shape[self.axis]
            require(not at_least(count, length + 1), f"an update no longer than {cache}", update)
            insist(length, "be at least", count)
        return cache.with_shape(shape)

    def evaluate(self, cache: Array, update: Array, starts: Array) -> Array:
        y, count, length = cache.copy(), update.shape[self.axis], cache.shape[self.axis]
        last = length - count if self.mode == "linear" else np.iinfo(np.int64).max
        for row, start in enumerate(starts.tolist() if y.size else ()):
            require(0 <= start <= last, "a start that puts the update inside the cache", start)
            slots = (start % length + np.arange(count)) % length
            np.moveaxis(y, self.axis, 1)[row, slots] = np.moveaxis(update, self.axis, 1)[row]
        return y


class AppendToCache(CacheUpdate):
    """Row b has `cache` up to `starts[b]` along `axis`, then `update`, and then zeros.

    The result is as long as the cache, or `length` if that is more. What lies outside is dropped.
    It is an error if `length` is more than the cache and the update can fill.
    """

    name = "ge.AppendToCache"

    length = operand(DTypes.INDEX, structural=True)

    def infer(self, cache: Spec, update: Spec, starts: Spec, length: Spec) -> Spec:
        length.dims(0, "length")
        if (shape := self._shape(cache, update, starts)) is None:
            return cache.with_shape(None)
        sizes, (least,) = list(shape), length.values or (None,)
        own = shape[self.axis]
        if least is not None and update.shape:
            most = own + update.shape[self.axis]
            require(not at_least(least, most + 1), f"a 'length' of at most {most}", least)
            insist(most, "be at least", least)
        sizes[self.axis] = unknown_size() if least is None else as_size(larger(own, least))
        return cache.with_shape(sizes)

    def evaluate(self, cache: Array, update: Array, starts: Array, length: Array) -> Array:
        old, new = (np.moveaxis(x, self.axis, 1) for x in (cache, update))
        most = old.shape[1] + new.shape[1]
        require(length <= most, f"a 'length' of at most {most}", length)
        y = np.zeros((len(old), max(old.shape[1], int(length)), *old.shape[2:]), old.dtype)
        for row, start in enumerate(starts.tolist()):
            kept = min(max(start, 0), old.shape[1])
            y[row, :kept] = old[row, :kept]
            first, stop = (min(max(end, 0), y.shape[1]) for end in (start, start + new.shape[1]))
            y[row, first:stop] = new[row, max(first - start, 0) :][: stop - first]
        return np.moveaxis(y, 1, self.axis)


class KeptRows(GeOp):
    """`count` slices of x from `start`, along its first axis.

    x is state, and this is part of the concat that gives the next state. The two share their
    memory, so nothing runs for it.
    """

    name = "ge.kept_rows"
    extension = True

    x = operand()
    y = result()
    start = attr(SIZE)
    count = attr(SIZE)

    def infer(self, x: Spec) -> Spec:
        require(x.shape, "'x' to have an axis", x)
        return x.with_shape((self.count, *(x.shape or ())[1:]))

    def evaluate(self, x: Array) -> Array:
        return x[size_now(self.start) :][: size_now(self.count)]
