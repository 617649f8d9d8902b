"""Reading and writing the descriptors of ports.

A descriptor's shape and element type are the tensor's type. What a pass writes there is read
back until inference replaces it; it lasts only on inputs and opaque nodes, where nothing is
inferred. Formats are kept in the IR.
"""

from __future__ import annotations

from xdsl.ir import Attribute, Operation

from ge_mlir.cann.errors import GraphError, expect
from ge_mlir.cann.graph.tensor_desc import TensorDesc, describe_type, type_for
from ge_mlir.cann.graph.types import Format
from ge_mlir.dialects.ge.opaque import Opaque
from ge_mlir.dialects.ge.signature import DIMS
from ge_mlir.graph_view.enums import format_named, layout_name
from ge_mlir.graph_view.inference import output_type
from ge_mlir.graph_view.layouts import (
    FORMAT,
    ORIGIN_FORMAT,
    NodePort,
    explicit_format,
    implied_format,
    set_formats,
)
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import Data, output_count, slot


def checked_port(net: Net, op: Operation, is_input: bool, index: int) -> NodePort:
    expect(index, int, "index")
    try:
        if is_input:
            slot(op, index)
        elif not 0 <= index < output_count(op):
            raise IndexError(index)
    except IndexError:
        side = "input" if is_input else "output"
        raise GraphError(f"the node '{net.name_of(op)}' has no {side} {index}") from None
    return NodePort(is_input, index)


def read_descriptor(net: Net, op: Operation, port: NodePort) -> TensorDesc:
    written: TensorDesc | None = net.descriptors.get(op, {}).get(port)
    source = net.source(op, port.number) if port.is_input else None
    if written is None and source is not None:
        producer, number = net.producer(source)
        written = net.descriptors.get(producer, {}).get(NodePort(False, number))
    desc = _copy(written) if written else describe_type(_type_at(net, op, port))
    desc.set_format(format_at(net, op, port, FORMAT))
    return desc.set_origin_format(format_at(net, op, port, ORIGIN_FORMAT))


def format_at(net: Net, op: Operation, port: NodePort, key: str) -> Format:
    """A port's format: the one set on it, or the op's layout, or else its producer's format."""
    layout = explicit_format(op, port, key) or (None if net.is_draft else implied_format(op, port))
    source = net.source(op, port.number) if port.is_input else None
    if layout is None and source is not None:
        producer, number = net.producer(source)
        return format_at(net, producer, NodePort(False, number), key)
    format = format_named(layout)
    return Format.FORMAT_ND if format is None else format


def _type_at(net: Net, op: Operation, port: NodePort) -> Attribute:
    if port.is_input:
        value = slot(op, port.number)
        if value is None:
            raise GraphError(f"input {port.number} of the node '{net.name_of(op)}' is not set")
        return value.type
    return op.results[port.number].type if net.is_draft else output_type(op, port.number)


def write_descriptor(net: Net, op: Operation, port: NodePort, desc: TensorDesc) -> None:
    expect(desc, TensorDesc, "tensor_desc")
    net.touch(op)
    if not port.is_input and isinstance(op, Data | Opaque):
        _retype(net, op, port, desc)
    net.descriptors[op][port] = _copy(desc)
    set_formats(op, port, layout_name(desc.format), layout_name(desc.origin_format))


def _retype(net: Net, op: Operation, port: NodePort, desc: TensorDesc) -> None:
    value, before = op.results[port.number], read_descriptor(net, op, port)
    if (desc.shape, desc.data_type) == (before.shape, before.data_type):
        return
    # An input that was given no shape reads as [], and writing that back gives it none.
    is_new_shape = desc.shape != before.shape
    shape = desc.shape if is_new_shape else describe_type(value.type).shape
    net.retype(value, type_for(desc.data_type, shape))
    if is_new_shape:
        op.attributes.pop(DIMS, None)


def _copy(desc: TensorDesc) -> TensorDesc:
    return TensorDesc(desc.shape, data_type=desc.data_type).set_origin_shape(desc.origin_shape)
