"""Choosing a product's tile, and how many blocks share its depth, by an estimate of the time."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from ge_mlir.backends.memory import computed_as
from ge_mlir.backends.ptx.grid import MOST_SHARED_BYTES, WARP
from ge_mlir.backends.ptx.pipeline import Access, copy_lanes, is_long_sum
from ge_mlir.backends.ptx.tiles import FmaTile, MmaTile, ProductTile
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.support.dtypes import DType
from ge_mlir.support.shapes import ceil_div

_MULTIPROCESSORS = 132
_REGISTERS = 64 << 10
_SHARED_BYTES = 227 << 10
_MOST_EPILOGUE_OPS = 3000
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)


class Problem(NamedTuple):
    """A batch of matrix products."""

    dtype: DType
    """A 16-bit float only where tensor cores may take it."""
    batch: int
    rows: int
    columns: int
    depth: int
    left: Access
    right: Access
    epilogue: int
    """About how many instructions each result takes after its sum."""


class Tiling(NamedTuple):
    tile: ProductTile
    splits: int
    resident_blocks: int = 0


def turns_of(problem: Problem, tiling: Tiling) -> int:
    """The slabs that one block multiplies."""
    return ceil_div(ceil_div(problem.depth, tiling.tile.depth), tiling.splits)


def _tiles(dtype: DType) -> Iterator[ProductTile]:
    sides = (8, 16, 32, 64, 128, 256)
    if dtype in HALVES:
        shapes = [(8, 16), (8, 8), (4, 16), (4, 8), (4, 4), (2, 8), (2, 4), (2, 2)]
        for (height, width), rows, columns, depth in product(shapes, sides, sides, (32, 64)):
            tile: ProductTile = MmaTile(dtype, rows, columns, depth, height, width)
            if rows >= 8 * height and columns >= 4 * width and tile.threads in (64, 128, 256):
                yield tile
        return
    shapes = [(8, 16), (16, 8), (8, 8), (8, 4), (4, 4), (2, 4), (2, 2), (1, 1)]
    for (height, width), rows, columns, depth in product(shapes, sides, sides, (8, 16, 32)):
        tile = FmaTile(dtype, rows, columns, depth, height, width)
        if rows >= 2 * height and columns >= 2 * width and tile.threads in (64, 128, 256):
            yield tile


def _slab_bytes(tile: ProductTile, side: int, access: Access, turns: int) -> int:
    return (
        min(turns, 2) * tile.slab_size(side, tile.depth, access.runs_along_depth) * tile.dtype.size
    )


def shared_bytes(problem: Problem, tiling: Tiling) -> int:
    tile, turns = tiling.tile, turns_of(problem, tiling)
    left = _slab_bytes(tile, tile.rows, problem.left, turns)
    return left + _slab_bytes(tile, tile.columns, problem.right, turns) + 256


def registers(problem: Problem, tiling: Tiling) -> int:
    tile = tiling.tile
    words = ceil_div(tile.sum_dtype.size, 4)
    sums = tile.height * tile.width * words
    if is_long_sum(tile.dtype, problem.depth, tiling.splits):
        sums *= 3
    staged = (tile.rows + tile.columns) * tile.depth * max(tile.dtype.size, 2) // (4 * tile.threads)
    return sums + staged + (tile.height + tile.width) * words + 28


def tilings(problem: Problem) -> Iterator[Tiling]:
    for tile, splits in product(_tiles(problem.dtype), _SPLITS):
        tiling = Tiling(tile, splits)
        turns = turns_of(problem, tiling)
        if (
            (splits - 1) * turns * tile.depth < problem.depth
            and (
                splits == 1
                or (
                    turns > 1
                    and splits
                    * problem.batch
                    * ceil_div(problem.rows, tile.rows)
                    * ceil_div(problem.columns, tile.columns)
                    <= 16 * _MULTIPROCESSORS
                )
            )
            and shared_bytes(problem, tiling) <= MOST_SHARED_BYTES
            and registers(problem, tiling) <= 240
            and (
                tile.height * tile.width == 1
                or tile.height * tile.width * problem.epilogue <= _MOST_EPILOGUE_OPS
                or tile.height * tile.width == 4
            )
        ):
            yield tiling
            if 104 < registers(problem, tiling) <= 136 and splits <= 2:
                yield tiling._replace(resident_blocks=512 // tile.threads)


def cycles(problem: Problem, tiling: Tiling) -> float:
    tile, turns = tiling.tile, turns_of(problem, tiling)
    tiles = (
        problem.batch * ceil_div(problem.rows, tile.rows) * ceil_div(problem.columns, tile.columns)
    )
    each = ceil_div(tiles * tiling.splits, _MULTIPROCESSORS)
    resident = max(
        1,
        min(
            _REGISTERS // (tile.threads * registers(problem, tiling)),
            _SHARED_BYTES // shared_bytes(problem, tiling),
            2048 // tile.threads,
        ),
    )
    copies = sum(
        ceil_div(side * tile.depth, tile.threads * copy_lanes(tile, side, access))
        for side, access in ((tile.rows, problem.left), (tile.columns, problem.right))
    )
    sums, warps = tile.height * tile.width, tile.threads // WARP
    if isinstance(tile, MmaTile):
        work = tile.depth * max(sums / 4, (tile.height + tile.width / 2) * 0.5) + 12 * copies + 20
    else:
        work = (
            tile.depth * max(sums + (tile.height + tile.width) / 4, 3 * (tile.height + tile.width))
            + 12 * copies
            + 20
        )
    tail = sums * (problem.epilogue + 2) + (tiling.splits > 1) * sums * 4
    issue = each * warps / 4 * (turns * work + tail)
    latency = ceil_div(each, resident) * (
        turns * max(700, 1.3 * work)
        + 1500
        + (tiling.splits > 1) * (2000 + tiling.splits * sums * 10)
    )
    return max(issue, latency) + 0.3 * min(issue, latency)


def choose(problem: Problem) -> Tiling:
    return min(tilings(problem), key=lambda tiling: cycles(problem, tiling))


def attention_tilings(
    scoring: Problem, mixing: Problem
) -> Iterator[tuple[ProductTile, ProductTile]]:
    is_mma = scoring.dtype in HALVES and mixing.dtype in HALVES
    kind = MmaTile if is_mma else FmaTile
    first, second = (p.dtype if is_mma else computed_as(p.dtype) for p in (scoring, mixing))
    for rows, keys, columns, across, height, depth in product(
        (8, 16, 32, 64, 128),
        (16, 32, 64),
        (16, 32, 64, 128),
        (4,) if is_mma else (8, 16),
        (2, 4) if is_mma else (1, 2, 4, 8),
        (16, 32, 64),
    ):
        scorer = kind(first, rows, keys, depth, height, keys // across)
        mixer = kind(second, rows, columns, min(depth, keys), height, columns // across)
        if scorer.threads not in (64, 128, 256) or (is_mma and rows < 8 * height):
            continue
        turns = ceil_div(scoring.depth, depth)
        size = (
            _slab_bytes(scorer, rows, scoring.left, turns)
            + _slab_bytes(scorer, keys, scoring.right, turns)
            + _slab_bytes(mixer, columns, mixing.right, keys // mixer.depth)
            + mixer.slab_size(rows, keys, True) * second.size
            + 256
        )
        words = max(first.size, second.size, 4) // 4
        sums = (
            height
            * (scorer.width + mixer.width * (3 if is_long_sum(second, mixing.depth) else 1))
            * words
        )
        if (
            size <= MOST_SHARED_BYTES
            and sums <= 128
            and (height * scorer.width * scoring.epilogue <= _MOST_EPILOGUE_OPS or rows == 8)
            and scorer.places is not None
        ):
            yield scorer, mixer


def attention_cycles(
    scoring: Problem, mixing: Problem, tiles: tuple[ProductTile, ProductTile]
) -> float:
    scorer, mixer = tiles
    blocks = (
        scoring.batch
        * ceil_div(scoring.rows, scorer.rows)
        * ceil_div(mixing.columns, mixer.columns)
    )
    key_tiles = ceil_div(scoring.columns, scorer.columns)
    work = latency = 0.0
    for tile, turns in (
        (scorer, ceil_div(scoring.depth, scorer.depth)),
        (mixer, scorer.columns // mixer.depth),
    ):
        sums = tile.height * tile.width
        per = sums / 4 if isinstance(tile, MmaTile) else max(sums, 3 * (tile.height + tile.width))
        work += turns * (
            tile.depth * per + 3 * (tile.rows + tile.columns) * tile.depth / tile.threads + 20
        )
        latency += (turns + 1) * 500
    work += scorer.height * (scorer.width * 25 + 60)
    each = ceil_div(blocks, _MULTIPROCESSORS)
    return key_tiles * (
        each * scorer.threads / WARP / 4 * work + ceil_div(each, 4) * max(latency, work) * 0.5
    )


def choose_attention(scoring: Problem, mixing: Problem) -> tuple[ProductTile, ProductTile]:
    return min(
        attention_tilings(scoring, mixing),
        key=lambda pair: attention_cycles(scoring, mixing, pair),
    )
