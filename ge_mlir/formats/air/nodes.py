"""One node of an AIR file as an op: a modelled one if it fits, and otherwise an opaque one."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from xdsl.ir import Attribute, Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.dialects.ge.migration import MIGRATIONS
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled, spec_of_type, type_of_spec
from ge_mlir.formats.air.residue import readable
from ge_mlir.formats.air.schema import Message
from ge_mlir.formats.air.values import (
    data_type_of,
    formats_of,
    inner_type,
    origin_differs,
    read_type,
)
from ge_mlir.formats.air.weights import CONSTANT_TYPES
from ge_mlir.graph_view import unmodelled
from ge_mlir.graph_view.attributes import TensorValue, encode, set_attribute
from ge_mlir.graph_view.enums import DTYPES, DataType
from ge_mlir.graph_view.layouts import NodePort, layout_ports, set_formats, update_port
from ge_mlir.graph_view.ports import (
    SYNONYMS,
    Data,
    input_slots,
    proto_of,
    stock_classes,
    with_slots,
    with_synonym,
)
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.tensors.weights import UnavailableBlob
from ge_mlir.transforms.legalize.legality import is_known_to_ge

_TILED = ("FRACTAL", "C0", "C1")


def port_names(node: Message, side: str, count: int) -> list[str]:
    """The name of each of a node's `count` inputs or outputs; none unless it names them all."""
    keys, values = (f"_{side}_name_{part}" for part in ("key", "value"))
    if keys not in node.attr or values not in node.attr:
        return []
    names = dict(zip(node.attr[values].list.i, node.attr[keys].list.s, strict=False))
    listed = [names.get(port, b"__").decode(errors="replace") for port in range(count)]
    return [] if any(name.startswith("__") for name in listed) else listed  # GE's placeholders


def is_plain(node: Message) -> bool:
    """Whether the dialect models its ports: late dumps hold tiled formats and packed types."""
    for desc in (*node.input_desc, *node.output_desc):
        format, origin = formats_of(desc)
        # A format that is also the origin format is only a label, and has moved no data.
        is_tiled = format != origin and any(mark in (format or "") for mark in _TILED)
        if is_tiled or data_type_of(desc) not in (*DTYPES, DataType.DT_UNDEFINED):
            return False
    return True


def constant(cls: type[ge.Const], value: TensorValue) -> ge.Const:
    if isinstance(value.blob, UnavailableBlob):
        return cls.typed([type_of_spec(value.spec)], value=ge.WeightAttr(value.blob))
    return cls.of_blob(value.spec, value.blob)


def modelled(
    cls: type[ge.GeOp], node: Message, slots: Sequence[SSAValue | None], *, is_earlier: bool
) -> ge.GeOp:
    """The node as an untyped op without regions. Raises a `GeError` if it does not fit."""
    outputs = cls.prototype.outputs
    is_open = outputs[-1].arity is Arity.MANY
    types = [UNTYPED] * (len(node.output_desc) if is_open else len(outputs))
    if is_earlier and cls.name in MIGRATIONS:
        attributes = {key: encode(value) for key, value in readable(node.attr)}
        attributes |= {k: encode(int(v)) for k, v in readable(node.attr) if isinstance(v, DataType)}
        op = cls.create(operands=[*filter(None, slots)], result_types=types, attributes=attributes)
        op.bring_up_to_date()
        return op
    op = with_slots(cls, slots, types, port_names(node, "input", len(slots)))
    with_synonym(op, node.type)
    ignored = () if is_earlier else ignored_attributes(op)
    # `padding` overrides the other ways to say how a convolution pads, so it comes last.
    for key, value in sorted(readable(node.attr), key=lambda pair: pair[0] == "padding"):
        if key not in ignored:
            set_attribute(op, key, value)
    return op


def ignored_attributes(op: ge.GeOp) -> list[str]:
    """The attributes that the dialect adds to an op, and that mean nothing in a file of GE's."""
    return [name for name in op.prototype.attrs if not is_known_to_ge(op, name)]


def check_descriptors(
    op: ge.GeOp, node: Message, slots: Sequence[SSAValue | None], read: Collection[int]
) -> None:
    """Raise unless the op's types are those that GE has inferred, where it has."""
    count = max(read, default=-1) + 1
    require(count <= len(op.results), f"at most {counted(len(op.results), 'output')}", count)
    results = [y if port == 0 or port in read else None for port, y in enumerate(op.results)]
    for side, values, descs in (
        ("input", slots, node.input_desc),
        ("output", results, node.output_desc),
    ):
        for port, (value, desc) in enumerate(zip(values, descs, strict=False)):
            if value is not None and desc.shape.dim and is_modelled(stated := inner_type(desc)):
                own = ge.spec_of(value)
                is_lone = own.rank == 0 and list(desc.shape.dim) == [1]  # GE stores scalars so
                if not spec_of_type(stated).agrees_with(own.with_shape([1]) if is_lone else own):
                    raise GeError(f"the descriptor of {side} {port} says {stated}, and not {own}")


def opaque(node: Message, slots: Sequence[SSAValue | None]) -> ge.Opaque:
    names = port_names(node, "input", len(slots)), port_names(node, "output", len(node.output_desc))
    is_source = node.type in CONSTANT_TYPES
    types = [read_type(d, scalars=True) if is_source else inner_type(d) for d in node.output_desc]
    op = unmodelled.new_node(node.type, slots, types, *names)
    for key, value in readable(node.attr):
        set_attribute(op, key, value)
    return op


def apply_prototype(op: ge.Opaque) -> None:
    """Check an opaque node against the prototype in a header, which may also type its results."""
    if op.type in stock_classes() or op.type in SYNONYMS or (proto := proto_of(op)) is None:
        return
    unmodelled.check_node(op, proto)
    for result, type in zip(op.results, unmodelled.result_types(op, proto), strict=True):
        if result.type == unmodelled.UNKNOWN:
            set_type(result, type)


def describe_ports(op: Operation, node: Message, slots: Sequence[SSAValue | None]) -> None:
    """Give the op the formats and attributes in the node's descriptors."""
    deciding, own = layout_ports(op), input_slots(op)
    # The op has a slot for each absent optional input, which the node may lack.
    places = [port for port, value in enumerate(slots) if value is not None]
    moved = dict(zip(places, (p for p, value in enumerate(own) if value is not None), strict=False))
    ports = [(NodePort(True, moved[n]), d) for n, d in enumerate(node.input_desc) if n in moved]
    ports += [(NodePort(False, number), desc) for number, desc in enumerate(node.output_desc)]
    for port, desc in ports:
        entries: dict[str, Attribute] = {key: encode(value) for key, value in readable(desc.attr)}
        update_port(op, port, entries)
        if port in deciding or isinstance(op, Data | ge.Const | ge.Opaque):
            format, origin = formats_of(desc)
            is_unmoved = (
                port in deciding and origin not in (None, "ND") and not origin_differs(desc)
            )
            set_formats(op, port, origin if is_unmoved else format, origin)


def apply_layout_hints(node: Message) -> None:
    """Move the layouts that torchair lists in two attributes into the descriptors."""
    for key, descs in (
        ("input_layout_info", node.input_desc),
        ("output_layout_info", node.output_desc),
    ):
        hints = node.attr[key].list if key in node.attr else None
        for port, layout in zip(hints.i, hints.s, strict=False) if hints else ():
            if 0 <= port < len(descs):
                descs[port].layout = layout.decode(errors="replace")
                descs[port].attr["origin_format"].s = layout
                for stale in ("format_for_int", "origin_format_for_int"):
                    descs[port].attr.pop(stale, None)
