"""The custom form that `ge` ops share: the generic form without quotes, in one dictionary.

%y = ge.Type(%a, %b) ({regions}) {attributes} : (operand types) -> result types
"""

from __future__ import annotations

from collections.abc import Container
from typing import Any, TypeVar

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, UnitAttr, i64
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer

OpT = TypeVar("OpT", bound=Operation)


def parse_op(cls: type[OpT], parser: Parser, property_names: Container[str]) -> OpT:
    operands = parser.parse_op_args_list()
    entries = parser.parse_optional_properties_dict()
    regions = parser.parse_region_list()
    start = parser.pos
    for name, value in parser.parse_optional_attr_dict().items():
        if entries.setdefault(name, value) is not value:
            parser.raise_error(f"the attribute '{name}' is given twice", start)
    parser.parse_punctuation(":", " and the op's type")
    start = parser.pos
    type = parser.parse_function_type()
    return cls.create(
        operands=parser.resolve_operands(operands, type.inputs.data, start),
        result_types=type.outputs.data,
        properties={name: value for name, value in entries.items() if name in property_names},
        attributes={name: value for name, value in entries.items() if name not in property_names},
        regions=regions,
    )


def print_op(op: Operation, printer: Printer) -> None:
    printer.print_operands(op.operands)
    printer.print_regions(op.regions)
    print_entries(printer, op.properties | op.attributes)
    printer.print_string(" : ")
    printer.print_function_type(op.operand_types, op.result_types)


def print_entries(printer: Printer, entries: dict[str, Attribute]) -> None:
    def print_entry(name: str) -> None:
        printer.print_identifier_or_string_literal(name)
        if not isinstance(entries[name], UnitAttr):
            printer.print_string(" = ")
            _print_value(printer, entries[name])

    if entries:
        printer.print_string(" ")
        with printer.in_braces():
            printer.print_list(entries, print_entry)


def _print_value(printer: Printer, value: Attribute) -> None:
    """Print an attribute. Like upstream, leave out the type of a list's 64-bit integers."""

    def print_item(item: Any) -> None:
        if isinstance(item, IntegerAttr) and item.type == i64:
            printer.print_string(str(item.value.data))
        else:
            _print_value(printer, item)

    if isinstance(value, ArrayAttr):
        with printer.in_square_brackets():
            printer.print_list(value.data, print_item)
    else:
        printer.print_attribute(value)
