"""Importing the nodes of one graph or function into a block."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from inspect import Parameter, signature
from typing import Any

from xdsl.dialects.builtin import NameLoc, StringAttr
from xdsl.ir import Block, Region, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import file_location, set_node_name
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.formats.onnx import functions, passthrough
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.ordering import in_order, label, read_names
from ge_mlir.formats.onnx.proto import pb
from ge_mlir.formats.onnx.rules import ImportRule, OnnxRules, Unmodelled, modelled
from ge_mlir.formats.onnx.tensors import DTYPES, TensorReader
from ge_mlir.formats.value_names import ValueNames
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, counted, require, suggestion
from ge_mlir.tensors.shapes import Spec

MAX_DEPTH = 32
"""How deep graphs and function calls may nest."""

_LENIENT = ("ArgMax", "ArgMin", "AveragePool", "MaxPool", "PRelu")
"""onnxruntime runs these on operands that ONNX's text rules out, such as a window that overhangs
its image. Such a node passes through, unless ONNX's inference refuses it too."""


@dataclass
class Model:
    """What all the scopes of one model share."""

    file: str
    tensors: TensorReader
    rules: OnnxRules
    opsets: dict[str, int]
    functions: Mapping[tuple[str, str, str], pb.FunctionProto]
    concat_d: bool
    specs: dict[SSAValue, Spec] = field(default_factory=dict)
    """Of every value but the opaque ones, with symbols for sizes and small integers."""
    sequences: dict[SSAValue, tuple[Any, ...]] = field(default_factory=dict)
    """What each result of a SplitToSequence was made from."""
    value_names: ValueNames = field(default_factory=ValueNames)
    keeps_functions: bool = False
    """Whether a graph that passes through unread may still call them."""

    def __post_init__(self) -> None:
        self._origin = file_location(self.file)

    def location(self, node: str) -> NameLoc:
        return NameLoc(StringAttr(node), self._origin)

    def constant(self, tensor: pb.TensorProto) -> ge.Const:
        modelled(tensor.data_type in DTYPES)
        return ge.Const.of_blob(*self.tensors.read(tensor))


class Scope:
    """The names of one graph. An initializer becomes an op where it is first read."""

    def __init__(self, model: Model, block: Block, opset: int, outer: Scope | None = None) -> None:
        self.model = model
        self.block = block
        self.opset = opset
        self.depth: int = outer.depth + 1 if outer else 0
        self.prefix: str = outer.prefix if outer else ""
        self.may_not_run: bool = outer.may_not_run if outer else False
        """Whether the nodes are a branch or a loop's body, which need not suit these shapes."""
        self.values: dict[str, SSAValue] = {}
        self.initializers: dict[str, pb.TensorProto | pb.SparseTensorProto] = {}
        self.nodes: Sequence[pb.NodeProto] = ()
        self.declared: dict[str, pb.TypeProto] = {}
        self.read: set[str] = set()
        self.memo: dict[Any, Any] = {}
        """For rules that share work between nodes."""
        if self.depth > MAX_DEPTH:
            raise GeError(f"expected graphs and functions to nest at most {MAX_DEPTH} deep")

    def lookup(self, name: str) -> SSAValue:
        if name not in self.values:
            if name not in self.initializers:
                hint = suggestion(name, [*self.values, *self.initializers])
                raise GeError(f"'{name}' is read, but nothing defines it{hint}")
            tensor = self.initializers[name]
            if isinstance(tensor, pb.TensorProto) and tensor.data_type in DTYPES:
                op: ge.GeOp = self.model.constant(tensor)
                self.model.specs[op.results[0]] = ge.spec_of(op.results[0])
            else:
                op = passthrough.opaque_constant(tensor, self.model)
            self._place([op], name, name)
            self.define(name, op.results[0])
        return self.values[name]

    def define(self, name: str, value: SSAValue) -> None:
        self.values[name] = value
        if value.name_hint is None:
            self.model.value_names.give(value, name)

    def add_argument(self, name: str, spec: Spec) -> SSAValue:
        argument = self.block.insert_arg(type_of_spec(spec), len(self.block.args))
        self.model.specs[argument] = spec
        self.define(name, argument)
        return argument

    def import_graph(self, graph: pb.GraphProto) -> list[SSAValue]:
        """The outputs of a graph whose inputs have been defined."""
        inputs = {value.name for value in graph.input if value.name in self.values}
        tensors: dict[str, Any] = {tensor.name: tensor for tensor in graph.initializer}
        tensors |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        for name in tensors.keys() - inputs:
            self.values.pop(name, None)
            self.initializers[name] = tensors[name]
        self.declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
        return self.import_nodes(graph.node, [value.name for value in graph.output])

    def import_nodes(self, nodes: Sequence[pb.NodeProto], outputs: Sequence[str]) -> list[SSAValue]:
        self.nodes = nodes = list(nodes)
        reads = list(map(read_names, nodes))
        self.read = {*outputs, *(name for names in reads for name in names)}
        for index in in_order(nodes, reads):
            proto = nodes[index]
            try:
                self._import_node(proto, self.prefix + label(proto, index))
            except GeError as error:
                if error.location.node:
                    raise
                where = Location(error.location.file, node=self.prefix + label(proto, index))
                raise GeError(f"{proto.op_type}: {error.message}", where) from None
        return [self.lookup(name) for name in outputs]

    def _import_node(self, proto: pb.NodeProto, name: str) -> None:
        inputs = [self.lookup(input) if input else None for input in proto.input]
        while inputs and inputs[-1] is None:
            inputs.pop()
        results: Sequence[SSAValue | None]
        if function := self.model.functions.get((proto.domain, proto.op_type, proto.overload)):
            results = functions.inline(self, function, proto, inputs, f"{name}/")
        else:
            node = OnnxNode(proto, self)
            results = self._by_rule(node, inputs) or passthrough.import_node(node, inputs)
            self._place(node.ops, name, proto.name and name)
            self._warn_of_typo(proto, name)
        for output, value in zip(proto.output, results, strict=False):
            if output and value is not None:
                is_new = output not in self.values and output not in self.initializers
                require(is_new or self.depth, f"one definition of '{output}'", "a second")
                self.define(output, value)

    def _warn_of_typo(self, proto: pb.NodeProto, name: str) -> None:
        """Vendors put ops of their own in ONNX's domain, so an unknown one is no error."""
        type, known = proto.op_type, self.model.rules.importers
        if proto.domain not in ("", "ai.onnx") or type in known:
            return
        from onnx import defs

        if not defs.has(type) and (hint := suggestion(type, known, likeness=0.8)):
            reporting.warn(f"ONNX has no op '{type}'{hint}", Location(self.model.file, node=name))

    def _by_rule(self, node: OnnxNode, inputs: list[SSAValue | None]) -> Sequence[SSAValue | None]:
        """The node's outputs as ops of ours, or nothing."""
        is_standard = node.proto.domain in ("", "ai.onnx")
        rule = self.model.rules.importers.get(node.type) if is_standard else None
        if rule is None:
            return ()
        try:
            _check_inputs(rule, inputs)
            built = rule(node, *inputs)
            results = [built] if isinstance(built, SSAValue) else built
            modelled(not node.unread and len(results) >= node.needed_outputs)
            return results
        except Unmodelled:
            pass
        except GeError as error:
            is_unusual = node.type in _LENIENT and passthrough.is_accepted(node)
            if not (is_unusual or self.may_not_run):
                raise
            node.fault = "" if is_unusual else error.message
        node.discard()
        return ()

    def _place(self, ops: Sequence[ge.GeOp], where: str, name: str) -> None:
        """The last op takes the node's name, and the others take it with their type."""
        location = self.model.location(where)
        for op in ops:
            op.location = location
            if op is ops[-1]:
                set_node_name(op, name)
            elif name and not isinstance(op, ge.Const):
                set_node_name(op, f"{name}_{op.name.removeprefix('ge.')}")
        self.block.add_ops(ops)

    def child(self, block: Block, opset: int | None = None) -> Scope:
        return Scope(self.model, block, opset or self.opset, self)

    def capture(self, name: str, value: SSAValue) -> None:
        """Make an outer value visible: a constant by a copy, and any other by an argument."""
        modelled(value in self.model.specs)
        own = self.values.get(name)
        if constant := ge.constant_of(value):
            copy = constant.clone()
            self.block.add_op(copy)
            self.model.specs[copy.y] = self.model.specs[value]
            self.values[name] = copy.y
        else:
            self.add_argument(name, self.model.specs[value])
        self.values[name] = own or self.values[name]

    def finish(self, results: Iterable[SSAValue]) -> Region:
        """The region of this scope's block, yielding tensors that we model."""
        terminator = ge.Yield(*results)
        modelled(all(value in self.model.specs for value in terminator.operands))
        self.block.add_op(terminator)
        return Region(self.block)


def _check_inputs(rule: ImportRule, inputs: Sequence[SSAValue | None]) -> None:
    required, most = _arity(rule)
    if most is not None:
        require(len(inputs) <= most, f"at most {counted(most, 'input')}", len(inputs))
    for index, name in enumerate(required):
        require(index < len(inputs) and inputs[index] is not None, f"the input '{name}'", "none")


@cache
def _arity(rule: ImportRule) -> tuple[list[str], int | None]:
    """A rule's signature says which inputs it needs, and how many it takes."""
    _, *parameters = signature(rule).parameters.values()
    named = [p for p in parameters if p.kind is not Parameter.VAR_POSITIONAL]
    required = [
        p.name for p in named if p.default is Parameter.empty and "None" not in p.annotation
    ]
    return required, len(named) if named == parameters else None
