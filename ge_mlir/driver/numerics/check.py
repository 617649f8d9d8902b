"""Checking, after each pass, that the graph still computes what it did at the start."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ge_mlir.analysis.shapes import Specs
from ge_mlir.analysis.tracing import Unknown
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.signature import entry_function, is_public, output_names, returned
from ge_mlir.driver.numerics.changes import Change, Snapshot
from ge_mlir.driver.numerics.comparison import Comparison, describe
from ge_mlir.driver.numerics.trials import Trial, choose_trials, is_all_nan
from ge_mlir.driver.pictures.report.content import Finding
from ge_mlir.driver.pipeline.runner import Instrument, PassRun
from ge_mlir.support import reporting
from ge_mlir.support.errors import Diagnostic, GeError, Location, counted
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.inputs import Inputs


@dataclass
class NumericsReport:
    """The result of a check of numerics. A mismatch is never in it: that raises a `GeError`."""

    passes: list[str] = field(default_factory=list)
    """The passes that changed the graph, once for each time."""
    checked: list[str] = field(default_factory=list)
    """The outputs that agreed after every one of them."""
    unchecked: dict[str, str] = field(default_factory=dict)
    """What could not be compared, and why."""
    largest_error: float = 0.0
    """As a share of an output's largest magnitude."""
    skipped: list[str] = field(default_factory=list)
    """The passes that are meant to change results. Later ones are compared with theirs."""
    unverified: list[str] = field(default_factory=list)
    """The passes that changed something, none of which could be checked."""
    made_up: int = 0
    """How many ops have no reference, and so were given made-up results on both sides."""

    def __str__(self) -> str:
        parts = [f"'{name}' is not checked, as it changes results" for name in self.skipped]
        parts += [] if self.passes or parts else ["no pass changed the graph"]
        if self.passes and self.checked:
            parts.append(
                f"{counted(len(self.checked), 'output')} kept through "
                f"{counted(len(self.passes), 'change')}, largest error {self.largest_error:.2g}"
            )
        if self.passes and self.made_up:
            parts.append(f"results made up for {counted(self.made_up, 'op')} with no reference")
        if self.unchecked:
            parts.append(f"unchecked: {', '.join(self.unchecked)}")
        return f"verify-numerics: {'; '.join(parts) or 'the graph has no outputs'}"


@dataclass
class _Subject:
    """A function as it was at the start."""

    outputs: list[str]
    """As messages name them."""
    trials: list[Trial]
    expected: list[list[Array | Unknown]]
    """The outputs of each trial."""


class VerifyNumerics(Instrument):
    """Evaluates each function after every pass that changed the module.

    `inputs` are for the entry function; any that they leave out are made up. With
    `needs_evidence`, it is an error if nothing that a pass changed can be checked.
    `on_finding` is told the result for each pass that changed the module, and any error.
    """

    def __init__(
        self,
        module: ModuleOp,
        inputs: Inputs = (),
        *,
        needs_evidence: bool = False,
        on_finding: Callable[[Finding, Diagnostic | None], None] | None = None,
    ) -> None:
        self.report = NumericsReport()
        self._needs_evidence = needs_evidence
        self._tell = on_finding or (lambda finding, error: None)
        self._pass_error = 0.0
        self._state, self._last = _state_of(module), Snapshot(module)
        self._subjects: dict[str, _Subject] = {}
        entry = entry_function(self._last.module) if len(inputs) else None
        for name, function in self._last.functions.items():
            if _is_graph(function) or function is entry:
                trials = choose_trials(function, inputs if function is entry else ())
                suffix = f" of @{name}" if len(self._last.functions) > 1 else ""
                outputs = [f"output '{output}'{suffix}" for output in output_names(function)]
                expected = [list(trial.last.outputs) for trial in trials]
                self._subjects[name] = _Subject(outputs, trials, expected)
                self.report.checked += outputs
                self.report.made_up += len(trials[0].last.made_up)
        if not self._subjects:
            self._give_up("the module", Unknown("it has no function to run", location_of(module)))
        for name, subject in self._subjects.items():
            self._note_gaps(self._last.functions[name], subject)

    @contextmanager
    def around(self, run: PassRun) -> Iterator[None]:
        yield
        if getattr(run.pass_, "leaves_ge", False):
            self.report.skipped.append(run.pass_.name)
            self._subjects.clear()
            self._tell(Finding("unchecked", "its result is in other dialects"), None)
        elif run.changed and (state := _state_of(run.module)) != self._state:
            before, self._state, self._last = self._last, state, Snapshot(run.module)
            if getattr(run.pass_, "is_lossy", False):
                self.report.skipped.append(run.pass_.name)
                self._start_again(before)
                self._tell(Finding("unchecked", "it is meant to change results"), None)
            else:
                self._check_and_tell(before, run.pass_.name)

    def _check_and_tell(self, before: Snapshot, pass_name: str) -> None:
        self._pass_error, unverified = 0.0, len(self.report.unverified)
        blind = Finding("unchecked", "nothing that it changed could be checked")
        try:
            self._check(before, pass_name)
        except GeError as error:
            differs = Finding("differs", "the results are not those of the input")
            is_blind = len(self.report.unverified) > unverified
            self._tell(blind if is_blind else differs, error.diagnostic)
            raise
        except reporting.StrictFailure as warning:
            self._tell(Finding("unchecked", "a warning stopped the check"), warning.diagnostic)
            raise
        is_blind = len(self.report.unverified) > unverified or not self._subjects
        self._tell(blind if is_blind else self._agreement(), None)

    def _agreement(self) -> Finding:
        gaps = [f"{what} is unchecked: {why}" for what, why in self.report.unchecked.items()]
        if self.report.made_up:
            gaps.append(
                f"results made up for {counted(self.report.made_up, 'op')} with no reference"
            )
        kept = f"{counted(len(self.report.checked), 'output')} kept"
        text = "; ".join([f"{kept}, largest error {self._pass_error:.2g}", *gaps])
        return Finding("partly checked" if gaps else "agrees", text)

    def _start_again(self, before: Snapshot) -> None:
        for name, function in self._last.functions.items():
            if subject := self._subjects.get(name):
                takes_others = (
                    function.function_type.inputs != before.functions[name].function_type.inputs
                )
                again = (Trial.of(function, t.inputs).measured(function) for t in subject.trials)
                subject.trials = choose_trials(function) if takes_others else list(again)
                subject.expected = [list(trial.last.outputs) for trial in subject.trials]

    def _check(self, before: Snapshot, pass_name: str) -> None:
        """Raise a `GeError` that blames the pass, unless the module computes what it did."""
        self.report.passes.append(pass_name)
        evidence, place = [], location_of(self._last.module)
        for name, subject in list(self._subjects.items()):
            if name not in self._last.functions:
                for output in self._subjects.pop(name).outputs:
                    self._give_up(output, Unknown(f"'{pass_name}' left no function @{name}", place))
                evidence.append(False)
                continue
            change = Change(before, self._last, name)
            try:
                is_checked = self._check_function(change, subject)
            except GeError as error:
                message = f"the pass '{pass_name}' changed the result: {error.message}"
                raise GeError(message, error.location) from None
            self._note_gaps(change.new, subject)
            if change.edited:
                evidence.append(is_checked)
                place = location_of(change.edited[0])
        if evidence and not any(evidence):
            self.report.unverified.append(pass_name)
            message = f"nothing that the pass '{pass_name}' changed could be checked"
            if self._needs_evidence:
                raise GeError(message, place)
            reporting.warn(message, place)

    def _check_function(self, change: Change, subject: _Subject) -> bool:
        """Returns whether any of the edits had a part in a value that was compared."""
        if (count := len(returned(change.new))) != len(subject.outputs):
            message = f"expected {counted(len(subject.outputs), 'output')}, found {count}"
            raise GeError(message, location_of(change.new))
        is_checked = False
        for trial, expected in zip(subject.trials, subject.expected, strict=True):
            comparison = Comparison(change, trial)
            comparison.check(subject.outputs, expected)
            for index, doubt in comparison.doubts.items():
                self._give_up(subject.outputs[index], doubt)
                expected[index] = comparison.after.outputs[index]  # for the passes that follow
            self.report.largest_error = max(self.report.largest_error, comparison.error)
            self._pass_error = max(self._pass_error, comparison.error)
            is_checked = is_checked or comparison.checks(change.edited)
            trial.last = comparison.after
        return is_checked

    def _note_gaps(self, function: FuncOp, subject: _Subject) -> None:
        for index, output in enumerate(subject.outputs):
            first, last = subject.expected[0][index], subject.trials[0].last.outputs[index]
            if unknown := next((x for x in (first, last) if isinstance(x, Unknown)), None):
                self._give_up(output, unknown)
            elif not isinstance(first, Unknown) and is_all_nan(first):
                self._give_up(output, Unknown("it is all NaN on these inputs", Location()))
        taken = dict.fromkeys(branch for trial in subject.trials for branch in trial.last.branches)
        specs = Specs()
        for op, condition in taken:
            is_fixed = ge.constant_of(op.operands[0]) or specs[op.operands[0]].ints is not None
            if (op, not condition) not in taken and not is_fixed and op.results:
                what = f"the {'else' if condition else 'then'} branch of {describe(op.results[0])}"
                self._give_up(what, Unknown("these inputs never take it", location_of(op)))

    def _give_up(self, what: str, why: Unknown) -> None:
        if what not in self.report.unchecked:
            hint = "; give inputs with --input" if why.is_failure else ""
            self.report.unchecked[what] = why.reason
            self.report.checked = [output for output in self.report.checked if output != what]
            reporting.warn(f"{what} is unchecked: {why.reason}{hint}", why.location)


def _is_graph(function: FuncOp) -> bool:
    is_alone = function.prev_op is None and function.next_op is None
    return is_alone or is_public(function)


def _state_of(module: ModuleOp) -> list[Hashable]:
    """A snapshot that tells whether a pass changed the module, which a `ModulePass` cannot say."""
    return [
        (op, *op.operands, *op.result_types, *op.properties.items(), *op.attributes.items())
        for op in module.walk()
    ]
