"""The nodes that a replacement takes the place of, and the checks that they can be fused."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, Operation, SSAValue

from ge_mlir.graph_view.attributes import decode
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import node_type

SCOPE_ATTRIBUTES = (
    "_user_stream_label",
    "_stream_label",
    "_super_kernel_scope",
    "_super_kernel_options",
    "_op_aicore_num",
    "_op_vectorcore_num",
    "_deterministic",
    "_deterministic_level",
)
"""Attributes that tie a node to a stream, a kernel or some cores."""


class Refusal(Exception):
    """Why a replacement is not made. The graph has not been touched."""

    def __init__(self, reason: str, *, also_in_ge: bool = True) -> None:
        super().__init__(reason)
        self.reason, self.also_in_ge = reason, also_in_ge
        self.message = f"the replacement is refused: {reason}"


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
    shared: dict[str, Attribute] = {}
    for op in nodes:
        for name in op.attributes.keys() & SCOPE_ATTRIBUTES:
            if shared.setdefault(name, op.attributes[name]) != op.attributes[name]:
                values = f"{decode(shared[name])!r} and {decode(op.attributes[name])!r}"
                raise Refusal(f"the nodes disagree on '{name}': {values}")
    return shared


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
    sources = {source for op in nodes for source in net.predecessors(op) if source not in nodes}
    leaving = (target for op in nodes for target in net.successors(op) if target not in nodes)
    for op in downstream(net, leaving, max(map(net.rank.__getitem__, sources), default=-1)):
        if op in sources:
            raise Refusal(f"fusing would make a cycle through {described(net, op)}")
