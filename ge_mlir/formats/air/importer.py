"""Turning the graphs of a `ModelDef` into untyped IR, in the order of the file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Block, ErasedSSAValue, Operation, Region, SSAValue

from ge_mlir.dialects.ge import Const, GeOp, WeightAttr, Yield
from ge_mlir.dialects.ge.fields import STRING, STRINGS, Arity
from ge_mlir.dialects.ge.location import NAME, file_location, hint_name, set_node_name
from ge_mlir.dialects.ge.opaque import Opaque
from ge_mlir.dialects.ge.signature import DEFAULT, default_attr, packed_attrs
from ge_mlir.dialects.ge.types import UNTYPED, type_of_spec
from ge_mlir.formats.air.schema import Message, ModelDef
from ge_mlir.formats.air.values import DEFAULT_VALUE, RESIDUE, data_type_of, read_type, read_value
from ge_mlir.formats.value_names import ValueNames
from ge_mlir.graph_view.attributes import TensorValue, encode, set_attribute
from ge_mlir.graph_view.enums import DTYPES, DataType
from ge_mlir.graph_view.finalize import arrange, module_of
from ge_mlir.graph_view.layouts import NodePort, layout_ports, set_formats, update_port
from ge_mlir.graph_view.net import AFTER, INPUT_ATTR_PREFIX, SUBGRAPHS, Net, function_around
from ge_mlir.graph_view.ports import (
    GE_DOMAIN,
    INPUT_TYPE,
    INPUT_TYPES,
    Data,
    op_classes,
    with_slots,
)
from ge_mlir.support.errors import GeError, Location, require
from ge_mlir.tensors.weights import UnavailableBlob

_CONTROL = -1
_TILED = ("FRACTAL", "C0", "C1")
_BOOKKEEPING = frozenset(
    {
        *(f"_{side}_name_{part}" for side in ("input", "output") for part in ("key", "value")),
        *("_opt_input", "_parent_node_index", "is_input_const"),
        *("origin_format", "origin_shape", "origin_data_type", "origin_shape_initialized"),
        *("format_for_int", "origin_format_for_int"),
    }
)
"""Attributes that only repeat what the IR says in other ways."""


class Importer:
    """Imports one `ModelDef`. `scalars` says whether an input of shape `[]` has rank 0."""

    def __init__(self, model: Message, file: str, scalars: bool) -> None:
        self._root = model.graph[0]
        self._subgraphs = {graph.name: graph for graph in model.graph[1:]}
        self._file, self._scalars = file, scalars
        self._location = file_location(file)
        self._classes = op_classes()
        self._value_names = ValueNames()
        self._open: set[str] = set()

    def net(self) -> Net:
        block, inputs, outputs = self._block(self._root, ReturnOp())
        function = function_around(block, self._root.name)
        function.update_function_type()
        function.location = self._location
        function.arg_attrs = packed_attrs([data.attributes for data in inputs])
        function.res_attrs = packed_attrs([{NAME: STRING.encode(n)} if n else {} for n in outputs])
        for key, value in _readable(self._root.attr):
            function.attributes[INPUT_ATTR_PREFIX + key] = encode(value)
        net = Net.of_function(function)
        net.is_draft = True
        self._value_names.store(module_of(net), lambda hint, name: True)
        return net

    def _block(self, graph: Message, terminator: Operation) -> tuple[Block, list[Data], list[str]]:
        """The block, its inputs and the names of its outputs."""
        for name, count in Counter(node.name for node in graph.op).most_common(1):
            require(count == 1, "nodes with distinct names", f"{count} called '{name}'")
        block, ops = Block(), {}
        sources = [node for node in graph.op if node.type in INPUT_TYPES]
        sources.sort(
            key=lambda node: node.attr["index"].i if "index" in node.attr else len(graph.op)
        )
        sink, *others = [node for node in graph.op if node.type == "NetOutput"] or [None]
        if others:
            with self._blame(others[0]):
                raise GeError(f"expected one NetOutput in a graph, found {len(others) + 1}")
        inner = [n for n in graph.op if n.type not in INPUT_TYPES and n.type != "NetOutput"]
        for node in (*sources, *inner):
            with self._blame(node):
                ops[node.name] = op = self._node(node, block)
                self._describe(op, node)
        for node in inner:
            with self._blame(node):
                ops[node.name].operands = _tensors(node.input, ops)
        with self._blame(sink or graph):
            terminator.operands = _tensors(sink.input if sink else graph.output, ops) or [
                op.results[0]
                for op in ([] if sink else ops.values())
                if op.operands and op.results and not any(result.uses for result in op.results)
            ]
        terminator.location = self._location
        block.add_op(terminator)
        pairs = zip(sink.input, sink.input_desc, strict=False) if sink else ()
        names = [desc.name for edge, desc in pairs if _is_data(edge)]
        is_named = len(set(filter(None, names))) == len(terminator.operands)
        return block, [ops[node.name] for node in sources], names if is_named else []

    @contextmanager
    def _blame(self, node: Message) -> Iterator[None]:
        try:
            yield
        except GeError as error:
            raise GeError(
                error.message, Location(self._file, node=error.location.node or node.name)
            ) from None

    def _node(self, node: Message, block: Block) -> Any:
        if node.type in INPUT_TYPES:
            descs = [desc for desc in (*node.output_desc, *node.input_desc) if desc.dtype]
            require(descs, "an input with an element type", "none")
            type = read_type(descs[0], scalars=self._scalars)
            data = Data(block.insert_arg(type, len(block.args)))
            if node.type != "Data":
                data.attributes[INPUT_TYPE] = STRING.encode(node.type)
            return data
        # Edges are connected once every node exists.
        held = ErasedSSAValue(UNTYPED, None)  # type: ignore[arg-type]
        slots = [held if edge else None for edge in node.input if not edge or _is_data(edge)]
        cls = self._classes.get(node.type)
        value = read_value(node.attr["value"]) if "value" in node.attr else None
        op: GeOp
        if cls is not None and issubclass(cls, Const) and isinstance(value, TensorValue):
            is_read = not isinstance(value.blob, UnavailableBlob)
            stored = (
                Const.of_blob(value.spec, value.blob).value if is_read else WeightAttr(value.blob)
            )
            op = cls.typed([type_of_spec(value.spec)], value=stored)
        elif cls is not None and not issubclass(cls, Const) and _is_plain(node):
            outputs = cls.prototype.outputs
            count = len(node.output_desc) if outputs[-1].arity is Arity.MANY else len(outputs)
            op = with_slots(cls, slots, [UNTYPED] * count)
            self._add_regions(op, node.subgraph_name)
        else:
            op = self._opaque(node, slots)
        block.add_op(op)
        return op

    def _opaque(self, node: Message, slots: Sequence[SSAValue | None]) -> Opaque:
        types = [read_type(desc, scalars=False) for desc in node.output_desc]
        absent = [port for port, value in enumerate(slots) if value is None]
        given = [value for value in slots if value is not None]
        op = Opaque.typed(types, given, type=node.type, domain=GE_DOMAIN, absent_inputs=absent)
        residue = ModelDef()
        rest = residue.graph.add().op.add(subgraph_name=node.subgraph_name)
        for key in node.attr:
            if read_value(node.attr[key]) is None:
                rest.attr[key].CopyFrom(node.attr[key])
        names = list(node.subgraph_name)
        for name in names:
            residue.graph.append(graph := self._subgraph(name))
            names += [n for each in graph.op for n in each.subgraph_name if n not in names]
        if rest.ByteSize():
            op.attributes[RESIDUE] = STRING.encode(
                residue.SerializeToString(deterministic=True).hex()
            )
        return op

    def _subgraph(self, name: str) -> Message:
        require(name in self._subgraphs, f"the subgraph '{name}' in the file", "none")
        return self._subgraphs[name]

    def _add_regions(self, op: GeOp, names: Sequence[str]) -> None:
        for name in names:
            require(name not in self._open, "subgraphs that do not hold themselves", f"'{name}'")
            self._open.add(name)
            scalars, self._scalars = self._scalars, False
            block, _, _ = self._block(self._subgraph(name), Yield())
            self._scalars = scalars
            self._open.remove(name)
            op.add_region(Region(block))
            arrange(Net(block, name))
        if names:
            op.attributes[SUBGRAPHS] = STRINGS.encode(names)

    def _describe(self, op: Operation, node: Message) -> None:
        """Give the op its name, attributes, control edges and descriptors."""
        op.location = self._location
        set_node_name(op, node.name)
        for result in op.results:
            hint_name(result, node.name)
        for result, desc in zip(op.results, node.output_desc if op.operands else (), strict=False):
            if desc.name:
                self._value_names.give(result, desc.name)
        own = "index" if isinstance(op, Data) else "value" if isinstance(op, Const) else None
        for key, value in _readable(node.attr):
            if key == DEFAULT_VALUE and isinstance(op, Data) and isinstance(value, TensorValue):
                op.attributes[DEFAULT] = default_attr(Const.of_blob(value.spec, value.blob))
            elif key != own:
                set_attribute(op, key, value)
        if after := [edge.rpartition(":")[0] for edge in node.input if edge and not _is_data(edge)]:
            op.attributes[AFTER] = STRINGS.encode(after)
        deciding = layout_ports(op)
        for is_input, descs in ((True, node.input_desc), (False, node.output_desc)):
            for number, desc in enumerate(() if is_input and not op.operands else descs):
                port = NodePort(is_input, number)
                update_port(op, port, {key: encode(value) for key, value in _readable(desc.attr)})
                if port in deciding or isinstance(op, Data | Const | Opaque):
                    origin = read_value(desc.attr["origin_format"]) if desc.attr else None
                    origin = origin if isinstance(origin, str) else None
                    set_formats(op, port, desc.layout or None, origin or None)


def _readable(attrs: Message) -> Iterator[tuple[str, Any]]:
    for key in sorted(attrs):
        value = None if key in _BOOKKEEPING else read_value(attrs[key])
        if value is not None and not isinstance(getattr(value, "blob", None), UnavailableBlob):
            yield key, value


def _is_plain(node: Message) -> bool:
    """Whether the dialect models its ports: late dumps hold tiled formats and packed types."""
    modelled = (*DTYPES, DataType.DT_UNDEFINED)
    return all(
        data_type_of(desc.dtype) in modelled and not any(mark in desc.layout for mark in _TILED)
        for desc in (*node.input_desc, *node.output_desc)
    )


def _is_data(edge: str) -> bool:
    return bool(edge) and not edge.endswith(f":{_CONTROL}")


def _tensors(edges: Sequence[str], ops: Mapping[str, Operation]) -> list[SSAValue]:
    values: list[SSAValue] = []
    for edge in filter(_is_data, edges):
        name, _, port = edge.rpartition(":")
        require(name and port.isdecimal(), "an input of the form 'node:port'", f"'{edge}'")
        if name not in ops:
            raise GeError(f"it reads '{edge}', but there is no node '{name}'")
        if int(port) >= len(ops[name].results):
            raise GeError(f"it reads '{edge}', but '{name}' has no output {port}")
        values.append(ops[name].results[int(port)])
    return values
