"""The search: graphs that get further into a pass are kept, and varied in their turn."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ge_mlir.cann.passes.context import FusionCount
from ge_mlir.dialects import ge
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import op_classes
from ge_mlir.support.errors import GeError
from ge_mlir.testing.building import Builder, Drawer
from ge_mlir.testing.examples import parts_of, seeded_case
from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.generate import OPS, graph_around
from ge_mlir.testing.graphs.maker import Unfit, fits
from ge_mlir.testing.graphs.motifs import MOTIFS
from ge_mlir.testing.hints import Hints
from ge_mlir.testing.mutations import equalize, mutate, share_value
from ge_mlir.testing.sketch import Node, Result, Sketch
from ge_mlir.testing.subjects import Subject
from ge_mlir.testing.traits import Plainness, Traits, traits_of
from ge_mlir.testing.verdicts import Kind, Verdict, is_plausible, verdict_of
from ge_mlir.transforms.legalize.legality import what_ge_lacks

_DRAWS_PER_GRAPH = 60
_POOL = 150


@dataclass
class _Entry:
    case: Case
    hints: Hints
    depth: int
    """How much of the pass it reaches."""


@dataclass
class _Family:
    """The graphs that descend from one pattern, from one example, or from nothing."""

    draw: Callable[[], Case] | None
    has_pattern: bool = False
    accepted: list[_Entry] = field(default_factory=list)
    declined: list[_Entry] = field(default_factory=list)
    seen: set[Hashable] = field(default_factory=set)
    fewest_ops: int = 1000
    """Of an accepted graph. Only one near that size is kept for its traits, or all would grow."""


class Search:
    def __init__(self, subject: Subject, seed: int, deadline: float | None) -> None:
        """`deadline` is on the clock of `time.monotonic`."""
        self.subject, self._rng, self._deadline = subject, np.random.default_rng(seed), deadline
        self._g = Drawer(self._rng, subject.taste)
        self._start, self.is_cut_short = time.monotonic(), False
        self._families: list[_Family] = []
        self.faulty: list[tuple[Case, Verdict, Traits]] = []
        self.whole_faults: list[tuple[Case, Verdict]] = []
        """Those that only a whole example shows."""
        self.right: list[Traits] = []
        self.kinds: Counter[Kind] = Counter()
        self.matched = 0
        self.by_pattern: dict[int, FusionCount] = defaultdict(FusionCount)
        self.lines: set[tuple[str, int]] = set()
        self.doubts: Counter[str] = Counter()
        """Why rewritten graphs could not be checked."""
        self.tried: Traits = {}
        """The traits of the graphs that were matched or rewritten."""
        self.fired: set[str] = set()
        """Those of the graphs that were rewritten."""

    def has_time(self, share: float = 1) -> bool:
        """Whether less than this share of the time is used."""
        return self._deadline is None or time.monotonic() < self._start + share * (
            self._deadline - self._start
        )

    def explore(
        self, examples: Sequence[ModuleOp], count: int, progress: Callable[[int], None]
    ) -> None:
        for example in examples:
            self._families.append(family := _Family(None))
            for case in parts_of(example, self.subject, self._rng):
                self._try(family, case, is_seed=True)
                if not self.has_time(0.4):
                    break
            if not family.accepted and self.has_time(0.4):
                self._try_whole(example)
        self._families = [f for f in self._families if f.accepted or f.declined]
        self._families += self._own_families()
        failures = 0
        while self.kinds.total() < count and failures < 50 * _DRAWS_PER_GRAPH:
            self.is_cut_short = not self.has_time(0.6 if self.faulty else 1)
            if self.is_cut_short or not self._families:
                break
            waiting = [family for family in self._families if not family.accepted]
            family = self._g.pick(waiting if waiting and self._g.chance(0.3) else self._families)
            try:
                with _drawing():
                    case = self._next_case(family)
                self._try(family, case)
                failures = 0
            except Unfit:
                failures += 1
            progress(self.kinds.total())

    # Drawing

    def _own_families(self) -> list[_Family]:
        subject, classes = self.subject, op_classes()
        nets = [net for _, net in subject.patterns if isinstance(net, Net)]
        families = [_Family(partial(self._from_pattern, net), True) for net in nets]
        families += [
            _Family(partial(self._from_ops, [classes[t]], 1))
            for t in subject.op_types
            if t in classes
        ]
        if subject.counts_matches:
            return families
        named = subject.taste.ops
        families = [_Family(partial(self._from_ops, named, 4))] if named else []
        is_open = not subject.files or not (families or self._families)
        return families + [_Family(partial(self._at_random, subject.taste.hints.ops()))] * is_open

    def _from_pattern(self, net: Net) -> Case:
        sketch, loyalty = Sketch.of_pattern(net), self._g.pick([1, 1, 0.9, 0.7, 0.3])
        for node in sketch.nodes:
            node.loyalty = loyalty
        return self._build(sketch)

    def _from_ops(self, classes: Sequence[Any], most: int) -> Case:
        g, nodes = self._g, list[Node]()
        for _ in range(g.number(1, most)):
            feeds = [Result(node) for node in nodes[::-1][: 1 + g.chance(0.3)] if g.chance(0.9)]
            nodes.append(Node(g.pick(classes), None, feeds=feeds))
        read = {feed.node for node in nodes for feed in node.feeds if isinstance(feed, Result)}
        case = self._build(Sketch(nodes, [Result(node) for node in nodes if node not in read]))
        if len(nodes) > 1 and g.chance(0.3):  # a guard's test of two operands has no half way
            share_value(g, sketch := Sketch.of_case(case))
            return self._build(sketch)
        return case

    def _at_random(self, named: Sequence[Any]) -> Case:
        g = Drawer(self._rng, self.subject.taste)
        if g.chance(0.3):
            return self._checked(g.case(g.pick(MOTIFS)(g), None), None)
        heart = g.pick([cls for cls in named if cls in OPS] * g.chance(0.5) or OPS)
        return self._checked(graph_around(g, heart), None)

    def _build(self, sketch: Sketch, parent: Case | None = None) -> Case:
        return self._checked(Builder(self._rng, self.subject.taste, sketch).build(), parent)

    def _checked(self, case: Case, parent: Case | None) -> Case:
        fits(self.suits(case, parent))
        return case

    def suits(self, case: Case, parent: Case | None) -> bool:
        """Whether it is a graph that a model, and for a pass of GE's also GE, might hold."""
        try:
            steps = case.steps
        except GeError:
            return False
        if self.subject.taste.is_for_ge and _lacks(case) > (_lacks(parent) if parent else 0):
            return False
        is_sized = all(x.size for step in steps for x in step.results[:1]) or parent is not None
        return bool(steps) and is_sized and all(is_plausible(*step) for step in steps)

    def _next_case(self, family: _Family) -> Case:
        g, pools = self._g, [family.accepted, family.declined]
        if family.draw and (not any(pools) or g.chance(0.15 if family.accepted else 0.3)):
            return family.draw()
        if family.accepted and (not family.declined or g.chance(0.75)):
            few = (
                g.pick(family.accepted[-8:] if g.chance(0.3) else family.accepted) for _ in range(2)
            )
            entry = min(few, key=lambda each: len(each.case.steps))
        else:  # of a few or of nearly all, the one that came nearest to being accepted
            count = g.pick([1, 4, 12, *[3 * len(family.declined)] * (1 if family.accepted else 3)])
            entry = max((g.pick(family.declined) for _ in range(count)), key=lambda e: e.depth)
        return self.mutant(entry.case, entry.hints, g.pick([1, 1, 1, 2, 3]), family.has_pattern)

    def mutant(self, case: Case, hints: Hints, edits: int, has_pattern: bool) -> Case:
        taste, parent = self.subject.taste, case
        g = Drawer(
            self._rng, replace(taste, hints=hints) if hints.lists and self._g.chance(0.3) else taste
        )
        for _ in range(edits):
            with _drawing():
                mutate(g, sketch := Sketch.of_case(case), has_pattern=has_pattern)
                try:
                    case = self._build(sketch, parent)
                except Unfit:
                    equalize(g, sketch)
                    case = self._build(sketch, parent)
        return case

    # Trying

    def _try_whole(self, example: ModuleOp) -> None:
        """For a pass that acts on no part of a model, as one on calls does not."""
        outcome = self.subject.run(example, follows=False)
        if outcome.has_changed or outcome.failure:
            verdict = verdict_of(case := seeded_case(example), outcome, is_hasty=True)
            self.kinds[verdict.kind] += 1
            self.matched += 1
            self.whole_faults += [(case, verdict)] * verdict.kind.is_fault

    def _try(self, family: _Family, case: Case, *, is_seed: bool = False) -> None:
        outcome = self.subject.run(case.module)
        verdict = verdict_of(case, outcome, is_thorough=is_seed)
        self.kinds[verdict.kind] += 1
        has_fired = verdict.kind is not Kind.UNCHANGED
        self.matched += bool(outcome.matches or has_fired)
        self.lines |= outcome.coverage.lines
        for index, count in outcome.by_pattern.items():
            self.by_pattern[index].matches += count.matches
            self.by_pattern[index].effects += count.effects
        traits = traits_of(case) if outcome.matches or has_fired else {}
        self.tried |= traits
        self.fired.update(traits if has_fired else ())
        if verdict.kind.is_fault:
            self.faulty.append((case, verdict, traits))
        elif verdict.kind is Kind.RIGHT:
            self.right.append(traits)
        elif verdict.kind is Kind.UNCHECKED:
            self.doubts[verdict.detail] += 1
        if self.subject.counts_matches and not (outcome.matches or has_fired or is_seed):
            return
        signs: set[Hashable] = {(has_fired, sign) for sign in outcome.signs}
        if has_fired and len(case.steps) <= family.fewest_ops + 1:
            signs |= {t for t, plainness in traits.items() if plainness < Plainness.EXACT}
            signs |= {(step.op.name, *(x.ndim for x in step.operands)) for step in case.steps}
            family.fewest_ops = min(family.fewest_ops, len(case.steps))
        pool = family.accepted if has_fired else family.declined
        entry = _Entry(case, outcome.coverage.hints, len(outcome.signs) - len(case.steps) // 3)
        is_large = (
            sum(x.size for step in case.steps for x in (*step.operands, *step.results)) > 200_000
        )
        if is_large and any([family.accepted, family.declined, not is_seed]):
            return
        if is_seed or not signs <= family.seen or not pool:
            family.seen |= signs
            if is_large or not (verdict.kind.is_fault and len(pool) > _POOL // 4):
                pool.append(entry)
        elif not verdict.kind.is_fault and self._g.chance(0.15):  # drift, where nothing guides
            rival = self._g.number(0, len(pool) - 1)
            if not has_fired and entry.depth >= pool[rival].depth:
                pool[rival : rival + (len(pool) > _POOL)] = [entry]


@contextmanager
def _drawing() -> Iterator[None]:
    """A recipe that is handed another graph's tensors and attributes may refuse them in any way."""
    try:
        yield
    except (ArithmeticError, GeError, LookupError, ValueError):
        raise Unfit from None


def _lacks(case: Case) -> int:
    return sum(
        what_ge_lacks(op) is not None for op in case.module.walk() if isinstance(op, ge.GeOp)
    )
