"""Turning the graphs of a `ModelDef` into IR. Each node is typed as it is added."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import STRING, STRINGS
from ge_mlir.dialects.ge.location import NAME, file_location, hint_name, set_node_name
from ge_mlir.dialects.ge.signature import DEFAULT, default_attr, packed_attrs
from ge_mlir.dialects.ge.types import is_modelled, spec_of_type, type_of_spec
from ge_mlir.formats.air import earlier, nodes
from ge_mlir.formats.air.residue import keep_graph_residue, keep_residue, readable
from ge_mlir.formats.air.schema import Message
from ge_mlir.formats.air.values import OUTPUT_NAME, read_type, value_in
from ge_mlir.formats.air.weights import CONSTANT_TYPES, PLACE, WeightReader
from ge_mlir.formats.air.wiring import (
    CONTROL,
    Wiring,
    data_edges,
    parent_port,
    pass_on_control_inputs,
    result_order,
    wiring_of,
)
from ge_mlir.formats.mlir.parser import MAX_NESTING
from ge_mlir.formats.value_names import ValueNames
from ge_mlir.graph_view.attributes import TensorValue, encode, set_attribute
from ge_mlir.graph_view.custom import CUSTOM_OPS
from ge_mlir.graph_view.finalize import module_of
from ge_mlir.graph_view.inference import Retyping
from ge_mlir.graph_view.layouts import forget_implied_formats
from ge_mlir.graph_view.net import INPUT_ATTR_PREFIX, SUBGRAPHS, Net, function_around
from ge_mlir.graph_view.ports import (
    INPUT_TYPE,
    INPUT_TYPES,
    SYNONYMS,
    Data,
    drop_unread_outputs,
    op_classes,
    stock_classes,
)
from ge_mlir.support.errors import Diagnostic, GeError, Location, counted, require
from ge_mlir.support.post_order import post_order
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.rewrite.control_edges import AFTER

_MOST_COPIES = 64
"""How often one subgraph is imported, for its several parents or to widen a loop's types."""


class _Malformed(GeError):
    """A fault in the file itself, which leaving a node unmodelled would not get round."""


@dataclass
class _Scope:
    """One graph, while it is imported."""

    graph: Message
    block: Block = field(default_factory=Block)
    outputs: dict[str, Sequence[SSAValue]] = field(default_factory=dict)
    """By the name of their node."""
    typing: Retyping = field(default_factory=lambda: Retyping(None, {}))

    def tensor(self, edge: str) -> SSAValue:
        name, port = _parts(edge)
        if name not in self.outputs:
            raise GeError(f"it reads '{edge}', but there is no node '{name}'")
        if port >= len(self.outputs[name]):
            raise GeError(f"it reads '{edge}', but '{name}' has no output {port}")
        return self.outputs[name][port]


def _parts(edge: str) -> tuple[str, int]:
    name, _, port = edge.rpartition(":")
    is_edge = name and port.isdecimal() and len(port) < 10
    require(is_edge, "an input of the form 'node:port'", f"'{edge}'")
    return name, int(port)


class Importer:
    """Imports one `ModelDef`. `scalars` says whether an input of shape `[]` has rank 0."""

    def __init__(self, model: Message, file: str, *, scalars: bool, is_earlier: bool) -> None:
        self._model, self._root = model, model.graph[0]
        self._subgraphs = {graph.name: graph for graph in model.graph[1:]}
        self._file, self._scalars, self._is_earlier = file, scalars, is_earlier
        self._location = file_location(file)
        self._classes = op_classes() if is_earlier else stock_classes() | CUSTOM_OPS
        self._weights = WeightReader(Path(file))
        self._value_names = ValueNames()
        self._open: list[str] = []
        self._copies: Counter[str] = Counter()
        self.misfits: dict[tuple[str, str], Diagnostic] = {}
        """By type and name, a warning for each node that is not what its type promises."""

    def net(self) -> Net:
        scope, inputs = _Scope(self._root), []
        sources = [node for node in self._root.op if node.type in INPUT_TYPES]
        last = len(self._root.op)
        sources.sort(key=lambda node: node.attr["index"].i if "index" in node.attr else last)
        for node in sources:
            with self._blame(node):
                inputs.append(self._input(node, scope))
        results, names = self._fill(scope, terminator := ReturnOp())
        terminator.operands = results
        function = function_around(scope.block, self._root.name)
        function.update_function_type()
        function.location = self._location
        function.arg_attrs = packed_attrs(
            [
                {key if "." in key else INPUT_ATTR_PREFIX + key: v for key, v in attrs.items()}
                for attrs in inputs
            ]
        )
        function.res_attrs = packed_attrs([{NAME: STRING.encode(name)} for name in names])
        for key, value in readable(self._root.attr):
            function.attributes[INPUT_ATTR_PREFIX + key] = encode(value)
        for op in function.walk():
            forget_implied_formats(op)
            drop_unread_outputs(op)
        net = Net.of_function(function)
        self._value_names.store(module_of(net), lambda hint, name: True)
        return net

    @contextmanager
    def _blame(self, node: Message) -> Iterator[None]:
        try:
            yield
        except GeError as error:
            place = Location(self._file, node=error.location.node or node.name)
            raise _Malformed(error.message, place) from None

    def _input(self, node: Message, scope: _Scope) -> dict[str, Attribute]:
        descs = [desc for desc in (*node.output_desc, *node.input_desc) if desc.dtype]
        require(descs, "an input with an element type", "none")
        type = read_type(descs[0], scalars=self._scalars)
        data = Data(scope.block.insert_arg(type, len(scope.block.args)))
        if node.type != "Data":
            data.attributes[INPUT_TYPE] = STRING.encode(node.type)
        for key, value in readable(node.attr):
            if key == earlier.DEFAULT_VALUE and isinstance(value, TensorValue):
                data.attributes[DEFAULT] = default_attr(nodes.constant(ge.Const, value))
            elif key != "index":
                set_attribute(data, key, value)
        nodes.describe_ports(data, node, ())
        keep_residue(data, node, is_modelled=True, skipped=[earlier.DEFAULT_VALUE])
        self._name(data, node, scope)
        return data.attributes

    # Graphs

    def _fill(self, scope: _Scope, terminator: Operation) -> tuple[list[SSAValue], list[str]]:
        """Add the graph's nodes. Returns its outputs, and their names if all have one."""
        graph = scope.graph
        scope.typing.edits_constants = False
        for name, count in Counter(node.name for node in graph.op).most_common(1):
            require(count == 1, "nodes with distinct names", f"{count} called '{name}'")
        sink, *others = [node for node in graph.op if node.type == "NetOutput"] or [None]
        if others:
            with self._blame(others[0]):
                raise GeError(f"expected one NetOutput in a graph, found {len(others) + 1}")
        inner = {n.name: n for n in graph.op if n.type not in (*INPUT_TYPES, "NetOutput")}
        read: dict[str, set[int]] = defaultdict(set)
        for node in graph.op:
            with self._blame(node):
                for name, port in map(_parts, filter(None, data_edges(node))):
                    read[name].add(port)
        for node in self._sorted(inner):
            with self._blame(node):
                self._name(self._node(node, scope, read[node.name]), node, scope)
        terminator.location = self._location
        scope.block.add_op(terminator)
        if sink is not None:
            self._name(terminator, sink, scope)
            for key, value in readable(sink.attr):
                set_attribute(terminator, key, value)
        keep_graph_residue(terminator, graph, self._model if graph is self._root else None)
        edges = _output_edges(graph, sink, list(inner.values()), read)
        with self._blame(sink or graph):
            results = list(map(scope.tensor, edges))
        self._name_tensors(scope, inner.values())
        return results, _output_names(graph, sink, edges)

    def _sorted(self, named: dict[str, Message]) -> Iterator[Message]:
        def sources(name: str) -> list[str]:
            edges = (edge.rpartition(":")[0] for edge in named[name].input)
            return [source for source in edges if source in named]

        def refuse(cycle: list[str]) -> None:
            shown = " -> ".join([*cycle[::-1][:8], *["..."] * (len(cycle) > 8), cycle[-1]])
            raise _Malformed(f"the graph has a cycle: {shown}", Location(self._file, node=cycle[0]))

        return (named[name] for name in list(post_order(named, sources, refuse)))

    def _name(self, op: Operation, node: Message, scope: _Scope) -> None:
        op.location = self._location
        set_node_name(op, node.name)
        for result in op.results:
            hint_name(result, node.name)
        scope.outputs[node.name] = op.results
        if after := [edge.removesuffix(CONTROL) for edge in node.input if edge.endswith(CONTROL)]:
            op.attributes[AFTER] = STRINGS.encode(after)

    def _name_tensors(self, scope: _Scope, inner: Iterable[Message]) -> None:
        """Name tensors after their descriptors, unless those only repeat the ports' names."""
        named = [
            (value, desc.name)
            for node in inner
            for value, desc in zip(scope.outputs[node.name], node.output_desc, strict=False)
            if desc.name and node.input
            if desc.name not in nodes.port_names(node, "output", len(node.output_desc))
        ]
        counts = Counter(name for _, name in named)
        for value, name in named:
            if counts[name] == 1:
                self._value_names.give(value, name)

    # Nodes

    def _node(self, node: Message, scope: _Scope, read: set[int]) -> Operation:
        nodes.apply_layout_hints(node)
        slots = [scope.tensor(edge) if edge else None for edge in data_edges(node)]
        cls = self._classes.get(SYNONYMS.get(node.type, node.type))
        is_typed = all(is_modelled(value.type) for value in filter(None, slots))
        op: Operation | None = None
        if node.type in CONSTANT_TYPES:
            op = self._constant(node, scope)
        elif cls is not None and is_typed and nodes.is_plain(node):
            op = self._modelled(cls, node, scope, slots, read)
        return op or self._opaque(node, scope, slots)

    def _note_misfit(self, node: Message, error: GeError) -> None:
        reason = error.message.partition("' op ")[2] or error.message
        message = f"this {node.type} is kept as an unmodelled node: {reason}"
        place = Location(self._file, node=node.name)
        self.misfits[node.type, node.name] = Diagnostic("warning", message, place)

    def _constant(self, node: Message, scope: _Scope) -> Operation | None:
        skipped = ["value", *PLACE]
        if node.type != "FileConstant":
            value = self._weights.constant(node)
        else:
            skipped += ["file_path", "file_id", "shape", "dtype"]
            try:
                value = self._weights.file_constant(node)
            except GeError as error:
                return self._note_misfit(node, error)  # type: ignore[func-returns-value]
        if value is None:
            return None
        op = nodes.constant(ge.Constant if node.type == "Constant" else ge.Const, value)
        for key, each in readable({k: node.attr[k] for k in node.attr if k not in skipped}):
            set_attribute(op, key, each)
        nodes.describe_ports(op, node, ())
        keep_residue(op, node, is_modelled=True, skipped=skipped)
        scope.block.add_op(op)
        return op

    def _modelled(
        self,
        cls: type[ge.GeOp],
        node: Message,
        scope: _Scope,
        slots: Sequence[SSAValue | None],
        read: set[int],
    ) -> Operation | None:
        last = scope.block.last_op
        try:
            op = nodes.modelled(cls, node, slots, is_earlier=self._is_earlier)
            scope.block.add_op(op)
            nodes.describe_ports(op, node, slots)
            if node.subgraph_name:
                self._add_regions(op, list(filter(None, node.subgraph_name)), scope)
            scope.typing.propagate([op])
            if not self._is_earlier:
                nodes.check_descriptors(op, node, slots, read)
        except GeError as error:
            # Without descriptors it could be no node of GE's either.
            if isinstance(error, _Malformed) or not node.output_desc:
                raise
            while (added := scope.block.last_op) is not last and added is not None:
                added.detach()
                added.erase(safe_erase=False)
            for reader in {use.operation for value in filter(None, slots) for use in value.uses}:
                if reader.parent is None:
                    reader.operands = []
            self._note_misfit(node, error)
            return None
        self.misfits.pop((node.type, node.name), None)
        keep_residue(op, node, is_modelled=True, skipped=op.prototype.attrs)
        return op

    def _opaque(self, node: Message, scope: _Scope, slots: Sequence[SSAValue | None]) -> Operation:
        names = list(filter(None, node.subgraph_name))
        subgraphs = []
        for name in names:
            subgraphs.append(graph := self._subgraph(name))
            names += [n for each in graph.op for n in each.subgraph_name if n and n not in names]
        for each in (node, *(inner for graph in subgraphs for inner in graph.op)):
            self._weights.embed(each)
        op = nodes.opaque(node, slots)
        nodes.describe_ports(op, node, slots)
        keep_residue(op, node, is_modelled=False, subgraphs=subgraphs)
        scope.block.add_op(op)
        try:
            nodes.apply_prototype(op)
        except GeError as error:
            message = f"this {node.type} does not fit its prototype: {error.message}"
            place = Location(self._file, node=node.name)
            self.misfits.setdefault((node.type, node.name), Diagnostic("warning", message, place))
        return op

    # Subgraphs

    def _subgraph(self, name: str) -> Message:
        if name not in self._subgraphs:
            raise _Malformed(f"expected the subgraph '{name}' in the file, found none")
        return self._subgraphs[name]

    def _add_regions(self, op: ge.GeOp, names: Sequence[str], scope: _Scope) -> None:
        graphs = list(map(self._subgraph, names))
        require(isinstance(op, ge.ControlFlow), "no subgraph", len(graphs))
        assert isinstance(op, ge.ControlFlow)
        op.prototype.check_regions(len(graphs))
        wirings = [wiring_of(graph, type(op)) for graph in graphs]
        reads_selector = any(0 in each.inputs.values() for each in wirings)
        if isinstance(op, ge.Branching) and reads_selector:  # a region sees only the later inputs
            op.operands = [*op.operands, op.operands[0]]
            for inputs in (each.inputs for each in wirings):
                inputs |= {name: len(op.operands) - 1 for name, port in inputs.items() if not port}
        specs = [scope.typing[value] for value in op.operands]
        if isinstance(op, ge.For):
            specs = [specs[0].with_shape(()), *specs[3:]]
        elif isinstance(op, ge.Branching):
            specs = specs[1:]
        if isinstance(op, ge.LoopLike):
            regions = self._loop_regions(op, graphs, wirings, specs)
        else:
            regions = [self._region(op, *pair, specs) for pair in zip(graphs, wirings, strict=True)]
        for region in regions:
            op.add_region(region)
        op.attributes[SUBGRAPHS] = STRINGS.encode(names)

    def _loop_regions(
        self, op: ge.GeOp, graphs: list[Message], wirings: list[Wiring], specs: Sequence[Spec]
    ) -> list[Region]:
        """Import a loop's body until the types of its arguments hold for every iteration."""
        require(not isinstance(op, ge.Loop) or self._is_earlier, "a loop of GE's", "ONNX's")
        first = 1 if isinstance(op, ge.For) else 0
        types = [type_of_spec(spec) for spec in specs]
        if isinstance(op, ge.Loop):
            sources = (node for node in graphs[0].op if node.type == "Data")
            types = [read_type(node.output_desc[0], scalars=True) for node in sources]
            return [self._region(op, graphs[0], wirings[0], [*map(spec_of_type, types)])]
        while True:
            given = list(map(spec_of_type, types))
            body = self._region(op, graphs[-1], wirings[-1], given)
            assert body.block.last_op is not None
            updated = list(map(ge.spec_of, body.block.last_op.operands))
            require(len(updated) == len(given) - first, "an output for each input", len(updated))
            widened = types[:first] + [
                type_of_spec(old.either(new))
                for old, new in zip(given[first:], updated, strict=True)
            ]
            if widened == types:
                break
            types = widened
        pairs = zip(graphs[:-1], wirings, strict=False)
        return [*(self._region(op, *pair, given, is_condition=True) for pair in pairs), body]

    def _region(
        self,
        op: ge.GeOp,
        graph: Message,
        wiring: Wiring,
        specs: Sequence[Spec],
        *,
        is_condition: bool = False,
    ) -> Region:
        name = graph.name
        self._copies[name] += 1
        if name in self._open:
            raise _Malformed(f"expected subgraphs that do not hold themselves, found '{name}'")
        if len(self._open) + 2 >= MAX_NESTING:
            raise _Malformed(f"the subgraphs are nested too deeply: the limit is {MAX_NESTING - 2}")
        require(self._copies[name] <= _MOST_COPIES, f"few parents of '{name}'", "too many")
        pass_on_control_inputs(graph)
        scope = _Scope(graph, Block(arg_types=list(map(type_of_spec, specs))))
        arguments = {parent_port(type(op), x.index): x for x in scope.block.args}
        for node, port in wiring.inputs.items():
            expected = f"'{node}' to read an input that a region of the op is given"
            require(
                port in arguments, expected, f"input {port} of {counted(len(op.operands), 'input')}"
            )
            scope.outputs[node] = [arguments[port]]
            hint_name(arguments[port], node)
        self._open.append(name)
        try:
            results, _ = self._fill(scope, terminator := ge.Yield())
        finally:
            self._open.pop()
        if not (is_condition or isinstance(op, ge.Loop)):
            results = [
                results[i] for i in result_order(wiring, len(results), len(op.results), name)
            ]
        terminator.operands = results
        return Region(scope.block)


def _output_edges(
    graph: Message, sink: Message | None, inner: Sequence[Message], read: dict[str, set[int]]
) -> list[str]:
    """A graph's outputs: NetOutput's inputs, the listed ones, its Ends, or what nothing reads."""
    if sink is not None:
        return list(filter(None, data_edges(sink)))
    ends = [node for node in inner if node.type == "End"] or [
        node for node in inner if any(data_edges(node)) and not read[node.name]
    ]
    has_result = [n for n in ends if n.output_desc or n.type in stock_classes() or n.type == "End"]
    return list(graph.output) or [f"{node.name}:0" for node in has_result]


def _output_names(graph: Message, sink: Message | None, edges: Sequence[str]) -> list[str]:
    by_name = {node.name: node for node in graph.op}
    pairs = zip(data_edges(sink), sink.input_desc, strict=False) if sink is not None else ()
    stated = [value_in(desc, OUTPUT_NAME, str) for edge, desc in pairs if edge]
    names = []
    for index, (node, port) in enumerate(map(_parts, edges)):
        produced = [
            value_in(d, OUTPUT_NAME, str) for d in by_name[node].output_desc[port : port + 1]
        ]
        names += [*filter(None, stated[index : index + 1] + produced)][:1]
    return names if len(set(names)) == len(edges) else []
