"""Random numbers. They have torch's distributions, but not its sequence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ge_mlir.building import promotion
from ge_mlir.building.arrays import argsort, cumsum, cut, merge, total, unsqueeze
from ge_mlir.building.builder import OpBuilder
from ge_mlir.building.values import Extent, Operand, Tracer, equal, lifted, op, ops, vector, where
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.checks import check
from ge_mlir.formats.torch.moves import broadcast_together
from ge_mlir.formats.torch.table import RULES, ResultLayout, Rule, rule, unsupported_if
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

_WIDEST_RANGE = 2**40
"""Of `randint`. Beyond it, 53 random bits would favour some integers noticeably."""


def _drawn(cls: type[ge.GeOp], builder: OpBuilder, size: Sequence[Extent], dtype: DType) -> Tracer:
    require(dtype.is_float, "a floating-point type", dtype)
    return op(cls, vector(builder, size), dtype=dtype)


def _fractions(x: Tracer, shape: Sequence[Extent] | None = None) -> Tracer:
    dtype = DType.F64 if x.dtype is DType.F64 else DType.F32
    return _drawn(ge.RandomUniform, x.builder, x.shape if shape is None else shape, dtype)


def _standard(name: str, cls: type[ge.GeOp]) -> None:
    @rule(name, ResultLayout.DENSE)
    def _(builder: OpBuilder, size: Sequence[Extent], dtype: DType | None = None) -> Tracer:
        return _drawn(cls, builder, size, dtype or promotion.default_float())

    @rule(f"{name}_like")
    def _like(x: Tracer, dtype: DType | None = None) -> Tracer:
        return _drawn(cls, x.builder, x.shape, dtype or x.dtype)


_standard("rand", ge.RandomUniform)
_standard("randn", ge.RandomStandardNormal)


def _expect_all(holds: Tracer, what: str) -> None:
    check(holds.builder, equal(total(merge(~holds), 0), 0), f"expected {what}")


@rule("uniform")
def _uniform(x: Tracer, from_: float = 0, to: float = 1) -> Tracer:
    require(from_ <= to, "a lower bound that is not above the upper one", f"{from_} and {to}")
    y = (_fractions(x) * (to - from_) + from_).to(x.dtype)
    return where(y < to, y, from_)  # rounding may reach the bound that is left out


@rule("normal_functional")
def _normal_like(x: Tracer, mean: Operand = 0, std: Operand = 1) -> Tracer:
    _expect_all(lifted(x.builder, std) >= 0, "a standard deviation of at least 0")
    noise = _drawn(ge.RandomStandardNormal, x.builder, x.shape, x.widened().dtype)
    return (noise * std + mean).to(x.dtype)


RULES["normal_"] = Rule(_normal_like, ResultLayout.INHERITED)  # `normal` takes other arguments


@rule("normal")
def _normal(
    builder: OpBuilder,
    mean: Tracer,
    std: Tracer,
    size: Sequence[Extent] | None = None,
    dtype: DType | None = None,
) -> Tracer:
    if size is None:
        model = broadcast_together([x for x in (mean, std) if not x.is_number])[0]
    else:
        model = _drawn(ge.RandomUniform, builder, size, dtype or promotion.default_float())
    return _normal_like(model, mean, std)


@rule("bernoulli")
def _bernoulli(x: Tracer, p: Tracer | None = None) -> Tracer:
    chances = x if p is None else p
    _expect_all((chances >= 0) & (chances <= 1), "probabilities between 0 and 1")
    return (_fractions(x) < chances).to(x.dtype)


def _waits(x: Tracer) -> Tracer:
    """Draws from the exponential distribution of rate 1. None is 0, so one may divide by them."""
    return -op(ge.Log, 1 - _fractions(x)) + 1e-30


@rule("exponential")
def _exponential(x: Tracer, lambd: float = 1) -> Tracer:
    require(lambd > 0, "a rate above 0", lambd)
    return (_waits(x) / lambd).to(x.dtype)


@rule("randint", ResultLayout.DENSE)
def _integers(
    builder: OpBuilder,
    high: Extent,
    size: Sequence[Extent],
    low: Extent = 0,
    dtype: DType | None = None,
) -> Tracer:
    count = high - low
    unsupported_if(isinstance(count, int) and count > _WIDEST_RANGE, "of more than 2**40 values")
    check(builder, count > 0, "expected randint()'s upper bound to be above its lower one")
    fractions = _drawn(ge.RandomUniform, builder, size, DType.F64)
    return ((fractions * count).to(DType.I64) + low).to(dtype)


@rule("randint_like")
def _integers_like(x: Tracer, high: Extent, low: Extent = 0, dtype: DType | None = None) -> Tracer:
    return _integers(x.builder, high, x.shape, low, dtype or x.dtype)


@rule("randperm", ResultLayout.DENSE)
def _permutation(builder: OpBuilder, n: Extent, dtype: DType | None = None) -> Tracer:
    return argsort(_drawn(ge.RandomUniform, builder, [n], DType.F64)).to(dtype)


@rule("multinomial", ResultLayout.DENSE)
def _multinomial(x: Tracer, num_samples: Extent, replacement: bool = False) -> Tracer:
    require(x.rank in (1, 2) and x.dtype.is_float, "a vector or a matrix of floats", x.spec)
    x = x.widened()
    _expect_all((x >= 0) & ~op(ge.IsInf, x), "probabilities that are finite and not negative")
    _expect_all(total(x, -1) > 0, "probabilities whose sum is above 0")
    if not replacement or num_samples == 1:  # the first of several exponential clocks to ring
        settings: dict[str, Any] = {"dim": -1, "indices_dtype": DType.I64}
        return ops(ge.TopKV2, 2, x.to(DType.F64) / _waits(x), num_samples, **settings)[1]
    bounds = cumsum(x.to(DType.F64), -1)
    places = _fractions(bounds, [*x.shape[:-1], num_samples]) * cut(bounds, -1, -1)
    return total(unsqueeze(bounds, x.rank - 1) <= unsqueeze(places, x.rank), -1)


@rule("training::native_dropout")
def _dropout(x: Tracer, p: float, train: bool | None) -> list[Tracer]:
    share = 0 if train is False else p
    is_kept = _fractions(x) >= share
    return [x * is_kept * (0 if share == 1 else 1 / (1 - share)), is_kept]
