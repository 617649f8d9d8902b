"""A TorchScript graph as plain data, whether it came from torch or from text."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import torch

from ge_mlir.formats.torch.dtypes import dtype_of
from ge_mlir.formats.torch.schemas import Schema, parse_schema
from ge_mlir.formats.torch.sources import of_source_range
from ge_mlir.support.errors import Location
from ge_mlir.tensors.shapes import Spec

ScriptValue = Hashable


@dataclass(eq=False)
class ScriptNode:
    kind: str
    inputs: list[ScriptValue]
    outputs: list[ScriptValue]
    place: Location
    schema: Schema | None = None
    detail: Any = None
    """What its attributes say, such as a constant's value, a method's name or a `Callee`."""
    blocks: list[ScriptGraph] = field(default_factory=list)
    gives_tensor: bool = False
    method: Callee | None = None
    """What a `prim::CallMethod` calls."""


@dataclass(eq=False)
class ScriptGraph:
    """A whole graph, or a block of a node."""

    inputs: list[ScriptValue]
    nodes: list[ScriptNode]
    outputs: list[ScriptValue]

    def walk(self) -> Iterator[ScriptNode]:
        for node in self.nodes:
            yield node
            for block in node.blocks:
                yield from block.walk()


Callee = Callable[[], ScriptGraph]


@dataclass(frozen=True)
class WrappedNumber:
    """A Python number that a trace has recorded as a tensor."""

    tensor: Any
    is_marked: bool = True
    """Whether torch says so. Saving drops the mark, and then every such tensor is taken for one."""


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    """As TorchScript writes it in a schema, such as `Tensor?` or `int[]`."""
    spec: Spec | None = None
    """What a trace saw."""
    default: Any = ...


@dataclass(frozen=True)
class Method:
    name: str
    parameters: list[Parameter]
    graph: ScriptGraph
    owner: Any = None
    has_self: bool = False
    """Whether the graph's first input is its module, `owner`, which a text does not hold."""
    is_well_typed: bool = False
    """Whether torch made it. A text may have been edited."""
    is_stored: bool = False


def method_of(name: str, callable: Any, owner: Any = None) -> Method:
    """The `Method` for a `ScriptFunction`, or for a `ScriptMethod` of the module `owner`."""
    pairs = list(zip(callable.schema.arguments, callable.graph.inputs(), strict=True))
    parameters = [
        Parameter(
            argument.name,
            "Tensor" if isinstance(argument.type, torch.TensorType) else argument.type.str(),
            _traced(value.type()),
            argument.default_value if argument.has_default_value() else ...,
        )
        for argument, value in pairs[owner is not None :]
    ]
    return Method(
        name, distinctly_named(parameters), graph_of(callable.graph), owner, owner is not None, True
    )


def distinctly_named(parameters: list[Parameter]) -> list[Parameter]:
    """The parameters with distinct names, since a trace may give two inputs one name."""
    named: dict[str, Parameter] = {}
    for parameter in parameters:
        name = parameter.name
        while name in named:
            name += "_"
        named[name] = replace(parameter, name=name)
    return list(named.values())


def _traced(type: Any) -> Spec | None:
    if not isinstance(type, torch.TensorType) or type.sizes() is None or type.dtype() is None:
        return None
    return Spec(dtype_of(type.dtype()), tuple(type.sizes()))


def graph_of(graph: Any) -> ScriptGraph:
    """The `ScriptGraph` for a `torch.Graph` or a `torch.Block`."""
    return ScriptGraph(
        _variables(graph.inputs()), list(map(_node, graph.nodes())), _variables(graph.outputs())
    )


def _variables(values: Any) -> list[ScriptValue]:
    return [value.unique() for value in values]


def _node(node: Any) -> ScriptNode:
    kind, schema, outputs = node.kind(), node.schema(), list(node.outputs())
    return ScriptNode(
        kind,
        _variables(node.inputs()),
        _variables(outputs),
        Location() if kind == "prim::Constant" else of_source_range(node.sourceRange()),
        parse_schema(schema) if schema != "(no schema)" else None,
        _detail(node, kind),
        list(map(graph_of, node.blocks())),
        any("Tensor" in str(value.type()) for value in outputs),
        cache(partial(_inlined, node)) if kind == "prim::CallMethod" else None,
    )


def _detail(node: Any, kind: str) -> Any:
    if kind == "prim::Constant":
        return _constant(node)
    if kind == "prim::PythonOp":
        return _traced_forward(node) or node.pyname()
    if kind == "prim::Enter":
        return node.input().type().str()
    if kind == "prim::CallFunction":
        return cache(partial(_inlined, node))
    if kind == "prim::isinstance":
        return [type.str() for type in node.tys("types")]
    if kind == "prim::TupleConstruct":
        named = re.fullmatch(r"NamedTuple\((.*)\)", node.output().type().str())
        return named and re.findall(r"(\w+) : ", named[1])
    if kind == "prim::ConstantChunk":
        return node.i("chunks"), node.i("dim")
    return node.s("name") if node.hasAttribute("name") else None


def _traced_forward(call: Any) -> Callee | None:
    """What an `autograd.Function` did in a trace, unless it read a tensor that it was not given."""
    if not call.hasAttribute("Subgraph"):
        return None
    graph = graph_of(call.g("Subgraph"))
    is_closed = not any(isinstance(node.detail, torch.Tensor) for node in graph.walk())
    return (lambda: graph) if is_closed and len(graph.inputs) == call.inputsSize() else None


def _constant(node: Any) -> Any:
    if not node.hasAttribute("value"):
        return None
    value = node.output().toIValue()
    if not isinstance(value, torch.Tensor):
        return str(value) if isinstance(value, torch.device) else value
    if value.ndim == 0 and value.dtype in (torch.float64, torch.int64):
        narrower = torch.empty((), dtype=torch.float16 if value.is_floating_point() else torch.int8)
        is_untyped = node.output().type().sizes() is None  # as after torch.jit.load
        return WrappedNumber(
            value, is_untyped or torch.result_type(value, narrower) is narrower.dtype
        )
    return value


def _inlined(call: Any) -> ScriptGraph:
    """The body of a called function, which torch shows only by inlining it."""
    graph = torch._C.Graph()
    types = {value.unique(): value.type() for value in call.inputs()}
    copies = {number: graph.addInput().setType(type) for number, type in types.items()}
    if call.kind() == "prim::CallFunction":
        function = call.inputsAt(0)
        constant = graph.insertNode(graph.createClone(function.node(), lambda value: value))
        copies[function.unique()] = constant.output()
    copy = graph.insertNode(graph.createClone(call, lambda value: copies[value.unique()]))
    graph.registerOutput(copy.output())
    torch._C._jit_pass_inline(graph)
    inlined = graph_of(graph)
    parameters = dict(zip(types, inlined.inputs, strict=True))
    inlined.inputs = [parameters[value.unique()] for value in call.inputs()]
    return inlined
