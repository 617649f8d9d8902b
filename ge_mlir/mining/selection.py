"""Choosing, among all the repeats, a few that tile the models.

The aim is the fewest ops left to look at: those of each pattern, once, and those in no pattern.
That is NP-hard. So each use of a run is charged its share of the run's ops, the cheapest tiling at
those prices is found exactly, and the prices are set anew from how often it used each run.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from heapq import nlargest
from math import fsum, inf, sqrt
from typing import TypeAlias

from ge_mlir.mining.repeats import Corpus, Repeats

Tiling: TypeAlias = dict[int, int]
"""The number of each chosen run, by the place where it ends."""

_MAX_CUT_COST = 0.75
_CUT_COST_SCALE = 12
_NUDGE = 1e-6
"""Makes a free cut better than none, so that blocks which always go together stay two patterns."""
_MAX_RESTARTS = 16
_RESTART_BUDGET = 100_000
"""The occurrences of repeats that all restarts together may go over."""
_ROUNDS = 5
_FADING = 0.4
"""A run that a round leaves unused is priced as if it had this share of its former uses."""


def choose_runs(corpus: Corpus, repeats: Repeats) -> Tiling:
    """Choose runs that do not overlap, each at least twice, to tile the corpus cheaply."""
    unit = _cut_cost(len(corpus.tokens))
    cut_costs = [inf if weight is None else weight * unit - _NUDGE for weight in corpus.cut_weights]
    lengths, counts = repeats.lengths, repeats.counts

    def cost(tiling: Tiling) -> float:
        edges = {place for end, run in tiling.items() for place in (end - lengths[run], end)}
        saved = sum(lengths[run] * (uses - 1) for run, uses in Counter(tiling.values()).items())
        return fsum(cut_costs[place] for place in edges) - saved

    # The prices converge near where they start. A small corpus can afford several starts, each of
    # which makes one of the most promising runs all but free.
    starts = [counts]
    restarts = min(_MAX_RESTARTS, _RESTART_BUDGET // (sum(counts) or 1))
    for run in nlargest(restarts, range(len(counts)), key=lambda run: lengths[run] * counts[run]):
        starts.append([*counts[:run], len(cut_costs), *counts[run + 1 :]])
    return min((_converge(corpus, repeats, cut_costs, start) for start in starts), key=cost)


def _converge(
    corpus: Corpus, repeats: Repeats, cut_costs: Sequence[float], expected: Sequence[float]
) -> Tiling:
    for _ in range(_ROUNDS):
        uses = Counter(_cheapest_tiling(corpus, repeats, cut_costs, expected).values())
        expected = [uses.get(run) or count * _FADING for run, count in enumerate(expected)]
    final_uses = [uses.get(run, 0) for run in range(len(expected))]
    tiling = _cheapest_tiling(corpus, repeats, cut_costs, final_uses)
    uses = Counter(tiling.values())
    tiling = {end: run for end, run in tiling.items() if uses[run] > 1}
    _fill_gaps(tiling, repeats)
    return tiling


def _cut_cost(places: int) -> float:
    """What a cut costs for each unit of its weight, in ops. If it were free, crumbs would win.

    Cuts grow with the corpus and patterns hardly do, so at a fixed cost a large corpus would have
    every pair of neighbouring blocks for a pattern.
    """
    return min(_MAX_CUT_COST, _CUT_COST_SCALE / sqrt(places or 1))


def _cheapest_tiling(
    corpus: Corpus, repeats: Repeats, cut_costs: Sequence[float], uses: Sequence[float]
) -> Tiling:
    """Find the cheapest tiling, as a shortest path through each model. A lone op costs 1."""
    lengths = repeats.lengths
    prices = [length / n if n > 1 else inf for length, n in zip(lengths, uses, strict=True)]
    backs, ending_at = [-length for length in lengths], repeats.ending_at
    tiling: Tiling = {}
    for first, last in corpus.spans:
        costs = [0.0]
        """Of the ops so far, with a cut after them."""
        arrivals: list[tuple[int, int | None]] = [(0, None)]
        gap_cost, gap_start = 0.0, 0
        for place in range(first + 1, last + 1):
            gap_cost += 1
            cheapest, chosen = gap_cost, None
            for run in ending_at[place]:
                if (cost := costs[backs[run]] + prices[run]) < cheapest:
                    cheapest, chosen = cost, run
            arrivals.append((gap_start if chosen is None else len(costs) - lengths[chosen], chosen))
            costs.append(cheapest + cut_costs[place])
            if costs[-1] < gap_cost:
                gap_cost, gap_start = costs[-1], place - first
        end = last - first
        while end:
            start, chosen = arrivals[end]
            if chosen is not None:
                tiling[first + end] = chosen
            end = start
    return tiling


def _fill_gaps(tiling: Tiling, repeats: Repeats) -> None:
    """Add what still repeats among the ops that are in no run, the largest gain first."""
    lengths = repeats.lengths
    is_taken = bytearray(len(repeats.ending_at))

    def take(run: int, end: int) -> None:
        tiling[end] = run
        is_taken[end - lengths[run] : end] = b"\1" * lengths[run]

    def is_free(run: int, end: int) -> bool:
        return is_taken.find(1, end - lengths[run], end) < 0

    for end, run in list(tiling.items()):
        take(run, end)
    chosen = set(tiling.values())
    free_ends: dict[int, list[int]] = {}
    for end, runs in enumerate(repeats.ending_at):
        for run in () if is_taken[end - 1] else runs:
            if is_free(run, end):
                free_ends.setdefault(run, []).append(end)
    for run in sorted(free_ends, key=lambda run: -lengths[run] * len(free_ends[run])):
        apart: list[int] = []
        for end in free_ends[run]:
            if is_free(run, end) and (not apart or end - apart[-1] >= lengths[run]):
                apart.append(end)
        for end in apart if len(apart) > 1 or run in chosen else ():
            take(run, end)
