"""An op's prototype in GE's terms, whether it comes from a header or from an op of the dialect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from numbers import Integral, Real
from typing import Any

from ge_mlir.dialects.ge import GeOp
from ge_mlir.dialects.ge.fields import REQUIRED, Arity, Bodies
from ge_mlir.graph_view.enums import DataType
from ge_mlir.support.errors import GeError, Location
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.weights import Blob

ITEM_KINDS = ("Int", "Float", "Bool", "String", "Type", "Tensor", "Bytes", "NamedAttrs")
"""The kinds of attribute. Each also has a list, as in ListInt and ListListInt."""


@dataclass(frozen=True)
class TensorValue:
    """The value of a tensor attribute. Its bytes are read only when they are needed."""

    spec: Spec
    blob: Blob


@dataclass(frozen=True)
class Types:
    """The element types that a port or a symbol allows."""

    members: frozenset[DataType] | None = None
    """None for any."""
    symbol: str = ""
    """Ports with one symbol have one type. On an output, it may name an attribute instead."""
    may_differ: bool = False
    """Whether the tensors of one dynamic port may have different types."""


@dataclass(frozen=True)
class PortProto:
    name: str
    arity: Arity = Arity.ONE
    types: Types = Types()


@dataclass(frozen=True)
class AttrProto:
    name: str
    kind: str
    is_required: bool = False
    default: Any = None
    """None if there is none, or if it cannot be known."""

    def checked(self, value: Any) -> Any:
        """`value` in the attribute's kind. Raises a `GeError` if it is of another."""
        if (converted := as_kind(value, self.kind)) is None:
            raise GeError(f"expected '{self.name}' to be of the kind {self.kind}, found {value!r}")
        return converted


def as_kind(value: Any, kind: str) -> Any:
    """`value` as an attribute of this kind; None if it cannot be one."""
    if kind.startswith("List"):
        if not isinstance(value, list | tuple):
            return None
        items = [as_kind(item, kind.removeprefix("List")) for item in value]
        return None if any(item is None for item in items) else items
    is_flag = isinstance(value, bool)
    match kind:
        case "Int" if isinstance(value, Integral):
            return int(value)
        case "Float" if isinstance(value, Real) and not is_flag:
            return float(value)
        case "Bool" if isinstance(value, Integral) and value in (0, 1):
            return bool(value)
        case "Type" if isinstance(value, Integral) and not is_flag and value in list(DataType):
            return DataType(int(value))
        case "Bytes" if isinstance(value, bytes):
            return value.decode("latin-1")  # the IR holds text, and this keeps every byte
        case "String" | "Bytes" if isinstance(value, str):
            return value
        case "Tensor" if isinstance(value, TensorValue):
            return value
    return None


@dataclass(frozen=True, eq=False)
class OpProto:
    type: str
    inputs: Sequence[PortProto] = ()
    outputs: Sequence[PortProto] = ()
    attrs: Mapping[str, AttrProto] = field(default_factory=dict)
    graphs: Sequence[PortProto] = ()
    place: Location = field(default_factory=Location)


def port_called(ports: Sequence[PortProto], name: str) -> tuple[PortProto, int] | None:
    """The port that a node calls `name`, and the number that follows a dynamic one's name."""
    for port in ports:
        if port.arity is not Arity.MANY and port.name == name:
            return port, 0
    for port in sorted(ports, key=lambda port: -len(port.name)):
        number = name.removeprefix(port.name)
        if port.arity is Arity.MANY and number != name and number.isdecimal() and len(number) < 10:
            return port, int(number)
    return None


def numbered_names(ports: Sequence[PortProto], counts: Sequence[int]) -> list[str]:
    """The names of a node's ports, given how many tensors each dynamic one has."""
    return [
        f"{port.name}{number}" if port.arity is Arity.MANY else port.name
        for port, count in zip(ports, counts, strict=True)
        for number in range(count if port.arity is Arity.MANY else 1)
    ]


@cache
def proto_of_class(cls: type[GeOp]) -> OpProto:
    """What GE knows of an op of the dialect. The op checks its own types."""
    prototype, attrs = cls.prototype, {}
    for name, each in prototype.attrs.items():
        default = None if each.default is REQUIRED else as_kind(each.default, each.kind.name)
        if not each.extension:
            attrs[name] = AttrProto(name, each.kind.name, each.default is REQUIRED, default)
    return OpProto(
        cls.name.removeprefix("ge."),
        [PortProto(port.name, port.arity) for port in prototype.inputs],
        [PortProto(port.name, port.arity) for port in prototype.outputs],
        attrs,
        [
            PortProto(body.name, Arity.MANY if isinstance(body, Bodies) else Arity.ONE)
            for body in prototype.bodies
        ],
    )
