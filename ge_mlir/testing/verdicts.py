"""Whether a pass was right on one graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import partial

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ge_mlir.analysis.rounding import Judge, epsilon, is_float
from ge_mlir.analysis.tracing import Distortion, Runner, RunRecord, Tracer, Unknown
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import only_moves
from ge_mlir.dialects.ge.signature import entry_function, input_names
from ge_mlir.driver.numerics.stand_ins import StandIns
from ge_mlir.driver.numerics.trials import is_all_nan
from ge_mlir.support.errors import GeError, Location, counted
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.compare import compare
from ge_mlir.tensors.shapes import Spec
from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.sizes import with_shapes
from ge_mlir.testing.graphs.undefined import is_undefined
from ge_mlir.testing.subjects import Outcome

_SCALES = (1, 8, 0.01)
_TRIALS = 12
_LARGE = 1 << 24
_FLOOR_ULPS = 2
_LEAST_FLOOR = 1e-5
"""Elements are near 1, so a difference below this comes from a guard's tolerance at worst."""


class Kind(Enum):
    CHANGED_RESULT = "a changed result"
    CHANGED_TYPE = "a changed shape or type"
    INVALID = "an invalid replacement"
    EXCEPTION = "an exception"
    RIGHT = "right"
    UNCHECKED = "unchecked"
    UNCHANGED = "unchanged"

    @property
    def is_fault(self) -> bool:
        return self not in (Kind.RIGHT, Kind.UNCHECKED, Kind.UNCHANGED)


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    detail: str = ""
    place: Location = field(default_factory=Location)
    inputs: Sequence[Array] | None = None
    """Those on which the fault shows."""

    @property
    def signature(self) -> tuple[Kind, int]:
        """What two graphs must share to show the same fault."""
        return self.kind, self.place.line if self.kind is Kind.EXCEPTION else 0


def verdict_of(
    case: Case, outcome: Outcome, *, is_thorough: bool = False, is_hasty: bool = False
) -> Verdict:
    """`is_thorough` tries more inputs. `is_hasty` may take rounding for a fault, to save time."""
    if outcome.failure is not None:
        return _verdict_of_failure(outcome.failure)
    if not outcome.has_changed:
        return Verdict(Kind.UNCHANGED)
    try:
        new = entry_function(outcome.module)
    except GeError as error:
        return Verdict(Kind.INVALID, error.message)
    verdict = Verdict(Kind.UNCHECKED, "the graph overflows, or is not defined, on these inputs")
    with np.errstate(all="ignore"):
        for inputs in _inputs_for(case, is_thorough):
            if (found := _compare(case.function, new, inputs, 1 if is_hasty else _TRIALS)) is None:
                continue
            if (verdict := found).kind is not Kind.RIGHT:
                break
    return verdict


def _verdict_of_failure(error: GeError) -> Verdict:
    message = error.message
    if "it changes the" in message:
        kind = Kind.CHANGED_TYPE
    elif "is refused" in message or "(after the pass" in message:
        kind = Kind.INVALID
    else:
        kind = Kind.EXCEPTION
    return Verdict(kind, message, error.location)


def _inputs_for(case: Case, is_thorough: bool) -> Iterator[Sequence[Array]]:
    """The case's own inputs, others of several magnitudes, and then other dynamic sizes."""
    yield case.inputs
    rng = np.random.default_rng([len(case.inputs), *(x.size for x in case.inputs)])
    floats = [is_float(x) for x in case.inputs]
    for scale in _SCALES[not is_thorough :] if any(floats) else ():
        yield [
            np.asarray(rng.standard_normal(x.shape) * scale).astype(x.dtype) if varies else x
            for x, varies in zip(case.inputs, floats, strict=True)
        ]
    if any(x.dtype.kind in "iu" and x.itemsize >= 4 for x in case.inputs):
        yield [_enlarged(x, rng) for x in case.inputs]
    dims = [ge.spec_of(argument).shape or () for argument in case.block.args]
    hidden = [
        (i, a)
        for i, shape in enumerate(dims)
        for a, n in enumerate(shape)
        if not isinstance(n, int)
    ]
    sizes = {place: case.inputs[place[0]].shape[place[1]] for place in hidden}
    changes = [dict.fromkeys(hidden, 1), {p: n + 1 for p, n in sizes.items()}] if hidden else []
    for size in dict.fromkeys(sizes.values()):
        changes += [{p: new for p, n in sizes.items() if n == size} for new in (1, 2 * size)]
    changes += [{place: 1 if size > 1 else 3} for place, size in sizes.items()]
    for change in changes[: 24 if is_thorough else 10]:
        shapes = [
            [change.get((i, a), n) for a, n in enumerate(x.shape)]
            for i, x in enumerate(case.inputs)
        ]
        if (resized := with_shapes(case, shapes, rng)) is not None:
            yield resized.inputs


def _enlarged(x: Array, rng: np.random.Generator) -> Array:
    """Wide integers become ones that neither a float of their size nor a narrower type holds."""
    if x.dtype.kind not in "iu" or x.itemsize < 4:
        return x
    least = 1 << (25 if x.itemsize == 4 else 54)
    return np.asarray(rng.integers(least, 2 * least, x.shape) | 1).astype(x.dtype)


class _Unsuited(Exception):
    """On these inputs, the graph has no result that a rewrite must keep."""


def _watch(op: Operation, run: Runner, operands: Sequence[Array]) -> Sequence[Array]:
    if isinstance(op, ge.GeOp) and not _takes_large_integers(op):
        computed = (
            x for value, x in zip(op.operands, operands, strict=True) if not ge.constant_of(value)
        )
        if any(x.dtype.kind in "iu" and (x > _LARGE).any() for x in computed):
            raise _Unsuited
    results = run(operands)
    if operands and not is_plausible(op, operands, results):
        raise _Unsuited
    return results


def _takes_large_integers(op: ge.GeOp) -> bool:
    """Whether it neither multiplies them, which would overflow, nor takes them as sizes."""
    exact = ge.Cast, ge.Comparison, ge.Add, ge.Sub, ge.Maximum, ge.Minimum, ge.SelectV2
    sized = (x for x, port in zip(op.operands, op.operand_ports(), strict=True) if port.structural)
    return (isinstance(op, exact) or only_moves(op)) and all(map(ge.constant_of, sized))


def is_plausible(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> bool:
    """Whether a real model might hold this step. It neither overflows nor divides by 0."""

    def has_infinity(arrays: Sequence[Array]) -> bool:
        return any(is_float(x) and np.isinf(x).any() for x in arrays)

    if isinstance(op, ge.BatchNormLike) and (operands[-1] < 0).any():
        return False
    is_new = has_infinity(results) and not has_infinity(operands)
    return not (is_new or (isinstance(op, ge.GeOp) and is_undefined(op, operands)))


def _compare(old: FuncOp, new: FuncOp, inputs: Sequence[Array], trials: int) -> Verdict | None:
    """None if these inputs say nothing."""
    stand_ins, named = StandIns(), dict(zip(input_names(old), inputs, strict=True))

    def trace(function: FuncOp, distortion: Distortion | None) -> RunRecord:
        absent = Unknown("the pass has added an input", Location(), is_failure=True)
        arguments = (
            inputs
            if len(function.args) == len(inputs)
            else [named.get(name, absent) for name in input_names(function)]
        )
        return Tracer(0, stand_ins.for_one_run(), distortion).trace(function, arguments)

    def outputs(function: FuncOp, distortion: Distortion | None) -> list[Array | Unknown]:
        return trace(function, distortion).outputs

    try:
        before = trace(old, _watch)
    except (_Unsuited, GeError):
        return None
    expected = [y for y in before.outputs if not isinstance(y, Unknown)]
    if len(expected) < len(before.outputs) or all(map(is_all_nan, expected)):
        return None
    after = trace(new, None)
    if len(after.outputs) != len(expected):
        detail = f"expected {counted(len(expected), 'output')}, found {len(after.outputs)}"
        return Verdict(Kind.CHANGED_TYPE, detail, inputs=inputs)
    reasons = [
        Counter(why.reason for keys in r.made_up.values() for why in keys.values())
        for r in (before, after)
    ]
    if unknown := next(iter(reasons[0].keys() ^ reasons[1].keys()), None):
        return Verdict(Kind.UNCHECKED, unknown)
    judge = Judge(partial(outputs, old), partial(outputs, new), trials)
    only_converts = all(
        isinstance(op, ge.Cast | ge.Const) or only_moves(op) for op in list(old.body.block.ops)[:-1]
    )
    for index, (found, wanted) in enumerate(zip(after.outputs, expected, strict=True)):
        if isinstance(found, Unknown):
            return Verdict(Kind.INVALID, f"the new graph fails: {found.reason}", inputs=inputs)
        if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
            detail = (
                f"output {index}: expected {Spec.of_array(wanted)}, found {Spec.of_array(found)}"
            )
            return Verdict(Kind.CHANGED_TYPE, detail, inputs=inputs)
        floor = max(_FLOOR_ULPS * epsilon(wanted), _LEAST_FLOOR)
        is_exact = only_converts and not is_float(wanted)  # so no rounding may be spared
        if (
            gap := compare(found, wanted).mismatch
            if is_exact
            else judge.difference(index, found, wanted, floor)
        ):
            return Verdict(Kind.CHANGED_RESULT, f"output {index}: {gap}", inputs=inputs)
    return Verdict(Kind.RIGHT)
