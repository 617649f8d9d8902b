"""Reading the `REG_OP` prototypes of a header."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.graph_view.protos.expressions import default_of, types_of
from ge_mlir.graph_view.protos.proto import ITEM_KINDS, AttrProto, OpProto, PortProto, Types
from ge_mlir.graph_view.protos.tokens import END, START, Call, Header
from ge_mlir.support.errors import GeError, counted, suggestion

_PORTS = {
    "INPUT": ("input", Arity.ONE),
    "OPTIONAL_INPUT": ("input", Arity.OPTIONAL),
    "DYNAMIC_INPUT": ("input", Arity.MANY),
    "OUTPUT": ("output", Arity.ONE),
    "DYNAMIC_OUTPUT": ("output", Arity.MANY),
    "GRAPH": ("graph", Arity.ONE),
    "DYNAMIC_GRAPH": ("graph", Arity.MANY),
}
_LEAST_ARGUMENTS = {macro: 1 if "GRAPH" in macro else 2 for macro in _PORTS}
_LEAST_ARGUMENTS |= {START: 1, END: 1, "ATTR": 3, "REQUIRED_ATTR": 2, "DATATYPE": 2}
_KINDS = (*ITEM_KINDS, *(f"List{kind}" for kind in ITEM_KINDS), "ListListInt", "ListListFloat")


def read_header(text: str, file: str) -> Iterator[OpProto | GeError]:
    """Yield each prototype, or what is wrong with it, so that one fault costs only one op."""
    try:
        header = Header(text, file)
    except GeError as error:
        yield error
        return
    for start in header.starts():
        try:
            yield _prototype(header.chain(start))
        except GeError as error:
            yield error


def _name(call: Call) -> str:
    if (least := _LEAST_ARGUMENTS.get(call.macro)) is None:
        hint = suggestion(call.macro, _LEAST_ARGUMENTS)
        raise GeError(f"a prototype has no macro '{call.macro}'{hint}", call.place)
    if (found := sum(map(bool, call.arguments[:least]))) < least:
        message = f"expected {counted(least, 'argument')} for {call.macro}, found {found}"
        raise GeError(message, call.place)
    name = " ".join(call.arguments[0])
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise GeError(f"expected a name as the first argument, found '{name}'", call.place)
    return name


def _rest(call: Call, first: int) -> list[str]:
    """The arguments from `first` on as one, since a macro splits at commas within braces too."""
    return [token for argument in call.arguments[first:] for token in (*argument, ",")][:-1]


def _attribute(name: str, call: Call) -> AttrProto:
    kind = call.arguments[1][-1].replace("AscendString", "String")
    if kind not in _KINDS:
        message = f"expected the kind of an attribute, found '{kind}'{suggestion(kind, _KINDS)}"
        raise GeError(message, call.place)
    if call.macro == "REQUIRED_ATTR":
        return AttrProto(name, kind, is_required=True)
    return AttrProto(name, kind, default=default_of(_rest(call, 2), kind))


def _prototype(calls: Sequence[Call]) -> OpProto:
    ports: dict[str, list[PortProto]] = {"input": [], "output": [], "graph": []}
    attrs: dict[str, AttrProto] = {}
    symbols: dict[str, Types] = {}
    seen: set[tuple[str, str]] = set()
    type = _name(calls[0])
    for call in calls[1:-1]:
        name = _name(call)
        role, arity = _PORTS.get(call.macro, ("attribute", Arity.ONE))
        if call.macro == "DATATYPE":
            symbols[name] = types_of(_rest(call, 1))
            continue
        if (role, name) in seen:
            raise GeError(f"{type} has a second {role} called '{name}'", call.place)
        seen.add((role, name))
        if role == "attribute":
            attrs[name] = _attribute(name, call)
        else:
            ports[role].append(PortProto(name, arity, types_of(_rest(call, 1))))
    for listed in ports.values():
        for index, port in enumerate(listed):
            if (symbol := port.types.symbol) in symbols:
                listed[index] = replace(port, types=replace(symbols[symbol], symbol=symbol))
    return OpProto(type, ports["input"], ports["output"], attrs, ports["graph"], calls[0].place)
