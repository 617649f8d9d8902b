"""GE's readable form of a graph: a line for each node."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any

from xdsl.ir import Operation, SSAValue

from ge_mlir.graph_view.attributes import TensorValue, attributes_of
from ge_mlir.graph_view.enums import DataType
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import input_names, input_slots, is_cut, node_type
from ge_mlir.tensors.weights import UnavailableBlob

_MOST_SHOWN_BYTES = 64


def readable(net: Net) -> str:
    return "\n".join("\n".join(_lines(each)) + "\n" for each in (net, *net.descendants()))


def _lines(net: Net) -> Iterator[str]:
    yield f'graph("{net.name}"):'
    for op in net.nodes():
        if op is not net.output:
            yield f"  {_node(net, op)}"
    yield f"  return ({', '.join(_tensor(net, value) for value in net.output.operands)})"


def _node(net: Net, op: Operation) -> str:
    names = input_names(op) or (f"x{port}" for port in count())
    slots = zip(names, input_slots(op), strict=False)
    parts = {
        "inputs = ({})": [f"{name}={_tensor(net, v)}" for name, v in slots if v is not None],
        "attrs = {{{}}}": [
            f"{key}: {value_text(value)}" for key, value in attributes_of(op).items()
        ],
        "subgraphs = ({})": [subgraph.name for subgraph in net.subgraphs_of(op)],
        "after = ({})": [f"%{net.name_of(source)}" for source in net.control_inputs(op)],
    }
    details = ", ".join(form.format(", ".join(items)) for form, items in parts.items() if items)
    users = sum(len(net.readers(result)) for result in op.results)
    return f"%{net.name_of(op)} : [#users={users}] = Node[type={node_type(op)}] ({details})"


def _tensor(net: Net, value: SSAValue) -> str:
    if is_cut(value):
        return "<unconnected>"
    op, port = net.producer(value)
    return f"%{net.name_of(op)}{f':{port}' if len(op.results) > 1 else ''}"


def value_text(value: Any) -> str:
    if isinstance(value, TensorValue):
        if value.blob.size > _MOST_SHOWN_BYTES or isinstance(value.blob, UnavailableBlob):
            return str(value.spec)
        return f"{value.blob.array(value.spec).ravel().tolist()} : {value.spec}"
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, list):
        return f"[{', '.join(map(value_text, value))}]"
    return value.name if isinstance(value, DataType) else str(value).lower()
