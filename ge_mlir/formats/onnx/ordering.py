"""Which names a graph reads, and an order of its nodes in which each follows its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ge_mlir.formats.onnx.proto import pb, subgraphs
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.post_order import post_order


def defined_names(graph: pb.GraphProto) -> Iterator[str]:
    yield from (value.name for value in graph.input)
    yield from (tensor.name for tensor in graph.initializer)
    yield from (tensor.values.name for tensor in graph.sparse_initializer)
    yield from (name for node in graph.node for name in node.output if name)


def rename_values(graph: pb.GraphProto, names: Mapping[str, str]) -> None:
    """Rename values in this graph, but not in the subgraphs of its nodes."""
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    for item in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse):
        item.name = names.get(item.name, item.name)
    for node in graph.node:
        rename_ports(node, names)


def rename_ports(node: pb.NodeProto, names: Mapping[str, str]) -> None:
    for ports in (node.input, node.output):
        ports[:] = [names.get(name, name) for name in ports]


def captured_names(node: pb.NodeProto) -> list[str]:
    """What the node's graphs read from the graphs around them, in the order of first use."""
    captured: dict[str, None] = {}
    for graph in subgraphs(node):
        own = set(defined_names(graph))
        read = [name for inner in graph.node for name in read_names(inner)]
        read += [value.name for value in graph.output]
        captured.update((name, None) for name in read if name not in own)
    return list(captured)


def read_names(node: pb.NodeProto) -> list[str]:
    return [*filter(None, node.input), *captured_names(node)]


def label(node: pb.NodeProto, index: int) -> str:
    """What messages call the node: its name, or the one that GE would give it."""
    return node.name or f"{node.op_type}_{index}"


def in_order(nodes: Sequence[pb.NodeProto], reads: Sequence[list[str]]) -> list[int]:
    """The positions of the nodes, unchanged if they are sorted as ONNX demands."""
    makers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in makers:
                message = f"expected one definition of '{name}', found a second"
                raise GeError(message, Location(node=label(node, index)))
            makers[name] = index

    def sources(index: int) -> list[int]:
        return [makers[name] for name in reads[index] if name in makers]

    def refuse(cycle: list[int]) -> None:
        name = next(name for name in reads[cycle[-1]] if makers.get(name) == cycle[0])
        message = f"the graph has a cycle: '{name}' depends on itself"
        raise GeError(message, Location(node=label(nodes[cycle[-1]], cycle[-1])))

    return list(post_order(range(len(nodes)), sources, refuse))
