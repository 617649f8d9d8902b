"""Sums, extremes, norms, statistics and sorting."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

from ge_mlir.building.values import Extent, Tracer, binary, greatest, op, ops
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.formats.torch.checks import check
from ge_mlir.formats.torch.moves import count_of, permuted, reshaped
from ge_mlir.formats.torch.table import ResultLayout, rule, unsupported_if
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

Dims = Sequence[int] | int | None


def _axes(x: Tracer, dim: Dims) -> list[int]:
    """The axes to reduce, counted from the front. An empty `dim` stands for all."""
    given = [dim] if isinstance(dim, int) else dim
    axes = [x.axis(each) for each in given] if given else list(range(x.rank))
    return axes if x.rank else []


def reduced(cls: type[ge.GeOp], x: Tracer, dim: Dims, keepdim: bool = False) -> Tracer:
    axes = _axes(x, dim)
    if not axes:  # one element, of which a norm is still not the element itself
        return op(cls, reshaped(x, [1]), [0])
    return op(cls, x, axes, keep_dims=keepdim)


def _accumulated(x: Tracer, dtype: DType | None) -> Tracer:
    """`x` in the type that torch adds in. Booleans are added as integers."""
    x = x.to(dtype or (None if x.dtype.is_float else DType.I64))
    return x.to(DType.I64) if x.dtype is DType.BOOL else x


def _total(name: str, cls: type[ge.GeOp]) -> None:
    @rule(name)
    def _(x: Tracer, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None) -> Tracer:
        return reduced(cls, _accumulated(x, dtype), dim, keepdim).to(dtype)


def _running(name: str, cls: type[ge.GeOp]) -> None:
    @rule(name, ResultLayout.DENSE)
    def _(x: Tracer, dim: int, dtype: DType | None = None) -> Tracer:
        x = _accumulated(x, dtype)
        wide = x.to(DType.F64) if x.dtype is DType.F32 else x.widened()  # as torch's running total
        return (op(cls, wide, x.axis(dim)).to(x.dtype) if x.rank else x).to(dtype)


def _truth(name: str, cls: type[ge.GeOp]) -> None:
    @rule(name)
    def _(x: Tracer, dim: Dims = None, keepdim: bool = False) -> Tracer:
        y = x.to(DType.BOOL)
        y = y if dim == [] else reduced(cls, y, dim, keepdim)
        return y.to(DType.U8) if x.dtype is DType.U8 else y


def _extreme(name: str, whole: type[ge.GeOp], pair: type[ge.GeOp], place: type[ge.GeOp]) -> None:
    @rule(f"a{name}")
    def value(x: Tracer, dim: Dims = None, keepdim: bool = False) -> Tracer:
        for axis in _axes(x, dim):
            check(x.builder, x.size(axis) > 0, f"expected an element to take the {name} of")
        return reduced(whole, x, dim, keepdim)

    @rule(f"arg{name}")
    def index(x: Tracer, dim: int | None = None, keepdim: bool = False) -> Tracer:
        x = x.to(DType.U8) if x.dtype is DType.BOOL else x
        if dim is not None and x.rank:
            return op(place, x, x.axis(dim), keep_dims=keepdim)
        flat = op(place, reshaped(x, [count_of(x.shape)]), 0)
        return reshaped(flat, [1] * x.rank * keepdim)

    @rule(name)
    def _(
        x: Tracer, dim: int | None = None, keepdim: bool = False, other: Tracer | None = None
    ) -> Any:
        if other is not None:
            return binary(pair, x, other)
        return value(x) if dim is None else [value(x, dim, keepdim), index(x, dim, keepdim)]


_total("sum", ge.ReduceSum)
_total("prod", ge.ReduceProd)
_running("cumsum", ge.Cumsum)
_running("cumprod", ge.Cumprod)
_truth("any", ge.ReduceMax)
_truth("all", ge.ReduceMin)
_extreme("max", ge.ReduceMax, ge.Maximum, ge.ArgMaxV2)
_extreme("min", ge.ReduceMin, ge.Minimum, ge.ArgMin)


@rule("mean")
def _mean(x: Tracer, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None) -> Tracer:
    x = x.to(DType.F32 if dtype in HALVES else dtype)  # only the result is rounded to 16 bits
    require(x.dtype.is_float, "floats", x.spec)
    return reduced(ge.ReduceMean, x, dim, keepdim).to(dtype)


@rule("logsumexp")
def _logsumexp(x: Tracer, dim: Dims, keepdim: bool = False) -> Tracer:
    return reduced(ge.ReduceLogSumExp, x.floated(), dim, keepdim)


@rule("linalg_vector_norm")
def _vector_norm(
    x: Tracer, ord: float = 2, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Tracer:
    x = x.to(dtype)
    require(x.dtype.is_float, "floats", x.spec)
    if ord in (1, 2):
        return reduced(ge.ReduceL1 if ord == 1 else ge.ReduceL2, x, dim, keepdim)
    if ord == 0:
        return reduced(ge.ReduceSum, x.to(DType.BOOL).to(x.dtype), dim, keepdim)
    if abs(ord) == inf:
        return reduced(ge.ReduceMax if ord > 0 else ge.ReduceMin, op(ge.Abs, x), dim, keepdim)
    powers = op(ge.Abs, x.widened()) ** ord
    return (reduced(ge.ReduceSum, powers, dim, keepdim) ** (1 / ord)).to(x.dtype)


@rule("norm frobenius_norm")
def _norm(
    x: Tracer,
    p: float | None = 2,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tracer:
    return _vector_norm(x, 2 if p is None else p, dim, keepdim, dtype)


def _define_variance(name: str, *, is_root: bool, has_mean: bool) -> None:
    @rule(name)
    def _(
        x: Tracer,
        dim: Dims = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: float | None = None,
    ) -> Any:
        require(x.dtype.is_float, "floats", x.spec)
        wide = x.to(DType.F64)  # the rounding of a large mean would count as variance
        count = count_of([x.size(axis) for axis in _axes(x, dim)])
        freedom = greatest(count - (int(unbiased) if correction is None else correction), 0)
        squares = op(ge.Square, wide - _mean(wide, dim, keepdim=True))
        y = reduced(ge.ReduceSum, squares, dim, keepdim) / freedom
        y = (op(ge.Sqrt, y) if is_root else y).to(x.dtype)
        return [y, _mean(x, dim, keepdim)] if has_mean else y


_define_variance("var", is_root=False, has_mean=False)
_define_variance("std", is_root=True, has_mean=False)
_define_variance("var_mean", is_root=False, has_mean=True)
_define_variance("std_mean", is_root=True, has_mean=True)


@rule("topk", ResultLayout.UNKNOWN)
def _topk(
    x: Tracer, k: Extent, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Tracer]:
    if x.rank == 0:
        return [x, x.constant(0, DType.I64)]
    numbers = x.to(DType.U8) if x.dtype is DType.BOOL else x
    attributes = {"dim": x.axis(dim), "largest": largest, "indices_dtype": DType.I64}
    values, indices = ops(ge.TopKV2, 2, numbers, k, **attributes)
    return [values.to(x.dtype), indices]


@rule("sort", ResultLayout.UNKNOWN)
def _sort(
    x: Tracer, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> list[Tracer]:
    return _topk(x, x.size(dim) if x.rank else 1, dim, descending)


@rule("argsort", ResultLayout.UNKNOWN)
def _argsort(
    x: Tracer, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> Tracer:
    return _sort(x, dim, descending)[1]


@rule("nonzero", ResultLayout.UNKNOWN)
def nonzero(x: Tracer) -> Tracer:
    unsupported_if(x.rank == 0, "of a tensor of rank 0")
    return permuted(op(ge.NonZero, x, transpose=True), [1, 0])
