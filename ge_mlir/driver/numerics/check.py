"""Checking, after each pass, that the graph still computes what it did at the start."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from ge_mlir.analysis.quantized import explained_by_ties
from ge_mlir.analysis.shapes import Specs
from ge_mlir.analysis.tracing import RunRecord, Sample, Unknown
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.signature import (
    entry_function,
    functions,
    input_names,
    is_public,
    output_names,
    returned,
)
from ge_mlir.driver.numerics.trials import Trial, choose_trials, is_all_nan
from ge_mlir.driver.pipeline.runner import Instrument, PassRun
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, counted
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.compare import Difference, compare
from ge_mlir.tensors.inputs import Inputs

_SENTINEL = 1e4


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

    def __str__(self) -> str:
        parts = [f"'{name}' is not checked, as it changes results" for name in self.skipped]
        parts += [] if self.passes or parts else ["no pass changed the graph"]
        if self.passes and self.checked:
            parts.append(
                f"{counted(len(self.checked), 'output')} kept through "
                f"{counted(len(self.passes), 'change')}, largest error {self.largest_error:.2g}"
            )
        if self.unchecked:
            parts.append(f"unchecked: {', '.join(self.unchecked)}")
        return f"verify-numerics: {'; '.join(parts) or 'the graph has no outputs'}"


@dataclass
class _Subject:
    """A function as it was at the start."""

    inputs: list[str]
    outputs: list[str]
    """As messages name them."""
    trials: list[Trial]
    expected: list[list[Array | Unknown]]
    """The outputs of each trial."""


class VerifyNumerics(Instrument):
    """Evaluates each function after every pass that changed the module.

    The outputs must agree, and so must the operands of ops that cannot be evaluated. Other
    values serve only to find where a difference begins, since a pass is free to change those.
    `inputs` are for the entry function; any that they leave out are made up.
    """

    def __init__(self, module: ModuleOp, inputs: Inputs = ()) -> None:
        self.report = NumericsReport()
        self._state = _state_of(module)
        self._subjects: dict[str, _Subject] = {}
        entry = entry_function(module) if len(inputs) else None
        candidates = _by_name(module)
        for name, function in candidates.items():
            if _is_graph(function) or function is entry:
                trials = choose_trials(function, inputs if function is entry else ())
                suffix = f" of @{name}" if len(candidates) > 1 else ""
                outputs = [f"output '{output}'{suffix}" for output in output_names(function)]
                expected = [trial.last.outputs for trial in trials]
                self._subjects[name] = _Subject(input_names(function), outputs, trials, expected)
                self.report.checked += outputs
        if not self._subjects:
            self._give_up("the module", Unknown("it has no function to run", location_of(module)))
        for name, subject in self._subjects.items():
            self._note_gaps(candidates[name], subject)

    @contextmanager
    def around(self, run: PassRun) -> Iterator[None]:
        yield
        if run.changed and (state := _state_of(run.module)) != self._state:
            self._state = state
            if getattr(run.pass_, "is_lossy", False):
                self.report.skipped.append(run.pass_.name)
                self._start_again(run.module)
            else:
                self.check(run.module, run.pass_.name)

    def _start_again(self, module: ModuleOp) -> None:
        for name, function in _by_name(module).items():
            if subject := self._subjects.get(name):
                subject.trials = [
                    Trial.of(function, each.inputs).measured(function) for each in subject.trials
                ]
                subject.expected = [trial.last.outputs for trial in subject.trials]

    def check(self, module: ModuleOp, pass_name: str) -> None:
        """Raise a `GeError` that blames the pass, unless the module computes what it did."""
        self.report.passes.append(pass_name)
        current = _by_name(module)
        for name, subject in self._subjects.items():
            if (function := current.get(name)) is None:
                gone = Unknown(f"'{pass_name}' left no function @{name}", location_of(module))
                for output in subject.outputs:
                    self._give_up(output, gone)
                continue
            try:
                self._check_function(function, subject)
            except GeError as error:
                message = f"the pass '{pass_name}' changed the result: {error.message}"
                raise GeError(message, error.location) from None
            self._note_gaps(function, subject)

    def _check_function(self, function: FuncOp, subject: _Subject) -> None:
        if (count := len(returned(function))) != len(subject.outputs):
            message = f"expected {counted(len(subject.outputs), 'output')}, found {count}"
            raise GeError(message, location_of(function))
        # A pass may rename the inputs, or drop those that nothing reads.
        same_inputs = len(function.args) == len(subject.inputs)
        names = subject.inputs if same_inputs else input_names(function)
        for trial, expected in zip(subject.trials, subject.expected, strict=True):
            before, after = trial.last, trial.run(function, names)
            pairs = zip(subject.outputs, returned(function), after.outputs, expected, strict=True)
            for index, (what, value, found, wanted) in enumerate(pairs):
                if isinstance(wanted, Unknown):
                    continue
                if isinstance(found, Unknown):
                    if found.is_failure:
                        raise GeError(f"{what} fails: {found.reason}", found.location)
                    continue
                comparison = _compare(found, wanted)
                if doubt := explained_by_ties(comparison, trial.slack, index):
                    self._give_up(what, Unknown(doubt, location_of(function)))
                    continue
                if comparison.mismatch:
                    raise _blame(function, value, f"{what}: {comparison.mismatch}", before, after)
                self.report.largest_error = max(self.report.largest_error, comparison.error)
            for key, (value, sample) in after.handovers.items():
                if key in before.handovers and (gap := _differ(sample, before.handovers[key][1])):
                    what = f"the operand {_describe(value)} of an op that cannot be evaluated"
                    raise _blame(function, value, f"{what}: {gap}", before, after)
            trial.last = after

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
                what = f"the {'else' if condition else 'then'} branch of {_describe(op.results[0])}"
                self._give_up(what, Unknown("these inputs never take it", location_of(op)))

    def _give_up(self, what: str, why: Unknown) -> None:
        if what not in self.report.unchecked:
            hint = "; give inputs with --input" if why.is_failure else ""
            self.report.unchecked[what] = why.reason
            self.report.checked = [output for output in self.report.checked if output != what]
            reporting.warn(f"{what} is unchecked: {why.reason}{hint}", why.location)


def _by_name(module: ModuleOp) -> dict[str, FuncOp]:
    runnable = (f for f in functions(module) if len(f.body.blocks) == 1 and f.get_return_op())
    return {function.sym_name.data: function for function in runnable}


def _is_graph(function: FuncOp) -> bool:
    is_alone = function.prev_op is None and function.next_op is None
    return is_alone or is_public(function)


def _state_of(module: ModuleOp) -> list[Hashable]:
    """A snapshot that tells whether a pass changed the module, which a `ModulePass` cannot say."""
    return [
        (op, *op.operands, *op.result_types, *op.properties.items(), *op.attributes.items())
        for op in module.walk()
    ]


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


def _blame(
    function: FuncOp, wrong: SSAValue, message: str, before: RunRecord, after: RunRecord
) -> GeError:
    """An error at the first value that leads to `wrong` and is not what it was."""
    needed = {wrong}
    for op in reversed(list(function.body.block.ops)):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
    first = wrong
    for value in (value for op in function.body.block.ops for value in op.results):
        old, new = before.sample_of(value), after.values.get(value)
        if value in needed and value is not wrong and old and new and (gap := _differ(new, old)):
            first = value
            message += f"; the first value that differs is {_describe(value)}: {gap}"
            break
    else:
        message += f"; the first value that differs is {_describe(wrong)}"
    owner = first.owner
    return GeError(message, location_of(owner if isinstance(owner, Operation) else function))


def _describe(value: SSAValue) -> str:
    name = f"%{value.name_hint}" if value.name_hint else "the result"
    return f"{name} of '{value.op.name}'" if isinstance(value, OpResult) else name
