"""Cutting a failing graph down while it still fails."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.graphs.undefined import is_sound


def shrink(
    case: Case,
    fails: Callable[[Case], bool],
    plainer: Callable[[Case], Iterable[Case]] = lambda _: (),
) -> Case:
    """`plainer` gives further cases to try, which must each be a step towards an end."""

    def candidates() -> Iterator[Case]:
        yield from _smaller(case)
        yield from plainer(case)
        yield from _with_plainer_inputs(case)

    while smaller := next((c for c in candidates() if is_sound(c) and fails(c)), None):
        case = smaller
    return case


def _needed(ops: Sequence[Operation], results: Sequence[Any]) -> list[Operation]:
    live, kept = set(results), []
    for op in reversed(ops):
        if not live.isdisjoint(op.results):
            live.update(op.operands)
            kept.append(op)
    return kept[::-1]


def _smaller(case: Case) -> Iterator[Case]:
    """Cases with fewer ops, fewer outputs or fewer inputs; the boldest first."""
    ops, outputs = [op for op, *_ in case.steps], case.outputs
    if len(ops) > 1:
        yield from (case.part([op], op.results) for op in ops)
        for op in ops[:-1]:
            yield case.part(_needed(ops, op.results), op.results)
        for dropped in ops:
            yield case.part(_needed([op for op in ops if op is not dropped], outputs), outputs)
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
