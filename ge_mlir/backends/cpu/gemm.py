"""The register-tiled matrix product inside every convolution, matmul and attention kernel.

The right operand comes in panels, a tile wide and contiguous. The left one is read an element at a
time, wherever it lies, so it never needs packing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from ge_mlir.backends.cpu.loops import block_start, spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.builder import KernelBuilder
from ge_mlir.backends.emit.indexing import ZERO, Index, Indices, lane_index, linearize
from ge_mlir.backends.emit.memory import Memref
from ge_mlir.backends.emit.values import Val, constant, fold, fold_nest
from ge_mlir.backends.fused.products import LONGEST_SUM
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Spec, ceil_div, round_up

_FMA_LATENCY = 4
_PORTS = 2
"""Fused multiply-adds, and loads, that a core starts in a cycle."""
_MOST_ROWS = 8
"""Each row takes an address register."""
_CACHE_LINE = 64

_BLOCK_DEPTH = 2048


@dataclass(frozen=True)
class RegisterTile:
    """The block of the result that stays in registers."""

    rows: int
    vectors: int
    lanes: int

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    def cycles(self, rows: int, columns: int, depth: int) -> float:
        """Estimate the cycles of a product of this size."""

        def panel(vectors: int) -> float:
            sums, loads = self.rows * vectors, self.rows + vectors
            # A step that only just keeps the ports busy loses to every hiccup.
            step = max(sums / _PORTS, 1.2 * loads / _PORTS, 1.15 * _FMA_LATENCY)
            return depth * (step + 0.03 * loads) + 20 + 2 * sums

        whole, rest = divmod(ceil_div(columns, self.lanes), self.vectors)
        across = whole * panel(self.vectors) + (panel(rest) if rest else 0)
        return ceil_div(rows, self.rows) * across


def fitting_tiles(target: Target, dtype: DType, rows: int, columns: int) -> list[RegisterTile]:
    """The tiles that fit the registers, beside a row of one operand and an element of the other."""
    lanes = target.lanes(dtype)
    return [
        RegisterTile(height, vectors, lanes)
        for height in range(1, min(rows, _MOST_ROWS) + 1)
        for vectors in range(1, min(ceil_div(columns, lanes), 8) + 1)
        if height * vectors + (vectors if height > 1 else 1) < target.registers
    ]


def choose_tile(target: Target, dtype: DType, rows: int, columns: int, depth: int) -> RegisterTile:
    tiles = fitting_tiles(target, dtype, rows, columns)
    return min(tiles, key=lambda tile: tile.cycles(rows, columns, depth))


def panel_packing(
    spec: Spec,
    outer: Sequence[int],
    depth: Sequence[int],
    column: int,
    groups: int,
    tile: RegisterTile,
) -> Packing:
    """The packing into [outer axes, group, panel, depth axes, column], given axis numbers."""
    shape = spec.static_shape
    before, after, columns = shape[:column], shape[column + 1 :], shape[column] // groups
    packing = Packing().then("widen") if spec.dtype.is_float and spec.dtype.size == 2 else Packing()
    if columns % tile.columns:
        packing = packing.then("reshape", *before, groups, columns, *after)
        packing = packing.then("pad", *before, groups, round_up(columns, tile.columns), *after)
    packing = packing.then(
        "reshape", *before, groups, ceil_div(columns, tile.columns), tile.columns, *after
    )

    def moved(axes: Sequence[int]) -> list[int]:
        return [axis + 2 * (axis > column) for axis in axes]

    return packing.then("transpose", *moved(outer), column, column + 1, *moved(depth), column + 2)


@dataclass(frozen=True)
class Gemm:
    """A block of `rows` x `columns`, summed over the nested loops `depth`."""

    builder: KernelBuilder
    dtype: DType
    tile: RegisterTile
    rows: int
    columns: int
    depth: Sequence[int]
    left: Callable[[Index, Indices], Val]
    """`left(row, position in depth)`."""
    finish: Callable[[Index, Index, Val], None]
    """`finish(row, span of columns, sums)`."""
    prepare: Callable[[Index, Index], None] | None = None
    """`prepare(row, column)` prefetches what `finish` will touch there."""
    spill: Memref | None = None
    """Room for a tile, if `finish` needs the registers that the sums would hold."""

    @property
    def panels(self) -> int:
        return ceil_div(self.columns, self.tile.columns)

    @property
    def panel_size(self) -> int:
        return prod(self.depth) * self.tile.columns

    def run(
        self,
        panel: Index,
        right: Memref,
        start: Index,
        *,
        prefetch: bool = False,
        part: tuple[Index, int] = (ZERO, 1),
    ) -> None:
        """Compute one panel's columns; its elements lie in `right` from `start`.

        With `prefetch`, the panel that follows in memory is fetched a little at each step. `part`
        is which of how many shares of the rows to do.
        """
        tiles, (which, parts) = ceil_div(self.rows, self.tile.rows), part
        low, high = (which * tiles) // parts, ((which + 1) * tiles) // parts
        for first, width in panel_columns(self.builder, panel, self.columns, self.tile):
            for number in self.builder.loop(high, "tile", low):
                top = block_start(number, self.rows, self.tile.rows)
                self._tile(top, first, width, right, start, (number, tiles) if prefetch else None)

    def run_all(self, right: Memref, start: Index, *, prefetch: bool = False) -> None:
        whole = self.columns // self.tile.columns
        for panel in self.builder.loop(whole, "panel"):
            self.run(panel, right, start + panel * self.panel_size, prefetch=prefetch)
        if whole < self.panels:
            self.run(Index.of(whole), right, start + whole * self.panel_size, prefetch=prefetch)

    def _tile(
        self,
        top: Index,
        first: Index,
        width: int,
        right: Memref,
        start: Index,
        share: tuple[Index, int] | None,
    ) -> None:
        tile, lanes = self.tile, self.tile.lanes
        offsets, line = range(0, width, lanes), _CACHE_LINE // self.dtype.size
        *outer, inner = self.depth
        unroll = next(count for count in (4, 3, 2, 1) if inner % count == 0)
        loops = [*outer, inner // unroll]

        def step(position: Indices, sums: list[Val]) -> list[Val]:
            count = linearize(position, loops)
            if share is not None:
                number, tiles = share
                stride = ceil_div(unroll * tile.columns, tiles)
                ahead = start + self.panel_size + (number * prod(loops) + count) * stride
                for offset in range(0, stride, line):
                    right.prefetch(ahead + offset)
            for k in range(unroll):
                place = start + (count * unroll + k) * tile.columns + lane_index(lanes)
                vectors = [right.load(place + offset) for offset in offsets]
                at = (*position[:-1], position[-1] * unroll + k)
                old = iter(sums)
                scalars = (self.left(top + row, at) for row in range(tile.rows))
                sums = [a.fma(b, next(old)) for a in scalars for b in vectors]
            return sums

        if self.prepare is not None:
            for row, column in product(range(tile.rows), range(0, width, line)):
                self.prepare(top + row, first + column)
        zero = constant(self.builder, 0, self.dtype).splat(lanes)
        zeros = [zero] * (tile.rows * len(offsets))
        if self.dtype is DType.F32 and prod(self.depth) > LONGEST_SUM:
            sums = _sum_in_blocks(self.builder, loops, _BLOCK_DEPTH // unroll, zeros, step)
        else:
            sums = fold_nest(self.builder, loops, zeros, step)
        self._finish_tile(top, first, width, sums)

    def _finish_tile(self, top: Index, first: Index, width: int, sums: Sequence[Val]) -> None:
        tile, lanes, spill = self.tile, self.tile.lanes, self.spill
        places = product(range(tile.rows), range(0, width, lanes))
        for (row, offset), value in zip(places, sums, strict=True):
            if spill is None:
                count = min(lanes, width - offset)
                self.finish(top + row, first + offset + lane_index(count), value.part(0, count))
            else:
                spill.store(row * tile.columns + offset + lane_index(lanes), value)
        if spill is not None:
            for number in self.builder.loop(tile.rows, "row"):
                # All loads come first, so that LLVM may interleave the long chains that follow.
                pieces = [lane_index(min(lanes, width - at)) + at for at in range(0, width, lanes)]
                values = [spill.load(number * tile.columns + span) for span in pieces]
                for span, value in zip(pieces, values, strict=True):
                    self.finish(top + number, first + span, value)


def _sum_in_blocks(
    builder: KernelBuilder,
    loops: Sequence[int],
    length: int,
    zeros: list[Val],
    step: Callable[[Indices, list[Val]], list[Val]],
) -> list[Val]:
    """`fold_nest`, starting again from zero after each `length` turns of the innermost loop."""
    whole, rest = divmod(loops[-1], length)

    def add_block(outer: Indices, start: Index, count: int, totals: list[Val]) -> list[Val]:
        sums = fold(builder, count, zeros, lambda k, carried: step((*outer, start + k), carried))
        return list(map(Val.__add__, totals, sums))

    def add_run(outer: Indices, totals: list[Val]) -> list[Val]:
        totals = fold(
            builder, whole, totals, lambda n, now: add_block(outer, n * length, length, now)
        )
        return add_block(outer, Index.of(whole * length), rest, totals) if rest else totals

    return fold_nest(builder, loops[:-1], zeros, add_run)


def panel_columns(
    builder: KernelBuilder, panel: Index, columns: int, tile: RegisterTile
) -> Iterator[tuple[Index, int]]:
    """The first column of the panel and its width, in a branch of its own for a narrow last one."""
    whole, rest = divmod(columns, tile.columns)
    for is_whole in builder.within(panel, whole):
        if is_whole:
            yield panel.clamp(0, whole - 1) * tile.columns, tile.columns
        else:
            yield Index.of(whole * tile.columns), rest


def pack_panel(
    into: Memref,
    start: Index,
    panel: Index,
    columns: int,
    depth: Sequence[int],
    tile: RegisterTile,
    read: Callable[[Indices, Index], Val],
) -> None:
    """Lay out a panel of a right operand that is not constant: `read(position in depth, span)`."""
    builder = into.builder
    for first, width in panel_columns(builder, panel, columns, tile):
        for position in builder.loops(depth, "k"):
            place = start + linearize(position, depth) * tile.columns
            if width % tile.lanes:  # stale subnormals in the spare lanes would be slow
                spare = width - width % tile.lanes + lane_index(tile.lanes)
                into.store(place + spare, constant(builder, 0, into.dtype))
            for span in spans(builder, width, tile.lanes):
                into.store(place + span, read(position, first + span))
