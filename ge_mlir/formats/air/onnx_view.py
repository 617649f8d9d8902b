"""GE's `ge_onnx_*.pbtxt` dump: the same graph in ONNX's text form, for viewers such as Netron."""

from __future__ import annotations

from google.protobuf import text_format
from onnx import ModelProto, helper

from ge_mlir.formats.air.schema import FILE_TYPES, Message
from ge_mlir.formats.air.values import read_value
from ge_mlir.graph_view.attributes import TensorValue

_IR_VERSION = 8


def onnx_text(model: Message) -> str:
    """The model as ONNX text, with the prefix `ge:` on op types and descriptors as attributes."""
    graphs = {graph.name: graph for graph in model.graph}
    view = ModelProto(ir_version=_IR_VERSION, producer_name="ge-mlir")
    view.graph.CopyFrom(_graph(model.graph[0], graphs))
    return text_format.MessageToString(view)


def _graph(graph: Message, graphs: dict[str, Message]) -> Message:
    nodes = []
    for node in graph.op:
        outputs = [f"{node.name}:{port}" for port in (*range(len(node.output_desc)), -1)]
        view = helper.make_node(f"ge:{node.type}", list(node.input), outputs, node.name)
        values = {key: read_value(node.attr[key]) for key in sorted(node.attr) if key[:1] != "_"}
        for side, descs in (("input", node.input_desc), ("output", node.output_desc)):
            for port, desc in enumerate(descs):
                values[f"{side}_desc_dtype:{port}"] = FILE_TYPES[desc.dtype].name
                values[f"{side}_desc_shape:{port}"] = list(desc.shape.dim)
                values[f"{side}_desc_layout:{port}"] = desc.layout
        for key, value in values.items():
            view.attribute.append(helper.make_attribute(key, _shown(value)))
        for name in node.subgraph_name:
            view.attribute.append(helper.make_attribute(name, _graph(graphs[name], graphs)))
        nodes.append(view)
    return helper.make_graph(nodes, graph.name, [], [])


def _shown(value: object) -> object:
    if isinstance(value, TensorValue):
        return str(value.spec)
    items = value if isinstance(value, list) else [value]
    return value if items and all(isinstance(i, int | float | str) for i in items) else str(value)
