"""GE's `ge_onnx_*.pbtxt` dump: the same graph in ONNX's text form, for viewers such as Netron.

ONNX has fewer kinds of attribute, and no descriptors, so all become numbers, strings and lists.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from google.protobuf import text_format
from onnx import AttributeProto, ModelProto, helper

from ge_mlir.formats.air.schema import FILE_TYPES, Message, ModelDef
from ge_mlir.formats.air.values import read_value, write_value
from ge_mlir.graph_view.attributes import TensorValue
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, require

_IR_VERSION = 8
_PREFIX, _SUBGRAPH, _SUBGRAPH_NAMES = "ge:", "subgraph", "subgraph_name"
_MOST_PORTS = 1 << 20
_ORIGINS = {"attr_origin_shape": "origin_shape", "attr_origin_format": "origin_layout"}
_PORT_KEY = re.compile(r"(input|output)_desc_(?:(nums)|(\d{1,7})|(.+):(\d{1,7}))")
_TENSOR_KEY = re.compile(r"(.+?)_(?:desc_(dtype|shape|layout)|(data)):?")
_MEMBERS = re.compile(
    r"id|stream_id|(input|src|dst)_name|(src|dst)_index|(in|out)put_i|workspace(_bytes)?"
)
"""Fields of a node that hold the results of GE's compiler."""

_FILE_NUMBERS = {data_type.name: number for number, data_type in enumerate(FILE_TYPES)}


# Writing


def onnx_text(model: Message) -> str:
    """The model as ONNX text, with the prefix `ge:` on op types and descriptors as attributes."""
    view = ModelProto(ir_version=_IR_VERSION, producer_name="ge-mlir")
    view.graph.CopyFrom(_graph(model.graph[0]))
    for graph in model.graph[1:]:
        view.graph.node.append(helper.make_node(_SUBGRAPH, [], [], graph.name, graph=_graph(graph)))
    return text_format.MessageToString(view)


def _graph(graph: Message) -> Message:
    nodes = []
    for node in graph.op:
        outputs = [f"{node.name}:{port}" for port in (*range(len(node.output_desc)), -1)]
        view = helper.make_node(_PREFIX + node.type, list(node.input), outputs, node.name)
        for key, value in _flattened(node):
            kind = AttributeProto.INTS if value == [] else None
            view.attribute.append(helper.make_attribute(key, value, attr_type=kind))
        nodes.append(view)
    return helper.make_graph(nodes, graph.name, [], [])


def _flattened(node: Message) -> Iterator[tuple[str, Any]]:
    for key in sorted(node.attr):
        if isinstance(value := _shown(node.attr[key]), TensorValue):
            tensor = node.attr[key].t
            yield from ((f"{key}_desc_{part}", item) for part, item in _described(tensor.desc))
            yield from [(f"{key}_data", tensor.data)] * bool(tensor.data)
        elif value is not None:
            yield key, value
    for side, descs in (("input", node.input_desc), ("output", node.output_desc)):
        yield f"{side}_desc_nums", len(descs)
        for port, desc in enumerate(descs):
            attrs = ((f"attr_{key}", _shown(desc.attr[key])) for key in sorted(desc.attr))
            for part, item in (*_described(desc), *attrs):
                if item is not None and not isinstance(item, TensorValue):
                    yield f"{side}_desc_{_ORIGINS.get(part, part)}:{port}", item
    yield from [(_SUBGRAPH_NAMES, list(node.subgraph_name))] * bool(node.subgraph_name)


def _described(desc: Message) -> Iterator[tuple[str, Any]]:
    yield "dtype", FILE_TYPES[desc.dtype].name
    yield "shape", list(desc.shape.dim)
    yield "layout", desc.layout


def _shown(attr: Message) -> Any:
    value = read_value(attr)
    if isinstance(value, list) and any(isinstance(item, list | TensorValue) for item in value):
        return None
    if isinstance(value, list):
        return [int(item) if isinstance(item, int) else item for item in value]
    return int(value) if isinstance(value, int) else value


# Reading


def model_of_view(view: Message) -> Message:
    """The `ModelDef` that a dump shows, as far as it does."""
    model = ModelDef()
    pending = [(view.graph.name, view.graph)]
    below: dict[str, list[str]] = defaultdict(list)
    for name, graph in pending:
        added = model.graph.add(name=name)
        for node in graph.node:
            if node.op_type == _SUBGRAPH:
                inner = [(node.name or a.g.name, a.g) for a in node.attribute if a.HasField("g")]
                pending += inner
                for edge in node.input[:1]:
                    below[edge.rpartition(":")[0]] += [each for each, _ in inner]
                continue
            try:
                expected = f"a dump of GE's, whose op types start with '{_PREFIX}'"
                require(node.op_type.startswith(_PREFIX), expected, f"'{node.op_type}'")
                _read_node(node, added.op.add(name=node.name, type=node.op_type[len(_PREFIX) :]))
            except (GeError, AttributeError, TypeError, ValueError) as error:
                reason = getattr(error, "message", f"an attribute is not valid ({error})")
                raise GeError(reason, Location(node=node.name)) from None
    nodes = [node for graph in model.graph for node in graph.op]
    unheld = {name for name, _ in pending[1:]} - {n for node in nodes for n in node.subgraph_name}
    for node in (node for node in nodes if not node.subgraph_name):
        node.subgraph_name.extend(name for name in below[node.name] if name in unheld)
        unheld -= {*node.subgraph_name}
    if unheld:
        reason = "the dump does not say which node holds it; read the ge_proto dump instead"
        reporting.warn(f"the subgraph '{min(unheld)}' is dropped: {reason}", Location())
    return model


def _value(attribute: Message) -> Any:
    """The value of an ONNX attribute, with strings as bytes; None for other kinds."""
    for field in ("ints", "floats", "strings"):
        if getattr(attribute, field) or attribute.type == getattr(AttributeProto, field.upper()):
            return list(getattr(attribute, field))
    for field, kind in (("i", "INT"), ("f", "FLOAT"), ("s", "STRING")):
        if attribute.HasField(field) or attribute.type == getattr(AttributeProto, kind):
            return getattr(attribute, field)
    return None


def _text(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_text, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _read_node(view: Message, node: Message) -> None:
    node.input.extend(view.input)
    _desc(node, "output", sum(not name.endswith(":-1") for name in view.output) - 1)
    values = {each.name: value for each in view.attribute if (value := _value(each)) is not None}
    for key, value in values.items():
        tensor = _TENSOR_KEY.fullmatch(key)
        if port := _PORT_KEY.fullmatch(key):
            side, is_count, whole, part, number = port.groups()
            desc = _desc(node, side, value - 1 if is_count else int(whole or number))
            entries = json.loads(value) if whole else {part: _text(value)} if part else {}
            for name, entry in entries.items():
                _describe(desc, re.sub(r"^(in|out)put_desc_|:\d+$", "", name), entry)
        elif tensor and {f"{tensor[1]}_desc_dtype{end}" for end in ("", ":")} & values.keys():
            if tensor[3]:
                node.attr[tensor[1]].t.data = value
            else:
                _describe(node.attr[tensor[1]].t.desc, tensor[2], _text(value))
        elif key == _SUBGRAPH_NAMES:
            node.subgraph_name.extend(_text(value))
        elif not _MEMBERS.fullmatch(key) and not key.startswith("value_desc_"):
            write_value(node.attr[key], _text(value))


def _desc(node: Message, side: str, port: int) -> Message:
    descs = getattr(node, f"{side}_desc")
    require(port < _MOST_PORTS, f"at most {_MOST_PORTS} ports", port + 1)
    while len(descs) <= port:
        descs.add()
    return descs[port] if port >= 0 else None


def _describe(desc: Message, part: str, value: Any) -> None:
    if part == "dtype":
        require(value in _FILE_NUMBERS, "the name of an element type", repr(value))
        desc.dtype = _FILE_NUMBERS[value]
    elif part == "shape":
        desc.shape.dim[:] = value
    elif part == "layout":
        desc.layout = value
    elif part in ("origin_shape", "origin_layout") or part.startswith("attr_"):
        key = "origin_format" if part == "origin_layout" else part.removeprefix("attr_")
        if isinstance(value, int | float | str | list):
            write_value(desc.attr[key], value)
