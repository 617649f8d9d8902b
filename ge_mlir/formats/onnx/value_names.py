"""The real names of intermediate tensors, such as `/layer1/conv.0`, which no SSA value can have.

One attribute of the module maps each value's nearest SSA name to the real one. Rewrites hand SSA
names on with the values, so a real name returns to the tensor that it named.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ge_mlir.dialects.ge.location import hint_name
from ge_mlir.formats.onnx.notes import packed, unpacked
from ge_mlir.formats.onnx.ordering import defined_names, rename_values
from ge_mlir.formats.onnx.proto import nested_nodes, pb, subgraphs

VALUE_NAMES = "onnx.value_names"
"""On the module: a JSON object, compressed, in base 64."""


class ValueNames:
    def __init__(self) -> None:
        self._by_hint: dict[str, str] = {}

    def give(self, value: SSAValue, name: str) -> None:
        """Name the value so that it can be told from one with any other real name."""
        hint_name(value, name)
        hint = value.name_hint or f"v.{len(self._by_hint)}"
        while self._by_hint.setdefault(hint, name) != name:
            hint = f"{hint}.{len(self._by_hint)}"
        if hint != value.name_hint:
            value.name_hint = hint

    def store(self, graph: pb.GraphProto, module: ModuleOp) -> None:
        inner = _intermediates(graph)
        table = {
            hint: name for hint, name in self._by_hint.items() if name in inner and name != hint
        }
        if table:
            module.attributes[VALUE_NAMES] = packed(json.dumps(table).encode())


def restore_value_names(module: ModuleOp, graph: pb.GraphProto, weights: set[str]) -> None:
    """A name is given back only if nothing else has it; `weights` are not yet in the graph."""
    if VALUE_NAMES not in module.attributes:
        return
    table = unpacked(module, VALUE_NAMES, _read_table)
    graphs, inner = list(_graphs_in(graph)), _intermediates(graph) - weights
    taken = weights | {name for each in graphs for name in defined_names(each)}
    renamed = {}
    for hint, name in table.items():
        if hint in inner and name and name not in taken:
            renamed[hint] = name
            taken.add(name)
    for each in graphs:
        rename_values(each, renamed)


def _read_table(data: bytes) -> dict[str, str]:
    return {str(hint): str(name) for hint, name in dict(json.loads(data)).items()}


def _intermediates(graph: pb.GraphProto) -> set[str]:
    made = {name for node in nested_nodes(graph.node) for name in node.output}
    return made - {value.name for value in (*graph.input, *graph.output)}


def _graphs_in(graph: pb.GraphProto) -> Iterator[pb.GraphProto]:
    yield graph
    for node in nested_nodes(graph.node):
        yield from subgraphs(node)
