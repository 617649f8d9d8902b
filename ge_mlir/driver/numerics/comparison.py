"""Comparing a function's run after a pass with the one before, on one set of inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from ge_mlir.analysis.constants import readable_constant
from ge_mlir.analysis.quantized import explained_by_ties
from ge_mlir.analysis.rounding import Judge, is_float, suspects
from ge_mlir.analysis.tracing import RunRecord, Sample, Unknown, obstacle
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.signature import returned
from ge_mlir.driver.numerics.changes import Change, ancestors, descendants
from ge_mlir.driver.numerics.indices import indexed_axis, lookups
from ge_mlir.driver.numerics.probing import TINY, Probe, Suspicion
from ge_mlir.driver.numerics.trials import Trial, is_all_nan
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.compare import Difference, compare

_SENTINEL = 1e4
_MOST_PROBES = 16
_FEW_SUSPECTS = 0.005
"""The share of a large model's output that cancellation may well spoil."""
_BLIND_TO_ELEMENTS = (ge.Shape, ge.Size, ge.FillLike)
_FAITHFUL = (ge.Add, ge.Sub, ge.BiasAdd, ge.ConcatLike, ge.Pack)
"""Every change of one operand changes the result, however small a part of it that is."""


class Comparison:
    """Runs the new function of a change. Its checks raise a `GeError` for a difference."""

    def __init__(self, change: Change, trial: Trial) -> None:
        self._change, self._trial = change, trial
        self._before, self.after = trial.last, trial.run(change.new)
        self._lost = _tainted(change.old, self._before, self.after)
        self._gained = _tainted(change.new, self.after, self._before)
        self._gap = cache(self._find_gap)
        self.doubts: dict[int, Unknown] = {}
        """By output, why it cannot be compared across this change."""
        self.error = 0.0

    def check(self, names: Sequence[str], expected: Sequence[Array | Unknown]) -> None:
        """`expected` has the outputs as they were before all the passes."""
        self._check_handovers()
        old, new = self._change.old, self._change.new
        judge = Judge(partial(self._trial.outputs, old), partial(self._trial.outputs, new))
        for index, pair in enumerate(zip(returned(old), returned(new), strict=True)):
            if doubt := self._gained.get(pair[1]) or self._lost.get(pair[0]):
                self.doubts[index] = doubt
            elif not isinstance(wanted := expected[index], Unknown):
                self._check_output(index, names[index], wanted, judge)
        if not self._trial.slack:  # a code that tips over would pass for a fault
            self._check_tables()
            self._check_hidden_differences()

    def _check_output(self, index: int, name: str, expected: Array, judge: Judge) -> None:
        value, found = returned(self._change.new)[index], self.after.outputs[index]
        if isinstance(found, Unknown):
            if found.is_failure:
                raise GeError(f"{name} fails: {found.reason}", found.location)
            return
        difference = _compare(found, expected)
        if doubt := explained_by_ties(difference, self._trial.slack, index):
            self.doubts[index] = Unknown(doubt, location_of(self._change.new))
            return
        gap, last = difference.mismatch, self._before.outputs[index]
        if not (gap or self._trial.slack or isinstance(last, Unknown)) and is_float(found):
            few = 0 if self._trial.is_cheap else _FEW_SUSPECTS * found.size
            if suspects(found, last, TINY).sum() > few:
                gap = judge.difference(index, found, last, TINY)
        if gap:
            raise self._blame(value, f"{name}: {gap}")
        self.error = max(self.error, difference.error)

    def _check_handovers(self) -> None:
        """All that can be known of an op with no reference is what it is given."""
        for op, twin in self._change.kept.items():
            if op in self.after.made_up and obstacle(op):
                for value, old in zip(op.operands, twin.operands, strict=True):
                    if gap := self._gap(value, old):
                        type = getattr(op, "full_type", op.name)
                        what = f"{describe(value)}, an operand of the unevaluated '{type}'"
                        raise self._blame(value, f"{what}: {gap}")

    def _check_tables(self) -> None:
        """No inputs could visit every row of a table, so one that a pass has swapped is read."""
        for lengths in lookups(self._change.new).values():
            for op in lengths.keys() & self._change.kept.keys():
                tables = [readable_constant(x.operands[0]) for x in (op, self._change.kept[op])]
                new, old = tables
                if not (new and old and isinstance(op, ge.GatherLike) and self._agrees(op.y)):
                    continue
                if new.spec == old.spec and new.value != old.value:
                    rows = range(min(lengths.values()))
                    found, expected = (x.array().take(rows, indexed_axis(op)) for x in (new, old))
                    if gap := compare(found, expected).mismatch:
                        message = f"the table of {describe(op.y)} differs: {gap}"
                        raise GeError(message, location_of(op))

    def _check_hidden_differences(self) -> None:
        change = self._change
        suspicions = list(islice(self._suspicions(), _MOST_PROBES))
        probes = [(Probe(change, each, self._agrees), each) for each in suspicions]
        held: dict[SSAValue, Array] = {}
        for side, function in enumerate((change.old, change.new) if probes else ()):
            wanted = {x for probe, _ in probes for x in (probe.old, probe.new)[side].operands}
            held |= self._trial.arrays(function, wanted)
        for probe, (op, message, *_) in probes:
            if gap := probe.difference(self._trial, held):
                what = describe(probe.new.result)
                raise GeError(f"{message}; {what} differs: {gap}", location_of(op))

    def _suspicions(self) -> Iterator[Suspicion]:
        change, edited = self._change, set(self._change.edited)
        for op in change.new.body.block.ops:
            y, twin = next(iter(op.results), None), change.kept.get(op)
            if y is None or not self._agrees(y) or isinstance(op, _BLIND_TO_ELEMENTS):
                continue
            if not isinstance(source := change.values[y].owner, Operation) or obstacle(op):
                continue
            if twin is source:
                pairs = [p for p in zip(op.operands, source.operands, strict=True) if self._gap(*p)]
                if len(pairs) == 1:  # of two, each may make up for the other
                    ((new, old),) = pairs
                    what = f"'{op.name}' hides on these inputs that {describe(new)} has changed"
                    results = (old, new) if isinstance(op, _FAITHFUL) else (change.values[y], y)
                    yield Suspicion(op, what, results, ([old], [new]))
            elif op in edited and op.operands and _is_flat(self.after.values[y]):
                what = f"'{op.name}' gives one value throughout on these inputs"
                yield Suspicion(op, what, (change.values[y], y), (source.operands, op.operands))

    def checks(self, ops: Sequence[Operation]) -> bool:
        """Whether any of these ops of the new function ran, and led to a value that agreed."""
        *_, terminator = (block := self._change.new.body.block).ops
        agreed = [y for y in self._change.values if self._is_evidence(y, self._change.values[y])]
        handed = [
            (op, new)
            for op, twin in self._change.kept.items()
            if op is terminator or obstacle(op)
            for new, old in zip(op.operands, twin.operands, strict=True)
            if self._is_evidence(new, old)
        ]
        sources = ancestors([*agreed, *(value for _, value in handed)])
        seen = {op for op, _ in handed} | {value.owner for value in sources}
        return any(
            op in seen if op.parent is block else self.after.carriers[op.parent] & seen
            for op in ops
            if op.parent is not None
        )

    # Pairs of values

    def _samples(self, new: SSAValue, old: SSAValue | None) -> tuple[Sample, Sample] | None:
        if old not in self._before.values or old in self._lost or new in self._gained:
            return None
        found = self.after.values.get(new)
        return None if found is None else (found, self._before.values[old])

    def _find_gap(self, new: SSAValue, old: SSAValue | None) -> str | None:
        samples = self._samples(new, old)
        return _differ(*samples) if samples else None

    def _agrees(self, new: SSAValue) -> bool:
        old = self._change.values.get(new)
        return bool(self._samples(new, old)) and not self._gap(new, old)

    def _is_evidence(self, new: SSAValue, old: SSAValue) -> bool:
        samples = self._samples(new, old)
        return bool(samples and not self._gap(new, old) and not is_all_nan(samples[0].elements))

    def _blame(self, wrong: SSAValue, message: str) -> GeError:
        """An error at the first value that leads to `wrong` and is not what it was."""
        needed, function = ancestors([wrong]) - {wrong}, self._change.new
        for value in (y for op in function.body.block.ops for y in op.results if y in needed):
            if gap := self._gap(value, self._change.values.get(value)):
                wrong, ending = value, f": {gap}"
                break
        else:
            ending = ""
        message += f"; the first value that differs is {describe(wrong)}{ending}"
        return GeError(message, location_of(wrong.op if isinstance(wrong, OpResult) else function))


def _tainted(function: FuncOp, own: RunRecord, other: RunRecord) -> dict[SSAValue, Unknown]:
    """The values that follow from made-up results which only this run has, and why."""
    shared = {key for keys in other.made_up.values() for key in keys}
    tainted: dict[SSAValue, Unknown] = {}
    for op, keys in own.made_up.items():
        why = next((why for key, why in keys.items() if key not in shared), None)
        if why and tainted.keys().isdisjoint(op.results):
            tainted = dict.fromkeys(descendants(function, op.results), why) | tainted
    return tainted


def _is_flat(sample: Sample) -> bool:
    elements = sample.elements
    return is_float(elements) and elements.size > 1 and bool((elements == elements.flat[0]).all())


def _compare(found: Array, expected: Array) -> Difference:
    """Compare two arrays, so that the huge values of a mask do not hide errors in the others."""
    comparison = compare(found, expected)
    if comparison.mismatch or not comparison.error:
        return comparison
    sizes = np.nan_to_num(abs(expected.astype(np.float64)), posinf=0)
    largest = sizes.max()
    is_huge = sizes > largest / 2
    if largest < _SENTINEL or (sizes[~is_huge] > largest / 1000).any():
        return comparison
    one = np.ones((), expected.dtype)
    return compare(np.where(is_huge, one, found), np.where(is_huge, one, expected))


def _differ(found: Sample, expected: Sample) -> str | None:
    if found.shape != expected.shape:
        return f"expected the shape {list(expected.shape)}, found {list(found.shape)}"
    mismatch = _compare(found.elements, expected.elements).mismatch
    is_whole = found.elements.shape == found.shape
    return mismatch if is_whole or not mismatch else mismatch.split("]: ", 1)[-1]


def describe(value: SSAValue) -> str:
    name = f"%{value.name_hint}" if value.name_hint else "the result"
    return f"{name} of '{value.op.name}'" if isinstance(value, OpResult) else name
