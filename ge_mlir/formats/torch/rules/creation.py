"""Ops that make a tensor from numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ge_mlir.building import promotion
from ge_mlir.building.builder import OpBuilder
from ge_mlir.building.values import (
    Extent,
    Operand,
    Tracer,
    from_array,
    lifted,
    op,
    result_type,
    where,
)
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.checks import check
from ge_mlir.formats.torch.memory import SAME
from ge_mlir.formats.torch.moves import filled, positions
from ge_mlir.formats.torch.nests import leaves
from ge_mlir.formats.torch.table import ResultLayout, rule
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType


@rule("full", ResultLayout.DENSE)
def _full(
    builder: OpBuilder, size: Sequence[Extent], fill_value: Tracer, dtype: DType | None = None
) -> Tracer:
    return filled(fill_value.to(dtype or promotion.tensor_type(fill_value.dtype)), size)


@rule("new_full", ResultLayout.DENSE)
def _new_full(
    x: Tracer, size: Sequence[Extent], fill_value: Tracer, dtype: DType | None = None
) -> Tracer:
    return filled(fill_value.to(dtype or x.dtype), size)


@rule("full_like")
def _full_like(x: Tracer, fill_value: Tracer, dtype: DType | None = None) -> Tracer:
    return _new_full(x, x.shape, fill_value, dtype)


@rule("fill")
def _fill(x: Tracer, value: Tracer) -> Tracer:
    return _full_like(x, value)


@rule("zero")
def _zero(x: Tracer) -> Tracer:
    return _full_like(x, x.constant(0))


def _constants(name: str, number: float) -> None:
    @rule(name, ResultLayout.DENSE)
    def sized(builder: OpBuilder, size: Sequence[Extent], dtype: DType | None = None) -> Tracer:
        return _full(builder, size, lifted(builder, number), dtype)

    @rule(f"new_{name}", ResultLayout.DENSE)
    def new(x: Tracer, size: Sequence[Extent], dtype: DType | None = None) -> Tracer:
        return sized(x.builder, size, dtype or x.dtype)

    @rule(f"{name}_like")
    def _(x: Tracer, dtype: DType | None = None) -> Tracer:
        return new(x, x.shape, dtype)


_constants("zeros", 0.0)
_constants("ones", 1.0)
_constants("empty", 0.0)


@rule("scalar_tensor", ResultLayout.DENSE)
def _scalar_tensor(s: Tracer, dtype: DType | None = None) -> Tracer:
    return s.to(dtype or promotion.default_float())


@rule("prim::NumToTensor", ResultLayout.DENSE)
def _number_to_tensor(a: Tracer) -> Tracer:
    return a


@rule("tensor as_tensor", ResultLayout.DENSE)
def _tensor(builder: OpBuilder, t: Any = None, data: Any = None, dtype: DType | None = None) -> Any:
    given = data if t is None else t
    if isinstance(given, Tracer) and not given.is_number:
        return SAME if dtype in (None, given.dtype) else given.to(dtype)
    numbers = list(leaves(given))
    dtype = dtype or promotion.tensor_type(result_type(*numbers or [0.0]))

    def stacked(item: Any) -> Tracer:
        if not any(isinstance(x, Tracer) for x in leaves(item)):
            return from_array(builder, np.array(item).astype(dtype.numpy))
        if isinstance(item, Tracer):
            return item.to(dtype)
        return op(ge.Pack, tuple(map(stacked, item)), N=len(item))

    return stacked(given)


@rule("arange", ResultLayout.DENSE)
def _arange(
    builder: OpBuilder,
    end: Operand,
    start: Operand = 0,
    step: Operand = 1,
    dtype: DType | None = None,
) -> Tracer:
    bounds = [lifted(builder, each) for each in (start, end, step)]
    is_float = any(bound.dtype.is_float for bound in bounds)
    dtype = dtype or (promotion.default_float() if is_float else DType.I64)
    exact = DType.F64 if is_float and dtype is not DType.I64 else DType.I64
    first, limit, delta = (bound.to(exact) for bound in bounds)
    runs = (delta > 0) & (limit >= first) | (delta < 0) & (limit <= first)
    check(builder, runs, "expected the step of arange() to lead from its start to its end")
    values = op(ge.Range, first, limit, delta)
    if exact is DType.I64:
        return values.to(dtype)
    index = positions(first, values.size(0))
    if not dtype.is_float:  # torch counts the elements, and only then cuts the start and the step
        return (first.to(DType.I64) + index * delta.to(DType.I64)).to(dtype)
    return _stepped(first, delta, index.to(DType.F64)).to(dtype)


def _stepped(start: Tracer, step: Tracer, index: Tracer) -> Tracer:
    """start + step * index with the product not rounded, as torch's fused multiply-add gives it."""
    scaled = step * (2.0**27 + 1)
    high = scaled - (scaled - step)  # few enough digits for an exact product
    return start + high * index + (step - high) * index


@rule("linspace", ResultLayout.DENSE)
def _linspace(start: Tracer, end: Tracer, steps: int, dtype: DType | None = None) -> Tracer:
    dtype = dtype or promotion.default_float()
    first, last = (bound.to(dtype).to(DType.F64) for bound in (start, end))
    index = positions(start, steps).to(DType.F64)
    rounded = dtype if dtype.is_float else DType.F64
    step = ((last - first).to(rounded) / max(steps - 1, 1)).to(DType.F64)
    # From both ends, so that each is met exactly.
    rising, falling = _stepped(first, step, index), _stepped(last, step, index - (steps - 1))
    return where(index < max(steps // 2, 1), rising, falling).to(dtype)
