"""The ports and attributes of a declared op: those of its function, or of its prototype."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import Parameter, signature
from typing import Any, get_type_hints

from xdsl.ir import Attribute

from ge_mlir.dialects.ge import fields
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.graph_view.attributes import decode, encode
from ge_mlir.graph_view.protos.proto import AttrProto, OpProto, as_kind
from ge_mlir.tensors.dtypes import DTypes

_KINDS: dict[object, fields.AttrKind[Any]] = {
    bool: fields.BOOL,
    int: fields.INT,
    float: fields.FLOAT,
    str: fields.STRING,
    list[int]: fields.INTS,
    list[float]: fields.FLOATS,
    list[str]: fields.STRINGS,
}


def fields_of_function(function: Callable[..., Any], outputs: Sequence[str]) -> dict[str, Any]:
    if isinstance(outputs, str) or not outputs:
        raise TypeError(f"expected 'outputs' to be a list of names, found {outputs!r}")
    parameters = signature(function).parameters.values()
    hints = get_type_hints(function)
    # The underscore keeps a port called `name` or `kind` clear of the class's own members.
    members: dict[str, Any] = {f"{p.name}_": _field(p, hints.get(p.name)) for p in parameters}
    for output in outputs:
        if f"{output}_" in members:
            raise ValueError(f"{function.__name__} has two ports or attributes called '{output}'")
        members[f"{output}_"] = fields.result()
    return members


def _field(parameter: Parameter, hint: object) -> fields.Field[Any]:
    default = parameter.default
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return fields.variadic_operand()
    if parameter.kind is not Parameter.KEYWORD_ONLY:
        if parameter.kind is Parameter.VAR_KEYWORD or default not in (None, Parameter.empty):
            raise TypeError(f"expected the attribute '{parameter.name}' to come after a bare *")
        return fields.optional_operand() if default is None else fields.operand()
    if hint is None and isinstance(default, list | tuple) and default:
        hint = list.__class_getitem__(type(default[0]))
    kind = _KINDS.get(hint or type(default))
    if kind is None:
        raise TypeError(
            f"expected the attribute '{parameter.name}' to have a default or an annotation that "
            "is a bool, an int, a float, a str, or a list of one of the last three"
        )
    return fields.attr(kind, fields.REQUIRED if default is Parameter.empty else default)


def fields_of_proto(proto: OpProto) -> dict[str, Any]:
    has_form = proto.outputs and all(port.arity is Arity.ONE for port in proto.outputs[:-1])
    if proto.graphs or not has_form:
        expected = "no subgraph, and outputs of which only the last is dynamic"
        raise ValueError(
            f"{proto.type} cannot be given a function: that needs an op with {expected}"
        )
    members: list[fields.Field[Any]] = [
        *(fields.Input(port.arity, DTypes.STORED).called(port.name) for port in proto.inputs),
        *(fields.Output(port.arity).called(port.name) for port in proto.outputs),
        *(_declared_field(each).called(name) for name, each in proto.attrs.items()),
    ]
    return {f"field{index}": member for index, member in enumerate(members)}


def _declared_field(declared: AttrProto) -> fields.Attr[Any]:
    def read(stored: Attribute) -> Any:
        return as_kind(decode(stored), declared.kind)

    kind = fields.AttrKind(declared.kind, f"of the kind {declared.kind}", encode, read)
    return fields.attr(kind, fields.REQUIRED if declared.is_required else declared.default)
