"""Nodes of GE's that the dialect does not model: what their prototypes, if known, say of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import Attribute, SSAValue

from ge_mlir.dialects.ge import GeOp, Opaque, OpaqueType, spec_of
from ge_mlir.dialects.ge.fields import STRINGS, Arity
from ge_mlir.dialects.ge.types import is_modelled, type_of_spec
from ge_mlir.graph_view.attributes import attributes_of, encode, get_attribute
from ge_mlir.graph_view.enums import DATA_TYPES, DTYPES, DataType
from ge_mlir.graph_view.ports import (
    GE_DOMAIN,
    INPUT_NAMES,
    OUTPUT_NAMES,
    input_names,
    input_slots,
    node_type,
    output_names,
)
from ge_mlir.graph_view.protos.library import SHAPE_RULES
from ge_mlir.graph_view.protos.proto import OpProto, PortProto, port_called
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.tensors.shapes import Spec

UNKNOWN = OpaqueType("")
"""The type of a tensor of which neither the element type nor the rank is known."""

InputTypes: TypeAlias = Sequence[tuple[PortProto, DataType]]


def type_of_data_type(data_type: DataType) -> Attribute:
    """The type of a tensor of which only the element type is known."""
    if data_type in DTYPES:
        return type_of_spec(Spec(DTYPES[data_type], None))
    return UNKNOWN if data_type is DataType.DT_UNDEFINED else OpaqueType(data_type.name)


def _data_type(value: SSAValue) -> DataType | None:
    type = value.type
    if isinstance(type, OpaqueType):
        return DataType.__members__.get(type.data)
    return DATA_TYPES[spec_of(value).dtype] if is_modelled(type) else None


def new_node(
    type: str,
    slots: Sequence[SSAValue | None],
    result_types: Sequence[Attribute],
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> Opaque:
    """An unmodelled node of GE's, with the names of its ports if they are known."""
    absent = [port for port, value in enumerate(slots) if value is None]
    given = [value for value in slots if value is not None]
    op = Opaque.typed(result_types, given, type=type, domain=GE_DOMAIN, absent_inputs=absent)
    op.pure = type == "NoOp"
    for key, names in ((INPUT_NAMES, inputs), (OUTPUT_NAMES, outputs)):
        if names:
            op.attributes[key] = STRINGS.encode(names)
    return op


def demote(op: GeOp) -> None:
    """Turn an op that reads a tensor of unknown type into an unmodelled node, in place."""
    require(not op.regions, "tensors of known types for its subgraphs", "one of an unknown type")
    for name, field in op.prototype.attrs.items():
        if field.extension and not field.stated and name in op.properties:
            raise GeError(f"expected tensors of known types beside the attribute '{name}'")
    attrs = {name: encode(value) for name, value in attributes_of(op).items()}
    names = input_names(op), output_names(op)[: len(op.results)]
    twin = new_node(node_type(op), input_slots(op), [], *names)
    twin.attrs, twin.pure, twin.operands = DictionaryAttr(attrs), op.is_pure, []
    op.attributes = {k: v for k, v in op.attributes.items() if k not in attrs} | twin.attributes
    op.__class__, op.properties = Opaque, twin.properties


def _ports(ports: Sequence[PortProto], names: Sequence[str], count: int) -> list[PortProto] | None:
    """The prototype's port for each of a node's; None if that cannot be told."""
    if names:
        found = [port_called(ports, name) for name in names]
        return [each[0] for each in found if each] if all(found) and len(found) == count else None
    dynamic = [port for port in ports if port.arity is Arity.MANY]
    if len(dynamic) > 1 or (not dynamic and count > len(ports)):
        return None
    repeats = count - len(ports) + 1
    return [p for p in ports for _ in range(repeats if p in dynamic else 1)][:count]


def input_ports(op: Opaque, proto: OpProto) -> list[PortProto] | None:
    return _ports(proto.inputs, input_names(op), len(input_slots(op)))


def output_ports(op: Opaque, proto: OpProto) -> list[PortProto] | None:
    return _ports(proto.outputs, output_names(op), len(op.results))


def check_node(op: Opaque, proto: OpProto) -> None:
    """Raise a `GeError` unless the node's ports, attributes and element types fit `proto`."""
    for name, declared in proto.attrs.items():
        value = get_attribute(op, name)
        if value is not None:
            declared.checked(value)
        elif declared.is_required and "NamedAttrs" not in declared.kind:
            raise GeError(f"expected the attribute '{name}', found none")
    slots, ports = input_slots(op), input_ports(op, proto)
    if ports is None:
        is_open = sum(port.arity is Arity.MANY for port in proto.inputs) > 1 and not input_names(op)
        expected = f"the inputs {', '.join(port.name for port in proto.inputs) or 'of none'}"
        require(is_open, expected, ", ".join(input_names(op)) or counted(len(slots), "input"))
        return
    connected = [port for port, value in zip(ports, slots, strict=True) if value is not None]
    for port in proto.inputs:
        is_present = port.arity is not Arity.ONE or port in connected
        require(is_present, f"the input '{port.name}' to be connected", "no edge")
    _bound_symbols(_input_types(op, ports))


def _input_types(op: Opaque, ports: Sequence[PortProto]) -> InputTypes:
    pairs = zip(ports, input_slots(op), strict=True)
    found = ((port, _data_type(value)) for port, value in pairs if value is not None)
    return [(port, data_type) for port, data_type in found if data_type is not None]


def _bound_symbols(inputs: InputTypes) -> dict[str, DataType]:
    """The element type that the inputs give each symbol. Raises for one that a port refuses."""
    bound: dict[str, DataType] = {}
    for port, found in inputs:
        members, symbol = port.types.members, port.types.symbol
        if members is not None and found not in members:
            names = ", ".join(each.name for each in sorted(members))
            raise GeError(f"expected '{port.name}' to hold one of {names}, found {found.name}")
        if symbol and not port.types.may_differ and bound.setdefault(symbol, found) is not found:
            others = f"like the other ports of {symbol}"
            raise GeError(
                f"expected '{port.name}' to hold {bound[symbol].name}, {others}, found {found.name}"
            )
    return bound


def result_types(op: Opaque, proto: OpProto) -> list[Attribute]:
    """What the op's shape rule says of its results, or else what its prototype does."""
    inputs, outputs = input_ports(op, proto), output_ports(op, proto)
    if inputs is None or outputs is None:
        return [UNKNOWN] * len(op.results)
    if (rule := SHAPE_RULES.get(proto.type)) and all(map(is_modelled, op.operand_types)):
        pairs = list(zip(inputs, input_slots(op), strict=True))
        arguments: list[Any] = []
        for port in proto.inputs:
            specs = [spec_of(value) for each, value in pairs if each is port and value is not None]
            arguments.append(specs if port.arity is Arity.MANY else next(iter(specs), None))
        results = rule(*arguments, **{name: get_attribute(op, name) for name in proto.attrs})
        expected = f"its shape rule to give {counted(len(op.results), 'descriptor')}"
        require(len(results) == len(op.results), expected, len(results))
        return list(map(type_of_spec, results))
    data_types = result_data_types(op, proto, _input_types(op, inputs), outputs)
    return list(map(type_of_data_type, data_types))


def result_data_types(
    op: GeOp, proto: OpProto, inputs: InputTypes, outputs: Sequence[PortProto]
) -> list[DataType]:
    """Check the inputs' types, and return those of the outputs, or DT_UNDEFINED where open."""
    bound = _bound_symbols(inputs)
    is_chosen = any("type" in name.lower() or a.kind == "Type" for name, a in proto.attrs.items())

    def data_type(output: PortProto) -> DataType:
        members, symbol = output.types.members, output.types.symbol
        if symbol in proto.attrs and (stated := get_attribute(op, symbol)) in list(DataType):
            return DataType(stated)
        if symbol in bound:
            return bound[symbol]
        if members is not None and len(members) == 1:
            return next(iter(members))
        for port, found in inputs:
            # By convention, an output that lists the types of the first input has its type.
            is_twin = port is proto.inputs[0] and members and port.types.members == members
            if port.name == output.name or (is_twin and not is_chosen):
                return found
        return DataType.DT_UNDEFINED

    return list(map(data_type, outputs))
