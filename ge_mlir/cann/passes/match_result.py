"""The match that a pattern pass's hooks are given."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ge_mlir.cann.errors import GraphError, expect
from ge_mlir.cann.graph import Node
from ge_mlir.cann.graph.node import node_of
from ge_mlir.cann.passes.matcher import Match
from ge_mlir.cann.passes.pattern import NodeIo
from ge_mlir.graph_view.ports import Data
from ge_mlir.support.errors import counted


class MatchResult:
    """One match of a pattern. It is valid only until the hook that was given it returns."""

    _held: Match | None

    def __init__(self) -> None:
        raise GraphError("a MatchResult cannot be made directly; the matcher makes them")

    @property
    def _match(self) -> Match:
        if self._held is None:
            raise GraphError("this MatchResult has expired: its hook has returned")
        return self._held

    def get_matched_nodes(self) -> list[Node]:
        """The ops and Consts in the order of the graph, without the producers of the inputs."""
        net = self._match.net
        ops = list(dict.fromkeys(self._match.nodes.values()))[::-1]
        return [node_of(net, op) for op in sorted(ops, key=net.rank.__getitem__)]

    def get_captured_tensor(self, capture_index: int) -> NodeIo:
        """The producer, in the real graph, of a tensor that the pattern captured."""
        expect(capture_index, int, "capture_index")
        match = self._match
        captures = match.pattern.get_captured_tensors()
        if not 0 <= capture_index < len(captures):
            found = counted(len(captures), "tensor")
            raise GraphError(f"there is no capture {capture_index}: the pattern captures {found}")
        wanted = captures[capture_index]
        op = wanted.node._op
        if isinstance(op, Data) and op.argument in match.inputs:
            producer, port = match.net.producer(match.inputs[op.argument])
            return NodeIo(node_of(match.net, producer), port)
        if op not in match.nodes:
            raise GraphError(f"no output of the pattern reads capture {capture_index}")
        return NodeIo(node_of(match.net, match.nodes[op]), wanted.index)

    def get_pattern_graph_name(self) -> str:
        return self._match.pattern._graph.name

    def __str__(self) -> str:
        match = self._match
        name_of = match.pattern._graph._net.name_of
        pairs = (f"{name_of(op)}: {match.net.name_of(real)}" for op, real in match.nodes.items())
        return f"{self.get_pattern_graph_name()} {{{', '.join(pairs)}}}"


@contextmanager
def scoped_result(match: Match) -> Iterator[MatchResult]:
    result = MatchResult.__new__(MatchResult)
    result._held = match
    try:
        yield result
    finally:
        result._held = None
