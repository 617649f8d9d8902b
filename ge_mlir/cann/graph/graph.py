"""A graph, and the edits of its edges."""

from __future__ import annotations

from itertools import chain
from pathlib import Path
from typing import Any

from xdsl.ir import Operation

from ge_mlir.cann.errors import GraphError, Handle, as_graph_error, expect
from ge_mlir.cann.graph import dumps
from ge_mlir.cann.graph.attribute_values import given_value, returned_value
from ge_mlir.cann.graph.descriptors import checked_port
from ge_mlir.cann.graph.dumps import DumpFormat
from ge_mlir.cann.graph.node import Node, node_of
from ge_mlir.graph_view import attributes
from ge_mlir.graph_view.net import INPUT_ATTR_PREFIX, Net
from ge_mlir.graph_view.readable import readable
from ge_mlir.support.errors import errors_in, suggestion

_CONTROL = -1


class Graph(Handle):
    """A live view of a function or a region. Between two calls, inputs may dangle."""

    _net: Net

    def __init__(self, name: str = "graph") -> None:
        expect(name, str, "name")
        self._net = Net.draft(name)
        self._net.remove(self._net.output)

    @property
    def name(self) -> str:
        return self._net.name

    def __str__(self) -> str:
        return readable(self._net)

    def __repr__(self) -> str:
        return f"Graph(name={self.name!r})"

    # Nodes

    def get_direct_nodes(self) -> list[Node]:
        """List the graph's own nodes, including Data, Const and NetOutput."""
        return [node_of(self._net, op) for op in self._net.nodes()]

    def get_all_nodes(self) -> list[Node]:
        """List the nodes of the graph and of all its subgraphs."""
        nets = (self._net, *self._net.descendants())
        return [node_of(net, op) for net in nets for op in net.nodes()]

    def find_node_by_name(self, name: str) -> Node:
        expect(name, str, "name")
        for net in chain([self._net], self._net.descendants()):
            if (op := net.find(name)) is not None:
                return node_of(net, op)
        raise GraphError(f"the graph '{self.name}' has no node '{name}'")

    def remove_node(self, node: Node) -> None:
        """Remove a node and all its edges. Any consumers are left unconnected."""
        self._net.remove(self._own(node, "node"))

    def _own(self, node: Node, argument: str) -> Operation:
        expect(node, Node, argument)
        if node._net is not self._net or node._op not in self._net:
            raise GraphError(f"the node '{node.name}' is not in the graph '{self.name}'")
        return node._op

    # Edges

    def add_data_edge(
        self, src_node: Node, src_port_index: int, dst_node: Node, dst_port_index: int
    ) -> None:
        net = self._net
        source, target = self._own(src_node, "src_node"), self._own(dst_node, "dst_node")
        checked_port(net, source, False, src_port_index)
        checked_port(net, target, True, dst_port_index)
        if net.source(target, dst_port_index) is not None:
            raise GraphError(
                f"input {dst_port_index} of the node '{dst_node.name}' is already connected; "
                "remove that edge first"
            )
        value = net.result(source, src_port_index)
        assert value is not None
        net.connect(value, target, dst_port_index)

    def add_control_edge(self, src_node: Node, dst_node: Node) -> None:
        source, target = self._own(src_node, "src_node"), self._own(dst_node, "dst_node")
        if source is self._net.output:
            raise GraphError("nothing can come after the NetOutput")
        self._net.on_change()
        self._net.add_control_edge(source, target)

    def remove_edge(
        self, src_node: Node, src_port_index: int, dst_node: Node, dst_port_index: int
    ) -> None:
        """Remove a data edge, or a control edge if both ports are -1."""
        net = self._net
        source, target = self._own(src_node, "src_node"), self._own(dst_node, "dst_node")
        expect(src_port_index, int, "src_port_index")
        expect(dst_port_index, int, "dst_port_index")
        value = net.source(target, dst_port_index)
        if src_port_index == dst_port_index == _CONTROL and source in net.control_inputs(target):
            net.on_change()
            net.remove_control_edge(source, target)
        elif value is not None and net.producer(value) == (source, src_port_index):
            net.disconnect(target, dst_port_index)
        else:
            raise GraphError(
                f"there is no edge from '{src_node.name}':{src_port_index} "
                f"to '{dst_node.name}':{dst_port_index}"
            )

    # Attributes

    def get_attr(self, key: str) -> Any:
        expect(key, str, "key")
        owner, name = self._attribute_place(key)
        value = attributes.decode(owner.attributes[name]) if name in owner.attributes else None
        return returned_value(value, key, f"the graph '{self.name}'")

    def set_attr(self, key: str, value: Any) -> None:
        expect(key, str, "key")
        with as_graph_error():
            stored = attributes.encode(given_value(value))
        self._net.on_change()
        owner, name = self._attribute_place(key)
        owner.attributes[name] = stored

    def _attribute_place(self, key: str) -> tuple[Operation, str]:
        """The op and the key that store a graph attribute; a subgraph uses its terminator."""
        return self._net.function or self._net.output, INPUT_ATTR_PREFIX + key

    # Subgraphs

    def get_all_subgraphs(self) -> list[Graph]:
        return [graph_of(net) for net in (*self._net.descendants(), *self._net.unattached.values())]

    def get_subgraph(self, name: str) -> Graph | None:
        expect(name, str, "name")
        return next((graph for graph in self.get_all_subgraphs() if graph.name == name), None)

    def add_subgraph(self, subgraph: Graph) -> None:
        """Lists the graph as a subgraph. No node holds it, so it never runs and is not saved."""
        expect(subgraph, Graph, "subgraph")
        if self.get_subgraph(subgraph.name) is not None:
            raise GraphError(f"the graph '{self.name}' already has a subgraph '{subgraph.name}'")
        self._net.unattached[subgraph.name] = subgraph._net

    def remove_subgraph(self, name: str) -> None:
        if self.get_subgraph(name) is None:
            hint = suggestion(name, [graph.name for graph in self.get_all_subgraphs()])
            raise GraphError(f"the graph '{self.name}' has no subgraph '{name}'{hint}")
        if self._net.unattached.pop(name, None) is None:
            raise GraphError(f"the subgraph '{name}' is held by a node; remove that node")

    # Files

    def save_to_air(self, file_path: str) -> None:
        from ge_mlir.formats.air.writing import write_net

        expect(file_path, (str, Path), "file_path")
        with as_graph_error():
            write_net(dumps.typed_if_possible(self._net, warns=True), file_path)

    def load_from_air(self, file_path: str) -> None:
        """Replace this graph by the one in an AIR file."""
        from ge_mlir.formats.air.reading import read_net

        expect(file_path, (str, Path), "file_path")
        if self._net.observer is not None or self._net.parent is not None:
            raise GraphError("a graph that is part of a model cannot be loaded anew; use Graph()")
        with as_graph_error(), errors_in(file_path):
            self._net = read_net(file_path)

    def dump_to_stream(self, format: DumpFormat = DumpFormat.kReadable) -> str:
        expect(format, DumpFormat, "format")
        with as_graph_error():
            return dumps.dump_text(self._net, format)

    def dump_to_file(self, format: DumpFormat = DumpFormat.kReadable, suffix: str = "") -> None:
        """Writes `ge_<format>_<number>_graph_0_<suffix>` in the dump folder."""
        expect(format, DumpFormat, "format")
        expect(suffix, str, "suffix")
        with as_graph_error():
            dumps.write_dumps(self._net, [format], suffix)


def graph_of(net: Net) -> Graph:
    graph = Graph.__new__(Graph)
    graph._net = net
    return graph
