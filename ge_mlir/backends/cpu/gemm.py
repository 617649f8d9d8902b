"""The register-tiled matrix product inside every convolution, matmul and attention kernel.

The right operand comes in panels, a tile wide and contiguous. The left one is read an element at a
time, wherever it lies, so it never needs packing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from ge_mlir.backends.cpu.loops import block_start, spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.builder import KernelBuilder
from ge_mlir.backends.emit.indexing import ZERO, Index, IndexLike, Indices, lane_index, linearize
from ge_mlir.backends.emit.memory import Memref
from ge_mlir.backends.emit.values import Val, constant, fold, fold_nest
from ge_mlir.backends.fused.products import LONGEST_SUM
from ge_mlir.dialects.ge.foreign import users_code
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Spec, ceil_div, round_up
from ge_mlir.tensors.symbolic import Dim, at_least, exact_quotient, product, smaller

_FMA_LATENCY = 4
_PORTS = 2
"""Fused multiply-adds, and loads, that a core starts in a cycle."""
_MOST_ROWS = 8
"""Each row takes an address register."""
_CACHE_LINE = 64
_CHAINS_AT_ONCE = 10
"""Vectors that go through an epilogue side by side: enough to hide its latency."""

_BLOCK_DEPTH = 2048
MANY_ROWS = 840
"""Tiles of any height cover it exactly."""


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
        # A narrow last panel doubles the code, and makes the work items unequal.
        return ceil_div(rows, self.rows) * across * (1.03 if whole and rest else 1)


def fitting_tiles(
    target: Target, dtype: DType, rows: int, columns: int, depth: int
) -> list[RegisterTile]:
    """The tiles that fit the registers, beside a row of one operand and an element of the other.

    If a user's function chooses among them, its choice is the only one.
    """
    lanes = target.lanes(dtype)
    tiles = [
        RegisterTile(height, vectors, lanes)
        for height in range(1, min(rows, _MOST_ROWS) + 1)
        for vectors in range(1, min(ceil_div(columns, lanes), 8) + 1)
        if height * vectors + (vectors if height > 1 else 1) < target.registers
    ]
    if target.choose_tile is None:
        return tiles
    tiles.sort(key=lambda tile: tile.cycles(rows, columns, depth))
    with users_code("the choice of a tile"):
        chosen = target.choose_tile(list(tiles), rows, columns, depth)
    require(chosen in tiles, "one of the tiles that were offered", repr(chosen))
    return [chosen]


def choose_tile(target: Target, dtype: DType, rows: Dim, columns: Dim, depth: int) -> RegisterTile:
    """The fastest tile. Dynamic rows are taken to be many, and dynamic columns get a narrow one."""
    height = rows if isinstance(rows, int) else MANY_ROWS
    width = columns if isinstance(columns, int) else 2 * target.lanes(dtype)
    tiles = fitting_tiles(target, dtype, height, width, depth)
    return min(tiles, key=lambda tile: tile.cycles(height, width, depth))


def panel_packing(
    spec: Spec,
    outer: Sequence[int],
    depth: Sequence[int],
    column: int,
    groups: int,
    tile: RegisterTile,
    packing: Packing = Packing(),  # noqa: B008
) -> Packing:
    """`packing`, and then that into [outer axes, group, panel, depth axes, column]."""
    shape = spec.static_shape
    before, after, columns = shape[:column], shape[column + 1 :], shape[column] // groups
    if columns % tile.columns:
        packing = packing.then("reshape", *before, groups, columns, *after)
        packing = packing.then("pad", *before, groups, round_up(columns, tile.columns), *after)
    packing = packing.then(
        "reshape", *before, groups, ceil_div(columns, tile.columns), tile.columns, *after
    )

    def moved(axes: Sequence[int]) -> list[int]:
        return [axis + 2 * (axis > column) for axis in axes]

    return packing.then("transpose", *moved(outer), column, column + 1, *moved(depth), column + 2)


def word_packing(
    spec: Spec, panels: Packing, run: int, fields: Sequence[int], tile: RegisterTile
) -> Packing:
    """`panels`, with neighbours along the depth joined into one word for each column.

    Each `run` of the depth is padded to whole words. `fields` has the number of elements in a byte,
    and then that of bytes in a word, or only one of these. The bytes run faster along the depth.
    """
    count, columns = prod(fields), tile.columns
    runs = prod(panels.specs(spec)[-1].static_shape) // (run * columns)
    if run % count:
        panels = panels.then("reshape", runs, run, columns)
        panels = panels.then("pad", runs, round_up(run, count), columns)
    panels = panels.then("reshape", runs * ceil_div(run, count), *fields, columns)
    panels = panels.then("transpose", 0, *range(len(fields) + 1, 0, -1))
    for _ in fields:
        panels = panels.then("join")
    return panels


class Lookahead(NamedTuple):
    """The next panel, to be fetched a little at each step of this many tiles."""

    memory: Memref
    start: Index
    step_size: int
    """Its elements for each step along the depth."""
    tiles: Dim


class MicroKernel:
    """How a tile's sums grow at each step along the depth. This one multiplies floats."""

    words: int = 1
    """The vectors that a step reads from the panel, for each vector of sums."""

    def __init__(self, left: Callable[[Index, Indices], Val]) -> None:
        self.left = left
        """`left(row, position in depth)`."""

    def step(
        self, rows: Sequence[Index], at: Indices, vectors: Sequence[Val], sums: Sequence[Val]
    ) -> list[Val]:
        old, scalars = iter(sums), (self.left(row, at) for row in rows)
        return [a.fma(b, next(old)) for a in scalars for b in vectors]

    def complete(
        self, lines: Lines, vectors_at: Callable[[Index], list[Val]], sums: list[Val]
    ) -> list[Val]:
        """Add what the steps left out. `vectors_at` reads the panel at a step."""
        return sums


@dataclass(frozen=True)
class Gemm:
    """A block of `rows` x `columns`, summed over the nested loops `depth`.

    The last tile of a static block overlaps the one before, and so does the last panel of a
    dynamic one. The last tile of a dynamic block repeats its last row.
    """

    builder: KernelBuilder
    dtype: DType
    tile: RegisterTile
    rows: IndexLike
    columns: Dim
    depth: Sequence[Dim]
    micro: MicroKernel
    finish: Callable[[Index, Index, Val], None]
    """`finish(row, span of columns, sums)`."""
    prepare: Callable[[Index, Index], None] | None = None
    """`prepare(row, column)` prefetches what `finish` will touch there."""
    spill: Memref | None = None
    """Room for a tile, if `finish` needs the registers that the sums would hold."""
    short_tiles: Sequence[int] = ()
    """Heights below the tile's, from the lowest, with code of their own for the last rows."""
    finishes_rows: bool = False
    """Whether `finish` takes whole rows of spilt sums, several side by side."""

    @property
    def panels(self) -> Dim:
        return ceil_div(self.columns, self.tile.columns)

    @property
    def panel_size(self) -> Dim:
        return product(self.depth) * self.micro.words * self.tile.columns

    def run(
        self,
        panel: Index,
        right: Memref,
        start: Index,
        tiles: tuple[Index, Index] | None = None,
        *,
        ahead: Lookahead | None = None,
    ) -> None:
        """Compute a range of one panel's tiles, or all. It lies in `right` from `start`."""
        for first, width in panel_columns(self.builder, panel, self.columns, self.tile):
            for lines in self.tiles(tiles, self.short_tiles):
                most = width if isinstance(width, int) else self.tile.columns
                if self.prepare is not None:
                    for row in lines.rows:
                        for column in range(0, most, _CACHE_LINE // self.dtype.size):
                            self.prepare(row, first + column)
                self._finish_tile(
                    lines, first, width, self._sums(lines, most, right, [start], ahead)
                )

    def first_row(self, right: Memref, panels: Sequence[Index]) -> list[Val]:
        """The sums of the first row in several panels, which are read side by side."""
        starts = [panel * self.panel_size for panel in panels]
        return self._sums(Lines(ZERO, ZERO, 1, None), self.tile.columns, right, starts, None)

    def tiles(
        self, tiles: tuple[Index, Index] | None, short: Sequence[int] = ()
    ) -> Iterator[Lines]:
        """Loop over a range of the tiles, or all."""
        rows, height = self.rows, self.tile.rows
        count = (Index.of(rows) + (height - 1)) // height
        low, high = (ZERO, count) if tiles is None else tiles
        stop = high if isinstance(rows, int) else high.at_most(count)
        for number in self.builder.loop(stop, "tile", low):
            yield from self._lines(number, short)

    def first_column(self, panel: Index) -> Index:
        start = panel * self.tile.columns
        if isinstance(self.columns, int):
            return start
        return start.clamp(0, self.columns - smaller(self.columns, self.tile.columns))

    def next_panel(self, right: Memref, start: Index, tiles: Dim) -> Lookahead:
        return Lookahead(
            right, start + self.panel_size, self.micro.words * self.tile.columns, tiles
        )

    def run_all(self, right: Memref, start: Index, stride: Dim | None = None) -> None:
        """Compute every panel. `stride` is the distance between them, if they are not adjacent."""
        stride = self.panel_size if stride is None else stride
        whole = self.columns // self.tile.columns if isinstance(self.columns, int) else self.panels
        for panel in self.builder.loop(whole, "panel"):
            self.run(panel, right, start + panel * stride)
        if whole != self.panels:
            self.run(Index.of(whole), right, start + whole * stride)

    def _lines(self, number: Index, short: Sequence[int]) -> Iterator[Lines]:
        """The rows of a tile, in a branch for each height that it may have."""
        rows, height = self.rows, self.tile.rows
        if isinstance(rows, int) and rows >= height:
            yield Lines(number, block_start(number, rows, height), height, None)
            return
        top, last = number * height, Index.of(rows) - 1
        for is_short in self.builder.within(last - top, short[0]) if short else [False]:
            if is_short or not short:
                yield Lines(number, top, short[0] if is_short else height, last)
            else:
                yield from self._lines(number, short[1:])

    def _sums(
        self,
        lines: Lines,
        width: int,
        right: Memref,
        starts: Sequence[Index],
        ahead: Lookahead | None,
    ) -> list[Val]:
        """The sums of these rows, in the panels that lie in `right` from `starts`."""
        tile, lanes, rows = self.tile, self.tile.lanes, lines.rows
        offsets = range(0, width, lanes)
        (*outer, inner), micro = self.depth, self.micro
        # Unrolling further runs no faster, and compiles more slowly.
        counts = (2, 3, 1) if len(starts) == 1 else (1,)
        unroll = next(count for count in counts if exact_quotient(inner, count) is not None)
        loops = [*outer, inner // unroll]

        def vectors_at(count: Index) -> list[Val]:
            words = [(count * micro.words + word) * tile.columns for word in range(micro.words)]
            places = (start + word + lane_index(lanes) for start in starts for word in words)
            return [right.load(place + offset) for place in places for offset in offsets]

        def step(position: Indices, sums: list[Val]) -> list[Val]:
            count = linearize(position, loops)
            if ahead is not None:
                stride = ceil_div(unroll * ahead.step_size, ahead.tiles)
                place = ahead.start + (lines.number * product(loops) + count) * stride
                apart = _CACHE_LINE // ahead.memory.dtype.size
                for offset in range(0, stride if isinstance(stride, int) else 1, apart):
                    ahead.memory.prefetch(place + offset)
            for k in range(unroll):
                at = (*position[:-1], position[-1] * unroll + k)
                sums = micro.step(rows, at, vectors_at(count * unroll + k), sums)
            return sums

        zero = constant(self.builder, 0, self.dtype).splat(lanes)
        zeros = [zero] * (lines.height * len(starts) * len(offsets))
        if self.dtype is DType.F32 and not at_least(LONGEST_SUM, product(self.depth)):
            sums = _sum_in_blocks(self.builder, loops, _BLOCK_DEPTH // unroll, zeros, step)
        else:
            sums = fold_nest(self.builder, loops, zeros, step)
        return micro.complete(lines, vectors_at, sums)

    def _finish_tile(self, lines: Lines, first: Index, width: Dim, sums: Sequence[Val]) -> None:
        tile, lanes, spill = self.tile, self.tile.lanes, self.spill
        for number, value in enumerate(sums):
            row, vector = divmod(number, len(sums) // lines.height)
            if spill is not None:
                spill.store(row * tile.columns + vector * lanes + lane_index(lanes), value)
                continue
            assert isinstance(width, int), "dynamic columns need room to spill"
            count = min(lanes, width - vector * lanes)
            span = first + vector * lanes + lane_index(count)
            self.finish(lines.row(row), span, value.part(0, count))
        if spill is None:
            return
        if self.finishes_rows and isinstance(width, int):
            self._finish_rows(lines, first, width, spill)
            return
        for line in self.builder.loop(lines.count, "row"):
            if isinstance(width, int):
                # All loads come first, so that LLVM may interleave the long chains that follow.
                pieces = [lane_index(min(lanes, width - at)) + at for at in range(0, width, lanes)]
                values = [spill.load(line * tile.columns + span) for span in pieces]
                for span, value in zip(pieces, values, strict=True):
                    self.finish(lines.top + line, first + span, value)
            else:
                for span in spans(self.builder, width, lanes):
                    self.finish(
                        lines.top + line, first + span, spill.load(line * tile.columns + span)
                    )

    def _finish_rows(self, lines: Lines, first: Index, width: int, spill: Memref) -> None:
        tile = self.tile
        most = max(_CHAINS_AT_ONCE // tile.vectors, 1)
        together = max(count for count in range(1, most + 1) if not lines.height % count)
        pieces, start = [], 0
        while rest := width - start:  # LLVM converts other widths a lane at a time
            count = rest if rest < tile.lanes else 1 << rest.bit_length() - 1
            pieces.append(lane_index(count) + start)
            start += count
        for step in self.builder.loop((Index.of(lines.count) + together - 1) // together, "row"):
            for offset in self.builder.interleaved(together):
                line = step * together + offset
                for span in pieces:
                    sums = spill.load(line * tile.columns + span)
                    self.finish(lines.row(line), first + span, sums)


class Lines(NamedTuple):
    """The rows of one tile. None lies past `last`, if there is one."""

    number: Index
    top: Index
    height: int
    last: Index | None

    @property
    def count(self) -> IndexLike:  # type: ignore[override]
        return (
            self.height if self.last is None else (self.last + 1 - self.top).clamp(0, self.height)
        )

    @property
    def rows(self) -> list[Index]:
        return list(map(self.row, range(self.height)))

    def row(self, number: IndexLike) -> Index:
        return (
            self.top + number
            if self.last is None or not number
            else (self.top + number).at_most(self.last)
        )


def _sum_in_blocks(
    builder: KernelBuilder,
    loops: Sequence[Dim],
    length: int,
    zeros: list[Val],
    step: Callable[[Indices, list[Val]], list[Val]],
) -> list[Val]:
    """`fold_nest`, starting again from zero after each `length` turns of the innermost loop."""

    def add_run(outer: Indices, totals: list[Val]) -> list[Val]:
        def add_block(number: Index, now: list[Val]) -> list[Val]:
            start, stop = number * length, ((number + 1) * length).clamp(0, loops[-1])
            sums = fold(builder, stop, zeros, lambda k, sums: step((*outer, k), sums), "k", start)
            return list(map(Val.__add__, now, sums))

        return fold(builder, ceil_div(loops[-1], length), totals, add_block)

    return fold_nest(builder, loops[:-1], zeros, add_run)


def rows_of(tiles: tuple[Index, Index], height: int, rows: IndexLike) -> tuple[Index, Index]:
    """The range of a block's rows that a range of its tiles covers."""
    low, high = tiles
    first = block_start(low, rows, min(height, rows)) if isinstance(rows, int) else low * height
    return first, (high * height).at_most(rows)


def panel_columns(
    builder: KernelBuilder, panel: Index, columns: Dim, tile: RegisterTile
) -> Iterator[tuple[Index, Dim]]:
    """The first column of the panel and its width, in a branch of its own for a narrow last one."""
    if not isinstance(columns, int):
        width = smaller(columns, tile.columns)
        yield (panel * tile.columns).clamp(0, columns - width), width
        return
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
    columns: Dim,
    depth: Sequence[Dim],
    tile: RegisterTile,
    read: Callable[[Indices, Index], Val],
) -> None:
    """Lay out a panel of a right operand that is not constant: `read(position in depth, span)`."""
    builder, lanes = into.builder, tile.lanes
    for first, width in panel_columns(builder, panel, columns, tile):
        # Stale subnormals in the spare lanes would be slow.
        spare = (
            range(width - width % lanes, width, lanes)
            if isinstance(width, int)
            else range(0, tile.columns, lanes)
        )
        for position in builder.loops(depth, "k"):
            place = start + linearize(position, depth) * tile.columns
            for offset in spare:
                into.store(place + offset + lane_index(lanes), constant(builder, 0, into.dtype))
            for span in spans(builder, width, lanes):
                into.store(place + span, read(position, first + span))
