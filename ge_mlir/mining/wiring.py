"""What the edges of a trace say about each op, and about each place between two ops.

Place `k` lies before op `k`, so a model of `n` ops has the places 0 to `n`.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TypeAlias

from ge_mlir.mining.trace import WEIGHT, OpTrace

Link: TypeAlias = tuple[int, int]
"""A tensor, by where it was last named: so many ops back, at that operand or result."""

OUTSIDE: Link = (-1, 0)
"""A tensor that has not been named before."""
_CONSTANT: Link = (-1, 1)


def operand_links(trace: OpTrace) -> list[tuple[Link, ...]]:
    """For each op, its operands as links.

    Two runs of ops are wired alike exactly if their links are equal, once those that reach back
    beyond the run are taken for `OUTSIDE`. That also tells one input read twice from two inputs.
    """
    named: dict[int, tuple[int, int]] = {}
    found = []
    for index, step in enumerate(trace.steps):
        links = []
        for slot, tensor in enumerate(step.operands):
            if tensor == WEIGHT:
                links.append(_CONSTANT)
                continue
            before = named.get(tensor)
            links.append(OUTSIDE if before is None else (index - before[0], before[1]))
            named[tensor] = index, slot
        for slot, tensor in enumerate(step.results, len(step.operands)):
            named[tensor] = index, slot
        found.append(tuple(links))
    return found


def _last_readers(trace: OpTrace) -> dict[int, int]:
    last = {tensor: index for index, step in enumerate(trace.steps) for tensor in step.operands}
    last.update(dict.fromkeys(trace.outputs or (), len(trace.steps)))
    last.pop(WEIGHT, None)
    return last


def live_results(trace: OpTrace, window: int) -> list[tuple[Link, ...]]:
    """For each place, the results of the last `window` ops that are still to be read."""
    last = _last_readers(trace)
    live: list[list[Link]] = [[] for _ in range(len(trace.steps) + 1)]
    for index, step in enumerate(trace.steps):
        for port, tensor in enumerate(step.results):
            for place in range(index + 1, min(last.get(tensor, index), index + window) + 1):
                live[place].append((place - index, port))
    return list(map(tuple, live))


def segment_keys(trace: OpTrace, segments: Iterable[tuple[int, int]]) -> Iterator[Hashable]:
    """A key for each segment, equal for those with equal ops, wiring and outputs."""
    if not trace.has_edges:
        yield from (trace.steps[start:end] for start, end in segments)
        return
    links, last = operand_links(trace), _last_readers(trace)
    for start, end in segments:
        yield tuple(
            (
                step.name,
                step.detail,
                tuple(link if link[0] <= before else OUTSIDE for link in links[start + before]),
                tuple(last.get(tensor, 0) >= end for tensor in step.results),
            )
            for before, step in enumerate(trace.steps[start:end])
        )


def side_inputs(trace: OpTrace) -> set[int]:
    """The tensors that block after block reads in the same way, as layers do an attention mask.

    Each way of reading such a tensor recurs at another depth; a shortcut's does not.
    """
    depth_of: dict[int, int] = {}
    depths: dict[tuple[int, str, int], set[int]] = {}
    for step in trace.steps:
        depth = 1 + max((depth_of.get(tensor, 0) for tensor in step.operands), default=0)
        depth_of.update(dict.fromkeys(step.results, depth))
        for slot, tensor in enumerate(step.operands):
            depths.setdefault((tensor, step.name, slot), set()).add(depth)
    read_once = {tensor for (tensor, _, _), found in depths.items() if len(found) == 1}
    return {tensor for tensor, _, _ in depths} - read_once


def crossings(trace: OpTrace, ignored: Container[int] = ()) -> list[int]:
    """For each place, the number of tensors that are named both before and after it."""
    first: dict[int, int] = {}
    for index, step in enumerate(trace.steps):
        for tensor in (*step.operands, *step.results):
            first.setdefault(tensor, index)
    changes = [0] * (len(trace.steps) + 2)
    for tensor, last in _last_readers(trace).items():
        if tensor in first and tensor not in ignored:
            changes[first[tensor] + 1] += 1
            changes[last + 1] -= 1
    return list(accumulate(changes[:-1]))


def narrow_places(crossing: Sequence[int], window: int) -> list[bool]:
    """Whether each place is the narrowest, or ties for it, among some `window` places in a row.

    So a block that fits the window is never cut inside, and yet no run without a narrow place is
    longer than the window. The ends of the model count as places that one tensor crosses.
    """
    widths = [1, *(max(count, 1) for count in crossing[1:-1]), 1][: len(crossing)]
    span = min(window, len(widths))
    is_narrow = [False] * len(widths)
    rising: deque[int] = deque()
    """The places of the current span that no later one undercuts."""
    for place, width in enumerate(widths):
        while rising and widths[rising[-1]] > width:
            rising.pop()
        rising.append(place)
        if rising[0] <= place - span:
            rising.popleft()
        for candidate in rising if place >= span - 1 else ():
            if widths[candidate] > widths[rising[0]]:
                break
            is_narrow[candidate] = True
    return is_narrow


def cut_weights(trace: OpTrace, links: Sequence[Sequence[Link]], window: int) -> list[int | None]:
    """For each place, the cost of a cut there; None where no cut is allowed.

    That is the number of tensors that cross, and one more before an op that reads only the op
    before it, as an activation does. The edges of a block, with such an op after it, cost nothing.
    """
    crossing = crossings(trace)
    is_narrow = [*narrow_places(crossings(trace, side_inputs(trace)), window), True]
    is_epilogue = [*(len(operands) == 1 and operands[0][0] == 1 for operands in links), False]
    weights: list[int | None] = [
        max(count, 1) + is_epilogue[place] if is_narrow[place] else None
        for place, count in enumerate(crossing)
    ]
    weights[0] = weights[-1] = 0
    for place in range(1, len(links)):
        if is_narrow[place] and not is_narrow[place + 1]:
            weights[place] = 0
        elif is_narrow[place] and not is_narrow[place - 1]:
            weights[place + is_epilogue[place]] = 0
    return weights
