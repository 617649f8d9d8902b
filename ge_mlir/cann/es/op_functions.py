"""The function that builds each op, derived from the op's class."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import make_dataclass
from functools import cache
from inspect import Parameter, Signature
from typing import Any

from ge_mlir.cann.errors import as_graph_error, expect, expect_list
from ge_mlir.cann.es.graph_builder import GraphBuilder
from ge_mlir.cann.es.tensor_holder import TensorHolder
from ge_mlir.cann.graph import Graph, Tensor
from ge_mlir.cann.graph.tensor import value_of
from ge_mlir.dialects.ge import Const, GeOp
from ge_mlir.dialects.ge.fields import REQUIRED, Arity, Attr
from ge_mlir.graph_view.attributes import field_value
from ge_mlir.graph_view.custom import CUSTOM_OPS
from ge_mlir.graph_view.enums import layout_name
from ge_mlir.graph_view.finalize import attach_subgraphs
from ge_mlir.graph_view.layouts import NodePort, set_formats
from ge_mlir.graph_view.ports import op_classes, python_name
from ge_mlir.support.errors import GeError, suggestion

_BUILDER = "owner_builder"


def module_hooks(
    module: str, *, stock: bool, custom: bool
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a module of op functions, which are made on first use."""

    def classes() -> dict[str, type[GeOp]]:
        return {
            name: cls
            for name, cls in op_classes().items()
            if (custom if name in CUSTOM_OPS else stock and not cls.extension)
        }

    def get(name: str) -> Any:
        if name == "__all__":
            return list(classes())
        if not name.startswith("_") and (cls := classes().get(name)):
            return op_function(cls)
        hint = "" if name.startswith("_") else suggestion(name, classes())
        raise AttributeError(f"module '{module}' has no op '{name}'{hint}")

    return get, lambda: sorted(classes())


@cache
def op_function(cls: type[GeOp]) -> Callable[..., Any]:
    type_name = cls.name.removeprefix("ge.")
    signature = _signature(cls)
    outputs = cls.prototype.outputs
    fields = [python_name("out", port.name) for port in outputs]
    record = make_dataclass(f"{type_name}Output", fields) if len(outputs) > 1 else None

    def build(*args: Any, **kwargs: Any) -> Any:
        try:
            arguments = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{type_name}{signature}: {error}") from None
        tensors = _build(cls, arguments)
        last = tensors[len(outputs) - 1 :] if outputs[-1].arity is Arity.MANY else tensors[-1]
        return last if record is None else record(*tensors[: len(outputs) - 1], last)

    build.__name__ = build.__qualname__ = type_name
    build.__doc__ = cls.__doc__
    build.__signature__ = signature  # type: ignore[attr-defined]
    return build


def _signature(cls: type[GeOp]) -> Signature:
    """An op function's signature: inputs, output counts, subgraphs, then keyword attributes."""
    prototype = cls.prototype
    positional = [
        *([] if prototype.inputs else [(_BUILDER, False)]),
        *((python_name("in", p.name), p.arity is Arity.OPTIONAL) for p in prototype.inputs),
        *((f"{p.name}_num", False) for p in prototype.outputs if p.arity is Arity.MANY),
        *((python_name("subgraph", body.name), False) for body in prototype.bodies),
    ]
    if all(is_optional for _, is_optional in positional):
        positional.append((_BUILDER, True))
    parameters = [
        Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD,
            default=None if all(later for _, later in positional[index:]) else Parameter.empty,
        )
        for index, (name, _) in enumerate(positional)
    ]
    for name, field in prototype.attrs.items():
        default = list(field.default) if isinstance(field.default, tuple) else field.default
        if default is REQUIRED:
            default = None if issubclass(cls, Const) else Parameter.empty
        parameters.append(
            Parameter(python_name("attr", name), Parameter.KEYWORD_ONLY, default=default)
        )
    return Signature(parameters)


def _build(cls: type[GeOp], arguments: dict[str, Any]) -> list[TensorHolder]:
    prototype = cls.prototype
    given: list[Any] = [arguments.get(python_name("in", port.name)) for port in prototype.inputs]
    for port, argument in zip(prototype.inputs, given, strict=True):
        if port.arity is Arity.MANY:
            expect(argument, (list, tuple), port.name)
        elif port.arity is Arity.ONE and argument is None:
            raise TypeError(f"expected a tensor for '{port.name}', found None")
    builder = _builder_of(cls, given, arguments)
    if issubclass(cls, Const):
        return _build_constant(cls, builder, arguments.get("value"))
    attributes = {
        name: _attribute(field, value)
        for name, field in prototype.attrs.items()
        if (value := arguments.get(python_name("attr", name))) is not None
    }
    subgraphs = [
        graph
        for body in prototype.bodies
        for argument in [arguments[python_name("subgraph", body.name)]]
        for graph in (argument if isinstance(argument, list) else [argument])
    ]
    expect_list(subgraphs, Graph, "subgraphs")
    count = len(prototype.outputs)
    if (last := prototype.outputs[-1]).arity is Arity.MANY:
        expect(arguments[f"{last.name}_num"], int, f"{last.name}_num")
        count += arguments[f"{last.name}_num"] - 1
    operands = [
        [builder._operand(item) for item in argument]
        if port.arity is Arity.MANY
        else (None if argument is None else builder._operand(argument))
        for port, argument in zip(prototype.inputs, given, strict=True)
    ]
    with as_graph_error():
        op = cls.untyped(*operands, num_results=count, **attributes)
        attach_subgraphs(op, [graph._net for graph in subgraphs])
    return builder._add(op)


def _builder_of(cls: type[GeOp], given: list[Any], arguments: dict[str, Any]) -> GraphBuilder:
    if (builder := arguments.get(_BUILDER)) is not None:
        expect(builder, GraphBuilder, _BUILDER)
        return builder
    for port, argument in zip(cls.prototype.inputs, given, strict=True):
        for item in argument if port.arity is Arity.MANY else [argument]:
            if isinstance(item, TensorHolder):
                return item.get_owner_builder()
    type_name = cls.name.removeprefix("ge.")
    raise TypeError(f"expected a TensorHolder among the inputs of {type_name}, found none")


def _build_constant(cls: type[Const], builder: GraphBuilder, value: Any) -> list[TensorHolder]:
    value = Tensor(shape=[0]) if value is None else value
    expect(value, Tensor, "value")
    held = value_of(value)
    op = cls.of_blob(held.spec, held.blob)
    set_formats(op, NodePort(False, 0), layout_name(value.format), layout_name(value.format))
    return builder._add(op)


def _attribute(field: Attr[Any], value: Any) -> Any:
    try:
        return field_value(field, value_of(value) if isinstance(value, Tensor) else value)
    except GeError as error:
        raise TypeError(error.message) from None
