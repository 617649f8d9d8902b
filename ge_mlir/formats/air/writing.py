"""Writing a graph as a `ModelDef`."""

from __future__ import annotations

from typing import Any

from google.protobuf import text_format
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from ge_mlir.dialects.ge import Const, GeOp, onnx_opset
from ge_mlir.dialects.ge.fields import STRING
from ge_mlir.dialects.ge.opaque import Composite, ForeignNode, Opaque
from ge_mlir.dialects.ge.signature import DEFAULT, default_constant, entry_function, output_names
from ge_mlir.formats.air.schema import Message, ModelDef
from ge_mlir.formats.air.values import DEFAULT_VALUE, RESIDUE, write_type, write_value
from ge_mlir.formats.value_names import stored_value_names
from ge_mlir.graph_view import ports
from ge_mlir.graph_view.attributes import TensorValue, attributes_of, decode, prototype_fields
from ge_mlir.graph_view.enums import format_named
from ge_mlir.graph_view.finalize import node_error, node_location
from ge_mlir.graph_view.inference import output_type
from ge_mlir.graph_view.layouts import (
    FORMAT,
    ORIGIN_FORMAT,
    NodePort,
    explicit_format,
    implied_format,
    port_entries,
)
from ge_mlir.graph_view.net import INPUT_ATTR_PREFIX, Net
from ge_mlir.graph_view.ports import GE_DOMAIN, Data
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError
from ge_mlir.support.files import PathArg, atomic_write
from ge_mlir.transforms.rewrite.editing import clone_module
from ge_mlir.transforms.rewrite.patterns import replace

_MOST_BYTES = 2**31 - 1


def write_air(module: ModuleOp, path: PathArg, *, as_text: bool = False) -> None:
    write_net(Net.of_function(entry_function(_without_definitions(module))), path, as_text=as_text)


def _without_definitions(module: ModuleOp) -> ModuleOp:
    """The module, or a copy in which each `Composite` is the plain node that it came from."""
    if not any(isinstance(op, Composite) for op in module.walk()):
        return module
    module = clone_module(module)
    for op in reversed(list(module.walk())):
        if isinstance(op, Composite):
            fields = {name: getattr(op, name) for name in op.prototype.attrs}
            plain = Opaque.typed(op.result_types, list(op.operands), **fields, pure=True)
            replace(PatternRewriter(op), op, plain)
    return module


def write_net(net: Net, path: PathArg, *, as_text: bool = False) -> None:
    nodes = [(each, op) for each in (net, *net.descendants()) for op in each.nodes()]
    constants = (
        op if isinstance(op, Const) else default_constant(op.attributes) for _, op in nodes
    )
    if (size := sum(each.blob.size for each in constants if each is not None)) > _MOST_BYTES:
        raise GeError(f"expected at most 2 GiB of weights for one AIR file, found {size} bytes")
    _check_portable(nodes)
    model = model_of(net)
    with atomic_write(path) as file:
        file.write(
            text_format.MessageToString(model).encode()
            if as_text
            else model.SerializeToString(deterministic=True)
        )


def _check_portable(nodes: list[tuple[Net, Operation]]) -> None:
    """Warn once of each thing that GE could not read."""
    warned = set()
    for net, op in nodes:
        type, loss = ports.node_type(op), None
        if not isinstance(op, GeOp | Data) and op is not net.output:
            raise node_error(net, op, f"AIR has no form for '{op.name}'")
        if isinstance(op, ForeignNode) and (op.regions or op.properties.get("captures")):
            raise node_error(net, op, f"AIR has no form for the subgraph that defines '{type}'")
        if DEFAULT in op.attributes:
            loss = "an input's default value is written to AIR, but GE will not use it"
        elif op.domain != GE_DOMAIN if isinstance(op, ForeignNode) else getattr(op, "extension", 0):
            loss = f"'{type}' is written to AIR, but it is not one of GE's ops"
        if loss and loss not in warned:
            warned.add(loss)
            reporting.warn(loss, node_location(net, op))


def proto_text(net: Net, *, weights: bool = True) -> str:
    return text_format.MessageToString(model_of(net, weights=weights))


def model_of(net: Net, *, weights: bool = True) -> Message:
    model = ModelDef(name=net.name)
    _AirWriter(model, weights, _tensor_names(net)).add_graph(net)
    return model


def _tensor_names(net: Net) -> dict[str, str]:
    """The real names of inner tensors, by SSA name. In a model from ONNX, the two may be one."""
    module = net.block.get_toplevel_object()
    if not isinstance(module, ModuleOp):
        return {}
    ops = module.walk() if onnx_opset(module) else ()
    hints = (result.name_hint for op in ops for result in op.results if result.name_hint)
    return {hint: hint for hint in hints} | stored_value_names(module)


class _AirWriter:
    def __init__(self, model: Message, weights: bool, tensor_names: dict[str, str]) -> None:
        self._model, self._weights, self._tensor_names = model, weights, tensor_names
        self._graph_names: set[str] = set()

    def add_graph(self, net: Net) -> str:
        name = net.name
        while name in self._graph_names:
            name += f"_{len(self._graph_names)}"
        self._graph_names.add(name)
        graph = self._model.graph.add(name=name)
        for key, stored in (net.function or net.output).attributes.items():
            if key.startswith(INPUT_ATTR_PREFIX):
                self._set(graph.attr, key.removeprefix(INPUT_ATTR_PREFIX), decode(stored))
        for number, op in enumerate(net.nodes()):
            node = graph.op.add(name=net.name_of(op), type=ports.node_type(op), id=number)
            try:
                self._fill_ports(net, op, node)
                self._fill_attributes(op, node)
            except GeError as error:
                raise node_error(net, op, error.message) from None
            node.subgraph_name.extend([self.add_graph(each) for each in net.subgraphs_of(op)])
            if isinstance(op, Data):
                graph.input.append(f"{node.name}:0")
                if net.parent is not None:
                    self._set(node.attr, "_parent_node_index", op.argument.index)
            elif op is net.output and net.function is not None:
                for desc, output in zip(node.input_desc, output_names(net.function), strict=False):
                    desc.name = output
        return name

    def _fill_ports(self, net: Net, op: Operation, node: Message) -> None:
        for number, value in enumerate(ports.input_slots(op)):
            desc = node.input_desc.add()
            if value is None or ports.is_cut(value):
                node.input.append("")
                continue
            producer, port = net.producer(value)
            node.input.append(f"{net.name_of(producer)}:{port}")
            write_type(desc, value.type)
            self._fill_desc(desc, op, NodePort(True, number))
        node.input.extend(f"{net.name_of(source)}:-1" for source in net.control_inputs(op))
        for number in range(ports.output_count(op)):
            desc = node.output_desc.add()
            write_type(desc, op.results[number].type if net.is_draft else output_type(op, number))
            self._fill_desc(desc, op, NodePort(False, number))
            if op.operands and number < len(op.results):
                desc.name = self._tensor_names.get(op.results[number].name_hint or "", "")
        if isinstance(op, Data):
            node.input.insert(0, "")
            node.input_desc.append(node.output_desc[0])
        inputs = ["x"] if isinstance(op, Data) else ports.input_names(op)
        for side, names in (("input", inputs), ("output", ports.output_names(op))):
            if names:
                self._set(node.attr, f"_{side}_name_key", names)
                self._set(node.attr, f"_{side}_name_value", list(range(len(names))))

    def _fill_desc(self, desc: Message, op: Operation, port: NodePort) -> None:
        layout, origin = (
            explicit_format(op, port, key) or implied_format(op, port)
            for key in (FORMAT, ORIGIN_FORMAT)
        )
        desc.layout = "ND" if format_named(layout) is None else layout
        self._set(desc.attr, "origin_format", "ND" if format_named(origin) is None else origin)
        self._set(desc.attr, "origin_shape", list(desc.shape.dim))
        for key, stored in port_entries(op, port).items():
            if key not in (FORMAT, ORIGIN_FORMAT):
                self._set(desc.attr, key, decode(stored))

    def _fill_attributes(self, op: Operation, node: Message) -> None:
        fields = prototype_fields(op)
        for key, value in attributes_of(op).items():
            if key not in fields or not fields[key].extension or key in op.properties:
                self._set(node.attr, key, value)
        if (default := default_constant(op.attributes)) is not None:
            self._set(node.attr, DEFAULT_VALUE, TensorValue(default.spec, default.blob))
        if RESIDUE in op.attributes:
            residue = ModelDef.FromString(
                bytes.fromhex(STRING.decode(op.attributes[RESIDUE]) or "")
            )
            holder, *subgraphs = residue.graph
            node.MergeFrom(holder.op[0])
            self._model.graph.extend(g for g in subgraphs if g.name not in self._graph_names)
            self._graph_names.update(graph.name for graph in subgraphs)

    def _set(self, attrs: Message, key: str, value: Any) -> None:
        if value is not None:
            write_value(attrs[key], value, weights=self._weights)
