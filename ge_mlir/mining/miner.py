"""The miner's entry point: it finds the patterns in traces, and their split points."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ge_mlir.mining.repeats import Corpus, find_repeats
from ge_mlir.mining.selection import choose_runs
from ge_mlir.mining.trace import OpTrace
from ge_mlir.mining.wiring import segment_keys
from ge_mlir.support.collector import rare_collections
from ge_mlir.support.errors import require

WINDOW = 10
MIN_OPS = 2


class Occurrence(NamedTuple):
    """The ops from `start` up to `end` of the model with that index."""

    model: int
    start: int
    end: int


@dataclass(frozen=True)
class MinedPattern:
    ops: tuple[str, ...]
    occurrences: tuple[Occurrence, ...]
    """Two or more, in order. None overlaps another, of this pattern or any other."""

    @property
    def covered_ops(self) -> int:
        return len(self.ops) * len(self.occurrences)

    @property
    def models(self) -> list[int]:
        return list(dict.fromkeys(occurrence.model for occurrence in self.occurrences))


@dataclass(frozen=True)
class Mined:
    patterns: list[MinedPattern]
    """The one that covers most ops first."""
    lengths: list[int]
    split_points: list[list[int]]
    """For each model, the edges of its occurrences, without 0 and its length."""
    traces: Sequence[OpTrace] = field(repr=False, compare=False)

    def segments(self, model: int) -> list[tuple[int, int]]:
        length = self.lengths[model]
        return list(pairwise([0, *self.split_points[model], length])) if length else []

    def distinct_ops(self) -> int:
        """Count the ops in all segments, patterns or not, with equal segments counted once."""
        sizes: dict[Hashable, int] = {}
        for model, trace in enumerate(self.traces):
            segments = self.segments(model)
            lengths = (end - start for start, end in segments)
            sizes.update(zip(segment_keys(trace, segments), lengths, strict=True))
        return sum(sizes.values())


def check_lengths(window: int, min_ops: int) -> None:
    require(min_ops >= 1, "min-ops of 1 or more", min_ops)
    require(window >= min_ops, f"a window of at least min-ops, which is {min_ops}", window)


def mine(traces: Sequence[OpTrace], window: int = WINDOW, min_ops: int = MIN_OPS) -> Mined:
    """Find patterns of `min_ops` to `window` ops in all the models together."""
    check_lengths(window, min_ops)
    with rare_collections():
        corpus = Corpus(traces, window)
        repeats = find_repeats(corpus, min_ops)
        tiling = choose_runs(corpus, repeats)
    firsts = [first for first, _ in corpus.spans]
    lengths = [len(trace.steps) for trace in traces]
    found: dict[int, list[Occurrence]] = {}
    edges: list[set[int]] = [set() for _ in traces]
    for place, run in sorted(tiling.items()):
        model = bisect_right(firsts, place) - 1
        end = place - firsts[model]
        start = end - repeats.lengths[run]
        found.setdefault(run, []).append(Occurrence(model, start, end))
        edges[model].update((start, end))
    patterns = [MinedPattern(_names(traces, places[0]), tuple(places)) for places in found.values()]
    patterns.sort(key=lambda pattern: -pattern.covered_ops)
    points = [sorted(cuts - {0, length}) for cuts, length in zip(edges, lengths, strict=True)]
    return Mined(patterns, lengths, points, traces)


def _names(traces: Sequence[OpTrace], where: Occurrence) -> tuple[str, ...]:
    return tuple(step.name for step in traces[where.model].steps[where.start : where.end])
