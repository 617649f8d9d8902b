"""Formats on port descriptors, and the layout that follows from them.

In GE the descriptors decide a node's layout, whatever its `data_format` says. In the IR,
`data_format` is always the true layout, so that no other pass needs to know of descriptors.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import DictionaryAttr, StringAttr
from xdsl.ir import Attribute, Operation

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import GeOp
from ge_mlir.dialects.ge.fields import STRING
from ge_mlir.dialects.ge.location import error_at, location_of
from ge_mlir.graph_view.ports import input_names
from ge_mlir.support import reporting

PORTS = "ge.ports"
"""On a node: the formats and attributes that were set on its ports, as `{in0 = {...}}`."""

STATED_FORMAT = "ge.stated_data_format"
"""On a node: the `data_format` that it was given, where its descriptors overrule that."""

FORMAT, ORIGIN_FORMAT = "ge.format", "ge.origin_format"


class NodePort(NamedTuple):
    is_input: bool
    number: int

    def __str__(self) -> str:
        return f"{'in' if self.is_input else 'out'}{self.number}"


def port_entries(op: Operation, port: NodePort) -> dict[str, Attribute]:
    ports = op.attributes.get(PORTS)
    entries = ports.data.get(str(port)) if isinstance(ports, DictionaryAttr) else None
    return dict(entries.data) if isinstance(entries, DictionaryAttr) else {}


def update_port(op: Operation, port: NodePort, changes: Mapping[str, Attribute | None]) -> None:
    """Apply `changes` to the entries stored for a port. None removes an entry."""
    entries = {k: v for k, v in {**port_entries(op, port), **changes}.items() if v is not None}
    stored = op.attributes.pop(PORTS, None)
    ports = dict(stored.data) if isinstance(stored, DictionaryAttr) else {}
    ports.pop(str(port), None)
    if entries:
        ports[str(port)] = DictionaryAttr(entries)
    if ports:
        op.attributes[PORTS] = DictionaryAttr(ports)


def explicit_format(op: Operation, port: NodePort, key: str = FORMAT) -> str | None:
    stored = port_entries(op, port).get(key)
    return None if stored is None else STRING.decode(stored)


def set_formats(
    op: Operation, port: NodePort, format: str | None, origin: str | None = None
) -> None:
    """Store a port's format and origin format. ND names no layout, and is not stored."""
    formats = {FORMAT: format, ORIGIN_FORMAT: origin}
    changes = {k: None if v in (None, "ND") else StringAttr(str(v)) for k, v in formats.items()}
    update_port(op, port, changes)


def layout_ports(op: Operation) -> dict[NodePort, str]:
    """The ports whose layout an attribute of `op` holds, each with that attribute's name."""
    if not isinstance(op, GeOp) or "data_format" not in op.prototype.attrs:
        return {}
    if isinstance(op, ge.AvgPool1D):  # it pools the last axis, whatever that is called
        return {}
    names = input_names(op)
    ports = {NodePort(True, names.index("x") if "x" in names else 0): "data_format"}
    if "filter" in names and "filter_format" in op.prototype.attrs:
        ports[NodePort(True, names.index("filter"))] = "filter_format"
    return ports | {NodePort(False, 0): "data_format"}


def descriptors_decide(op: Operation) -> bool:
    """Whether the op takes its layout from its ports. A few of GE's read only `data_format`."""
    by_attribute = ge.BlockShuffle | ge.AvgPool3D | ge.MaxPool3D
    return bool(layout_ports(op)) and not isinstance(op, by_attribute)


def implied_format(op: Operation, port: NodePort) -> str | None:
    """The layout in which the op now reads or writes that port."""
    name = layout_ports(op).get(port)
    return name and getattr(op, "filter_layout" if name == "filter_format" else name)


def state_data_format(op: GeOp, stated: str) -> None:
    """Record the `data_format` that the op was given, without changing its layout."""
    op.attributes.pop(STATED_FORMAT, None)
    if stated != op.prototype.attrs["data_format"].read(op):
        op.attributes[STATED_FORMAT] = StringAttr(stated)


def apply_formats(op: Operation, *, keep_filter: bool = False) -> None:
    """Set the op's layout attributes from the formats that were set on its ports.

    With `keep_filter`, a filter that has none stays as it is laid out, and does not follow.
    """
    if not isinstance(op, GeOp) or PORTS not in op.attributes or not descriptors_decide(op):
        return
    ports, fields = layout_ports(op), op.prototype.attrs
    layouts: dict[str, str] = {}
    for port, name in ports.items():
        given = [explicit_format(op, port, key) for key in (FORMAT, ORIGIN_FORMAT)]
        known = [each for each in given if each and each in (fields[name].choices or [each])]
        if known and layouts.setdefault(name, known[0]) != known[0]:
            found = f"{layouts[name]} and {known[0]}"
            raise error_at(op, f"expected one format on its input and output, found {found}")
        if name == "filter_format" and keep_filter and not known:
            layouts[name] = str(implied_format(op, port))
    stated = op.attributes.get(STATED_FORMAT) or STRING.encode(fields["data_format"].read(op))
    if "data_format" in layouts:
        fields["data_format"].__set__(op, layouts["data_format"])
        state_data_format(op, str(STRING.decode(stated)))
    for port, name in ports.items():
        if name == "filter_format" and layouts.get(name) not in (None, implied_format(op, port)):
            fields[name].__set__(op, layouts[name])


def forget_implied_formats(op: Operation) -> None:
    """Drop the descriptor entries that only repeat the op's attributes."""
    for port in layout_ports(op) if PORTS in op.attributes else ():
        layout = implied_format(op, port)
        keys = [key for key in (FORMAT, ORIGIN_FORMAT) if explicit_format(op, port, key) == layout]
        update_port(op, port, dict.fromkeys(keys))


def warn_of_contradictions(ops: Iterable[Operation], prefix: str = "") -> None:
    """Warn of each op whose `data_format` is not its layout."""
    for op in ops:
        if STATED_FORMAT in op.attributes and isinstance(op, GeOp):
            stated = STRING.decode(op.attributes[STATED_FORMAT])
            layout = op.prototype.attrs["data_format"].read(op)
            reporting.warn(
                f"{prefix}data_format is {stated}, but the descriptors of its ports say {layout}; "
                f"the descriptors decide, so it computes in {layout}",
                location_of(op),
            )
