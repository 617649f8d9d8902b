"""softmax(Q @ K) @ V as one kernel, for any number of keys: the scores never leave the block.

It passes over tiles of keys once, with a running maximum and sum for each row, and rescales what it
has mixed so far. Ops between the softmax and the second product need the true shares, so with those
a first pass finds the maximum and the sum.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from ge_mlir.backends.elements import Elements
from ge_mlir.backends.indexing import ZERO, Index, Indices, lane_index
from ge_mlir.backends.mathlib import at_least, decay
from ge_mlir.backends.memory import computed_as
from ge_mlir.backends.products import LONGEST_SUM, matmul_parts
from ge_mlir.backends.ptx import tiling
from ge_mlir.backends.ptx.access import filled, nearest
from ge_mlir.backends.ptx.contraction import Matrices
from ge_mlir.backends.ptx.grid import Grid
from ge_mlir.backends.ptx.pipeline import (
    Access,
    GlobalFeed,
    Operand,
    SharedFeed,
    multiply,
    new_slabs,
    results,
    zero_sums,
)
from ge_mlir.backends.values import Val, constant, fold, select
from ge_mlir.dialects import ge
from ge_mlir.support.dtypes import DType
from ge_mlir.support.shapes import ceil_div


def lower_attention(elements: Elements, anchors: Sequence[Any], grid: Grid) -> None:
    _Attention(elements, anchors, grid).lower()


class _Scores(NamedTuple):
    """A vector of one row's."""

    indices: Indices
    value: Val
    """Minus infinity beyond the last key."""
    is_real: Val | None


class _Attention:
    """A block makes one tile of the result. A thread holds the same rows of it as of the scores."""

    def __init__(self, elements: Elements, anchors: Sequence[Any], grid: Grid) -> None:
        self.elements, self.grid = elements, grid
        self.score_op, self.softmax, self.mix_op = anchors
        queries, keys, _ = matmul_parts(elements, self.score_op, flatten=False)
        shares, values, self.output = matmul_parts(elements, self.mix_op, flatten=False)
        self.scoring = scoring = Matrices(grid, queries, keys, is_batched=True)
        self.mixing = mixing = Matrices(grid, shares, values, is_batched=True)
        self.rows, self.tokens = scoring.rows, keys.columns
        self.dtype = computed_as(ge.spec_of(self.softmax.x).dtype)
        self.scorer, self.mixer = scorer, mixer = tiling.choose_attention(
            scoring.problem(elements.epilogue_length(self.score_op.y, self.softmax.x)),
            mixing.problem(elements.epilogue_length(self.mix_op.y), Access(True, 1)),
        )
        grid.threads = scorer.threads
        self.key_tiles = ceil_div(self.tokens, scorer.columns)
        self.score_turns = turns = ceil_div(scoring.depth, scorer.depth)
        self.mix_turns = scorer.columns // mixer.depth
        self.query_slabs = new_slabs(grid, scorer, scorer.rows, scoring.left_access, turns)
        self.key_slabs = new_slabs(grid, scorer, scorer.columns, scoring.right_access, turns)
        self.shares = mixer.slab(grid, mixer.rows, scorer.columns, True, 1)
        self.value_slabs = new_slabs(
            grid, mixer, mixer.columns, mixing.right_access, self.mix_turns
        )

    def lower(self) -> None:
        height, width = self.mixer.rows, self.mixer.columns
        tiles = ceil_div(self.rows, height), ceil_div(self.mixing.weights.columns, width)
        for block in self.grid.work([*self.scoring.batch, *tiles]):
            which, batch = block[:-2], block[:-3]
            queries = self.scoring.left(which, block[-2] * height)
            values = self.mixing.right(which, block[-1] * width)
            is_plain = self.softmax.y is self.mix_op.x1
            sums = (self._in_one_pass if is_plain else self._in_two_passes)(which, queries, values)
            for row, column, value in results(self.grid, self.mixer, sums, queries, values):
                self.output(batch, (row,), column, value)

    def _in_one_pass(self, which: Indices, queries: Operand, values: Operand) -> list[Val]:
        """The sums are always a mean of the values so far, and so overflow no sooner than those."""
        count, across = self.mixer.height, self.mixer.width // self.mixer.lanes

        def step(number: Index, state: list[Val]) -> list[Val]:
            sums, shares = state[2 * count :], []
            for row, line in enumerate(self._scores(which, queries, number)):
                powers, kept = self._update(state, row, line)
                total = state[count + row]
                scale = select(total.eq(0), 0, 1 / total)
                shares.append([power * scale.to(self.dtype) for power in powers])
                for n in range(row * across, (row + 1) * across):
                    sums[n] *= (kept * scale).to(sums[n].dtype)
            return [*state[: 2 * count], *self._mix(sums, shares, values, number)]

        start = [*self._no_statistics(), *zero_sums(self.grid, self.mixer, self.tokens)]
        state = fold(self.grid.builder, self.key_tiles, start, step, "keys")
        return [
            select(state[count + n // across].eq(0), math.nan, vector)  # every key is masked
            for n, vector in enumerate(state[2 * count :])
        ]

    def _in_two_passes(self, which: Indices, queries: Operand, values: Operand) -> list[Val]:
        builder, count = self.grid.builder, self.mixer.height

        def measure(number: Index, state: list[Val]) -> list[Val]:
            for row, line in enumerate(self._scores(which, queries, number)):
                self._update(state, row, line)
            self.grid.barrier()
            return state

        state = fold(builder, self.key_tiles, self._no_statistics(), measure, "keys")

        def share(row: int, scores: _Scores) -> Val:
            value = decay(scores.value - state[row]) * (1 / state[count + row]).to(self.dtype)
            _, value = self.elements.follow(self.softmax.y, scores.indices, value, self.mix_op.x1)
            return filled(value, scores.is_real, 0)

        def mix(number: Index, sums: list[Val]) -> list[Val]:
            lines = enumerate(self._scores(which, queries, number))
            shares = [[share(row, scores) for scores in line] for row, line in lines]
            return self._mix(sums, shares, values, number)

        zeros = zero_sums(self.grid, self.mixer, self.tokens)
        return fold(builder, self.key_tiles, zeros, mix, "keys")

    def _scores(self, which: Indices, queries: Operand, number: Index) -> list[list[_Scores]]:
        """This thread's, by row, in one tile of keys."""
        grid, tile = self.grid, self.scorer
        keys = self.scoring.right(which, number * tile.columns)
        feeds = (
            GlobalFeed(grid, tile, tile.rows, queries, self.query_slabs),
            GlobalFeed(grid, tile, tile.columns, keys, self.key_slabs),
        )
        zeros = zero_sums(grid, tile, self.scoring.depth)
        sums = iter(multiply(grid, tile, zeros, feeds, ZERO, self.score_turns))

        def scores(down: Index, across: Index) -> _Scores:
            key = keys.first + across + lane_index(tile.lanes)
            at = (*which[:-1], nearest(queries.first + down, self.rows), nearest(key, self.tokens))
            _, value = self.elements.follow(self.score_op.y, at, next(sums), self.softmax.x)
            is_real = grid.within((key, self.tokens))
            return _Scores(at, filled(value, is_real, -math.inf), is_real)

        rows, columns = tile.places(grid.thread)
        return [[scores(down, across) for across in columns] for down in rows]

    def _no_statistics(self) -> list[Val]:
        """For each of this thread's rows, the largest score; then for each, the sum of powers."""
        builder, count = self.grid.builder, self.mixer.height
        zero = constant(builder, 0, DType.F64 if self.tokens > LONGEST_SUM else self.dtype)
        return [constant(builder, -math.inf, self.dtype)] * count + [zero] * count

    def _update(self, state: list[Val], row: int, line: list[_Scores]) -> tuple[list[Val], Val]:
        """Count a row's scores in. Gives their powers, and what the earlier ones now sum to."""
        before, total = state[row], state[self.mixer.height + row]
        largest = at_least(before, self._over_row([scores.value for scores in line], at_least))
        # While all are masked, subtracting their largest would turn them to NaN.
        shift = select(largest.eq(-math.inf), 0, largest)
        powers = [decay(scores.value - shift) for scores in line]
        kept = total * decay(before - shift).to(total.dtype)
        state[row] = largest
        state[self.mixer.height + row] = kept + self._over_row(powers, operator.add).to(kept.dtype)
        return powers, kept

    def _over_row(self, vectors: list[Val], combine: Callable[[Val, Val], Val]) -> Val:
        value = reduce(combine, vectors).across(combine)
        for distance in self.scorer.row_partners:
            value = combine(value, self.grid.exchange(value, distance))
        return value

    def _mix(
        self, sums: list[Val], shares: list[list[Val]], values: Operand, number: Index
    ) -> list[Val]:
        """Add the values of one tile of keys, by this thread's shares of them and the others'."""
        grid, tile, slab = self.grid, self.mixer, self.shares
        rows, columns = self.scorer.places(grid.thread)
        for down, line in zip(rows, shares, strict=True):
            for across, share in zip(columns, line, strict=True):
                slab.memory.store(slab.at(down, across + lane_index(self.scorer.lanes)), share)
        feeds = (
            SharedFeed(slab, tile.depth),
            GlobalFeed(grid, tile, tile.columns, values, self.value_slabs),
        )
        return multiply(grid, tile, sums, feeds, number * self.mix_turns, self.mix_turns)
