"""The prototype that the annotations of a shape rule declare, as `register_op` reads it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import Parameter, signature
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from ge_mlir.cann import graph, runtime
from ge_mlir.cann.errors import definition_place
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.graph_view.protos.proto import AttrProto, OpProto, PortProto

_KINDS = {int: "Int", float: "Float", bool: "Bool", str: "String", graph.DataType: "Type"}


def prototype_of(type: str, rule: Callable[..., Any], mutated: Sequence[Any]) -> OpProto:
    """Raises TypeError for a signature that declares no op."""
    try:
        hints = get_type_hints(rule)
    except NameError as error:
        raise TypeError(f"cannot read the annotations of the rule for {type}: {error}") from None
    inputs, attrs = [], {}
    for name, parameter in signature(rule).parameters.items():
        if parameter.kind is Parameter.KEYWORD_ONLY:
            attrs[name] = _attribute(parameter, hints.get(name))
            continue
        is_plain = parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
        arity = _arity(hints.get(name))
        if not is_plain or parameter.default is not Parameter.empty or arity is None:
            expected = "TensorDesc, Optional[TensorDesc] or List[TensorDesc], with no default"
            raise TypeError(f"expected the input '{name}' of {type} to be annotated {expected}")
        inputs.append(PortProto(name, arity))
    outputs = _in_place(_outputs(type, hints), inputs, mutated)
    return OpProto(type, inputs, outputs, attrs, place=definition_place(rule))


def _arity(hint: Any) -> Arity | None:
    origin, arguments = get_origin(hint), set(get_args(hint))
    if origin in (Union, UnionType) and arguments == {runtime.TensorDesc, NoneType}:
        return Arity.OPTIONAL
    if origin is list and arguments == {runtime.TensorDesc}:
        return Arity.MANY
    return Arity.ONE if hint is runtime.TensorDesc else None


def _kind(hint: Any) -> str | None:
    if get_origin(hint) is not list:
        return "Tensor" if hint in (graph.Tensor, runtime.Tensor) else _KINDS.get(hint)
    item = _kind(next(iter(get_args(hint)), None))
    return f"List{item}" if item in (*_KINDS.values(), "ListInt") else None


def _has_type(value: Any, hint: Any) -> bool:
    if get_origin(hint) is not list:
        return type(value) is hint
    return isinstance(value, list) and all(_has_type(item, get_args(hint)[0]) for item in value)


def _attribute(parameter: Parameter, hint: Any) -> AttrProto:
    name, default = parameter.name, parameter.default
    if (kind := _kind(hint)) is None:
        expected = "int, float, bool, str, DataType, a List of one, List[List[int]] or Tensor"
        raise TypeError(f"expected the attribute '{name}' to be annotated {expected}")
    if default is Parameter.empty:
        return AttrProto(name, kind, is_required=True)
    if not _has_type(default, hint):
        raise TypeError(f"expected the default of '{name}' to be a {kind}, found {default!r}")
    return AttrProto(name, kind, default=None if kind == "Tensor" else default)


def _outputs(type: str, hints: dict[str, Any]) -> list[PortProto]:
    hint = hints.get("return")
    parts = get_args(hint) if get_origin(hint) is tuple else () if hint is NoneType else [hint]
    arities = list(map(_arity, parts))
    if None in arities or Arity.OPTIONAL in arities:
        expected = "None, TensorDesc, List[TensorDesc], or a Tuple of the last two"
        raise TypeError(f"expected the rule for {type} to be annotated as returning {expected}")
    return [PortProto(f"output{index}", each or Arity.ONE) for index, each in enumerate(arities)]


def _in_place(
    outputs: list[PortProto], inputs: Sequence[PortProto], mutated: Sequence[Any]
) -> list[PortProto]:
    """Give each output that updates an input that input's name."""
    if not isinstance(mutated, list | tuple):
        raise TypeError(f"expected 'mutates_args' to be a list or a tuple, found {mutated!r}")
    names, taken = [port.name for port in inputs], set[Any]()
    for position, entry in enumerate(mutated):
        name, index = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, position)
        if name not in names or index not in range(len(outputs)) or {name, index} & taken:
            expected = "to pair distinct inputs with distinct outputs"
            raise TypeError(f"expected 'mutates_args' {expected}, found {entry!r}")
        taken |= {name, index}
        outputs[index] = replace(outputs[index], name=name)
    return outputs
