"""Convolution and matmul, as one implicit matrix product: no window is ever copied out whole."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from ge_mlir.backends.emit.indexing import ZERO, Index, Indices, delinearize
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.products import ProductOutput, RightOperand
from ge_mlir.backends.fused.rules.reductions import elements_of, total
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.backends.ptx.access import filled, padded_position, scatter, scatter_along, second
from ge_mlir.backends.ptx.grid import Grid
from ge_mlir.backends.ptx.rows import Team, TeamRow
from ge_mlir.backends.ptx.tiles import BlockOperand, BlockTile, TiledProduct
from ge_mlir.dialects import ge
from ge_mlir.tensors.shapes import ceil_div
from ge_mlir.tensors.symbolic import fixed, product

_SHORTEST_TILED_SIDE = 3
"""With fewer rows or columns, a tile would use hardly any element twice."""


@dataclass(frozen=True)
class Matrices:
    """The operands as a batch of pairs of matrices. Rows are pixels, and columns are channels."""

    grid: Grid
    source: WindowInput
    weights: RightOperand
    is_batched: bool
    """If not, the images share their weights, and the pixels of all of them are rows."""

    @property
    def batch(self) -> tuple[int, ...]:
        """The shape of the batch of matrices, with the group last."""
        return (*map(fixed, self.source.batch if self.is_batched else ()), self.weights.groups)

    @property
    def _row_shape(self) -> tuple[int, ...]:
        return tuple(map(fixed, (*self.source.batch[len(self.batch) - 1 :], *self.source.steps)))

    @property
    def rows(self) -> int:
        return prod(self._row_shape)

    @property
    def depth(self) -> int:
        return fixed(product(self.weights.sizes(self.weights.depth_axes)))

    @property
    def columns(self) -> int:
        return fixed(self.weights.columns)

    def pixel(self, which: Indices, row: Index) -> tuple[Indices, Indices]:
        """The batch indices and the window's position that a row stands for."""
        at, split = (*which[:-1], *delinearize(row, self._row_shape)), len(self.source.batch)
        return at[:split], at[split:]

    def read_left(self, which: Indices, row: Index, depth: Index) -> Val:
        source, (batch, step) = self.source, self.pixel(which, row)
        channels = source.channels // self.weights.groups
        *tap, channel = delinearize(depth, (*source.window, channels))
        position, is_inside = padded_position(self.grid, source, step, tuple(tap))
        return filled(source.read(batch, position, which[-1] * channels + channel), is_inside, 0)

    def read_right(self, which: Indices, column: Index, depth: Index) -> Val:
        weights = self.weights
        at = delinearize(depth, weights.sizes(weights.depth_axes))
        channel = which[-1] * weights.columns + column
        return weights.read_packed(self.source.elements, which[:-1], at, channel)

    def left(self, which: Indices, first: Index) -> BlockOperand:
        runs = _left_runs_along_depth(self.source)
        return BlockOperand(lambda *at: self.read_left(which, *at), first, self.rows, runs)

    def right(self, which: Indices, first: Index) -> BlockOperand:
        runs = _right_runs_along_depth(self.source, self.weights)
        return BlockOperand(lambda *at: self.read_right(which, *at), first, self.columns, runs)


def _left_runs_along_depth(source: WindowInput) -> bool:
    batch, corner = delinearize(0, source.batch), delinearize(0, source.lengths)
    seen = source.seen_by(delinearize(second(product(source.steps)), source.steps), corner)
    beside = tuple(at.clamp(0, length - 1) for at, length in zip(seen, source.lengths, strict=True))
    along, across = (
        scatter(source.elements, source.value, source.place(batch, corner, ZERO), there)
        for there in (
            source.place(batch, corner, second(source.channels)),
            source.place(batch, beside, ZERO),
        )
    )
    return along <= across or beside == corner


def _right_runs_along_depth(source: WindowInput, weights: RightOperand) -> bool:
    if weights.column_axis is None or weights.columns * weights.groups == 1:
        return True
    if weights.can_be_packed(source.elements.kernel):
        return False
    along, across = (
        scatter_along(source.elements, weights.value, ge.shape_of(weights.value), axis)
        for axis in (weights.depth_axes[-1], weights.column_axis)
    )
    return along < across


def lower_product(
    source: WindowInput, weights: RightOperand, output: ProductOutput, grid: Grid
) -> None:
    matrices = Matrices(grid, source, weights, product(weights.sizes(weights.batch_axes)) != 1)
    rows, columns = matrices.rows, matrices.columns

    def finish(which: Indices, row: Index, column: Index, value: Val) -> None:
        output(*matrices.pixel(which, row), which[-1] * columns + column, value)

    if min(rows, columns) < _SHORTEST_TILED_SIDE:
        for parts in _by_teams(matrices):
            finish(*parts)
        return
    tile = BlockTile.choose(source.dtype, rows, columns, prod(matrices.batch))
    tiled = TiledProduct(grid, tile, source.dtype)
    tiles = ceil_div(rows, tile.rows.length), ceil_div(columns, tile.columns.length)
    for block in grid.work([*matrices.batch, *tiles]):
        which = block[:-2]
        left = matrices.left(which, block[-2] * tile.rows.length)
        right = matrices.right(which, block[-1] * tile.columns.length)
        sums = tiled.multiply(left, right, matrices.depth, tiled.slabs())
        for row, column, value in tiled.results(sums, left, right):
            finish(which, row, column, value)


def _by_teams(matrices: Matrices) -> Iterator[tuple[Indices, Index, Index, Val]]:
    """Lower each sum as a reduction by a team of threads, laid out to suit the larger operand."""
    grid, source, weights = matrices.grid, matrices.source, matrices.weights
    shape, depth = (*matrices.batch, matrices.rows, matrices.columns), matrices.depth
    if matrices.columns > matrices.rows:
        is_adjacent = _right_runs_along_depth(source, weights)
    else:
        is_adjacent = _left_runs_along_depth(source)
    team = Team.for_rows(grid, prod(shape), depth, is_adjacent=is_adjacent)

    def dot_product(which: Indices, row: Index, column: Index) -> Val:
        def term(at: Indices) -> Val:
            return matrices.read_left(which, row, *at) * matrices.read_right(which, column, *at)

        terms = TeamRow(source.elements, source.dtype, term, lambda number: (number,), depth, team)
        return total(terms, elements_of(terms)).to(source.dtype)

    for at, bound in team.take_row(shape):
        value = dot_product(at[:-2], *at[-2:])
        with grid.only_within(bound, (team.rank, 1)):
            yield at[:-2], at[-2], at[-1], value
