"""softmax(Q @ K) @ V as one kernel. A few rows of scores exist at a time, and stay in the cache."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ge_mlir.backends.cpu.bands import stage_band
from ge_mlir.backends.cpu.frame import starts_run
from ge_mlir.backends.cpu.gemm import Gemm, RegisterTile, choose_tile, pack_panel
from ge_mlir.backends.cpu.loops import block_start
from ge_mlir.backends.cpu.rows import CpuRow
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import ZERO, Index, Indices
from ge_mlir.backends.emit.memory import StridedView
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.products import RightOperand, matmul_parts
from ge_mlir.backends.fused.rules.reductions import softmax_of
from ge_mlir.tensors.shapes import ceil_div, round_up

_SKEW = 16
"""Elements between rows of scores, so that they do not compete for one cache set."""


def lower_attention(elements: Elements, anchors: Sequence[Any], target: Target) -> None:
    scoring, softmax, mixing = anchors
    kernel, builder = elements.kernel, elements.builder
    queries, keys, _ = matmul_parts(elements, scoring, flatten=False)
    mixed, values, finish = matmul_parts(elements, mixing, flatten=False)
    (rows,), depth, tokens = queries.lengths, queries.channels, keys.columns
    first_tile = choose_tile(target, queries.dtype, rows, tokens, depth)
    second_tile = choose_tile(target, mixed.dtype, rows, values.columns, tokens)
    length = min(
        range(min(rows, 12), min(rows, 36) + 1),
        key=lambda n: (
            ceil_div(rows, n)
            * (
                first_tile.cycles(n, tokens, depth)
                + second_tile.cycles(n, values.columns, tokens)
                + 200
            )
        ),
    )
    band = kernel.frame.scratch(queries.dtype, [length, depth])
    scores = kernel.frame.scratch(mixed.dtype, [length, round_up(tokens, _SKEW) + _SKEW])
    key_panels = kernel.frame.scratch(
        queries.dtype, [ceil_div(tokens, first_tile.columns), depth, first_tile.columns]
    )
    value_panels = kernel.frame.scratch(
        mixed.dtype, [ceil_div(values.columns, second_tile.columns), tokens, second_tile.columns]
    )

    def attend(batch: Indices, first: Index) -> None:
        def keep_score(row: Index, span: Index, sums: Val) -> None:
            _, scores[row, span] = elements.follow(
                scoring.y, (*batch, first + row, span), sums, softmax.x
            )

        stage_band(queries, band, batch, first, length, first_tile.lanes)
        Gemm(
            builder,
            queries.dtype,
            first_tile,
            length,
            tokens,
            [depth],
            lambda row, at: band[row, at[0]],
            keep_score,
        ).run_all(key_panels.memory, ZERO)
        for row in builder.loop(length, "row"):
            normalise(batch, first, row)
        Gemm(
            builder,
            mixed.dtype,
            second_tile,
            length,
            values.columns,
            [tokens],
            lambda row, at: scores[row, at[0]],
            lambda row, span, sums: finish(batch, (first + row,), span, sums),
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
        with builder.when(starts_run(kernel, bands)):
            _pack(elements, keys, tuple(batch), key_panels, first_tile)
            _pack(elements, values, tuple(batch), value_panels, second_tile)
        attend(tuple(batch), block_start(number, rows, length))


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
