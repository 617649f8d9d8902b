"""Reductions and normalisations, written against a `Row` that each target implements."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Protocol, TypeAlias

from xdsl.ir import SSAValue

from ge_mlir.backends.emit import mathlib
from ge_mlir.backends.emit.indexing import Index, Indices, delinearize
from ge_mlir.backends.emit.memory import Memref, computed_as
from ge_mlir.backends.emit.values import Val, constant, fold, index_value, select
from ge_mlir.backends.fused.elements import Elements, LoweringRules, reshaped
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, at_least

_LONGEST_F32_SUM = 512
"""Beyond this many terms in one accumulator, rounding errors would near the 1e-4 bound."""


class Spot(NamedTuple):
    """The position of one element of a row."""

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
    def size(self) -> Dim: ...
    @property
    def longest_sum(self) -> Dim: ...
    def reduce(self, term: Term, combine: Callable[[Val, Val], Val], identity: Val) -> Val: ...
    def spots(self) -> Iterator[Spot]: ...
    def keep(self, term: Term) -> tuple[Term, Term]:
        """Cache `term` if there is room; returns the terms for the first pass and later ones.

        Once a second term is being kept, only that one may read the first.
        """


@dataclass(frozen=True)
class Reduction:
    """A reduction as a schedule sees it: its input, its axes, and how to compute a row."""

    source: SSAValue
    axes: Collection[int]
    compute: Callable[[Row], Val | Term]
    """One value for the row, or a function that gives one for each of its elements."""

    def run(self, row: Row, result: SSAValue, first: Indices) -> Iterator[tuple[Indices, Val]]:
        """The elements of `result` that a row makes. `first` is where it starts in the source."""
        outcome = self.compute(row)
        if isinstance(outcome, Val):
            shape = ge.dims_of(self.source)
            collapsed = [1 if axis in self.axes else size for axis, size in enumerate(shape)]
            yield reshaped(first, collapsed, ge.dims_of(result)), outcome
        else:
            for spot in row.spots():
                yield spot.indices, outcome(spot)


REDUCTIONS: LoweringRules[Callable[[Any], Reduction]] = LoweringRules()


def elements_of(row: Row) -> Term:
    return lambda spot: row.read(spot.indices)


def kept_in(memory: Memref, slot: Callable[[Spot], Index], term: Term) -> tuple[Term, Term]:
    """Implement `Row.keep` by storing the terms in `memory`."""

    def first(spot: Spot) -> Val:
        value = term(spot)
        memory.store(slot(spot), value)
        return value

    return first, lambda spot: memory.load(slot(spot))


def total(row: Row, term: Term, *, is_wide: bool = False) -> Val:
    """Sum `term` over the row: in a wider type for integers, for long rows, and if `is_wide`."""
    if row.dtype.is_float:
        wide = (
            DType.F64 if is_wide or not at_least(_LONGEST_F32_SUM, row.longest_sum) else row.dtype
        )
    else:
        wide = DType.U64 if row.dtype.is_unsigned else DType.I64
    zero = constant(row.elements.builder, 0, wide)
    return row.reduce(lambda spot: term(spot).to(wide), operator.add, zero)


def mean(row: Row, term: Term) -> Val:
    return (total(row, term) / row.size).to(row.dtype)


def _centre(row: Row, term: Term) -> Val:
    """The mean, exact for a constant row: a norm divides its error by almost nothing."""
    centre = (total(row, term, is_wide=True) / row.size).to(row.dtype)
    if row.dtype is not DType.F64:
        return centre
    # There is no wider type. A larger error than a constant row's comes from terms that cancel.
    error = mean(row, lambda spot: term(spot) - centre)
    return select(
        abs(error) < abs(centre) * (centre.like(row.size) * 2.0**-52), centre + error, centre
    )


def _largest_number(row: Row) -> tuple[Val, Term]:
    """The row's maximum, and its elements again. It skips NaNs, which reach a softmax's sum."""
    start = constant(row.elements.builder, -math.inf, row.dtype)
    first, again = row.keep(elements_of(row))
    return row.reduce(first, mathlib.at_least, start), again


def softmax_of(row: Row) -> Term:
    largest, x = _largest_number(row)
    first, power = row.keep(lambda spot: mathlib.decay(x(spot) - largest))
    scale = (1 / total(row, first)).to(row.dtype)
    return lambda spot: power(spot) * scale


def _peaks_and_rest(row: Row, x: Term, largest: Val, term: Term) -> tuple[Val, Val]:
    """How many elements equal `largest`, and the sum of the others' terms.

    The logarithm of a sum near 1 would lose the digits that adding them to the largest rounds away.
    """
    peaks = total(row, lambda spot: x(spot).eq(largest).to(row.dtype))
    rest = total(row, lambda spot: select(x(spot).eq(largest), 0, term(spot)))
    return peaks.to(row.dtype), rest.to(row.dtype)


def _log_sum(row: Row) -> Val:
    largest, x = _largest_number(row)
    peaks, rest = _peaks_and_rest(row, x, largest, x)
    most = select(peaks > 0, peaks * largest, 0)  # an empty row has no peak
    excess = most - 1 + rest
    return select(abs(excess) < 0.5, mathlib.log1p(excess), mathlib.log(most + rest))


def _log_of_powers(row: Row, x: Term, largest: Val) -> Val:
    """log(sum(exp(x - largest))), where an element that equals `largest` counts as 1."""
    peaks, rest = _peaks_and_rest(row, x, largest, lambda spot: mathlib.decay(x(spot) - largest))
    return mathlib.log1p(peaks - 1 + rest)


def _log_softmax_of(row: Row) -> Term:
    largest, x = _largest_number(row)
    logarithm = select(largest < math.inf, _log_of_powers(row, x, largest), math.nan)
    return lambda spot: x(spot) - largest - logarithm


def _extreme(row: Row, *, is_largest: bool) -> Val:
    start = constant(
        row.elements.builder, mathlib.value_range(row.dtype)[not is_largest], row.dtype
    )
    return row.reduce(elements_of(row), mathlib.maximum if is_largest else mathlib.minimum, start)


def _log_sum_exp(row: Row) -> Val:
    largest, x = _largest_number(row)
    return _log_of_powers(row, x, largest) + largest


def _sum_of(row: Row, function: Callable[[Val], Val]) -> Val:
    return total(row, lambda spot: function(row.read(spot.indices)))


def _length(row: Row) -> Val:
    if row.dtype.is_float:
        return _sum_of(row, lambda x: x * x).to(DType.F64).apply("math.sqrt")
    # A square may overflow a type that holds the root.
    wide = DType.F64 if row.dtype.size == 8 else DType.U64

    def square(spot: Spot) -> Val:
        x = row.read(spot.indices).to(wide)
        return x * x

    squares = row.reduce(square, operator.add, constant(row.elements.builder, 0, wide))
    return squares.to(DType.F64).apply("math.sqrt").to(DType.U64)


_COMBINERS: dict[str, Callable[[Row], Val]] = {
    "Sum": lambda row: total(row, elements_of(row)),
    "Mean": lambda row: _centre(row, elements_of(row)),
    "Max": lambda row: _extreme(row, is_largest=True),
    "Min": lambda row: _extreme(row, is_largest=False),
    "Prod": lambda row: row.reduce(
        elements_of(row), operator.mul, constant(row.elements.builder, 1, row.dtype)
    ),
    "L1": lambda row: _sum_of(row, abs),
    "SumSquare": lambda row: _sum_of(row, lambda x: x * x),
    "L2": _length,
    "LogSum": _log_sum,
    "LogSumExp": _log_sum_exp,
}


@REDUCTIONS.add(ge.SoftmaxV2, ge.LogSoftmaxV2)
def _softmax(op: ge.SoftmaxLike) -> Reduction:
    compute = softmax_of if isinstance(op, ge.SoftmaxV2) else _log_softmax_of
    return Reduction(op.operands[0], op.row_axes or (), compute)


@REDUCTIONS.add(ge.Reduce, when=lambda op: op.combiner in _COMBINERS)
def _reduce(op: ge.Reduce) -> Reduction:
    return Reduction(op.x, op.reduced_axes or (), _COMBINERS[op.combiner])


@REDUCTIONS.add(ge.GlobalAveragePool)
def _global_average(op: ge.GlobalAveragePool) -> Reduction:
    return Reduction(op.x, range(2, len(ge.dims_of(op.x))), _COMBINERS["Mean"])


@REDUCTIONS.add(ge.ArgExtreme)
def _position_of_extreme(op: ge.ArgExtreme) -> Reduction:
    def compute(row: Row) -> Val:
        builder = row.elements.builder
        extreme = _extreme(row, is_largest=isinstance(op, ge.ArgMaxV2))
        none = constant(builder, -1 if op.select_last_index else 2**63 - 1, DType.I64)

        def position(spot: Spot) -> Val:
            x = row.read(spot.indices)
            return select(x.eq(extreme) | x.is_nan(), index_value(builder, spot.number), none)

        return row.reduce(
            position, mathlib.at_least if op.select_last_index else mathlib.at_most, none
        )

    (axis,) = ge.spec_of(op.dimension).ints or ()
    return Reduction(op.x, [axis % len(ge.dims_of(op.x))], compute)


@REDUCTIONS.add(
    ge.LayerNormLike, when=lambda op: ge.dims_of(op.ports.addends[0]) == ge.dims_of(op.results[0])
)
def _layer_norm(op: ge.LayerNormLike) -> Reduction:
    addends, gamma, beta = op.ports

    def compute(row: Row) -> Term:
        def read(value: SSAValue, spot: Spot) -> Val:
            return row.elements.read_broadcast(value, spot.indices).to(row.dtype)

        source, kept = row.keep(lambda spot: reduce(operator.add, (read(x, spot) for x in addends)))

        # Two passes, since the difference of E[x²] and E[x]² cancels when the mean is large.
        centre = _centre(row, source) if op.centres else None

        def square(spot: Spot) -> Val:
            deviation = source(spot) if centre is None else kept(spot) - centre
            return deviation * deviation

        scale = 1 / (mean(row, square) + op.variance_epsilon).apply("math.sqrt")

        def normalised(spot: Spot) -> Val:
            y = (kept(spot) if centre is None else kept(spot) - centre) * scale
            y = y if gamma is None else y * read(gamma, spot)
            return y if beta is None else y + read(beta, spot)

        return normalised

    rank = len(ge.dims_of(addends[0]))
    return Reduction(addends[0], range((op.first_axis or 0) % rank, rank), compute)


def scan_axis(op: ge.Cumsum | ge.Cumprod) -> int:
    return (ge.spec_of(op.axis).ints or (0,))[0] % len(ge.dims_of(op.x))


def scan(elements: Elements, op: ge.Cumsum | ge.Cumprod, before: Indices, after: Index) -> None:
    """The running total of one row: at `before` on the earlier axes, and at `after` on the rest."""
    shape, axis, is_sum = ge.dims_of(op.x), scan_axis(op), isinstance(op, ge.Cumsum)

    def step(count: Index, totals: list[Val]) -> list[Val]:
        position = shape[axis] - 1 - count if op.reverse else count
        indices = (*before, position, *delinearize(after, shape[axis + 1 :]))
        element = elements.read(op.x, indices)
        total = totals[0] + element if is_sum else totals[0] * element
        elements.finish(op.y, indices, totals[0] if op.exclusive else total)
        return [total]

    start = constant(elements.builder, 0 if is_sum else 1, computed_as(ge.spec_of(op.x).dtype))
    fold(elements.builder, shape[axis], [start.splat(after.lanes)], step)
