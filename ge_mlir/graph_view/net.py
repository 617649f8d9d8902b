"""A block as a graph of named nodes, whose edges can be edited one at a time.

While it is being edited the block may be in any order and have cut edges; `finalize.finalize`
makes it valid IR again. No edit does work in proportion to the size of the graph.
"""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, ErasedSSAValue, Operation, OpResult, Region, SSAValue

from ge_mlir.dialects.ge import GeOp
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.fields import STRINGS
from ge_mlir.dialects.ge.location import hint_name, node_name, set_node_name
from ge_mlir.dialects.ge.signature import input_attrs, input_names
from ge_mlir.graph_view.layouts import NodePort
from ge_mlir.graph_view.ports import (
    Data,
    add_optional_outputs,
    has_prototype,
    is_cut,
    node_type,
    output_count,
    port_of,
    set_slot,
    slot,
)
from ge_mlir.transforms.rewrite.control_edges import names_before

SUBGRAPHS = "ge.subgraphs"
"""On a node with regions: the name of each."""

INPUT_ATTR_PREFIX = "ge.attr."
"""MLIR wants a dialect's prefix on every attribute of a function's argument."""

_MAIN = {"sym_name": StringAttr("main"), "function_type": FunctionType.from_lists([], [])}


class Net:
    """The nodes of one block: a `Data` for each argument, its ops, and the terminator."""

    def __init__(self, block: Block, name: str, parent: Net | None = None) -> None:
        assert block.last_op is not None
        self.block, self.name, self.parent = block, name, parent
        self.output: Operation = block.last_op
        self.is_draft: bool = parent is not None and parent.is_draft
        """Whether it was built and never finalized, so that no layout is fixed yet."""
        self.observer: Callable[[], None] | None = parent.observer if parent else None
        """Called before each edit, while a pass works on the graph."""
        self.stale: dict[Operation, None] = {}
        """The nodes whose types must be inferred again."""
        self.widened: dict[Operation, int] = {}
        """The nodes that were given their optional results, and how many they had."""
        self.descriptors: dict[Operation, dict[NodePort, Any]] = defaultdict(dict)
        """What a pass has written to ports, until inference replaces it."""
        self.subgraphs: dict[Region, Net] = {}
        self.unattached: dict[str, Net] = {}
        """Subgraphs that no node holds."""
        self.rank: dict[Operation, int] = {}
        """Never falls along an edge, so it bounds searches. Holds exactly the present nodes."""
        self._names: dict[Operation, str] = {}
        self._by_name: dict[str, Operation] = {}
        self._suffixes: Counter[str] = Counter()
        self._before: dict[Operation, dict[Operation, None]] = defaultdict(dict)
        self._after: dict[Operation, dict[Operation, None]] = defaultdict(dict)
        self.inputs: dict[SSAValue, Data] = {argument: Data(argument) for argument in block.args}
        self._enter_nodes()

    @staticmethod
    def of_function(function: FuncOp) -> Net:
        return Net(function.body.block, node_name(function) or function.sym_name.data)

    @staticmethod
    def draft(name: str) -> Net:
        """An empty graph in a module of its own."""
        net = Net.of_function(function_around(Block([ReturnOp.create()]), name))
        net.is_draft = True
        return net

    @property
    def function(self) -> FuncOp | None:
        """The function whose body this is; None for a subgraph."""
        owner = self.block.parent_op()
        return owner if isinstance(owner, FuncOp) else None

    def _enter_nodes(self) -> None:
        if (function := self.function) is not None:
            described = zip(input_names(function), input_attrs(function), strict=True)
            for data, (name, attrs) in zip(self.inputs.values(), described, strict=True):
                data.attributes = {k.removeprefix(INPUT_ATTR_PREFIX): v for k, v in attrs.items()}
                data.location = function.location
                self.rename(data, name)
        self.renumber()
        nodes = self.nodes()
        for op in sorted(nodes, key=lambda op: node_name(op) is None):  # real names come first
            if op not in self._names:
                self.rename(op, node_name(op) or _default_name(op))
        for op in nodes:
            for name in names_before(op):
                if (source := self.find(name)) is not None:
                    self.add_control_edge(source, op)

    def renumber(self) -> None:
        """Reset each node's rank to its position in the block."""
        nodes = [*self.inputs.values(), *self.block.ops]
        self.rank = {op: rank for rank, op in enumerate(nodes)} | {self.output: sys.maxsize}

    def notice_new_ops(self) -> None:
        """Name and rank the ops that typing has inserted, here and in the subgraphs."""
        for op in self.block.ops:
            if op not in self.rank and op is not self.output:
                self.rank[op] = min(self.rank[use.operation] for use in op.results[0].uses)
                self.rename(op, _default_name(op))
        for subgraph in self.subgraphs.values():
            subgraph.notice_new_ops()

    # Nodes

    def __contains__(self, op: Operation) -> bool:
        return op in self.rank

    def nodes(self) -> list[Operation]:
        inputs = [self.inputs[argument] for argument in self.block.args]
        return [op for op in (*inputs, *self.block.ops) if op in self.rank]

    def name_of(self, op: Operation) -> str:
        return self._names[op]

    def find(self, name: str) -> Operation | None:
        op = self._by_name.get(name)
        return op if op in self.rank else None

    def rename(self, op: Operation, name: str) -> str:
        """Give `op` that name, with a number after it if another node has it."""
        unique = name
        while self._by_name.setdefault(unique, op) is not op:
            self._suffixes[name] += 1
            unique = f"{name}_{self._suffixes[name]}"
        self._names[op] = unique
        return unique

    def add_input(self, type: Attribute, name: str, position: int) -> Data:
        argument = self.block.insert_arg(type, position)
        hint_name(argument, name)
        data = self.inputs[argument] = Data(argument)
        self.rank[data] = 0
        set_node_name(data, self.rename(data, name))
        return data

    def add(self, op: Operation, name: str, before: Operation | None = None) -> None:
        """Put a new op in the block, by default at the end."""
        self.on_change()
        if before is None or isinstance(before, Data):
            self.block.insert_op_before(op, self.output)
            self.rank[op] = len(self._names)
        else:
            self.block.insert_op_before(op, before)
            self.rank[op] = self.rank[before]
        self.rank[op] = max(self.rank[op], 0, *(self.rank[p] for p in self.predecessors(op)))
        set_node_name(op, self.rename(op, name))

    def remove(self, op: Operation) -> None:
        """Take `op` out and cut all its edges."""
        self.on_change()
        for result in op.results:
            for reader, port in self.readers(result):
                self.disconnect(reader, port)
        for source in self.control_inputs(op):
            self.remove_control_edge(source, op)
        for target in self.control_outputs(op):
            self.remove_control_edge(op, target)
        del self.rank[op]
        if op.parent is not None and op is not self.output:
            op.detach()
            op.operands = [_cut(value) for value in op.operands]

    def on_change(self) -> None:
        """Notify the observer. Call it before any edit."""
        if self.observer is not None:
            self.observer()

    def touch(self, op: Operation) -> None:
        """Mark `op` as stale. Call it before changing what `op` computes."""
        self.on_change()
        self.stale[op] = None

    def retype(self, value: SSAValue, type: Attribute) -> None:
        """Give a tensor another type, and mark its readers stale."""
        set_type(value, type)
        for reader, _ in self.readers(value):
            self.touch(reader)

    def subgraphs_of(self, op: Operation) -> list[Net]:
        if not isinstance(op, GeOp) or not op.regions or not has_prototype(op):
            return []
        names = (SUBGRAPHS in op.attributes and STRINGS.decode(op.attributes[SUBGRAPHS])) or ()
        bodies = op.prototype.bodies
        for index, region in enumerate(op.regions):
            if region not in self.subgraphs:
                body = bodies[index].name if len(bodies) == len(op.regions) else f"branch{index}"
                name = names[index] if index < len(names) else f"{self.name_of(op)}_{body}"
                self.subgraphs[region] = Net(region.block, name, self)
        return [self.subgraphs[region] for region in op.regions]

    def descendants(self) -> Iterator[Net]:
        """Every subgraph at any depth, parents first."""
        for op in self.nodes():
            for subgraph in self.subgraphs_of(op):
                yield subgraph
                yield from subgraph.descendants()

    # Data edges

    def producer(self, value: SSAValue) -> tuple[Operation, int]:
        return (value.op, value.index) if isinstance(value, OpResult) else (self.inputs[value], 0)

    def source(self, op: Operation, port: int) -> SSAValue | None:
        """The tensor that a port reads; None if it is not connected, or is no port."""
        try:
            value = slot(op, port)
        except IndexError:
            return None
        return None if is_cut(value) else value

    def sources(self, op: Operation) -> list[Operation]:
        return [self.producer(value)[0] for value in op.operands if not is_cut(value)]

    def result(self, op: Operation, port: int) -> SSAValue | None:
        """The tensor at an output port; None if it is no port."""
        if not 0 <= port < output_count(op):
            return None
        if port >= len(op.results):
            self.on_change()
            self.widened[op] = len(op.results)
            add_optional_outputs(op)
        return op.results[port]

    def readers(self, value: SSAValue) -> list[tuple[Operation, int]]:
        """The nodes that read `value`, with their ports, in the order of the graph."""
        uses = [use for use in value.uses if use.operation in self.rank][::-1]
        uses.sort(key=lambda use: self.rank[use.operation])
        return [(use.operation, port_of(use.operation, use.index)) for use in uses]

    def connect(self, value: SSAValue, op: Operation, port: int) -> None:
        self.touch(op)
        set_slot(op, port, value)
        self.keep_after(self.producer(value)[0], op)

    def disconnect(self, op: Operation, port: int) -> None:
        if (value := self.source(op, port)) is not None:
            self.touch(op)
            set_slot(op, port, _cut(value))

    # Control edges

    def control_inputs(self, op: Operation) -> list[Operation]:
        return list(self._before.get(op, ()))

    def control_outputs(self, op: Operation) -> list[Operation]:
        return list(self._after.get(op, ()))

    def add_control_edge(self, source: Operation, target: Operation) -> None:
        self._before[target][source] = self._after[source][target] = None
        self.keep_after(source, target)

    def remove_control_edge(self, source: Operation, target: Operation) -> None:
        del self._before[target][source], self._after[source][target]

    # Edges of both kinds

    def predecessors(self, op: Operation) -> Iterator[Operation]:
        yield from self.sources(op)
        yield from self._before.get(op, ())

    def successors(self, op: Operation) -> Iterator[Operation]:
        readers = (use.operation for result in op.results for use in result.uses)
        yield from (reader for reader in readers if reader in self.rank)
        yield from self._after.get(op, ())

    def keep_after(self, source: Operation, target: Operation) -> None:
        """Raise the ranks from `target` on, so that none falls along a new edge from `source`."""
        least, pending = self.rank[source], [target]
        while pending:
            op = pending.pop()
            if self.rank[op] < least:
                self.rank[op] = least
                pending += self.successors(op)


def function_around(block: Block, name: str) -> FuncOp:
    """Wrap `block` in an untyped `@main` in a new module, without IRDL's slow builders."""
    function = FuncOp.create(properties=_MAIN, regions=[Region(block)])
    set_node_name(function, name)
    ModuleOp.create(regions=[Region(Block([function]))])
    return function


def _cut(value: SSAValue) -> SSAValue:
    return ErasedSSAValue(value.type, value)


def _default_name(op: Operation) -> str:
    type = node_type(op)
    hint = op.results[0].name_hint if op.results else None
    return "Node_Output" if type == "NetOutput" else hint or type
