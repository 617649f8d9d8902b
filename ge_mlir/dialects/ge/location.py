"""Where an op came from, and what its node is called."""

from __future__ import annotations

import re
from dataclasses import replace

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    NameLoc,
    StringAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue

from ge_mlir.dialects.ge.fields import STRING
from ge_mlir.support.errors import GeError, Location

NAME = "ge.name"
"""The attribute that holds the real name of a node, an input or an output."""


def node_name(op: Operation) -> str | None:
    stored = op.attributes.get(NAME)
    return None if stored is None else STRING.decode(stored)


def set_node_name(op: Operation, name: str | None) -> None:
    if name:
        op.attributes[NAME] = StringAttr(name)


def hint_name(value: SSAValue, name: str) -> None:
    """Print `value` under the nearest thing to `name` that MLIR allows."""
    hint = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[-48:]
    # xDSL takes a trailing `_1` for a suffix of its own, and drops it.
    hint = re.sub(r"_(?=[0-9_]*$)", ".", hint)
    value.name_hint = f"v{hint}" if hint[:1].isdigit() else hint or None


def file_location(file: str, line: int = 0, column: int = 0) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))


def location_of(op: Operation) -> Location:
    where = _flatten(op.location)
    return replace(where, node=node_name(op) or where.node)


def type_name(op: Operation) -> str:
    """The op's name, or for a proxy, that of the op which it stands for."""
    return getattr(op, "stands_for", None) or op.name


def error_at(op: Operation, message: str) -> GeError:
    """An error about `op`, worded as MLIR words them."""
    return GeError(f"'{type_name(op)}' op {message}", location_of(op))


def _flatten(location: Attribute) -> Location:
    match location:
        case FileLineColLoc():
            return Location(location.filename.data, location.line.data, location.column.data)
        case NameLoc():
            return replace(_flatten(location.location), node=location.desc.data)
        case CallSiteLoc():
            return _flatten(location.callee)
        case FusedLoc(locations=ArrayAttr(data=(first, *_))):
            return _flatten(first)
    return Location()
