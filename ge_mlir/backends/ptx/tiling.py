"""Choosing a product's tile, and how many blocks share its depth.

Large tiles load less for each multiplication. Small ones, and splits, waste less at the edges and
give every multiprocessor work. Of all that fit, the one with the least estimated time wins.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

from ge_mlir.backends.memory import computed_as
from ge_mlir.backends.ptx.estimate import MULTIPROCESSORS, Work, cycles
from ge_mlir.backends.ptx.grid import MOST_SHARED_BYTES
from ge_mlir.backends.ptx.pipeline import Access, copy_lanes, is_long_sum
from ge_mlir.backends.ptx.tiles import FmaTile, MmaTile, ProductTile
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.support.dtypes import DType
from ge_mlir.support.shapes import ceil_div

_BLOCK_SIZES = (64, 128, 256)
_SIDES = (8, 16, 32, 64, 128, 256)
_FMA_SUMS = ((8, 16), (16, 8), (8, 8), (8, 4), (4, 4), (2, 4), (2, 2), (1, 1))
_MMA_SUMS = ((8, 16), (8, 8), (4, 16), (4, 8), (4, 4), (2, 8), (2, 4), (2, 2))
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_MOST_SPLIT_BLOCKS = 16 * MULTIPROCESSORS
"""It bounds the memory for their sums."""
_MOST_REGISTERS = 240
_HALF_OF_THE_REGISTERS = 128
_MOST_EPILOGUE_OPS = 3000
"""An epilogue is unrolled over a thread's sums, and long straight code is slow to compile."""
_SPARE_SHARED_BYTES = 256
"""For aligning each slab."""
_SOFTMAX_OPS, _ROW_OPS = 22, 70
"""For each score, and for each row of a tile of them."""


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

    def tiles(self, tile: ProductTile) -> int:
        return self.batch * ceil_div(self.rows, tile.rows) * ceil_div(self.columns, tile.columns)


class Tiling(NamedTuple):
    tile: ProductTile
    splits: int
    resident_blocks: int = 0
    """If not 0, ptxas must leave the registers for so many blocks on a multiprocessor."""

    def turns(self, depth: int) -> int:
        """The slabs that one block multiplies."""
        return ceil_div(ceil_div(depth, self.tile.depth), self.splits)


AttentionTiles = tuple[ProductTile, ProductTile]
"""For the scores and for the result. They have the same rows, in the same threads."""


def choose(problem: Problem) -> Tiling:
    return min(tilings(problem), key=lambda tiling: cycles(work_of(problem, tiling)))


def choose_attention(scoring: Problem, mixing: Problem) -> AttentionTiles:
    every = attention_tilings(scoring, mixing)
    return min(every, key=lambda tiles: cycles(attention_work(scoring, mixing, tiles)))


# What fits


@cache
def _tiles(dtype: DType) -> list[ProductTile]:
    every: Iterator[ProductTile]
    if dtype in HALVES:
        shapes = product(_MMA_SUMS, _SIDES, _SIDES, (32, 64))
        every = (MmaTile(dtype, *sizes, *sums) for sums, *sizes in shapes)  # type: ignore[call-arg]
    else:
        shapes = product(_FMA_SUMS, _SIDES, _SIDES, (8, 16, 32))
        every = (FmaTile(dtype, *sizes, *sums) for sums, *sizes in shapes)  # type: ignore[call-arg]
    return [tile for tile in every if tile.is_valid and tile.threads in _BLOCK_SIZES]


def _is_short(tile: ProductTile, epilogue: int) -> bool:
    sums = tile.height * tile.width
    return sums <= 4 or sums * epilogue <= _MOST_EPILOGUE_OPS


def _fits(work: Work) -> bool:
    return work.shared_bytes <= MOST_SHARED_BYTES and work.registers <= _MOST_REGISTERS


def tilings(problem: Problem) -> Iterator[Tiling]:
    for tile in _tiles(problem.dtype):
        for splits in _SPLITS if _is_short(tile, problem.epilogue) else ():
            tiling = Tiling(tile, splits)
            turns = tiling.turns(problem.depth)
            if splits > 1 and (turns < 2 or splits * problem.tiles(tile) > _MOST_SPLIT_BLOCKS):
                break
            work = work_of(problem, tiling)
            if (splits - 1) * turns * tile.depth < problem.depth and _fits(work):
                yield tiling
                if -24 < work.registers - _HALF_OF_THE_REGISTERS <= 8 and splits <= 2:
                    yield tiling._replace(resident_blocks=512 // tile.threads)


def attention_tilings(scoring: Problem, mixing: Problem) -> Iterator[AttentionTiles]:
    is_mma = scoring.dtype in HALVES and mixing.dtype in HALVES
    kind = MmaTile if is_mma else FmaTile
    first, second = (
        each.dtype if is_mma else computed_as(each.dtype) for each in (scoring, mixing)
    )
    threads = product((4,), (2, 4)) if is_mma else product((8, 16), (1, 2, 4, 8))
    for (across, height), rows, keys, columns, depth in product(
        threads, _SIDES[:-1], _SIDES[1:-2], _SIDES[1:-1], (16, 32, 64)
    ):
        scorer = kind(first, rows, keys, depth, height, keys // across)
        mixer = kind(second, rows, columns, min(depth, keys), height, columns // across)
        if (
            scorer.is_valid
            and scorer.threads in _BLOCK_SIZES
            and (_is_short(scorer, scoring.epilogue) or (is_mma and scorer.width == 4))
            and (_is_short(mixer, mixing.epilogue) or (is_mma and mixer.width == 4))
            and _fits(attention_work(scoring, mixing, (scorer, mixer)))
        ):
            yield scorer, mixer


# What each does


def _loop_work(
    tile: ProductTile, sides: list[tuple[int, Access]], turns: int, blocks: int, is_long: bool
) -> Work:
    """Of the loop over the depth. `sides` are those of the operands in global memory."""
    sums, words = tile.height * tile.width, ceil_div(tile.sum_dtype.size, 4)
    copies = stores = shared = fetched = 0
    for side, access in sides:
        lanes = copy_lanes(tile, side, access)
        count = ceil_div(side * tile.depth, tile.threads * lanes)
        is_transposed = access.runs_along_depth and isinstance(tile, FmaTile)
        copies, stores = copies + count, stores + count * (lanes if is_transposed else 1)
        shared += min(turns, 2) * tile.slab_size(side, tile.depth, access.runs_along_depth)
        fetched += side * tile.depth * tile.dtype.size
    if isinstance(tile, MmaTile):
        steps, multiplies, mmas = tile.depth // 16, 0, sums // 4
        loads, loaded = (tile.height + tile.width) // 2, 2 * tile.height + tile.width
    else:
        steps, multiplies, mmas = tile.depth, sums * words, 0
        loads = ceil_div(tile.height * words, 4) + ceil_div(tile.width * words, 4)
        loaded = (tile.height + tile.width) * words
    staged = max(fetched // (4 * tile.threads), copies)
    registers = sums * words * (3 if is_long else 1) + staged + (tile.height + tile.width) * words
    return Work(
        blocks=blocks,
        threads=tile.threads,
        registers=registers + 28,
        shared_bytes=shared * tile.dtype.size + _SPARE_SHARED_BYTES,
        fetched_bytes=blocks * turns * fetched,
        turns=turns,
        multiplies=turns * steps * multiplies,
        mmas=turns * steps * mmas,
        shared_loads=turns * steps * loads,
        shared_words=turns * steps * loaded,
        copies=(turns + (turns > 1)) * copies,
        shared_stores=(turns + (turns > 1)) * stores,
        others=turns * sums * 8 * is_long,
        is_split=False,
        gathered_words=0,
    )


def work_of(problem: Problem, tiling: Tiling) -> Work:
    tile, splits, resident = tiling
    sides = [(tile.rows, problem.left), (tile.columns, problem.right)]
    is_long = is_long_sum(tile.dtype, problem.depth, splits)
    turns, sums = tiling.turns(problem.depth), tile.height * tile.width
    work = _loop_work(tile, sides, turns, problem.tiles(tile) * splits, is_long)
    return work._replace(
        registers=min(work.registers, _HALF_OF_THE_REGISTERS) if resident else work.registers,
        fetched_bytes=work.fetched_bytes
        + (splits > 1) * work.blocks * 8 * tile.rows * tile.columns,
        others=work.others + sums * problem.epilogue // splits + sums * (splits > 1),
        is_split=splits > 1,
        gathered_words=(splits > 1) * splits * sums,
    )


def attention_work(scoring: Problem, mixing: Problem, tiles: AttentionTiles) -> Work:
    scorer, mixer = tiles
    blocks, key_tiles = mixing.tiles(mixer), ceil_div(scoring.columns, scorer.columns)
    sides = [(scorer.rows, scoring.left), (scorer.columns, scoring.right)]
    turns, is_long = ceil_div(scoring.depth, scorer.depth), is_long_sum(scorer.dtype, scoring.depth)
    scores = _loop_work(scorer, sides, turns, blocks, is_long)
    turns, is_long = scorer.columns // mixer.depth, is_long_sum(mixer.dtype, mixing.depth)
    mixed = _loop_work(mixer, [(mixer.columns, mixing.right)], turns, blocks, is_long)
    both = Work._make(key_tiles * (a + b) for a, b in zip(scores, mixed, strict=True))
    count, sums = scorer.height * scorer.width, mixer.height * mixer.width
    softmax = count * (_SOFTMAX_OPS + scoring.epilogue) + scorer.height * _ROW_OPS + sums
    shares = mixer.slab_size(mixer.rows, scorer.columns, True) * mixer.dtype.size
    return both._replace(
        blocks=blocks,
        threads=scorer.threads,
        registers=scores.registers + mixed.registers - 28,
        shared_bytes=scores.shared_bytes + mixed.shared_bytes + shares - _SPARE_SHARED_BYTES,
        turns=both.turns + 2 * key_tiles,
        shared_stores=both.shared_stores + key_tiles * count,
        others=both.others + key_tiles * softmax + sums * mixing.epilogue,
    )
