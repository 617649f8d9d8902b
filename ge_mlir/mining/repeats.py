"""Every run of ops that occurs twice and could be a segment. No hash stands in for equality."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import itemgetter, sub

from ge_mlir.mining import wiring
from ge_mlir.mining.trace import OpTrace
from ge_mlir.mining.wiring import Link


class Corpus:
    """The ops of all models as one sequence of tokens, with a unique separator after each."""

    def __init__(self, traces: Sequence[OpTrace], window: int) -> None:
        self.window = min(window, 1 + max((len(trace.steps) for trace in traces), default=0))
        self.spans: list[tuple[int, int]] = []
        """The first and the last place of each model."""
        self.tokens: list[Sequence[int]] = []
        """For each op, by the number of ops before it in a run: a number for how it looks there."""
        self.cut_weights: list[int | None] = []
        self.live: list[tuple[Link, ...]] = []
        self._numbers: dict[Hashable, int] = {}
        self._looks: dict[Hashable, Sequence[int]] = {}
        for trace in traces:
            self.spans.append((len(self.tokens), len(self.tokens) + len(trace.steps)))
            (self._add_graph if trace.has_edges else self._add_names)(trace)
            self.tokens.append([-len(self.spans)] * self.window)

    def _add_names(self, trace: OpTrace) -> None:
        looks, places = self._looks, len(trace.steps) + 1
        for name in dict.fromkeys(step.name for step in trace.steps):
            if name not in looks:
                looks[name] = [self._number(name)] * self.window
        self.tokens += [looks[step.name] for step in trace.steps]
        self.cut_weights += [1] * places
        self.live += [()] * places

    def _add_graph(self, trace: OpTrace) -> None:
        links = wiring.operand_links(trace)
        for step, operands in zip(trace.steps, links, strict=True):
            kind = step.name, step.detail, len(step.results)
            self.tokens.append(self._looks_of(kind, operands))
        self.cut_weights += wiring.cut_weights(trace, links, self.window)
        self.live += wiring.live_results(trace, self.window)

    def _looks_of(self, kind: Hashable, links: tuple[Link, ...]) -> Sequence[int]:
        if (known := self._looks.get((kind, links))) is not None:
            return known
        reaches = {0, *(distance for distance, _ in links)}
        looks: list[int] = []
        for before in range(self.window):
            if before in reaches:
                seen = tuple(link if link[0] <= before else wiring.OUTSIDE for link in links)
                number = self._number((kind, seen))
            looks.append(number)
        self._looks[kind, links] = looks
        return looks

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))


@dataclass
class Repeats:
    """The runs that repeat, by number. Those with equal ops, wiring and outputs share one."""

    ending_at: list[list[int]]
    """For each place, the runs that end there, the shortest first."""
    lengths: list[int] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    """How often each occurs, overlaps included."""


def find_repeats(corpus: Corpus, min_ops: int) -> Repeats:
    """Find the repeated runs, by growing one from each place while it still occurs twice."""
    tokens, live = corpus.tokens, corpus.live
    can_cut = [weight is not None for weight in corpus.cut_weights]
    repeats = Repeats([[] for _ in tokens])
    # Equal runs of one length share a number. `map` and `compress` keep these loops out of Python.
    starts = list(compress(count(), can_cut))
    runs = [0] * len(starts)
    for before in range(corpus.window):
        numbers: dict[tuple[int, int], int] = {}
        following = map(itemgetter(before), map(tokens[before:].__getitem__, starts))
        grown = list(map(numbers.setdefault, zip(runs, following, strict=True), count()))
        repeated = {run for run, times in Counter(grown).items() if times > 1}
        is_kept = list(map(repeated.__contains__, grown))
        starts, runs = list(compress(starts, is_kept)), list(compress(grown, is_kept))
        if (length := before + 1) >= min_ops:
            ends: dict[Hashable, list[int]] = defaultdict(list)
            for start, run in zip(starts, runs, strict=True):
                if can_cut[end := start + length]:
                    key = (run, *[x for x in live[end] if x[0] <= length]) if live[end] else run
                    ends[key].append(end)
            for places in ends.values():
                if _is_candidate(repeats, length, places, min_ops):
                    _add(repeats, length, places)
    return repeats


def _is_candidate(repeats: Repeats, length: int, ends: Sequence[int], min_ops: int) -> bool:
    """Whether a run occurs twice without overlap, and is not a shorter run repeated."""
    if ends[-1] - ends[0] < length:
        return False
    period = min(map(sub, ends[1:], ends))
    return not (min_ops <= period < length or _is_multiple(repeats, length, ends[0]))


def _is_multiple(repeats: Repeats, length: int, end: int) -> bool:
    return any(
        all(run in repeats.ending_at[place] for place in range(end - step, end - length, -step))
        for run in repeats.ending_at[end]
        if length % (step := repeats.lengths[run]) == 0
    )


def _add(repeats: Repeats, length: int, ends: Sequence[int]) -> None:
    number = len(repeats.lengths)
    repeats.lengths.append(length)
    repeats.counts.append(len(ends))
    for end in ends:
        repeats.ending_at[end].append(number)
