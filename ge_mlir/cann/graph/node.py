"""A node of a graph."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Operation

from ge_mlir.cann.errors import GraphError, Handle, as_graph_error, expect
from ge_mlir.cann.graph.attribute_values import given_value, returned_value
from ge_mlir.cann.graph.descriptors import checked_port, read_descriptor, write_descriptor
from ge_mlir.cann.graph.tensor_desc import TensorDesc
from ge_mlir.dialects.ge import GeOp
from ge_mlir.graph_view import attributes
from ge_mlir.graph_view.layouts import (
    STATED_FORMAT,
    descriptors_decide,
    port_entries,
    state_data_format,
    update_port,
)
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import node_type, output_count, proto_of


class Node(Handle):
    """A live view of one node. As in GE, two views of a node are not equal: compare names."""

    _net: Net
    _op: Operation

    def __init__(self) -> None:
        raise GraphError("a Node cannot be made directly; get one from a Graph")

    @property
    def name(self) -> str:
        return self._net.name_of(self._op)

    @property
    def type(self) -> str:
        return node_type(self._op)

    def __repr__(self) -> str:
        return f"Node(name={self.name!r}, type={self.type!r})"

    # Edges

    def get_inputs_size(self) -> int:
        """The number of inputs, without the optional ones that are not set."""
        return len(self._op.operands)

    def get_outputs_size(self) -> int:
        return output_count(self._op)

    def get_in_data_nodes_and_port_indexes(self, in_index: int) -> tuple[Node, int]:
        """The producer of an input, and its output port."""
        checked_port(self._net, self._op, True, in_index)
        value = self._net.source(self._op, in_index)
        if value is None:
            raise GraphError(f"input {in_index} of the node '{self.name}' is not connected")
        op, port = self._net.producer(value)
        return node_of(self._net, op), port

    def get_out_data_nodes_and_port_indexes(self, out_index: int) -> list[tuple[Node, int]]:
        """The consumers of an output, NetOutput included, and their input ports."""
        checked_port(self._net, self._op, False, out_index)
        results = self._op.results
        readers = self._net.readers(results[out_index]) if out_index < len(results) else []
        return [(node_of(self._net, op), port) for op, port in readers]

    def get_in_control_nodes(self) -> list[Node]:
        return [node_of(self._net, op) for op in self._net.control_inputs(self._op)]

    def get_out_control_nodes(self) -> list[Node]:
        return [node_of(self._net, op) for op in self._net.control_outputs(self._op)]

    # Attributes

    def has_attr(self, attr_name: str) -> bool:
        expect(attr_name, str, "attr_name")
        return attributes.get_attribute(self._op, attr_name) is not None

    def get_attr(self, key: str) -> Any:
        expect(key, str, "key")
        value = attributes.get_attribute(self._op, key)
        return returned_value(value, key, f"the node '{self.name}'")

    def set_attr(self, key: str, value: Any) -> None:
        expect(key, str, "key")
        net, op, value = self._net, self._op, given_value(value)
        fields = attributes.prototype_fields(op)
        if key not in (*fields, "padding"):
            net.on_change()
        else:
            net.touch(op)
        with as_graph_error():
            if not fields and (proto := proto_of(op)) is not None and key in proto.attrs:
                value = proto.attrs[key].checked(value)
            if key == "data_format" and descriptors_decide(op) and isinstance(op, GeOp):
                if not net.is_draft:  # its ports have their formats by now, and those decide
                    return state_data_format(op, attributes.field_value(fields[key], value))
                op.attributes.pop(STATED_FORMAT, None)
            attributes.set_attribute(op, key, value)
        if key == "value" and not op.operands:
            net.stale.update(dict.fromkeys(net.successors(op)))
        return None

    def get_input_attr(self, attr_name: str, input_index: int) -> Any:
        return self._get_port_attr(attr_name, True, input_index)

    def set_input_attr(self, attr_name: str, input_index: int, value: Any) -> None:
        self._set_port_attr(attr_name, True, input_index, value)

    def get_output_attr(self, attr_name: str, output_index: int) -> Any:
        return self._get_port_attr(attr_name, False, output_index)

    def set_output_attr(self, attr_name: str, output_index: int, value: Any) -> None:
        self._set_port_attr(attr_name, False, output_index, value)

    def _get_port_attr(self, name: str, is_input: bool, index: int) -> Any:
        expect(name, str, "attr_name")
        port = checked_port(self._net, self._op, is_input, index)
        stored = port_entries(self._op, port).get(name)
        owner = f"{'input' if is_input else 'output'} {index} of the node '{self.name}'"
        return returned_value(None if stored is None else attributes.decode(stored), name, owner)

    def _set_port_attr(self, name: str, is_input: bool, index: int, value: Any) -> None:
        expect(name, str, "attr_name")
        port = checked_port(self._net, self._op, is_input, index)
        with as_graph_error():
            stored = attributes.encode(given_value(value))
        self._net.on_change()
        update_port(self._op, port, {name: stored})

    # Descriptors

    def get_input_desc(self, index: int) -> TensorDesc:
        """A copy of an input's descriptor; write it back with `update_input_desc`."""
        return read_descriptor(self._net, self._op, checked_port(self._net, self._op, True, index))

    def get_output_desc(self, index: int) -> TensorDesc:
        """A copy of an output's descriptor; write it back with `update_output_desc`."""
        return read_descriptor(self._net, self._op, checked_port(self._net, self._op, False, index))

    def update_input_desc(self, index: int, tensor_desc: TensorDesc) -> None:
        port = checked_port(self._net, self._op, True, index)
        write_descriptor(self._net, self._op, port, tensor_desc)

    def update_output_desc(self, index: int, tensor_desc: TensorDesc) -> None:
        port = checked_port(self._net, self._op, False, index)
        write_descriptor(self._net, self._op, port, tensor_desc)


def node_of(net: Net, op: Operation) -> Node:
    node = Node.__new__(Node)
    node._net, node._op = net, op
    return node


class Operator(Handle):
    """A stub of the class that GE gives to ONNX parser plug-ins, which do not run here."""

    def __init__(self, *_: object) -> None:
        raise GraphError("an Operator cannot be made: ge-mlir does not run ONNX parser plug-ins")
