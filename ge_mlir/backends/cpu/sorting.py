"""Ranking the elements of a row: ordered keys, a merge sort, and the kernel of `ge.top_indices`."""

from __future__ import annotations

from collections.abc import Callable

from ge_mlir.backends.cpu.loops import exact_spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.frame import KernelFrame
from ge_mlir.backends.emit.indexing import ZERO, Index, lane_index
from ge_mlir.backends.emit.mathlib import at_least, at_most
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, constant, fold, index_value, select
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, larger, smaller

_ANY = 1 << 60
"""A size for indices whose range is no use to the simplifier."""
_LEAST_BATCH = 64


def key_type(dtype: DType) -> DType:
    return DType.U64 if dtype.size == 8 else DType.U32


def ordered(x: Val, *, is_descending: bool) -> Val:
    """An unsigned key that sorts as x does. The two zeros are equal, and NaN is the largest."""
    unsigned = key_type(x.dtype)
    sign = 1 << unsigned.bits - 1
    if x.dtype.is_float:
        bits = abs(x).bits_as(unsigned)
        key = select(x.is_nan(), -1, select(x < 0, sign - bits, bits + sign))
    elif x.is_unsigned:
        key = x.to(unsigned)
    else:
        key = x.to(DType.integer(unsigned.bits, is_unsigned=False)).bits_as(unsigned) ^ sign
    return ~key if is_descending else key


class Ranking:
    """A list in scratch memory of keys, each with the position that it came from."""

    def __init__(self, frame: KernelFrame, dtype: DType, capacity: Dim) -> None:
        self.builder, self._half = frame.builder, capacity + 1  # a merge reads one past its end
        self.keys = frame.scratch(dtype, [2 * self._half]).memory
        self.positions = frame.scratch(DType.I64, [2 * self._half]).memory
        self._count = frame.scratch(DType.I64, [1]).memory

    @property
    def count(self) -> Val:
        return self._count.load(0)

    def cut_to(self, count: Dim) -> None:
        self._count.store(0, constant(self.builder, count, DType.I64))

    def append(self, span: Index, key_at: Callable[[Index], tuple[Val, Val]]) -> None:
        """Add those of the span that count. `key_at` gives a key, and whether it counts."""
        with self.builder.when(key_at(span)[1].across(Val.__or__).ssa):

            def one(lane: Index, carried: list[Val]) -> list[Val]:
                key, counts = key_at(position := span.at_lane(0) + lane)
                self.keys.store(place := carried[0].as_index(_ANY), key)
                self.positions.store(place, index_value(self.builder, position))
                return [carried[0] + counts.to(DType.I64)]

            self._count.store(0, *fold(self.builder, span.lanes, [self.count], one, "lane"))

    def sort(self) -> None:
        """Sort by key, keeping the order of equals. No branch depends on a key."""
        builder, count = self.builder, self.count
        exponent = (at_least(count, 1) * 2 - 1).to(DType.F64).bits_as(DType.I64) >> 52
        passes = exponent - 1023
        for turn in builder.loop(passes.as_index(64), "pass"):
            source, target = (turn % 2) * self._half, ((turn + 1) % 2) * self._half
            shift = index_value(builder, turn) + 1
            for pair in builder.loop((((count - 1) >> shift) + 1).as_index(_ANY), "pair"):
                start = index_value(builder, pair) << shift
                middle, end = (at_most(start + (count.like(n) << shift - 1), count) for n in (1, 2))
                self._merge(source, target, start, middle, end)
        for place in builder.loop((count * (passes & 1)).as_index(_ANY), "back"):
            for memory in (self.keys, self.positions):
                memory.store(place, memory.load(place + self._half))

    def _merge(self, source: Index, target: Index, start: Val, middle: Val, end: Val) -> None:
        def step(place: Index, heads: list[Val]) -> list[Val]:
            left, right = heads
            a, b = (self.keys.load(source + head.as_index(_ANY)) for head in heads)
            is_left = (left < middle) & ((right >= end) | (a <= b))
            taken = source + select(is_left, left, right).as_index(_ANY)
            self.keys.store(target + place, select(is_left, a, b))
            self.positions.store(target + place, self.positions.load(taken))
            return [left + is_left.to(DType.I64), right + (~is_left).to(DType.I64)]

        fold(self.builder, end.as_index(_ANY), [start, middle], step, "place", start.as_index(_ANY))


def lower_top_indices(elements: Elements, op: ge.TopIndices, target: Target) -> None:
    """Scan each row by vectors, and look closer only where an element may beat the kth so far."""
    kernel, shape, dtype = elements.kernel, ge.dims_of(op.x), computed_as(ge.spec_of(op.x).dtype)
    axis, lanes = op.dim % len(shape), target.lanes(dtype)
    count = ge.dims_of(op.y)[axis]
    is_few = isinstance(count, int) and count <= 2 * lanes
    for row in kernel.frame.work([*shape[:axis], *shape[axis + 1 :]]):

        def at(position: Index, row: tuple[Index, ...] = row) -> tuple[Index, ...]:
            return (*row[:axis], position, *row[axis:])

        def key_at(position: Index, at: Callable[..., tuple[Index, ...]] = at) -> Val:
            return ordered(elements.read(op.x, at(position)), is_descending=op.largest)

        choose = _by_insertion if is_few else _by_sorting
        position_at = choose(kernel.frame, key_at, key_type(dtype), shape[axis], count, lanes)
        for place in kernel.builder.loop(count, "rank"):
            elements.finish(op.y, at(place), position_at(place))


def _by_insertion(
    frame: KernelFrame,
    key_at: Callable[[Index], Val],
    dtype: DType,
    size: Dim,
    count: Dim,
    lanes: int,
) -> Callable[[Index], Val]:
    """Keep the best in a sorted vector, whose worse lanes shift to make room for a new one."""
    assert isinstance(count, int)
    builder, width = frame.builder, max(1 << (count - 1).bit_length(), 2)
    memories = [frame.scratch(each, [width]).memory for each in (dtype, DType.I64)]
    (keys, positions), every = memories, lane_index(width)
    for memory in memories:
        memory.store(every, constant(builder, -1, memory.dtype))

    def shifted(vector: Val, first: Val) -> Val:
        return vector.shuffled(first.splat(width), [width, *range(width - 1)])

    for span in exact_spans(builder, size, lanes):

        def insert(lane: Index, best: list[Val], span: Index = span) -> list[Val]:
            new = key_at(position := span.at_lane(0) + lane), index_value(builder, position)
            moves = (best[0] > new[0]) | (best[1] < 0)
            follows = shifted(moves, moves.like(0))
            return [
                select(moves, select(follows, shifted(old, one), one), old)
                for old, one in zip(best, new, strict=True)
            ]

        with builder.when((key_at(span) <= keys.load(count - 1)).across(Val.__or__).ssa):
            best = fold(
                builder, span.lanes, [each.load(every) for each in memories], insert, "lane"
            )
            for memory, vector in zip(memories, best, strict=True):
                memory.store(every, vector)
    return positions.load


def _by_sorting(
    frame: KernelFrame,
    key_at: Callable[[Index], Val],
    dtype: DType,
    size: Dim,
    count: Dim,
    lanes: int,
) -> Callable[[Index], Val]:
    """Gather what may be among the best. When that is twice enough, sort it and drop the rest."""
    builder, room = frame.builder, count + larger(count, _LEAST_BATCH)
    ranking = Ranking(frame, dtype, smaller(room + lanes, size))
    worst = frame.scratch(dtype, [1]).memory
    worst.store(0, constant(builder, -1, dtype))
    ranking.cut_to(0)

    def candidate(position: Index) -> tuple[Val, Val]:
        return (key := key_at(position)), key <= worst.load(ZERO)

    for span in exact_spans(builder, size, lanes):
        ranking.append(span, candidate)
        with builder.when((ranking.count >= room).ssa):
            ranking.sort()
            ranking.cut_to(count)
            worst.store(0, ranking.keys.load(count - 1))
    ranking.sort()
    return ranking.positions.load
