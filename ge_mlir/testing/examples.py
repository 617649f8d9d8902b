"""Small graphs from a model: the places where a pass acts, and others that it might."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue

from ge_mlir.analysis.calls import callee_of
from ge_mlir.analysis.tracing import obstacle
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.foreign import as_ours
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.driver.numerics.trials import first_trial
from ge_mlir.support.errors import GeError, require
from ge_mlir.testing.building import Builder, Drawer
from ge_mlir.testing.graphs.case import Case, part_of
from ge_mlir.testing.graphs.maker import Unfit
from ge_mlir.testing.mutations import data_leaves, resize
from ge_mlir.testing.sketch import Sketch
from ge_mlir.testing.subjects import Outcome, Subject
from ge_mlir.transforms.optimize.inline import without_calls

_MOST_PLACES = 12
_MOST_OPS = 24
_SMALL_SIZE = 9


def parts_of(module: ModuleOp, subject: Subject, rng: np.random.Generator) -> Iterator[Case]:
    """Each is as the model has it, and is followed by a like one of small sizes if need be."""
    module = without_calls(module)
    function = entry_function(module)
    ops = [op for op in function.body.block.ops if _can_be_cut_out(op)]
    places = _places(ops, _touched(module, ops, subject), subject, rng)
    rings = [[_around(place, set(ops), hops) for hops in range(3)] for place in places]
    wanted = {x for ring in rings for op in ring[-1] for x in op.operands if not ge.constant_of(x)}
    arrays = first_trial(function).arrays(function, wanted)
    order = {op: index for index, op in enumerate(ops)}

    def acts_on(case: Case) -> bool:
        return _has_acted(subject.run(case.module, follows=False))

    for ring in rings:
        cases = []
        for window in (sorted(each, key=order.__getitem__) for each in ring):
            with suppress(KeyError, GeError):  # a value that these inputs do not give
                cases.append(part_of(window, _exits(window), arrays, ge.onnx_opset(module)))
        if case := next(filter(acts_on, cases), None):
            yield case
        if case or cases:
            yield from _smaller(case or cases[-1], subject, rng, acts_on if case else bool)


def seeded_case(module: ModuleOp) -> Case:
    trial = first_trial(entry_function(module))
    require(trial.inputs.keys() >= {*trial.names}, "inputs that can be made up", "larger ones")
    return Case(module, [trial.inputs[name] for name in trial.names])


def _has_acted(outcome: Outcome) -> bool:
    return outcome.has_changed or outcome.failure is not None


def _can_be_cut_out(op: Operation) -> bool:
    inner = (
        each for region in op.regions for each in region.walk() if not isinstance(each, ge.Yield)
    )
    return (
        as_ours(op) is not None
        and bool(op.operands and op.results)
        and all(map(is_modelled, (*op.operand_types, *op.result_types)))
        and not any(obstacle(each) or callee_of(each) for each in inner)
    )


def _touched(module: ModuleOp, ops: Sequence[Operation], subject: Subject) -> list[Operation]:
    """The ops that the pass removes or edits, or at which it fails."""
    outcome = subject.run(module, follows=False)
    if outcome.failure is not None:
        node = outcome.failure.location.node
        return [
            op for op in ops if node and node in (location_of(op).node, op.results[0].name_hint)
        ]
    return [op for op in ops if op in outcome.touched]


def _neighbours(op: Operation) -> Iterator[Operation]:
    yield from (x.op for x in op.operands if isinstance(x, OpResult))
    yield from (use.operation for y in op.results for use in y.uses)


def _around(start: Iterable[Operation], allowed: set[Operation], hops: int) -> list[Operation]:
    found = dict.fromkeys(start)
    for _ in range(hops):
        found |= dict.fromkeys(x for op in list(found) for x in _neighbours(op) if x in allowed)
    return list(found)[:_MOST_OPS]


def _places(
    ops: Sequence[Operation],
    touched: Sequence[Operation],
    subject: Subject,
    rng: np.random.Generator,
) -> list[list[Operation]]:
    """Connected runs of the touched ops, one of each kind; then single ops, named ones first."""
    left, runs = set(touched), dict[tuple[str, ...], list[Operation]]()
    for op in touched:
        if op in left:
            run = _around([op], left, _MOST_OPS)
            left -= set(run)
            runs.setdefault(tuple(sorted(each.name for each in run)), run)
    named = tuple(subject.taste.hints.ops())
    others = sorted(
        (ops[i] for i in rng.permutation(len(ops))), key=lambda op: not isinstance(op, named)
    )
    singles = {(op.name, *(each.name for each in _neighbours(op))): [op] for op in others}
    spare = _MOST_PLACES // 3 if runs else _MOST_PLACES
    return [*list(runs.values())[:_MOST_PLACES], *list(singles.values())[:spare]]


def _exits(window: Sequence[Operation]) -> list[SSAValue]:
    inside = set(window)
    return [
        y for op in window for y in op.results if any(use.operation not in inside for use in y.uses)
    ]


def _smaller(
    case: Case, subject: Subject, rng: np.random.Generator, suits: Callable[[Case], bool]
) -> Iterator[Case]:
    """The case with its large sizes made small, all at once if that works, or else one by one."""

    def attempt(sizes: dict[int, int]) -> Case | None:
        with suppress(Unfit, GeError, LookupError, ValueError):
            resize(Drawer(rng, subject.taste), sketch := Sketch.of_case(case), sizes)
            smaller = Builder(rng, subject.taste, sketch).build()
            return smaller if suits(smaller) else None
        return None

    def large_sizes() -> list[int]:
        shapes = (x.shape for _, x in data_leaves(Sketch.of_case(case)))
        return sorted({n for shape in shapes for n in shape if n > _SMALL_SIZE}, reverse=True)

    sizes, original = large_sizes(), case
    for choices in ([4, 6, 8], [8], [12, 16]) if sizes else ():
        if found := attempt({n: min(n, int(rng.choice(choices))) for n in sizes}):
            case = found
            break
    for size in large_sizes() if case is original else ():
        divided = [size // k for k in (16, 8, 7, 4, 2) if size % k == 0]
        case = next(filter(None, (attempt({size: n}) for n in (4, *divided[:2]))), case)
    if case is not original or not sizes:
        yield case
