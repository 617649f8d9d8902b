"""The function that builds each op, derived from its class or from its prototype in a header."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import make_dataclass
from functools import cache, partial
from inspect import Parameter, Signature
from itertools import islice
from typing import Any

from xdsl.ir import Operation, SSAValue

from ge_mlir.cann.errors import as_graph_error, expect, expect_list
from ge_mlir.cann.es.graph_builder import GraphBuilder
from ge_mlir.cann.es.tensor_holder import TensorHolder
from ge_mlir.cann.graph import Graph, Tensor
from ge_mlir.cann.graph.dumps import typed_if_possible
from ge_mlir.cann.graph.tensor import value_of
from ge_mlir.dialects.ge import Const, GeOp
from ge_mlir.dialects.ge.fields import REQUIRED, Arity
from ge_mlir.dialects.ge.types import UNTYPED
from ge_mlir.graph_view.attributes import field_value, set_attribute
from ge_mlir.graph_view.custom import CUSTOM_OPS
from ge_mlir.graph_view.enums import layout_name
from ge_mlir.graph_view.finalize import attach_subgraphs
from ge_mlir.graph_view.layouts import NodePort, set_formats
from ge_mlir.graph_view.ports import INPUT_TYPES, SYNONYMS, python_name, stock_classes, with_synonym
from ge_mlir.graph_view.protos.library import find_op_proto, op_protos
from ge_mlir.graph_view.protos.proto import OpProto, numbered_names, proto_of_class
from ge_mlir.graph_view.unmodelled import new_node
from ge_mlir.support.errors import GeError, suggestion

_BUILDER = "owner_builder"
_WITHOUT_FUNCTION = frozenset(
    {
        *(*INPUT_TYPES, "AnnData", "NetOutput", "Variable", "Switch", "StreamSwitch", "Merge"),
        *("StreamMerge", "Enter", "Exit", "LoopCond", "NextIteration"),
    }
)


def module_hooks(
    module: str, *, stock: bool, custom: bool
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a module of op functions, which are made on first use."""

    def names() -> list[str]:
        listed = {
            *op_protos(),
            *(stock_classes() if stock else ()),
            *(CUSTOM_OPS if custom else ()),
        }
        return sorted(listed - _WITHOUT_FUNCTION)

    def get(name: str) -> Any:
        if name == "__all__":
            return names()
        cls = CUSTOM_OPS.get(name) or stock_classes().get(name)
        if cls is not None and (custom if name in CUSTOM_OPS else stock):
            return op_function(cls)
        if not name.startswith("__") and name not in _WITHOUT_FUNCTION:  # noqa: SIM102
            if (proto := find_op_proto(name)) is not None:
                return op_function(cls) if cls else _header_function(proto)
        hint = "" if name.startswith("_") else suggestion(name, names())
        raise AttributeError(f"module '{module}' has no op '{name}'{hint}")

    return get, names


@cache
def op_function(cls: type[GeOp]) -> Callable[..., Any]:
    defaults = {
        name: list(field.default) if isinstance(field.default, tuple) else field.default
        for name, field in cls.prototype.attrs.items()
    }
    if issubclass(cls, Const):
        defaults["value"] = None
    return _function(proto_of_class(cls), defaults, partial(_modelled, cls), cls.__doc__)


@cache
def _header_function(proto: OpProto) -> Callable[..., Any]:
    defaults = {name: REQUIRED if a.is_required else a.default for name, a in proto.attrs.items()}
    place = f"{proto.place.file}:{proto.place.line}"
    return _function(proto, defaults, partial(_unmodelled, proto), f"The op declared at {place}.")


_Maker = Callable[[list[Any], list[int], dict[str, Any], list[Graph]], Operation]
"""Builds an op from the operands and the number of results at each port, and the rest."""


def _function(
    proto: OpProto, defaults: Mapping[str, Any], make: _Maker, doc: str | None
) -> Callable[..., Any]:
    signature, keywords = _signature(proto, defaults)
    fields = _distinct(python_name("out", port.name) for port in proto.outputs)
    record = make_dataclass(f"{proto.type}Output", fields) if len(fields) > 1 else None

    def build(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{proto.type}{signature}: {error}") from None
        positional: Iterator[Any] = iter([bound.get(name) for name in signature.parameters])
        builder = next(positional) if not proto.inputs else bound.get(_BUILDER)
        given = list(islice(positional, len(proto.inputs)))
        counts = [next(positional) if p.arity is Arity.MANY else 1 for p in proto.outputs]
        graphs = [g for each in islice(positional, len(proto.graphs)) for g in _listed(each)]
        _check_arguments(proto, given, counts, graphs)
        attributes = {
            name: value_of(value) if isinstance(value, Tensor) and proto.inputs else value
            for name, keyword in keywords.items()
            if (value := bound.get(keyword)) is not None
        }
        builder = _builder_of(proto, given, builder)
        operands = [
            [builder._operand(item) for item in argument]
            if port.arity is Arity.MANY
            else (None if argument is None else builder._operand(argument))
            for port, argument in zip(proto.inputs, given, strict=True)
        ]
        with as_graph_error():
            tensors = iter(builder._add(make(operands, counts, attributes, graphs)))
        results = [
            list(islice(tensors, count)) if port.arity is Arity.MANY else next(tensors)
            for port, count in zip(proto.outputs, counts, strict=True)
        ]
        return record(*results) if record else next(iter(results), None)

    build.__name__ = build.__qualname__ = proto.type
    build.__doc__ = doc
    build.__signature__ = signature  # type: ignore[attr-defined]
    return build


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _distinct(names: Iterable[str]) -> list[str]:
    taken: list[str] = []
    for name in names:
        while name in taken:
            name += "_"
        taken.append(name)
    return taken


def _signature(proto: OpProto, defaults: Mapping[str, Any]) -> tuple[Signature, dict[str, str]]:
    """Inputs, output counts, subgraphs, then attributes; and the keyword of each attribute."""
    positional = [
        *([] if proto.inputs else [(_BUILDER, False)]),
        *((python_name("in", p.name), p.arity is Arity.OPTIONAL) for p in proto.inputs),
        *((f"{p.name}_num", False) for p in proto.outputs if p.arity is Arity.MANY),
        *((python_name("subgraph", graph.name), False) for graph in proto.graphs),
    ]
    if all(is_optional for _, is_optional in positional):
        positional.append((_BUILDER, True))
    taken = [name for name, _ in positional]
    names = _distinct(
        [*taken, *(f"attr_{n}" if n in taken else python_name("attr", n) for n in defaults)]
    )
    parameters = [
        Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD,
            default=None if all(later for _, later in positional[index:]) else Parameter.empty,
        )
        for index, name in enumerate(names[: len(positional)])
    ]
    keywords = dict(zip(defaults, names[len(positional) :], strict=True))
    for name, default in defaults.items():
        shown = Parameter.empty if default is REQUIRED else default
        parameters.append(Parameter(keywords[name], Parameter.KEYWORD_ONLY, default=shown))
    return Signature(parameters), keywords


def _check_arguments(
    proto: OpProto, given: Sequence[Any], counts: Sequence[Any], graphs: list[Any]
) -> None:
    for port, argument in zip(proto.inputs, given, strict=True):
        if port.arity is Arity.MANY:
            expect(argument, (list, tuple), port.name)
        elif port.arity is Arity.ONE and argument is None:
            raise TypeError(f"expected a tensor for '{port.name}', found None")
    for port, count in zip(proto.outputs, counts, strict=True):
        expect(count, int, f"{port.name}_num")
        if count < 0:
            raise ValueError(f"expected '{port.name}_num' to be 0 or more, found {count}")
    expect_list(graphs, Graph, "subgraphs")


def _builder_of(proto: OpProto, given: Sequence[Any], builder: Any) -> GraphBuilder:
    if builder is not None or not proto.inputs:
        expect(builder, GraphBuilder, _BUILDER)
        return builder
    for port, argument in zip(proto.inputs, given, strict=True):
        for item in argument if port.arity is Arity.MANY else [argument]:
            if isinstance(item, TensorHolder):
                return item.get_owner_builder()
    raise TypeError(f"expected a TensorHolder among the inputs of {proto.type}, found none")


def _modelled(
    cls: type[GeOp],
    operands: list[Any],
    counts: list[int],
    attributes: dict[str, Any],
    graphs: list[Graph],
) -> Operation:
    if issubclass(cls, Const):
        return _constant(cls, attributes.get("value"))
    fields = cls.prototype.attrs
    try:
        values = {name: field_value(fields[name], value) for name, value in attributes.items()}
    except GeError as error:
        raise TypeError(error.message) from None
    op = cls.untyped(*operands, num_results=sum(counts), **cls.prototype.stated | values)
    attach_subgraphs(op, [graph._net for graph in graphs])
    return op


def _constant(cls: type[Const], value: Any) -> Operation:
    value = Tensor(shape=[0]) if value is None else value
    expect(value, Tensor, "value")
    held = value_of(value)
    op = cls.of_blob(held.spec, held.blob)
    set_formats(op, NodePort(False, 0), layout_name(value.format), layout_name(value.format))
    return op


def _unmodelled(
    proto: OpProto,
    operands: list[Any],
    counts: list[int],
    attributes: dict[str, Any],
    graphs: list[Graph],
) -> Operation:
    # Its NumPy function may have been given since this function was imported.
    if cls := CUSTOM_OPS.get(proto.type) or stock_classes().get(SYNONYMS.get(proto.type, "")):
        known = {name: value for name, value in attributes.items() if name in cls.prototype.attrs}
        return with_synonym(_modelled(cls, operands, counts, known, graphs), proto.type)
    slots: list[SSAValue | None] = [value for given in operands for value in _listed(given)]
    inputs = numbered_names(proto.inputs, [len(_listed(given)) for given in operands])
    outputs = numbered_names(proto.outputs, counts)
    op = new_node(proto.type, slots, [UNTYPED] * len(outputs), inputs, outputs)
    for name, value in attributes.items():
        items = [value_of(x) if isinstance(x, Tensor) else x for x in _listed(value)]
        try:
            value = proto.attrs[name].checked(items if isinstance(value, list) else items[0])
            set_attribute(op, name, value)
        except GeError as error:
            raise TypeError(error.message) from None
    if graphs:
        from ge_mlir.formats.air.exporter import keep_subgraphs

        keep_subgraphs(op, [typed_if_possible(graph._net) for graph in graphs])
    return op
