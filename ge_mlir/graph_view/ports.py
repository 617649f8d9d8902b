"""Node types and port numbers. GE numbers absent optional inputs too, and xDSL does not."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import islice
from keyword import iskeyword
from typing import Any

from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.dialects.func import ReturnOp
from xdsl.ir import (
    Attribute,
    BlockArgument,
    ErasedSSAValue,
    Operation,
    OpResult,
    SSAValue,
    SSAValues,
)

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import GE, GeOp, Yield
from ge_mlir.dialects.ge.fields import STRING, STRINGS, Arity, Input
from ge_mlir.dialects.ge.opaque import ForeignNode
from ge_mlir.dialects.ge.prototype import SEGMENTS
from ge_mlir.dialects.ge.types import UNTYPED
from ge_mlir.graph_view.protos.library import find_op_proto
from ge_mlir.graph_view.protos.proto import OpProto, port_called, proto_of_class
from ge_mlir.support.errors import GeError

GE_DOMAIN = "ge"
"""The domain of an opaque node that is one of GE's own."""

INPUT_TYPES = ("Data", "RefData", "AippData", "AnyData", "PlaceHolder")
INPUT_TYPE = "ge.input_type"
"""On an input: its node type, unless that is Data."""

SYNONYMS = {
    **dict.fromkeys(("StatelessIf", "_If"), "If"),
    **dict.fromkeys(("StatelessWhile", "_While"), "While"),
    "StatelessCase": "Case",
    "StatefulPartitionedCall": "PartitionedCall",
    "End": "Identity",
}
SYNONYM = "ge.node_type"
"""On a node: its type in GE, if that is one of `SYNONYMS`."""

INPUT_NAMES, OUTPUT_NAMES = "ge.input_names", "ge.output_names"
"""On an opaque node: the name of each port, if they are known."""


class Data(Operation):
    """The node for a block argument, so that every node is an op. It is in no block."""

    name = "ge.Data"

    def __init__(self, argument: BlockArgument) -> None:
        super().__init__()
        self.argument = argument
        self.results = SSAValues([argument])  # type: ignore[list-item]


def op_classes() -> dict[str, type[GeOp]]:
    """The ops of the dialect that are types of node, custom ones included."""
    return {
        cls.name.removeprefix("ge."): cls
        for cls in GE.operations
        if issubclass(cls, GeOp) and not issubclass(cls, ForeignNode) and cls.name[3].isupper()
    }


@cache
def stock_classes() -> dict[str, type[GeOp]]:
    """The ops of the dialect that are GE's own."""
    own = (cls for cls in op_classes().values() if cls.__module__.startswith(ge.__name__))
    return {cls.name.removeprefix("ge."): cls for cls in own if not cls.extension}


def is_net_output(op: Operation) -> bool:
    return isinstance(op, ReturnOp | Yield)


def node_type(op: Operation) -> str:
    if isinstance(op, ForeignNode):
        # ONNX's own Concat or Split must not pass for GE's, whose ports differ.
        return op.type if op.domain else f"ai.onnx::{op.type}"
    if isinstance(op, Data) and INPUT_TYPE in op.attributes:
        return STRING.decode(op.attributes[INPUT_TYPE]) or "Data"
    own = "NetOutput" if is_net_output(op) else op.name.removeprefix("ge.")
    synonym = STRING.decode(op.attributes[SYNONYM]) if SYNONYM in op.attributes else None
    return synonym if synonym and SYNONYMS.get(synonym) == own else own


def with_synonym(op: Operation, type: str) -> Operation:
    """Record the op's type in GE, if that is another name for it."""
    if type in SYNONYMS:
        op.attributes[SYNONYM] = STRING.encode(type)
    return op


def proto_of(op: Operation) -> OpProto | None:
    """The prototype of a node's type: that of the dialect's op, or else that of a header."""
    if not isinstance(op, ForeignNode):
        return proto_of_class(type(op)) if isinstance(op, GeOp) else None
    if op.domain != GE_DOMAIN:
        return None if is_onnx_domain(op.domain) else find_op_proto(op.type)
    cls = stock_classes().get(SYNONYMS.get(op.type, op.type))
    return find_op_proto(op.type) if cls is None else proto_of_class(cls)


def is_onnx_domain(domain: str) -> bool:
    """Whether the nodes of this domain are ONNX's or onnxruntime's, and so none of GE's."""
    return not domain or domain.startswith(("ai.onnx", "com.microsoft", "com.ms."))


def has_prototype(op: Operation) -> bool:
    return isinstance(op, GeOp) and not isinstance(op, ForeignNode)


def is_cut(value: SSAValue | None) -> bool:
    """Whether `value` is the placeholder for an edge that was removed."""
    return isinstance(value, ErasedSSAValue)


def input_slots(op: Operation) -> list[SSAValue | None]:
    """The operand at each port; None at an optional port that has none."""
    if isinstance(op, GeOp) and has_prototype(op):
        ports = op.by_port(tuple(op.operands))
        return [value for port in ports for value in (port if isinstance(port, tuple) else [port])]
    slots: list[SSAValue | None] = list(op.operands)
    for port in sorted(op.absent_inputs) if isinstance(op, ForeignNode) else ():
        slots.insert(port, None)
    return slots


def slot_ports(op: GeOp) -> list[Input[Any]]:
    """The port of the prototype that each slot belongs to."""
    pairs = zip(op.prototype.inputs, op.by_port(tuple(op.operands)), strict=True)
    return [port for port, given in pairs for _ in (given if port.arity is Arity.MANY else [0])]


def _has_gaps(op: Operation) -> bool:
    return SEGMENTS in op.properties or "absent_inputs" in op.properties


def slot(op: Operation, port: int) -> SSAValue | None:
    """`input_slots(op)[port]`, in constant time for wide ops. Raises IndexError."""
    if port < 0:
        raise IndexError(port)
    if port < len(op.operands) and not _has_gaps(op):
        return op.operands[port]
    return input_slots(op)[port]


def port_of(op: Operation, operand_index: int) -> int:
    if not _has_gaps(op):
        return operand_index
    return [port for port, value in enumerate(input_slots(op)) if value is not None][operand_index]


def set_slot(op: Operation, port: int, value: SSAValue | None) -> None:
    if value is not None and port < len(op.operands) and not _has_gaps(op):
        op.operands[port] = value
        return
    slots = input_slots(op)
    slots[port] = value
    if isinstance(op, ForeignNode):
        op.absent_inputs = tuple(index for index, given in enumerate(slots) if given is None)
    elif isinstance(op, GeOp):
        filled = [p for p, given in zip(slot_ports(op), slots, strict=True) if given is not None]
        sizes = tuple(filled.count(each) for each in op.prototype.inputs)
        op.properties.pop(SEGMENTS, None)
        if sizes != op.prototype.segments(len(filled)):
            op.properties[SEGMENTS] = DenseArrayBase.from_list(i32, sizes)
    op.operands = [given for given in slots if given is not None]


def input_names(op: Operation) -> list[str]:
    """The name of each slot; those of a dynamic input are numbered, as in `x0`.

    The list is empty if the names are not known.
    """
    if isinstance(op, GeOp) and has_prototype(op):
        return _numbered(slot_ports(op))
    return _stored_names(op, INPUT_NAMES)


def output_names(op: Operation) -> list[str]:
    if isinstance(op, GeOp) and has_prototype(op):
        *first, last = op.prototype.outputs
        return _numbered([*first, *[last] * (output_count(op) - len(first))])
    return ["y"] if isinstance(op, Data) else _stored_names(op, OUTPUT_NAMES)


def _stored_names(op: Operation, key: str) -> list[str]:
    return list((key in op.attributes and STRINGS.decode(op.attributes[key])) or ())


def python_name(prefix: str, name: str) -> str:
    """The name that `ge.es` gives a port or an attribute: with `prefix`, if it is a keyword."""
    return f"{prefix}_{name}" if iskeyword(name) else name


def _numbered(ports: Sequence[Any]) -> list[str]:
    starts = {port: index for index, port in reversed(list(enumerate(ports)))}
    return [
        f"{port.name}{index - starts[port]}" if port.arity is Arity.MANY else port.name
        for index, port in enumerate(ports)
    ]


def output_count(op: Operation) -> int:
    """The node's number of outputs in GE, which counts optional ones that the IR omits."""
    if isinstance(op, GeOp) and op.prototype.outputs[-1].arity is Arity.OPTIONAL:
        return len(op.prototype.outputs)
    return len(op.results)


def add_optional_outputs(op: Operation) -> None:
    missing = range(len(op.results), output_count(op))
    op.results = SSAValues([*op.results, *(OpResult(UNTYPED, op, port) for port in missing)])


def drop_unread_outputs(op: Operation, keep: int = 0) -> None:
    """Remove trailing results that are optional and unread, but not the first `keep`."""
    if isinstance(op, GeOp) and op.prototype.outputs[-1].arity is Arity.OPTIONAL:
        results = list(op.results)
        while len(results) > max(keep, op.prototype.required_outputs) and not results[-1].uses:
            results.pop()
        op.results = SSAValues(results)


def with_slots(
    cls: type[GeOp],
    slots: Sequence[SSAValue | None],
    result_types: Sequence[Attribute],
    names: Sequence[str] = (),
) -> GeOp:
    """Build GE's op of class `cls`, unchecked. `slots` are bound by their `names`, or in order."""
    ports = cls.prototype.inputs
    values = _by_name(cls, slots, names) or _in_order(cls, slots)
    arguments: list[Any] = []
    for port, given in zip(ports, values, strict=True):
        is_missing = None in given or (port.arity is Arity.ONE and not given)
        if is_missing and port.arity is not Arity.OPTIONAL:
            raise GeError(f"expected the input '{port.name}' to be connected")
        arguments.append(given if port.arity is Arity.MANY else next(iter(given), None))
    return cls.typed(result_types, *arguments, **cls.prototype.stated)


def _in_order(cls: type[GeOp], slots: Sequence[SSAValue | None]) -> list[list[SSAValue | None]]:
    given = list(slots)
    while given and given[-1] is None:
        given.pop()
    remaining = iter(given)
    return [list(islice(remaining, size)) for size in cls.prototype.segments(len(given))]


def _by_name(
    cls: type[GeOp], slots: Sequence[SSAValue | None], names: Sequence[str]
) -> list[list[SSAValue | None]] | None:
    """An absent optional input may have no slot, so that only names tell which the others are."""
    ports = proto_of_class(cls).inputs
    pairs = zip(names, slots, strict=False)
    found = [(port_called(ports, name), value) for name, value in pairs if value is not None]
    if len(names) < len(slots) or not found or not all(place for place, _ in found):
        return None
    placed = sorted(((p[1], p[0], value) for p, value in found if p), key=lambda each: each[0])
    return [[value for _, each, value in placed if each is port] for port in ports]
