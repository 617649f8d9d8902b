"""Ops that make a tensor from sizes, or sizes from a tensor."""

from __future__ import annotations

from math import ceil, floor, isfinite

from xdsl.ir import SSAValue

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.constant import constant_of
from ge_mlir.dialects.ge.fields import BOOL, DTYPE, INT, attr, operand, optional_attr, result
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ, insist
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import (
    MAX_TRACKED_VALUES,
    Spec,
    mapped,
    same_dtype,
    sizes_in,
)
from ge_mlir.tensors.symbolic import Dim, is_bound, is_size, larger, unknown_size


def floats_of(value: SSAValue | None) -> list[float] | None:
    """The elements of a small constant. Specs track only integers."""
    constant = constant_of(value)
    if constant is None or not constant.is_inline:
        return None
    return constant.array().astype(np.float64).ravel().tolist()


class _Measure(GeOp):
    x = operand()
    y = result()
    dtype = attr(DTYPE, DType.I32.ge_code, choices=(DType.I32.ge_code, DType.I64.ge_code))

    @property
    def target(self) -> DType:
        return DType.of_ge_code(self.dtype)

    def run(self, operands: list[Array]) -> list[Array]:  # type: ignore[override]
        (x,) = operands
        return [np.asarray(self.evaluate(x), self.target.numpy)]


class Shape(_Measure):
    """The sizes of the axes of x from `start` up to `end`, which count as in a Python slice."""

    name = "ge.Shape"

    start = attr(INT, 0, extension=True)
    end = optional_attr(INT, extension=True)

    def infer(self, x: Spec) -> Spec:
        if x.shape is None:
            return Spec(self.target, (unknown_size(),))
        sizes = x.shape[self.start : self.end]
        return Spec(self.target, (len(sizes),), sizes)

    def evaluate(self, x: Array) -> Array:
        return np.array(x.shape[self.start : self.end])


class Size(_Measure):
    """The number of elements of x."""

    name = "ge.Size"

    def infer(self, x: Spec) -> Spec:
        return Spec(self.target, (), (x.size,))

    def evaluate(self, x: Array) -> Array:
        return np.array(x.size)


class Fill(GeOp):
    """A tensor of shape `dims` with `value` everywhere."""

    name = "ge.Fill"
    kind = FusionKind.INJECTIVE

    dims = operand(DTypes.INDEX, structural=True)
    value = operand()
    y = result()

    def infer(self, dims: Spec, value: Spec) -> Spec:
        require(not differ(value.size, 1), "'value' to hold one element", value)
        return mapped(lambda element: element, value.with_shape(sizes_in(dims, "dims")), value)

    def evaluate(self, dims: Array, value: Array) -> Array:
        return np.broadcast_to(value.reshape(()), dims.tolist())


class FillLike(GeOp):
    """A tensor of the type of x with `fill` everywhere."""

    kind = FusionKind.ELEMENTWISE
    fill: int

    x = operand()
    y = result()

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(x.shape)

    def evaluate(self, x: Array) -> Array:
        return np.full_like(x, self.fill)


class ZerosLike(FillLike):
    """Zeros, in the type of x."""

    name = "ge.ZerosLike"
    fill = 0


class OnesLike(FillLike):
    """Ones, in the type of x."""

    name = "ge.OnesLike"
    fill = 1


class Range(GeOp):
    """start, start + delta and so on, up to `limit`, which is included only with `is_closed`."""

    name = "ge.Range"

    start = operand(DTypes.NUMBER, structural=True)
    limit = operand(DTypes.NUMBER, structural=True)
    delta = operand(DTypes.NUMBER, structural=True)
    y = result()
    is_closed = attr(BOOL, False)

    def _count(self, start: float, limit: float, delta: float) -> int:
        require(delta != 0, "a 'delta' other than 0", delta)
        if isinstance(delta, int):
            up, down = -((start - limit) // delta), (limit - start) // delta
        else:
            steps = (limit - start) / delta
            require(isfinite(steps), "a finite range", f"{start} to {limit} by {delta}")
            up, down = ceil(steps), floor(steps)
        return max(0, int(down + 1 if self.is_closed else up))

    def infer(self, *bounds: Spec) -> Spec:
        dtype = same_dtype(*bounds)
        for port, spec in zip(self.prototype.inputs, bounds, strict=True):
            require(not differ(spec.size, 1), f"'{port.name}' to hold one element", spec)
        if dtype.is_float:
            known = [floats[0] for floats in map(floats_of, self.operands) if floats]
            return Spec(dtype, (self._count(*known) if len(known) == 3 else unknown_size(),))
        start, limit, delta = (spec.reshaped(()).elements_of_static()[0] for spec in bounds)
        count: Dim = unknown_size()
        if isinstance(start, int) and isinstance(limit, int) and isinstance(delta, int):
            count = self._count(start, limit, delta)
        elif all(map(is_bound, (start, limit, delta))):
            require(delta != 0, "a 'delta' other than 0", delta)
            insist(delta, "differ from", 0)
            if self.is_closed or is_size(delta):
                count = larger((limit - start - (not self.is_closed)) // delta + 1, 0)
            else:
                count = larger(-((start - limit) // delta), 0)
        elif isinstance(delta, int) and delta > 0 and is_size(limit - start):
            count = (limit - start + (delta - 1 + self.is_closed)) // delta
        if isinstance(count, int) and count <= MAX_TRACKED_VALUES:
            return Spec(dtype, (count,), tuple(start + delta * step for step in range(count)))
        return Spec(dtype, (count,))

    def evaluate(self, start: Array, limit: Array, delta: Array) -> Array:
        steps = np.arange(self._count(start.item(), limit.item(), delta.item()))
        return start.item() + steps * delta.item()
