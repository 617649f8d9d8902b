"""From the many graphs on which a pass went wrong to its few distinct faults."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.testing.explaining import Condition, conditions, plainer
from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.maker import Unfit
from ge_mlir.testing.graphs.shrink import shrink
from ge_mlir.testing.hints import Hints
from ge_mlir.testing.report import Fault
from ge_mlir.testing.search import Search
from ge_mlir.testing.traits import Plainness, Traits, op_counts, traits_of
from ge_mlir.testing.verdicts import Kind, Verdict, verdict_of

_NEIGHBOURS = 100
_MOST_FAULTS = 6
_MOST_EXPLAINED = 12
_MOST_REPEATS = 2
"""How often a kind of fault may turn out to be one that is known, before it is left."""


class _Explained(NamedTuple):
    case: Case
    verdict: Verdict
    conditions: list[Condition]

    @property
    def gist(self) -> Hashable:
        """What stays the same when a fault moves along the inputs of a variadic port."""
        texts = (re.sub(r"(?<=\bx)\d+", "", str(each)) for each in self.conditions)
        ops = (op for op in self.case.ops if isinstance(op, ge.GeOp))
        is_variadic = any(port.arity is Arity.MANY for op in ops for port in op.operand_ports())
        return (self.verdict.signature, *texts) if is_variadic else object()

    def accounts_for(self, verdict: Verdict, traits: Traits) -> bool:
        if not self.conditions:
            return verdict.signature == self.verdict.signature
        return all(condition.holds(traits) for condition in self.conditions)


def faults_of(search: Search, progress: Callable[[int, int], None]) -> list[Fault]:
    """Each on a small graph. Changed results come first, since nothing else would report those."""
    found: list[_Explained] = []
    repeats: Counter[Hashable] = Counter()
    for attempt, (case, verdict) in enumerate(_unexplained(search, found, repeats)):
        is_enough = len(found) == _MOST_FAULTS or attempt == _MOST_EXPLAINED
        if is_enough or (found and not search.has_time()):
            break
        progress(attempt, _MOST_EXPLAINED)
        new = _explained(search, case, verdict)
        is_vague = all(each.plainness >= Plainness.SHAPE for each in new.conditions)
        is_known = any(
            each.accounts_for(new.verdict, traits_of(new.case))
            or each.gist == new.gist
            or (is_vague and each.verdict.kind is new.verdict.kind is not Kind.INVALID)
            for each in found
        )
        repeats[verdict.signature] += is_known
        found += [new] * (not is_known)
    progress(_MOST_EXPLAINED, _MOST_EXPLAINED)
    found += [_Explained(*row, []) for row in search.whole_faults]
    found.sort(key=lambda each: list(Kind).index(each.verdict.kind))
    return [_fault(search.subject.name, *each) for each in found]


def _fault(name: str, case: Case, verdict: Verdict, needs: list[Condition]) -> Fault:
    inputs = list(case.inputs if verdict.inputs is None else verdict.inputs)
    detail, place = verdict.detail.removeprefix(f"{name}: "), replace(verdict.place, node="")
    return Fault(verdict.kind.value, detail, [*map(str, needs)], place, case.module, inputs)


def _unexplained(
    search: Search, found: list[_Explained], repeats: Counter[Hashable]
) -> Iterator[tuple[Case, Verdict]]:
    """Of each kind in turn, the plainest graph that no fault which is `found` accounts for."""
    queues = defaultdict(list)
    for row in sorted(search.faulty, key=lambda row: (list(Kind).index(row[1].kind), len(row[2]))):
        queues[row[1].signature].append(row)
    while any(queues.values()):
        for signature, rows in queues.items():
            for _ in range(4 if signature[0] is Kind.CHANGED_RESULT else 1):
                is_open = repeats[signature] < _MOST_REPEATS
                rows[:] = [
                    r for r in rows if is_open and not any(f.accounts_for(*r[1:]) for f in found)
                ]
                if rows:
                    yield rows.pop(0)[:2]


def _explained(search: Search, case: Case, verdict: Verdict) -> _Explained:
    subject = search.subject

    def judged(other: Case, *, is_hasty: bool = True) -> Verdict:
        outcome = subject.run(other.module)
        return verdict_of(other, outcome, is_thorough=True, is_hasty=is_hasty)

    def fails(smaller: Case) -> bool:
        is_allowed = search.has_time(1.1) and search.suits(smaller, case)
        return is_allowed and judged(smaller).signature == verdict.signature

    small = shrink(case, fails, partial(plainer, subject.taste))
    if (last := judged(small, is_hasty=False)).kind.is_fault:
        case, verdict = small, last
    near: dict[bool, list[Traits]] = {True: [], False: []}
    parents = [case]  # going on from faulty neighbours sheds what the first has only by chance
    for turn in range(4 * _NEIGHBOURS):
        if sum(map(len, near.values())) == _NEIGHBOURS or not search.has_time(1.15):
            break
        with suppress(Unfit):
            parent = parents[-1] if turn % 2 else case
            seen = judged(other := search.mutant(parent, Hints(), 1, has_pattern=True))
            if seen.kind is Kind.RIGHT or seen.signature == verdict.signature:
                near[seen.kind.is_fault].append(traits_of(other))
                parents += [other] * (seen.kind.is_fault and len(other.steps) == len(case.steps))
    traits = traits_of(case)
    ops = op_counts(traits)

    def alike(graphs: list[Traits]) -> list[Traits]:
        """Those in which the same names stand for the same ops."""
        return [each for each in graphs if op_counts(each).items() >= ops.items()]

    far = [each for _, other, each in search.faulty if other.signature == verdict.signature]
    right = alike(near[False] + search.right)
    return _Explained(case, verdict, conditions(traits, right, alike(near[True]), alike(far)))
