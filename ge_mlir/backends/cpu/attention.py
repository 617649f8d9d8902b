"""softmax(Q @ K) @ V as one kernel. A few rows of scores exist at a time, and stay in the cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ge_mlir.backends.cpu.bands import stage_band
from ge_mlir.backends.cpu.frame import frame_of
from ge_mlir.backends.cpu.gemm import (
    MANY_ROWS,
    Gemm,
    MicroKernel,
    RegisterTile,
    choose_tile,
    pack_panel,
)
from ge_mlir.backends.cpu.loops import band_of
from ge_mlir.backends.cpu.rows import CpuRow
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import ZERO, Index, IndexLike, Indices
from ge_mlir.backends.emit.memory import Memref, StridedView
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.products import RightOperand, matmul_parts
from ge_mlir.backends.fused.rules.reductions import softmax_of
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import ceil_div, round_up
from ge_mlir.tensors.symbolic import Dim

_SKEW = 16
"""Elements between rows of scores, so that they do not compete for one cache set."""


def lower_attention(elements: Elements, anchors: Sequence[Any], target: Target) -> None:
    scoring, softmax, mixing = anchors
    kernel, builder = elements.kernel, elements.builder
    queries, keys, _ = matmul_parts(elements, scoring, flatten=False)
    mixed, values, finish = matmul_parts(elements, mixing, flatten=False)
    (rows,), depth, tokens = queries.lengths, queries.channels, keys.columns
    typical, scratch = kernel.typical, kernel.frame.scratch
    first_tile = choose_tile(target, queries.dtype, rows, tokens, typical(depth))
    second_tile = choose_tile(target, mixed.dtype, rows, values.columns, typical(tokens))
    most = rows if isinstance(rows, int) else MANY_ROWS

    def cycles(length: int) -> float:
        first = first_tile.cycles(length, typical(tokens), typical(depth))
        second = second_tile.cycles(length, typical(values.columns), typical(tokens))
        return ceil_div(most, length) * (first + second + 200)

    length = min(range(min(most, 12), min(most, 36) + 1), key=cycles)
    band = scratch(queries.dtype, [length, depth])
    scores = scratch(mixed.dtype, [length, round_up(tokens, _SKEW) + _SKEW])
    key_panels = scratch(
        queries.dtype, [ceil_div(tokens, first_tile.columns), depth, first_tile.columns]
    )
    value_panels = scratch(
        mixed.dtype, [ceil_div(values.columns, second_tile.columns), tokens, second_tile.columns]
    )

    def spill(tile: RegisterTile, columns: Dim, dtype: DType) -> Memref | None:
        return (
            None if isinstance(columns, int) else scratch(dtype, [tile.rows, tile.columns]).memory
        )

    def attend(batch: Indices, first: Index, count: IndexLike) -> None:
        def keep_score(row: Index, span: Index, sums: Val) -> None:
            _, scores[row, span] = elements.follow(
                scoring.y, (*batch, first + row, span), sums, softmax.x
            )

        stage_band(queries, band, batch, first, (length, depth), (0, count), first_tile.lanes)
        Gemm(
            builder,
            queries.dtype,
            first_tile,
            count,
            tokens,
            [depth],
            MicroKernel(lambda row, at: band[row, at[0]]),
            keep_score,
            spill=spill(first_tile, tokens, queries.dtype),
        ).run_all(key_panels.memory, ZERO)
        for row in builder.loop(count, "row"):
            normalise(batch, first, row)
        Gemm(
            builder,
            mixed.dtype,
            second_tile,
            count,
            values.columns,
            [tokens],
            MicroKernel(lambda row, at: scores[row, at[0]]),
            lambda row, span, sums: finish(batch, (first + row,), span, sums),
            spill=spill(second_tile, values.columns, mixed.dtype),
        ).run_all(value_panels.memory, ZERO)

    def normalise(batch: Indices, first: Index, row: Index) -> None:
        line = CpuRow(
            elements,
            mixed.dtype,
            lambda at: scores[row, at[-1]],
            lambda _, span: (*batch, first + row, span),
            (),
            tokens,
            second_tile.lanes,
        )
        share = softmax_of(line)
        for spot in line.spots():
            _, scores[row, spot.number] = elements.follow(
                softmax.y, spot.indices, share(spot), mixing.x1
            )

    bands = ceil_div(rows, length)
    for *batch, number in kernel.frame.work([*queries.batch, bands]):
        with builder.when(frame_of(kernel).starts_series(bands)):
            _pack(elements, keys, tuple(batch), key_panels, first_tile)
            _pack(elements, values, tuple(batch), value_panels, second_tile)
        attend(tuple(batch), *band_of(number, rows, length))


def _pack(
    elements: Elements, weights: RightOperand, batch: Indices, into: StridedView, tile: RegisterTile
) -> None:
    for panel in elements.builder.loop(ceil_div(weights.columns, tile.columns), "panel"):
        pack_panel(
            into.memory,
            panel * into.strides[0],
            panel,
            weights.columns,
            weights.sizes(weights.depth_axes),
            tile,
            lambda at, span: weights.read(elements, batch, at, span),
        )
