"""Patterns, and the expression form in which patterns and replacements can be written."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Self, TypeVar, overload

from ge_mlir.cann.errors import GraphError, expect
from ge_mlir.cann.es import GraphBuilder, TensorHolder
from ge_mlir.cann.graph import Graph, Node
from ge_mlir.graph_view.ports import output_count

__all__ = ["NodeIo", "Pattern", "PatternInputs", "create_pattern", "pattern"]

MethodT = TypeVar("MethodT", bound=Callable[..., Any])
_MARK = "__ge_pattern__"


@dataclass(frozen=True)
class NodeIo:
    """An output of a node."""

    node: Node
    index: int = 0


class Pattern:
    """A graph to look for. Its inputs match any tensor."""

    def __init__(self, graph: Graph) -> None:
        expect(graph, Graph, "graph")
        self._held: Graph | None = graph
        self._captures: list[NodeIo] = []

    @property
    def _graph(self) -> Graph:
        if self._held is None:
            raise GraphError("the Pattern has been released")
        return self._held

    def capture_tensor(
        self, source: TensorHolder | Node | NodeIo, index: int | None = None
    ) -> Self:
        """Make a tensor available as the next `get_captured_tensor`. The port defaults to 0."""
        expect(source, (TensorHolder, Node, NodeIo), "source")
        if isinstance(source, NodeIo):
            index = source.index if index is None else index
            source = source.node
        node = source._get_node_snapshot() if isinstance(source, TensorHolder) else source
        index = 0 if index is None else index
        expect(node, Node, "source.node")
        expect(index, int, "index")
        if node._net is not self._graph._net:
            raise GraphError(f"the node '{node.name}' is not in the pattern '{self._graph.name}'")
        if not 0 <= index < output_count(node._op):
            raise GraphError(f"the node '{node.name}' has no output {index}")
        self._captures.append(NodeIo(node, index))
        return self

    def get_captured_tensors(self) -> list[NodeIo]:
        return list(self._captures)

    def is_valid(self) -> bool:
        return self._held is not None

    def release(self) -> Graph:
        """Give up the graph; the pattern cannot be used afterwards."""
        graph, self._held = self._graph, None
        return graph


def create_pattern(graph: Graph) -> Pattern:
    return Pattern(graph)


def pattern(method: MethodT) -> MethodT:
    """Mark a method `(self, inputs)` of a `PatternFusionPass` as one of its patterns."""
    if not callable(method):
        raise TypeError(f"expected @pattern on a method, found {type(method).__name__}")
    setattr(method, _MARK, True)
    return method


def is_pattern_method(member: object) -> bool:
    return getattr(member, _MARK, False) is True


class PatternInputs:
    """The `inputs` of an expression. `inputs[i]` makes inputs 0 to i; a slice gives a list."""

    def __init__(self, graph_name: str) -> None:
        self._builder = GraphBuilder(graph_name)
        self._made: list[TensorHolder] = []

    @overload
    def __getitem__(self, key: int) -> TensorHolder: ...
    @overload
    def __getitem__(self, key: slice) -> list[TensorHolder]: ...
    def __getitem__(self, key: int | slice) -> TensorHolder | list[TensorHolder]:
        expect(key, (int, slice), "the index of inputs")
        if isinstance(key, slice):
            if key.stop is None or key.step not in (None, 1) or min(key.start or 0, key.stop) < 0:
                raise ValueError("expected a slice with an end and no step, such as inputs[:3]")
            return [self[index] for index in range(key.start or 0, key.stop)]
        if key < 0:
            raise ValueError(f"expected an index of 0 or more, found inputs[{key}]")
        while len(self._made) <= key:
            self._made.append(self._builder.create_input(len(self._made)))
        return self._made[key]

    def __iter__(self) -> NoReturn:
        raise TypeError("'inputs' has no length; write `a, b = inputs[:2]`")


def graph_of_expression(inputs: PatternInputs, returned: Any) -> Graph:
    """Build the graph whose outputs are the tensors that a hook has returned."""
    if isinstance(returned, Graph):
        return returned
    outputs = list(returned) if isinstance(returned, list | tuple) else [returned]
    if not outputs or not all(isinstance(output, TensorHolder) for output in outputs):
        raise TypeError(
            f"expected it to return a TensorHolder, a list of them or one Graph, found {returned!r}"
        )
    return inputs._builder.build_and_reset(outputs)


def pattern_of_expression(inputs: PatternInputs, returned: Any) -> Pattern:
    """Build the pattern that a hook has returned; capture its inputs, then its outputs."""
    if isinstance(returned, Pattern):
        return returned
    result = Pattern(graph_of_expression(inputs, returned))
    if not isinstance(returned, Graph):
        outputs = returned if isinstance(returned, list | tuple) else [returned]
        for tensor in (*inputs._made, *outputs):
            result.capture_tensor(tensor)
    return result
