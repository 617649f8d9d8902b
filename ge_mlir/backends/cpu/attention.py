"""softmax(Q @ K) @ V as one kernel. A few rows of scores exist at a time, and stay in the cache.

Many queries use the matrix product's tiles, on packed keys and values. A few, as when decoding,
read those where they lie. Either way, heads that share their keys and values fetch them once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ge_mlir.backends.cpu.attention_parts import AttentionParts
from ge_mlir.backends.cpu.bands import stage_band
from ge_mlir.backends.cpu.decoding import FEW_QUERIES, attend_directly, can_attend_directly
from ge_mlir.backends.cpu.frame import frame_of
from ge_mlir.backends.cpu.gemm import (
    MANY_ROWS,
    Gemm,
    MicroKernel,
    RegisterTile,
    choose_tile,
    pack_panel,
)
from ge_mlir.backends.cpu.hidden_keys import HiddenKeys
from ge_mlir.backends.cpu.loops import band_of
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import ZERO, Index, IndexLike, Indices
from ge_mlir.backends.emit.memory import Memref, StridedView
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.products import RightOperand
from ge_mlir.tensors.shapes import ceil_div
from ge_mlir.tensors.symbolic import Dim


def lower_attention(elements: Elements, anchors: Sequence[Any], target: Target) -> None:
    parts, frame = AttentionParts(elements, anchors, target), frame_of(elements.kernel)
    tiled = _Tiled(parts)
    items = tiled.bands * parts.sharing
    for group, low, high in frame.work_in_runs(parts.groups, items):
        few = elements.builder.within(Index.of(parts.rows) - 1, FEW_QUERIES)
        for is_few in few if can_attend_directly(parts) else [False]:
            if is_few:  # there is one band, so the items are heads
                attend_directly(parts, group, low, high)
            else:
                tiled.run(group, low, high)


class _Tiled:
    """A work item is one head of one band of queries."""

    def __init__(self, parts: AttentionParts) -> None:
        self.parts, self.builder = parts, parts.elements.builder
        rows, tokens, depth, width = parts.rows, parts.tokens, parts.depth, parts.width
        typical = parts.elements.kernel.typical
        self.first_tile = choose_tile(parts.target, parts.dtype, rows, tokens, typical(depth))
        self.second_tile = choose_tile(
            parts.target, parts.share_dtype, rows, width, typical(tokens)
        )
        most = rows if isinstance(rows, int) else MANY_ROWS

        def cycles(length: int) -> float:
            first = self.first_tile.cycles(length, typical(tokens), typical(depth))
            second = self.second_tile.cycles(length, typical(width), typical(tokens))
            return ceil_div(most, length) * (first + second + 200)

        self.length = min(range(min(most, 12), min(most, 36) + 1), key=cycles)
        self.bands = ceil_div(rows, self.length)

    def run(self, group: Indices, low: Index, high: Index) -> None:
        parts, hidden = self.parts, HiddenKeys.of(self.parts)
        keys = self._packed(parts.keys, group, self.first_tile, hidden)
        values = self._packed(parts.values, group, self.second_tile, hidden)
        band = parts.scratch(parts.dtype, [self.length, parts.depth])
        scores = parts.scores(self.length)
        for item in self.builder.loop(high, "band", low):
            number, head = divmod(item, parts.sharing)
            batch, (first, count) = (
                parts.batch(group, head),
                band_of(number, parts.rows, self.length),
            )
            shape = self.length, parts.depth
            stage_band(parts.queries, band, batch, first, shape, (0, count), self.first_tile.lanes)
            start, seen = ZERO, parts.tokens
            if hidden:
                is_new_band = head.at_most(item - low)
                start, seen = hidden.needed(band, batch, first, count, is_new_band)
            self._score(batch, first, count, band, keys, scores, start, seen)
            for row in self.builder.loop(count, "row"):
                parts.normalise(batch, first + row, scores, row, start, seen)
            self._mix(batch, first, count, scores, values, start, seen)

    def _packed(
        self, weights: RightOperand, group: Indices, tile: RegisterTile, hidden: HiddenKeys | None
    ) -> StridedView:
        parts, depth = self.parts, weights.sizes(weights.depth_axes)
        count = ceil_div(weights.columns, tile.columns)
        dtype = parts.dtype if weights is parts.keys else parts.share_dtype
        panels = parts.scratch(dtype, [count, *depth, tile.columns])

        def read(at: Indices, span: Index) -> Val:
            value = weights.read(parts.elements, parts.batch(group, ZERO), at, span)
            return hidden.watched(value) if hidden else value

        for panel in self.builder.loop(count, "panel"):
            start = panel * panels.strides[0]
            pack_panel(panels.memory, start, panel, weights.columns, depth, tile, read)
        return panels

    def _spill(self, tile: RegisterTile, columns: Dim, like: StridedView) -> Memref | None:
        if isinstance(columns, int):
            return None
        return self.parts.scratch(like.memory.dtype, [tile.rows, tile.columns]).memory

    def _score(
        self,
        batch: Indices,
        first: Index,
        count: IndexLike,
        band: StridedView,
        keys: StridedView,
        scores: StridedView,
        start: Index,
        seen: Dim,
    ) -> None:
        parts, tile = self.parts, self.first_tile

        def keep(row: Index, span: Index, sums: Val) -> None:
            scores[row, span] = parts.score(batch, first + row, span, sums)

        micro = MicroKernel(lambda row, at: band[row, at[0]])
        sizes = count, parts.tokens, [parts.depth]
        spill = self._spill(tile, parts.tokens, keys)
        gemm = Gemm(self.builder, parts.dtype, tile, *sizes, micro, keep, spill=spill)
        if seen == parts.tokens:
            gemm.run_all(keys.memory, ZERO)
            return
        stop = (start + seen + (tile.columns - 1)) // tile.columns
        for panel in self.builder.loop(stop.clamp(0, gemm.panels), "panel", start // tile.columns):
            gemm.run(panel, keys.memory, panel * gemm.panel_size)

    def _mix(
        self,
        batch: Indices,
        first: Index,
        count: IndexLike,
        shares: StridedView,
        values: StridedView,
        start: Index,
        seen: Dim,
    ) -> None:
        parts, tile = self.parts, self.second_tile

        def finish(row: Index, span: Index, sums: Val) -> None:
            parts.finish(batch, (first + row,), span, sums)

        micro = MicroKernel(lambda row, at: shares[row, start + at[0]])
        sizes, spill = (count, parts.width, [seen]), self._spill(tile, parts.width, values)
        gemm = Gemm(self.builder, parts.share_dtype, tile, *sizes, micro, finish, spill=spill)
        gemm.run_all(values.memory, start * tile.columns, values.strides[0])
