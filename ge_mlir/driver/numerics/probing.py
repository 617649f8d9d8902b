"""Finding out whether a difference that an op hides on these inputs would show on others.

A pass may change an inner value if nothing can see that, as when it drops a shift before a
Softmax. But a dead Relu hides a fault just as well. So the ops around the difference are run
again, from the nearest values that both graphs share, with those made far larger and smaller.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, OpResult, SSAValue

from ge_mlir.analysis.rounding import Judge, is_float
from ge_mlir.analysis.tracing import Distortion, Unknown
from ge_mlir.dialects import ge
from ge_mlir.driver.numerics.changes import Change, ancestors, descendants
from ge_mlir.driver.numerics.trials import Trial
from ge_mlir.support.lazy import Array, np

_SCALES = (1, 8, 100, 1e4, 1e-2, 1e6, 1e-4)


@dataclass(frozen=True)
class _Part:
    """The ops between some values of a function and one of its results."""

    sources: Sequence[SSAValue]
    ops: Sequence[Operation]
    result: SSAValue

    @staticmethod
    def of(function: FuncOp, sources: Sequence[SSAValue], result: SSAValue) -> _Part:
        between = (descendants(function, sources) & ancestors([result]) | {result}) - {*sources}
        ops = [op for op in function.body.block.ops if not between.isdisjoint(op.results)]
        return _Part(sources, ops, result)

    @property
    def operands(self) -> set[SSAValue]:
        read = {x for op in self.ops for x in op.operands}
        made = {y for op in self.ops for y in op.results}
        return (read | {self.result}) - made | {*self.sources}

    def run(
        self,
        trial: Trial,
        held: Mapping[SSAValue, Array],
        scaled: Sequence[Array],
        distortion: Distortion | None,
    ) -> list[Array | Unknown]:
        tracer, arrays = trial.tracer(distortion), dict(held)
        arrays.update(zip(self.sources, scaled, strict=True))
        for op in self.ops:
            results = tracer.step(op, [arrays[x] for x in op.operands])
            arrays.update(zip(op.results, results, strict=True))
        return [arrays[self.result]]


class Suspicion(NamedTuple):
    """A result that agrees but may hide a difference. Each pair has the old graph's part first."""

    op: Operation
    message: str
    results: tuple[SSAValue, SSAValue]
    starts: tuple[Sequence[SSAValue], Sequence[SSAValue]]
    """What differs, or may."""


class Probe:
    """The parts of both graphs that lead to the results of a suspicion."""

    def __init__(
        self, change: Change, suspicion: Suspicion, agrees: Callable[[SSAValue], bool]
    ) -> None:
        """`agrees` says whether a new value is what it was."""
        (old_result, result), starts = suspicion.results, suspicion.starts
        twins = {old: new for new, old in change.values.items() if agrees(new)}
        before = ancestors([old_result])
        shared = {new: old for old, new in twins.items() if old in before}
        found = {shared[x] for x in _nearest(starts[1], shared)} | _nearest(starts[0], twins)
        found &= descendants(change.old, change.old.args)  # constants may have been folded
        later = descendants(change.old, (y for x in found for y in _results_of_readers(x)))
        sources = [x for x in twins if x in found - later and ge.spec_of(x).dtype.is_float]
        self.old = _Part.of(change.old, sources, old_result)
        self.new = _Part.of(change.new, [twins[x] for x in sources], result)

    def difference(self, trial: Trial, held: Mapping[SSAValue, Array]) -> str | None:
        """Describe how the result differs at some scale. `held` has the parts' operands."""
        if not held.keys() >= self.old.operands | self.new.operands:
            return None
        for scale in _SCALES if self.old.sources else _SCALES[:1]:
            with np.errstate(all="ignore"):
                scaled = [_scaled(held[x], scale) for x in self.old.sources]
            if not all(np.isfinite(x.astype(np.float64)).all() for x in scaled):
                continue
            old, new = (partial(part.run, trial, held, scaled) for part in (self.old, self.new))
            (expected,), (found,) = old(None), new(None)
            if isinstance(expected, Unknown) or isinstance(found, Unknown):
                continue
            is_sound = found.shape == expected.shape and not _overflows(expected)
            if is_sound and (gap := Judge(old, new).difference(0, found, expected, TINY)):
                return gap if scale == 1 else f"on values {scale:g} times as large, {gap}"
        return None


TINY = 1e-30
"""Below this, floats may vanish."""


def _overflows(array: Array) -> bool:
    return is_float(array) and not np.isfinite(array.astype(np.float64)).all()


def _scaled(array: Array, scale: float) -> Array:
    return np.asarray(np.asarray(array, np.float64) * scale).astype(array.dtype)


def _results_of_readers(value: SSAValue) -> Iterable[SSAValue]:
    return (y for use in value.uses for y in use.operation.results)


def _nearest(starts: Iterable[SSAValue], shared: Mapping[SSAValue, SSAValue]) -> set[SSAValue]:
    seen, waiting = set(), list(starts)
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            if value not in shared and isinstance(value, OpResult):
                waiting += value.op.operands
    return seen & shared.keys()
