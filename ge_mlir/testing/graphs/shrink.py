"""Cutting a failing graph down while it still fails."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Operation, SSAValue

from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.undefined import is_sound

T = TypeVar("T")
_FEW_OPS = 8
"""With more, trying each op in turn would take longer than halving."""


def shrink(
    case: Case,
    fails: Callable[[Case], bool],
    plainer: Callable[[Case], Iterable[Case]] = lambda _: (),
) -> Case:
    """`plainer` gives further cases to try, which must each be a step towards an end."""

    def candidates(case: Case) -> Iterator[Case]:
        yield from smaller(case)
        yield from plainer(case)
        yield from _with_plainer_inputs(case)

    return shrink_by(case, candidates, lambda each: is_sound(each) and fails(each))


def shrink_by(start: T, candidates: Callable[[T], Iterable[T]], fails: Callable[[T], bool]) -> T:
    while (found := next(filter(fails, candidates(start)), None)) is not None:
        start = found
    return start


def operands_of(op: Operation) -> list[SSAValue]:
    """What the op and its regions read from outside it."""
    inner = (x for each in op.walk() for x in each.operands if not op.is_ancestor(x.owner))
    return list(inner if op.regions else op.operands)


def _needed(ops: Sequence[Operation], results: Sequence[Any]) -> list[Operation]:
    live, kept = set(results), []
    for op in reversed(ops):
        if not live.isdisjoint(op.results):
            live.update(operands_of(op))
            kept.append(op)
    return kept[::-1]


def _ends(ops: Sequence[Operation]) -> list[SSAValue]:
    read = {x for op in ops for x in operands_of(op)}
    return [y for op in ops for y in op.results if y not in read]


def _coarse_parts(ops: Sequence[Operation], last_cut: int) -> Iterator[Sequence[Operation]]:
    """Halves and then quarters, and so on: each is cut out in turn.

    Cuts that are larger than the last one that worked have just failed, so they come last.
    """
    sizes = [-(-len(ops) >> n) for n in range(1, len(ops).bit_length() - 1)]
    for size in sorted(sizes, key=lambda size: size > last_cut):
        yield from ([*ops[:at], *ops[at + size :]] for at in range(0, len(ops), size))
        if size >= len(ops) / 2:  # for a fault that lies across the middle
            yield ops[size // 2 : size // 2 + size]


def smaller(case: Any, last_cut: int = sys.maxsize) -> Iterator[Any]:
    """Graphs with fewer ops, fewer outputs or fewer inputs; the boldest first.

    `case` has a `block`, its `ops` and `outputs`, and makes a `part` of itself, as a `Case` does.
    """
    ops, outputs = case.ops, case.outputs
    for part in _coarse_parts(ops, last_cut) if len(ops) > _FEW_OPS else ():
        yield case.part(part, _ends(part))
    if len(ops) > 1:
        yield from (case.part([op], op.results) for op in ops)
        for op in ops[:-1]:
            yield case.part(_needed(ops, op.results), op.results)
        for dropped in ops:
            yield case.part(_needed([op for op in ops if op is not dropped], outputs), outputs)
        for last in (op for op in ops if not set(op.results).isdisjoint(outputs)):
            others = [op for op in ops if op is not last]
            yield case.part(others, _ends(others))
    for dropped in range(len(outputs) if len(outputs) > 1 else 0):
        rest = outputs[:dropped] + outputs[dropped + 1 :]
        yield case.part(_needed(ops, rest), rest)
    if not all(argument.first_use for argument in case.block.args):
        yield case.part(ops, outputs)


def _with_plainer_inputs(case: Case) -> Iterator[Case]:
    for index, array in enumerate(case.inputs):
        for plain in (np.ones_like(array), np.where(np.isfinite(array), array, 1)):
            plain = plain.astype(array.dtype)
            if plain.tobytes() != array.tobytes():
                yield Case(case.module, [*case.inputs[:index], plain, *case.inputs[index + 1 :]])
