"""Reductions and normalisations, written against a `Row` that each target implements."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Protocol, TypeAlias

from xdsl.ir import SSAValue

from ge_mlir.backends import mathlib
from ge_mlir.backends.elements import Elements, Rules
from ge_mlir.backends.indexing import Index, Indices
from ge_mlir.backends.values import Val, constant, index_value, select
from ge_mlir.dialects import ge
from ge_mlir.support.dtypes import DType

_LONGEST_F32_SUM = 512
"""Beyond this many terms in one accumulator, rounding errors would near the 1e-4 bound."""


class Spot(NamedTuple):
    indices: Indices
    """In the reduced tensor."""
    number: Index
    """Along the row."""


Term: TypeAlias = Callable[[Spot], Val]


class Row(Protocol):
    """The elements that are reduced together."""

    elements: Elements
    dtype: DType

    @property
    def read(self) -> Callable[[Indices], Val]: ...
    @property
    def size(self) -> int: ...
    @property
    def longest_sum(self) -> int: ...
    def reduce(self, term: Term, combine: Callable[[Val, Val], Val], identity: Val) -> Val: ...
    def spots(self) -> Iterator[Spot]: ...
    def keep(self, spot: Spot, value: Val) -> Val:
        """Remember one value per element, for `kept` to give back in a later pass."""

    def kept(self, spot: Spot) -> Val: ...


@dataclass(frozen=True)
class Reduction:
    source: SSAValue
    axes: Collection[int]
    compute: Callable[[Row], Val | Term]
    """One value for the row, or a function that gives one for each of its elements."""


REDUCTIONS: Rules[Callable[[Any], Reduction]] = Rules()


def elements_of(row: Row) -> Term:
    return lambda spot: row.read(spot.indices)


def total(row: Row, term: Term) -> Val:
    """In a wider type for integers and for long rows."""
    if row.dtype.is_float:
        wide = DType.F64 if row.longest_sum > _LONGEST_F32_SUM else row.dtype
    else:
        wide = DType.U64 if row.dtype.is_unsigned else DType.I64
    zero = constant(row.elements.builder, 0, wide)
    return row.reduce(lambda spot: term(spot).to(wide), operator.add, zero)


def mean(row: Row, term: Term) -> Val:
    return (total(row, term) / row.size).to(row.dtype)


def _largest_number(row: Row) -> Val:
    """Skips NaNs, which reach a softmax's result by way of the sum."""
    start = constant(row.elements.builder, -math.inf, row.dtype)
    return row.reduce(lambda spot: row.keep(spot, row.read(spot.indices)), mathlib.at_least, start)


def softmax_of(row: Row) -> Term:
    largest = _largest_number(row)
    powers = total(row, lambda spot: row.keep(spot, mathlib.decay(row.kept(spot) - largest)))
    scale = (1 / powers).to(row.dtype)
    return lambda spot: row.kept(spot) * scale


def _log_softmax_of(row: Row) -> Term:
    largest = _largest_number(row)
    powers = total(row, lambda spot: mathlib.decay(row.kept(spot) - largest))
    logarithm = mathlib.log(powers.to(row.dtype))
    return lambda spot: row.kept(spot) - largest - logarithm


def _extreme(row: Row, *, is_largest: bool) -> Val:
    start = constant(
        row.elements.builder, mathlib.value_range(row.dtype)[not is_largest], row.dtype
    )
    return row.reduce(elements_of(row), mathlib.maximum if is_largest else mathlib.minimum, start)


def _log_sum_exp(row: Row) -> Val:
    largest = _largest_number(row)
    shift = select(abs(largest) < math.inf, largest, 0)
    return (
        mathlib.log(total(row, lambda spot: mathlib.exp(row.kept(spot) - shift)).to(row.dtype))
        + shift
    )


def _sum_of(row: Row, function: Callable[[Val], Val]) -> Val:
    return total(row, lambda spot: function(row.read(spot.indices)))


_COMBINERS: dict[str, Callable[[Row], Val]] = {
    "Sum": lambda row: total(row, elements_of(row)),
    "Mean": lambda row: mean(row, elements_of(row)),
    "Max": lambda row: _extreme(row, is_largest=True),
    "Min": lambda row: _extreme(row, is_largest=False),
    "Prod": lambda row: row.reduce(
        elements_of(row), operator.mul, constant(row.elements.builder, 1, row.dtype)
    ),
    "L1": lambda row: _sum_of(row, abs),
    "SumSquare": lambda row: _sum_of(row, lambda x: x * x),
    "L2": lambda row: _sum_of(row, lambda x: x * x).to(DType.F64).apply("math.sqrt"),
    "LogSum": lambda row: mathlib.log(total(row, elements_of(row))),
    "LogSumExp": _log_sum_exp,
}


@REDUCTIONS.add(ge.SoftmaxV2, ge.LogSoftmaxV2)
def _softmax(op: ge.SoftmaxLike) -> Reduction:
    compute = softmax_of if isinstance(op, ge.SoftmaxV2) else _log_softmax_of
    return Reduction(op.operands[0], op.row_axes or (), compute)


@REDUCTIONS.add(ge.Reduce)
def _reduce(op: ge.Reduce) -> Reduction:
    return Reduction(op.x, op.reduced_axes or (), _COMBINERS[op.combiner])


@REDUCTIONS.add(ge.GlobalAveragePool)
def _global_average(op: ge.GlobalAveragePool) -> Reduction:
    return Reduction(op.x, range(2, len(ge.shape_of(op.x))), _COMBINERS["Mean"])


@REDUCTIONS.add(ge.ArgExtreme)
def _position_of_extreme(op: ge.ArgExtreme) -> Reduction:
    def compute(row: Row) -> Val:
        builder = row.elements.builder
        extreme = _extreme(row, is_largest=isinstance(op, ge.ArgMaxV2))
        none = constant(builder, -1 if op.select_last_index else row.size, DType.I64)

        def position(spot: Spot) -> Val:
            x = row.read(spot.indices)
            return select(x.eq(extreme) | x.is_nan(), index_value(builder, spot.number), none)

        return row.reduce(
            position, mathlib.at_least if op.select_last_index else mathlib.at_most, none
        )

    (axis,) = ge.spec_of(op.dimension).ints or ()
    return Reduction(op.x, [axis % len(ge.shape_of(op.x))], compute)


@REDUCTIONS.add(
    ge.LayerNormLike, when=lambda op: ge.shape_of(op.ports.addends[0]) == ge.shape_of(op.results[0])
)
def _layer_norm(op: ge.LayerNormLike) -> Reduction:
    addends, gamma, beta = op.ports

    def compute(row: Row) -> Term:
        def read(value: SSAValue, spot: Spot) -> Val:
            return row.elements.read_broadcast(value, spot.indices).to(row.dtype)

        def source(spot: Spot) -> Val:
            return row.keep(spot, reduce(operator.add, (read(addend, spot) for addend in addends)))

        # Two passes, since the difference of E[x²] and E[x]² cancels when the mean is large.
        centre = mean(row, source) if op.centres else None

        def square(spot: Spot) -> Val:
            deviation = source(spot) if centre is None else row.kept(spot) - centre
            return deviation * deviation

        scale = 1 / (mean(row, square) + op.variance_epsilon).apply("math.sqrt")

        def normalised(spot: Spot) -> Val:
            y = (row.kept(spot) if centre is None else row.kept(spot) - centre) * scale
            y = y if gamma is None else y * read(gamma, spot)
            return y if beta is None else y + read(beta, spot)

        return normalised

    rank = len(ge.shape_of(addends[0]))
    return Reduction(addends[0], range((op.first_axis or 0) % rank, rank), compute)
