"""The nodes that a replacement takes the place of, and the checks that they can be fused."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, Operation, SSAValue

from ge_mlir.graph_view.attributes import decode, encode, stored_attributes
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import node_type

_LABELS = (
    "_user_stream_label",
    "_super_kernel_scope",
    "_super_kernel_options",
    "_op_aicore_num",
    "_op_vectorcore_num",
)
"""Attributes that tie a node to a stream, a kernel or some cores. Only strings count."""

_LEVELS = {"_deterministic": 1, "_deterministic_level": 3}
"""Attributes that hold the text of a number, each with its greatest."""


class Refusal(Exception):
    """Why a replacement is not made. The graph has not been touched."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason, self.message = reason, f"the replacement is refused: {reason}"


class WrongReplacement(Refusal):
    """The fault is in the replacement, and not in where it would go. That fails the pass."""


@dataclass(frozen=True)
class Site:
    net: Net
    inputs: Sequence[SSAValue]
    outputs: Sequence[SSAValue]
    nodes: Collection[Operation]
    """Outputs first."""


def described(net: Net, op: Operation) -> str:
    return f"{node_type(op)} '{net.name_of(op)}'"


def outside_reader(
    net: Net, nodes: Collection[Operation], outputs: Iterable[SSAValue]
) -> str | None:
    """A message that names an inner node which is read from outside `nodes`, or None."""
    exits = {net.producer(value)[0] for value in outputs}
    for op in nodes:
        readers = (use.operation for result in op.results for use in result.uses)
        for reader in () if op in exits else readers:
            if reader not in nodes and reader in net:
                return (
                    f"{described(net, op)} is also read from outside, by {described(net, reader)}"
                )
    return None


def scope_attributes(nodes: Iterable[Operation]) -> dict[str, Attribute]:
    """The scope that the nodes share. Raises a `Refusal` if they disagree."""
    shared: dict[str, str] = {}
    for op in nodes:
        stored = stored_attributes(op)
        for name in filter(stored.__contains__, (*_LABELS, *_LEVELS)):
            value = _level(name, decode(stored[name])) if name in _LEVELS else decode(stored[name])
            if isinstance(value, str) and shared.setdefault(name, value) != value:
                raise Refusal(f"the nodes disagree on '{name}': {shared[name]!r} and {value!r}")
    return {name: encode(value) for name, value in shared.items()}


def _level(name: str, value: object) -> str:
    digits = re.fullmatch(r"\+?0*(\d)", value, re.ASCII) if isinstance(value, str) else None
    if digits is None or int(digits[1]) > _LEVELS[name]:
        raise Refusal(f"a node has '{name}' = {value!r}, which is no text of 0 to {_LEVELS[name]}")
    return digits[1]


def downstream(net: Net, starts: Iterable[Operation], limit: int) -> Iterator[Operation]:
    """The nodes reached from `starts`, those included, whose rank is at most `limit`."""
    seen: set[Operation] = set()
    pending = list(starts)
    while pending:
        op = pending.pop()
        if op not in seen and net.rank[op] <= limit:
            seen.add(op)
            yield op
            pending += net.successors(op)


def check_fusible(net: Net, nodes: Collection[Operation]) -> None:
    """Raise a `Refusal` unless the nodes could become one."""
    scope_attributes(nodes)
    check_no_cycle(net, nodes)


def check_no_cycle(net: Net, nodes: Collection[Operation]) -> None:
    sources = {source for op in nodes for source in net.predecessors(op) if source not in nodes}
    leaving = (target for op in nodes for target in net.successors(op) if target not in nodes)
    for op in downstream(net, leaving, max(map(net.rank.__getitem__, sources), default=-1)):
        if op in sources:
            raise Refusal(f"fusing would make a cycle through {described(net, op)}")
