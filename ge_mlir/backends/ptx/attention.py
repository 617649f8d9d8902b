"""softmax(Q @ K) @ V as one kernel, for any number of keys: the scores never leave the block.

It passes over the keys twice. The first pass finds each row's largest score and its sum, so that
the second has the true shares, which the ops after the softmax may need.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

from ge_mlir.backends.emit.indexing import Index, Indices
from ge_mlir.backends.emit.mathlib import at_least, decay
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, constant, fold, select
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.products import LONGEST_SUM, matmul_parts
from ge_mlir.backends.ptx.access import filled
from ge_mlir.backends.ptx.contraction import Matrices
from ge_mlir.backends.ptx.grid import Grid
from ge_mlir.backends.ptx.rows import Team
from ge_mlir.backends.ptx.tiles import SLAB_DEPTH, BlockOperand, BlockTile, TiledProduct
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import ceil_div


def lower_attention(elements: Elements, anchors: Sequence[Any], grid: Grid) -> None:
    _Attention(elements, anchors, grid).lower()


class _Attention:
    """Emits attention. A block makes one tile of the result, from score tiles of that shape."""

    def __init__(self, elements: Elements, anchors: Sequence[Any], grid: Grid) -> None:
        self.elements, self.grid = elements, grid
        self.score_op, self.softmax, self.mix_op = anchors
        queries, keys, _ = matmul_parts(elements, self.score_op, flatten=False)
        shares, values, self.output = matmul_parts(elements, self.mix_op, flatten=False)
        self.scoring = Matrices(grid, queries, keys, is_batched=True)
        self.mixing = Matrices(grid, shares, values, is_batched=True)
        self.rows, self.tokens = self.scoring.rows, self.scoring.columns
        self.dtype = computed_as(ge.spec_of(self.softmax.x).dtype)
        widest = max(queries.dtype, shares.dtype, key=lambda dtype: dtype.size)
        self.tile = BlockTile.choose(
            widest, self.rows, self.mixing.columns, prod(self.scoring.batch), [SLAB_DEPTH]
        )
        self.key_tiles = ceil_div(self.tokens, self.tile.columns.length)
        self.scorer = TiledProduct(grid, self.tile, queries.dtype)
        self.mixer = TiledProduct(grid, self.tile, shares.dtype)
        self.slabs = self.scorer.slabs()

    def lower(self) -> None:
        height, width = (side.length for side in self.tile)
        tiles = ceil_div(self.rows, height), ceil_div(self.mixing.columns, width)
        for block in self.grid.work([*self.scoring.batch, *tiles]):
            which, batch = block[:-2], block[:-3]
            queries = self.scoring.left(which, block[-2] * height)
            values = self.mixing.right(which, block[-1] * width)
            sums = self._mixed(which, queries, values, self._statistics(which, queries))
            for row, column, value in self.mixer.results(sums, queries, values):
                self.output(batch, (row,), column, value)

    def _scores(self, which: Indices, queries: BlockOperand, first: Index) -> list[list[_Score]]:
        """Compute this thread's scores, by row, for the keys from `first` on."""
        keys = self.scoring.right(which, first)
        sums = self.scorer.multiply(queries, keys, self.scoring.depth, self.slabs)

        def score(down: Index, across: Index, product: Val) -> _Score:
            row, key = (queries.first + down).clamp(0, self.rows - 1), first + across
            at = (*which[:-1], row, key.clamp(0, self.tokens - 1))
            _, value = self.elements.follow(self.score_op.y, at, product, self.softmax.x)
            is_real = self.grid.within((key, self.tokens))
            return _Score(at, filled(value, is_real, -math.inf), is_real)

        return [
            [score(down, across, vector.lane(n)) for n, across in enumerate(self.scorer.columns)]
            for down, vector in zip(self.scorer.rows, sums, strict=True)
        ]

    def _statistics(self, which: Indices, queries: BlockOperand) -> list[tuple[Val, Val]]:
        """For each of this thread's rows: the largest score, and one over the sum of the powers."""
        builder, count = self.grid.builder, self.tile.rows.each

        def step(number: Index, state: list[Val]) -> list[Val]:
            lines = self._scores(which, queries, number * self.tile.columns.length)
            for row, line in enumerate(lines):
                before, total = state[row], state[count + row]
                largest = reduce(at_least, (score.value for score in line), before)
                shift = _unless_hidden(largest)
                powers = reduce(operator.add, (decay(score.value - shift) for score in line))
                total = total.fma(decay(before - shift).to(total.dtype), powers.to(total.dtype))
                state[row], state[count + row] = largest, total
            return state

        lowest = constant(builder, -math.inf, self.dtype)
        zero = constant(builder, 0, DType.F64 if self.tokens > LONGEST_SUM else self.dtype)
        state = fold(builder, self.key_tiles, [lowest] * count + [zero] * count, step, "keys")
        team, statistics = Team(self.grid, self.tile.columns.threads), []
        for own, total in zip(state[:count], state[count:], strict=True):
            largest = team.combined(own, at_least)
            total *= decay(own - _unless_hidden(largest)).to(total.dtype)
            statistics.append((largest, (1 / team.combined(total, operator.add)).to(self.dtype)))
        return statistics

    def _mixed(
        self,
        which: Indices,
        queries: BlockOperand,
        values: BlockOperand,
        statistics: list[tuple[Val, Val]],
    ) -> list[Val]:
        grid, mixer, (rows, columns) = self.grid, self.mixer, self.tile
        shares = rows.slab(grid, mixer.dtype, columns.length)
        value_slab = columns.slab(grid, mixer.dtype)

        def step(number: Index, sums: list[Val]) -> list[Val]:
            first = number * columns.length
            lines = self._scores(which, queries, first)
            for down, line, (largest, scale) in zip(mixer.rows, lines, statistics, strict=True):
                for across, (at, score, is_real) in zip(mixer.columns, line, strict=True):
                    share = decay(score - largest) * scale
                    _, share = self.elements.follow(self.softmax.y, at, share, self.mix_op.x1)
                    shares[across, rows.slot(down)] = filled(share, is_real, 0)

            def add_slab(slab: Index, carried: list[Val]) -> list[Val]:
                mixer.copy(value_slab, columns, values, first + slab * SLAB_DEPTH, self.tokens)
                return mixer.accumulate(carried, shares, value_slab, slab * SLAB_DEPTH)

            return fold(grid.builder, columns.length // SLAB_DEPTH, sums, add_slab, "slab")

        return fold(grid.builder, self.key_tiles, mixer.zeros(self.tokens), step, "keys")


class _Score(NamedTuple):
    indices: Indices
    value: Val
    """Minus infinity beyond the last key."""
    is_real: Val | None


def _unless_hidden(largest: Val) -> Val:
    """The value to subtract from scores: their maximum, or 0 while all are masked."""
    return select(largest.eq(-math.inf), 0, largest)
