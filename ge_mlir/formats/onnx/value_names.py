"""The real names of intermediate tensors, from an ONNX graph to a module and back."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.formats.onnx.ordering import defined_names, rename_values
from ge_mlir.formats.onnx.proto import nested_graphs, nested_nodes, pb
from ge_mlir.formats.value_names import ValueNames, stored_value_names


def store_value_names(names: ValueNames, graph: pb.GraphProto, module: ModuleOp) -> None:
    inner = _intermediates(graph)
    names.store(module, lambda hint, name: name in inner and name != hint)


def restore_value_names(module: ModuleOp, graph: pb.GraphProto, weights: set[str]) -> None:
    """Give tensors their names back, where those are free. `weights` are not yet in the graph."""
    if not (table := stored_value_names(module)):
        return
    graphs, inner = nested_graphs(graph), _intermediates(graph) - weights
    taken = weights | {name for each in graphs for name in defined_names(each)}
    renamed = {}
    for hint, name in table.items():
        if hint in inner and name and name not in taken:
            renamed[hint] = name
            taken.add(name)
    for each in graphs:
        rename_values(each, renamed)


def _intermediates(graph: pb.GraphProto) -> set[str]:
    made = {name for node in nested_nodes(graph.node) for name in node.output}
    return made - {value.name for value in (*graph.input, *graph.output)}
