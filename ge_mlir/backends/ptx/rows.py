"""Reductions and normalisations. A team of threads, up to a whole block, shares each row."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

from xdsl.ir import SSAValue

from ge_mlir.backends.emit.indexing import ZERO, Index, Indices, delinearize
from ge_mlir.backends.emit.memory import Memref, computed_as
from ge_mlir.backends.emit.values import Val, fold
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.rules.reductions import Reduction, Spot, Term, kept_in
from ge_mlir.backends.ptx.access import scatter, second
from ge_mlir.backends.ptx.grid import BUSY_BLOCKS, THREADS, WARP, Grid
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import ceil_div

_ELEMENTS_PER_THREAD = 8
"""Enough to pay for combining the team's results."""
_MOST_KEPT_BYTES = 32 << 10


@dataclass(frozen=True)
class Team:
    """The `size` threads, a power of two, that share a row: neighbours, or else interleaved."""

    grid: Grid
    size: int
    is_adjacent: bool = True

    @staticmethod
    def for_rows(grid: Grid, rows: int, length: int, *, is_adjacent: bool) -> Team:
        """Choose a team that keeps the GPU busy, yet lets a warp read along the adjacent axis."""
        wanted = ceil_div(BUSY_BLOCKS * THREADS, rows)
        if is_adjacent:
            wanted, most = max(wanted, WARP, length // _ELEMENTS_PER_THREAD), THREADS
        else:
            most = THREADS // _power_of_two(min(rows, WARP))
        return Team(grid, _power_of_two(min(wanted, length, most)), is_adjacent)

    @property
    def per_block(self) -> int:
        return THREADS // self.size

    @property
    def number(self) -> Index:
        """This thread's team, among those of the block."""
        thread = self.grid.thread
        return thread // self.size if self.is_adjacent else thread % self.per_block

    @property
    def rank(self) -> Index:
        """This thread's place in its team."""
        thread = self.grid.thread
        return thread % self.size if self.is_adjacent else thread // self.per_block

    def slot(self, place: Index, length: int) -> Index:
        """The offset of `place` in memory with `length` places a team, laid out as threads are."""
        if self.is_adjacent:
            return self.number * length + place
        return place * self.per_block + self.number

    def combined(self, value: Val, combine: Callable[[Val, Val], Val]) -> Val:
        """Combine `value` over the team, for every member: by shuffles, then across warps."""
        distance, members = 1 if self.is_adjacent else self.per_block, 1
        while members < self.size and distance < WARP:
            value = combine(value, self.grid.shuffle_xor(value, distance))
            distance, members = 2 * distance, 2 * members
        if members == self.size:
            return value
        partials = self.grid.scratch(value.dtype, [THREADS]).memory
        partials.store(self.grid.thread, value)
        self.grid.barrier()
        ranks = map(Index.of, range(0, self.size, members))
        return reduce(combine, [partials.load(self.slot(rank, self.size)) for rank in ranks])

    def take_row(self, shape: Sequence[int]) -> Iterator[tuple[Indices, tuple[Index, int]]]:
        """This team's position in `shape`, and a bound that fails if the team is a spare one.

        A spare team repeats the last row, since every thread must reach every barrier.
        """
        rows = prod(shape)
        for (block,) in self.grid.work([ceil_div(rows, self.per_block)]):
            row = block * self.per_block + self.number
            yield delinearize(row.clamp(0, rows - 1), shape), (row, rows)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@dataclass
class TeamRow:
    """A `Row` of `size` elements, which the members of a team take in turn."""

    elements: Elements
    dtype: DType
    read: Callable[[Indices], Val]
    indices: Callable[[Index], Indices]
    size: int
    team: Team

    @property
    def longest_sum(self) -> int:
        return ceil_div(self.size, self.team.size)

    def reduce(self, term: Term, combine: Callable[[Val, Val], Val], identity: Val) -> Val:
        def step(number: Index, totals: list[Val]) -> list[Val]:
            return [combine(totals[0], term(Spot(self.indices(number), number)))]

        team = self.team
        (own,) = fold(self.elements.builder, self.size, [identity], step, "r", team.rank, team.size)
        return team.combined(own, combine)

    def spots(self) -> Iterator[Spot]:
        for number in self.elements.builder.loop(self.size, "r", self.team.rank, self.team.size):
            yield Spot(self.indices(number), number)

    def keep(self, term: Term) -> tuple[Term, Term]:
        """Implement `Row.keep`. A thread reads back only its own elements, so needs no barrier."""
        if self.team.per_block * self.size * self.dtype.size > _MOST_KEPT_BYTES:
            return term, term
        return kept_in(self._memory, lambda spot: self.team.slot(spot.number, self.size), term)

    @cached_property
    def _memory(self) -> Memref:
        return self.team.grid.scratch(self.dtype, [self.team.per_block, self.size]).memory


def lower_rows(elements: Elements, reduction: Reduction, result: SSAValue, grid: Grid) -> None:
    source, shape = reduction.source, ge.shape_of(reduction.source)
    outer = [1 if axis in reduction.axes else size for axis, size in enumerate(shape)]
    inner = [size if axis in reduction.axes else 1 for axis, size in enumerate(shape)]
    rows, length = prod(outer), prod(inner)
    along, across = (
        scatter(elements, source, delinearize(0, part), delinearize(second(prod(part)), part))
        for part in (inner, outer)
    )
    team = Team.for_rows(grid, rows, length, is_adjacent=along <= across or rows == 1)

    def reduce_row(first: Indices, bound: tuple[Index, int]) -> None:
        row = TeamRow(
            elements,
            computed_as(ge.spec_of(source).dtype),
            lambda at: elements.read(source, at),
            lambda number: tuple(map(Index.__add__, first, delinearize(number, inner))),
            length,
            team,
        )
        is_single = ge.spec_of(result).size == rows
        for place, value in reduction.run(row, result, first):
            with grid.only_within(bound, (team.rank if is_single else ZERO, 1)):
                elements.finish(result, place, value)

    for first, bound in team.take_row(outer):
        reduce_row(first, bound)
