"""Cutting a failing graph down while it still fails."""

import numpy as np

from tools.fuzz.graphs.case import Case
from tools.fuzz.graphs.excuses import is_sound


def shrink(case, fails):
    while smaller := next((c for c in _smaller(case) if is_sound(c) and fails(c)), None):
        case = smaller
    return case


def _needed(ops, results):
    live, kept = set(results), []
    for op in reversed(ops):
        if not live.isdisjoint(op.results):
            live.update(op.operands)
            kept.append(op)
    return kept[::-1]


def _smaller(case):
    """Cases with fewer ops, fewer outputs, fewer inputs or plainer inputs; the boldest first."""
    ops, outputs = [op for op, *_ in case.steps], list(case.block.last_op.operands)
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
    for index, array in enumerate(case.inputs):
        for plain in (np.ones_like(array), np.where(np.isfinite(array), array, 1)):
            plain = plain.astype(array.dtype)
            if plain.tobytes() != array.tobytes():
                yield Case(case.module, [*case.inputs[:index], plain, *case.inputs[index + 1 :]])
