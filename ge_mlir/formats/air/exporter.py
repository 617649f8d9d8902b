"""A graph as a `ModelDef`, by GE's conventions."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import STRING, Arity
from ge_mlir.dialects.ge.location import NAME
from ge_mlir.dialects.ge.signature import output_attrs
from ge_mlir.dialects.ge.types import is_modelled, spec_of_type
from ge_mlir.formats.air.residue import (
    PORT_NAMES,
    PROTOTYPE,
    STALE,
    readable,
    residue_of,
    restore_graph_residue,
    store_residue,
)
from ge_mlir.formats.air.schema import Message, ModelDef
from ge_mlir.formats.air.values import (
    NO_WEIGHTS,
    OUTPUT_NAME,
    PARENT_INDEX,
    UNFED,
    formats_of,
    inner_type,
    read_value,
    write_type,
    write_value,
)
from ge_mlir.formats.air.weights import write_side_file
from ge_mlir.formats.air.wiring import CONTROL, parent_port
from ge_mlir.formats.value_names import stored_value_names
from ge_mlir.graph_view import ports, unmodelled
from ge_mlir.graph_view.attributes import attributes_of, decode, encode, get_attribute
from ge_mlir.graph_view.custom import CUSTOM_OPS
from ge_mlir.graph_view.enums import format_named
from ge_mlir.graph_view.finalize import node_error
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
from ge_mlir.graph_view.ports import Data
from ge_mlir.graph_view.protos.proto import OpProto, numbered_names
from ge_mlir.support.errors import GeError
from ge_mlir.transforms.legalize.legality import is_known_to_ge, what_ge_lacks

_FORMAT_KEYS = FORMAT, ORIGIN_FORMAT
_INPUT_KINDS = {Arity.ONE: 0, Arity.OPTIONAL: 1, Arity.MANY: 2}


class Weights(Enum):
    INSIDE = auto()
    BESIDE = auto()
    LEFT_OUT = auto()


class Exporter:
    def __init__(
        self, net: Net, weights: Weights, path: Path = Path(), taken: Sequence[str] = ()
    ) -> None:
        self.model = ModelDef(name=net.name)
        self._weights, self._path = weights, path
        self._tensor_names = _tensor_names(net)
        self._graph_names = set(taken)
        self._add_graph(net, None)

    def _new_graph(self, wanted: str) -> Message:
        name = wanted
        while name in self._graph_names:
            name += f"_{len(self._graph_names)}"
        self._graph_names.add(name)
        return self.model.graph.add(name=name)

    def _add_graph(self, net: Net, parent: Operation | None) -> str:
        graph = self._new_graph(net.name)
        for key, stored in (net.function or net.output).attributes.items():
            if key.startswith(INPUT_ATTR_PREFIX):
                self._set(graph, key.removeprefix(INPUT_ATTR_PREFIX), decode(stored))
        nodes = {}
        for number, op in enumerate(net.nodes()):
            # Only a dump holds what GE lacks, and there it must not pass for GE's own op.
            type = "ge_mlir::" * bool(what_ge_lacks(op)) + ports.node_type(op)
            nodes[op] = node = graph.op.add(name=net.name_of(op), type=type, id=number)
            try:
                rest, subgraphs = residue_of(op)
                self._fill_ports(net, op, node, rest)
                self._fill_attributes(op, node, rest)
            except GeError as error:
                raise node_error(net, op, error.message) from None
            node.subgraph_name.extend([self._add_graph(each, op) for each in net.subgraphs_of(op)])
            self._add_unmodelled_graphs(node, rest, subgraphs)
            if isinstance(op, Data):
                graph.input.append(f"{node.name}:0")
                if parent is not None:
                    self._set(node, PARENT_INDEX, parent_port(parent.__class__, op.argument.index))
        restore_graph_residue(net.output, graph, self.model)
        if net.output in nodes:
            self._mark_outputs(net, parent, nodes)
        return str(graph.name)

    def _add_unmodelled_graphs(self, node: Message, rest: Message, subgraphs: Any) -> None:
        copies = [self._new_graph(graph.name) for graph in subgraphs]
        names = {old.name: new.name for old, new in zip(subgraphs, copies, strict=True)}
        node.subgraph_name.extend(rest.subgraph_name)
        for old, new in zip(subgraphs, copies, strict=True):
            new.CopyFrom(old)
            new.name = names[old.name]
        for each in (node, *(inner for graph in copies for inner in graph.op)) if names else ():
            each.subgraph_name[:] = [names.get(name, name) for name in each.subgraph_name]

    def _mark_outputs(
        self, net: Net, parent: Operation | None, nodes: dict[Operation, Any]
    ) -> None:
        descs = nodes[net.output].input_desc
        if parent is not None:
            is_condition = isinstance(parent, ge.While) and net.block is parent.cond.block
            for port, desc in enumerate(() if is_condition else descs):
                self._set(desc, PARENT_INDEX, port)
        elif net.function is not None and not net.is_draft:
            attrs = output_attrs(net.function)
            names = [STRING.decode(each[NAME]) for each in attrs if NAME in each]
            rows = zip(descs, net.output.operands, names, strict=False)
            for desc, value, name in rows if len(names) == len(descs) else ():
                self._set(desc, OUTPUT_NAME, name)
                if not ports.is_cut(value):
                    producer, port = net.producer(value)
                    self._set(nodes[producer].output_desc[port], OUTPUT_NAME, name)

    # Ports

    def _fill_ports(self, net: Net, op: Operation, node: Message, rest: Message) -> None:
        slots = ports.input_slots(op)
        is_same = rest.type == node.type
        given = list(rest.input_desc) if is_same else []
        if not isinstance(op, ge.Opaque):  # its node may have had no port for an absent input
            fed = iter(desc for desc in given if desc.layout != UNFED and desc.dtype)
            given = [value and next(fed, None) for value in slots]
        for number, value in enumerate(slots):
            desc, kept = node.input_desc.add(), given[number] if number < len(given) else None
            if value is not None and not ports.is_cut(value):
                producer, port = net.producer(value)
                node.input.append(f"{net.name_of(producer)}:{port}")
                self._fill_desc(desc, op, NodePort(True, number), value.type, kept)
                continue
            node.input.append("")
            if kept is not None:
                desc.CopyFrom(kept)
            else:
                desc.layout = UNFED
                self._set(desc, "origin_format", UNFED)
        node.input_desc.extend(given[len(slots) :])
        node.input.extend(net.name_of(source) + CONTROL for source in net.control_inputs(op))
        for number in range(ports.output_count(op)):
            desc, kept = node.output_desc.add(), rest.output_desc[number : number + is_same]
            type = op.results[number].type if net.is_draft else output_type(op, number)
            self._fill_desc(desc, op, NodePort(False, number), type, next(iter(kept), None))
            if op.operands and number < len(op.results) and not kept:
                desc.name = self._tensor_names.get(op.results[number].name_hint or "", "")
        if isinstance(op, Data):
            node.input.insert(0, "")
            node.input_desc.append(node.output_desc[0])

    def _fill_desc(
        self, desc: Message, op: Operation, port: NodePort, type: Attribute, kept: Message | None
    ) -> None:
        """Describe a port. The descriptor that it came with stays, but for what has changed."""
        is_kept = kept is not None and _still_describes(kept, type, op)
        if is_kept:
            desc.CopyFrom(kept)
            desc.attr.pop(OUTPUT_NAME, None)
        else:
            write_type(desc, type)
            self._set(desc, "origin_shape", list(desc.shape.dim))
            self._set(desc, "origin_shape_initialized", True)
        given = (explicit_format(op, port, k) or implied_format(op, port) for k in _FORMAT_KEYS)
        layout, origin = ("ND" if format_named(each) is None else each for each in given)
        if not is_kept or [layout, origin] != [each or "ND" for each in formats_of(desc)]:
            desc.layout = layout
            self._set(desc, "origin_format", origin)
            for stale in ("format_for_int", "origin_format_for_int"):
                desc.attr.pop(stale, None)
        held = {key: encode(value) for key, value in readable(desc.attr)}
        for key, stored in port_entries(op, port).items():
            if key not in _FORMAT_KEYS and stored != held.get(key):
                self._set(desc, key, decode(stored))

    # Attributes

    def _fill_attributes(self, op: Operation, node: Message, rest: Message) -> None:
        proto, values = ports.proto_of(op), attributes_of(op)
        declared = proto.attrs if proto else {}
        is_new = isinstance(op, ge.ForeignNode) and not rest.type
        if is_new:  # its reader may lack the header
            values = {name: get_attribute(op, name) for name in declared} | values
        if isinstance(op, ge.Const):
            self._fill_constant(node, values.pop("value"))
        for key, value in values.items():
            if key not in STALE and _is_written(op, key):
                self._set(node, key, value, declared[key].kind if key in declared else "")
        for key in rest.attr:
            before, now = read_value(rest.attr[key]), values.get(key)
            is_unchanged = now is None or (before is not None and encode(before) == encode(now))
            if is_unchanged and (rest.type in ("", node.type) or key not in PROTOTYPE):
                node.attr[key].CopyFrom(rest.attr[key])
        is_described = isinstance(op, ge.ForeignNode) and (rest.type or PORT_NAMES[0] in node.attr)
        if isinstance(op, Data):
            self._name_ports(node, ["x"], ["y"])
        elif isinstance(op, ge.GeOp) and not is_described:
            self._describe_prototype(op, node, proto, is_whole=is_new or node.type in CUSTOM_OPS)

    def _fill_constant(self, node: Message, value: Any) -> None:
        if self._weights is Weights.LEFT_OUT or getattr(value.blob, "reason", None) == NO_WEIGHTS:
            return
        is_beside = self._weights is Weights.BESIDE and value.blob.size
        write_value(node.attr["value"], value, weights=not is_beside)
        node.attr["value"].t.desc.layout = node.output_desc[0].layout
        if is_beside:
            self._set(node, "location", write_side_file(value.blob, self._path))
            self._set(node, "length", value.blob.size)

    def _name_ports(self, node: Message, inputs: list[str], outputs: list[str]) -> None:
        for side, names in (("input", inputs), ("output", outputs)):
            if names:
                self._set(node, f"_{side}_name_key", names)
                self._set(node, f"_{side}_name_value", list(range(len(names))))

    def _describe_prototype(
        self, op: ge.GeOp, node: Message, proto: OpProto | None, *, is_whole: bool
    ) -> None:
        """Name the ports. Invented names are worse than none, since GE binds inputs by them."""
        inputs, outputs = ports.input_names(op), ports.output_names(op)
        if proto is None:
            return self._name_ports(node, inputs, outputs)
        if isinstance(op, ge.Opaque):
            inputs = inputs or _names(unmodelled.input_ports(op, proto))
            outputs = outputs or _names(unmodelled.output_ports(op, proto))
        self._name_ports(node, inputs, outputs)
        optional = [p.name for p in proto.inputs if p.arity is Arity.OPTIONAL and p.name in inputs]
        self._set(node, "_opt_input", optional or None)
        lists = (
            [port.name for port in proto.inputs],
            [_INPUT_KINDS[port.arity] for port in proto.inputs],
            [port.name for port in proto.outputs],
            [int(port.arity is Arity.MANY) for port in proto.outputs],
            list(proto.attrs),
        )
        for key, items in zip(PROTOTYPE, lists, strict=True) if is_whole else ():
            self._set(node, key, items or None)
        return None

    def _set(self, owner: Message, key: str, value: Any, kind: str = "") -> None:
        if value is not None:
            write_value(owner.attr[key], value, kind, weights=self._weights is not Weights.LEFT_OUT)


def keep_subgraphs(op: Operation, nets: Sequence[Net]) -> None:
    """Give an opaque node these subgraphs, whose inputs and outputs are its own, in order."""
    residue = ModelDef()
    rest = residue.graph.add().op.add()
    for net in nets:
        exporter = Exporter(net, Weights.INSIDE, taken=[graph.name for graph in residue.graph])
        root = exporter.model.graph[0]
        for node in root.op:
            if node.type == "Data":
                node.attr[PARENT_INDEX].i = node.attr["index"].i
            for port, desc in enumerate(node.input_desc if node.type == "NetOutput" else ()):
                desc.attr[PARENT_INDEX].i = port
        rest.subgraph_name.append(root.name)
        residue.graph.extend(exporter.model.graph)
    store_residue(op, residue)


def _names(listed: Any) -> list[str]:
    distinct = list(dict.fromkeys(listed or ()))
    return numbered_names(distinct, [listed.count(port) for port in distinct])


def _is_written(op: Operation, key: str) -> bool:
    """Whether an attribute goes into the file. Those that the dialect adds mostly do not."""
    if not isinstance(op, ge.GeOp) or not ports.has_prototype(op) or key not in op.prototype.attrs:
        return True
    if key == "auto_pad" and key not in op.properties:
        return False
    return is_known_to_ge(op, key) or (key in op.properties and bool(what_ge_lacks(op)))


def _still_describes(desc: Message, type: Attribute, op: Operation) -> bool:
    stated = inner_type(desc)
    if is_modelled(stated) and is_modelled(type):
        is_same = spec_of_type(stated).agrees_with(spec_of_type(type))
        return stated == type or (
            isinstance(op, ge.Opaque) and (is_same or type not in op.result_types)
        )
    return isinstance(op, ge.Opaque)


def _tensor_names(net: Net) -> dict[str, str]:
    """The real names of inner tensors, by SSA name. In a model from ONNX, the two may be one."""
    module = net.block.get_toplevel_object()
    if not isinstance(module, ModuleOp):
        return {}
    ops = module.walk() if ge.onnx_opset(module) else ()
    hints = (result.name_hint for op in ops for result in op.results if result.name_hint)
    return {hint: hint for hint in hints} | stored_value_names(module)
