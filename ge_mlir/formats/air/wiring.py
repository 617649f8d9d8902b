"""How a subgraph's inputs and outputs are tied to the ports of the node that holds it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ge_mlir.dialects import ge
from ge_mlir.formats.air.schema import Message
from ge_mlir.formats.air.values import PARENT_INDEX, value_in
from ge_mlir.graph_view.ports import INPUT_TYPES
from ge_mlir.support.errors import GeError, require

CONTROL = ":-1"


def data_edges(node: Message) -> list[str]:
    """The edge at each input port, which is empty if it is not connected."""
    return [edge for edge in node.input if not edge.endswith(CONTROL)]


def pass_on_control_inputs(graph: Message) -> None:
    """Give the control edges into a subgraph's Data, which will be no op, to what follows it."""
    for data in (node for node in graph.op if node.type in INPUT_TYPES):
        edges = [edge for edge in data.input if edge.endswith(CONTROL)]
        for node in graph.op if edges else ():
            follows = any(edge.rpartition(":")[0] == data.name for edge in node.input)
            if follows or node.type == "NetOutput":
                node.input.extend(edge for edge in edges if edge not in node.input)


def parent_port(cls: type, argument: int) -> int:
    """The input port of a node of this class that feeds an argument of its regions."""
    if issubclass(cls, ge.Branching):
        return argument + 1
    return argument + 2 if issubclass(cls, ge.For) and argument else argument


class Wiring(NamedTuple):
    inputs: dict[str, int]
    """The parent's input port that feeds each Data node, by that node's name."""
    outputs: Sequence[int | None] | None
    """The parent's output port that each input of NetOutput supplies; None if they are in order."""


def wiring_of(graph: Message, parent: type) -> Wiring:
    """Read the maps of a subgraph, or derive them if its first Data has none, as GE does."""
    sources = [node for node in graph.op if node.type in INPUT_TYPES]
    is_stated = bool(sources) and PARENT_INDEX in sources[0].attr
    inputs = {}
    for node in sources:
        key = PARENT_INDEX if is_stated else "index"
        if (number := value_in(node, key, int)) is None:
            raise GeError(f"the Data '{node.name}' of the subgraph '{graph.name}' has no '{key}'")
        inputs[node.name] = number if is_stated else parent_port(parent, number)
    stated = [
        value_in(desc, PARENT_INDEX, int)
        for node in graph.op
        if node.type == "NetOutput"
        for edge, desc in zip(data_edges(node), node.input_desc, strict=False)
        if edge
    ]
    has_map = is_stated or (not sources and any(port is not None for port in stated))
    return Wiring(inputs, stated if has_map else None)


def result_order(wiring: Wiring, results: int, outputs: int, name: str) -> list[int]:
    """For each of the parent's `outputs`, which of the subgraph's `results` supplies it."""
    ports = list(range(results) if wiring.outputs is None else wiring.outputs)
    for port in range(outputs):
        require(ports.count(port) == 1, f"'{name}' to give output {port} once", ports.count(port))
    return [ports.index(port) for port in range(outputs)]
