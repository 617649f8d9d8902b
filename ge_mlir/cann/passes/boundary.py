"""Marking out a region of a graph by the ports on its edge.

As in GE, the methods return a status and do not raise. A failure here also gives a warning.
"""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy

from xdsl.ir import Operation, SSAValue

from ge_mlir.cann.errors import GraphError, expect
from ge_mlir.cann.graph import Node
from ge_mlir.cann.passes.context import activity
from ge_mlir.cann.passes.site import Refusal, Site, outside_reader
from ge_mlir.graph_view.finalize import node_location
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import Data, output_count
from ge_mlir.support import reporting

SUCCESS, FAILED = 0, 0xFFFFFFFF


def failure(reason: str, node: Node | None = None) -> int:
    running = activity()
    place = running.place if node is None else node_location(node._net, node._op)
    reporting.warn(running.say(reason), place)
    return FAILED


class SubgraphInput:
    """One tensor that enters the region, given by the input ports inside that read it."""

    def __init__(self, node_inputs: Iterable[tuple[Node, int]] = ()) -> None:
        self._ports: tuple[tuple[Node, int], ...] = ()
        for item in node_inputs:
            if not isinstance(item, tuple) or len(item) != 2:
                raise GraphError(f"expected (node, port) tuples, found {item!r}")
            self.add_input(*item)

    def add_input(self, node: Node, out_index: int) -> int:
        """Add a port that reads the tensor. Despite its name, `out_index` is an input port."""
        expect(node, Node, "node")
        expect(out_index, int, "out_index")
        value = node._net.source(node._op, out_index)
        if value is None:
            return failure(f"add_input fails: input {out_index} is missing or unconnected", node)
        if any(first._net.source(first._op, port) is not value for first, port in self._ports[:1]):
            reason = f"input {out_index} reads another tensor than the ports added before it"
            return failure(f"add_input fails: {reason}", node)
        self._ports += ((node, out_index),)
        return SUCCESS


class SubgraphOutput:
    """One tensor that leaves the region."""

    def __init__(self, node: Node | None = None, out_index: int = 0) -> None:
        self._port: tuple[Node, int] | None = None
        if node is not None:
            self.set_output(node, out_index)

    def set_output(self, node: Node, out_index: int) -> int:
        expect(node, Node, "node")
        expect(out_index, int, "out_index")
        if self._port is not None:
            return failure("set_output fails: this SubgraphOutput is already set", node)
        if not 0 <= out_index < output_count(node._op):
            return failure(f"set_output fails: the node has no output {out_index}", node)
        self._port = node, out_index
        return SUCCESS


class SubgraphBoundary:
    """The inputs and outputs of a region, which pair with a replacement's by index."""

    def __init__(self) -> None:
        self._inputs: dict[int, SubgraphInput] = {}
        self._outputs: dict[int, SubgraphOutput] = {}

    def add_input(self, index: int, input: SubgraphInput) -> int:
        expect(index, int, "index")
        expect(input, SubgraphInput, "input")
        if index in self._inputs:
            return failure(f"add_input fails: the boundary already has an input {index}")
        self._inputs[index] = copy(input)
        return SUCCESS

    def add_output(self, index: int, output: SubgraphOutput) -> int:
        expect(index, int, "index")
        expect(output, SubgraphOutput, "output")
        if index in self._outputs:
            return failure(f"add_output fails: the boundary already has an output {index}")
        self._outputs[index] = copy(output)
        return SUCCESS


def first_output(boundary: SubgraphBoundary) -> Node | None:
    ports = (output._port for _, output in sorted(boundary._outputs.items()))
    return next((port[0] for port in ports if port is not None), None)


def boundary_inputs(boundary: SubgraphBoundary) -> list[tuple[Net, SSAValue]]:
    tensors = []
    for index, slot in sorted(boundary._inputs.items()):
        if not slot._ports:
            raise Refusal(f"input {index} of the boundary is empty")
        nodes = [node for node, _ in slot._ports]
        values = {node._net.source(node._op, port) for node, port in slot._ports}
        if (value := values.pop()) is None or values:
            raise Refusal(f"input {index} of the boundary is no longer connected to one tensor")
        tensors.append((nodes[0]._net, value))
    return tensors


def site_of(boundary: SubgraphBoundary) -> Site:
    """The `Site` inside a boundary: the nodes between its inputs and its outputs."""
    inputs, first = boundary_inputs(boundary), first_output(boundary)
    if first is None:
        raise Refusal("the boundary has no output")
    net = first._net
    outputs = [_output(net, index, slot) for index, slot in sorted(boundary._outputs.items())]
    if any(home is not net for home, _ in inputs):
        raise Refusal("the inputs and outputs of the boundary are in different graphs")
    stops = {net.producer(value)[0] for _, value in inputs}
    nodes = dict.fromkeys(net.producer(value)[0] for value in outputs)
    pending: list[Operation] = list(nodes)
    for op in pending:
        for source in net.sources(op):
            if source not in stops and source not in nodes:
                nodes[source] = None
                pending.append(source)
    if reason := outside_reader(net, nodes, outputs):
        raise Refusal(reason)
    return Site(net, [value for _, value in inputs], outputs, nodes)


def _output(net: Net, index: int, slot: SubgraphOutput) -> SSAValue:
    if slot._port is None:
        raise Refusal(f"output {index} of the boundary is not set")
    node, port = slot._port
    if node._net is not net:
        raise Refusal("the outputs of the boundary are in different graphs")
    value = net.result(node._op, port)
    if value is None or node._op not in net or isinstance(node._op, Data):
        raise Refusal(f"output {index} of the boundary is an input of the graph, or was removed")
    return value
