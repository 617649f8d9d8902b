"""Builtin attributes of upstream MLIR that xDSL lacks. They are carried, and printed back."""

from __future__ import annotations

import re
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, BuiltinAttribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import Parser
from xdsl.printer import Printer

from ge_mlir.tensors.shapes import shape_text

_STRINGS = re.compile(
    r'<[\s\[\],]*+(?:"(?:[^"\\\n]|\\.)*+"[\s\[\],]*+)*+>(?=\s*:\s*(?:!|\w+<[\s\dx]*!))'
)
"""A literal of nothing but strings, whose type is an alias or has elements of a dialect's type."""


@irdl_attr_definition
class DistinctAttr(ParametrizedAttribute, BuiltinAttribute):
    """An attribute such as `distinct[0]<42 : i32>`, equal only to those of the same number."""

    name = "distinct"

    number: IntAttr
    value: Attribute

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string(f"distinct[{self.number.data}]")
        with printer.in_angle_brackets():
            if not isinstance(self.value, UnitAttr):
                printer.print_attribute(self.value)


@irdl_attr_definition
class DenseStringsAttr(ParametrizedAttribute, BuiltinAttribute):
    """A tensor of strings, such as `dense<["cat", "dog"]> : tensor<2x!x.str>`."""

    name = "dense_strings"

    strings: Attribute
    """One for all the elements, or arrays that are nested as the shape is."""
    type: Attribute

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string("dense")
        with printer.in_angle_brackets():
            if self.strings != ArrayAttr([]):
                printer.print_attribute(self.strings)
        printer.print_string(" : ")
        printer.print_attribute(self.type)


def parse_distinct(parser: Parser, seen: dict[int, Attribute]) -> DistinctAttr:
    """Parse what follows the keyword `distinct`. `seen` has the value of each number so far."""
    start = parser.pos
    with parser.in_square_brackets():
        number = parser.parse_integer(allow_boolean=False, allow_negative=False)
    with parser.in_angle_brackets():
        value = UnitAttr() if parser._current_token.text == ">" else parser.parse_attribute()
    if seen.setdefault(number, value) != value:
        message = f"expected distinct[{number}] to hold {seen[number]} as before, found {value}"
        parser.raise_error(message, start)
    return DistinctAttr(IntAttr(number), value)


def parse_dense_strings(parser: Parser) -> DenseStringsAttr | None:
    """Parse the strings after the keyword `dense`; None, with nothing consumed, for numbers."""
    start = parser.pos
    if (literal := _STRINGS.match(parser.lexer.input.content, start)) is None:
        return None
    parser._resume_from(literal.end())
    parser.parse_punctuation(":")
    # Strings have no builtin type, so theirs need not be registered.
    allowed, parser.ctx.allow_unregistered = parser.ctx.allow_unregistered, True
    try:
        type: Any = parser.parse_type()
    finally:
        parser.ctx.allow_unregistered = allowed
    end = parser.pos
    parser._resume_from(start)
    if not hasattr(type, "get_shape") or _is_builtin(type.get_element_type()):
        return None
    with parser.in_angle_brackets():
        strings = ArrayAttr([]) if parser._current_token.text == ">" else parser.parse_attribute()
    shape = type.get_shape()
    is_empty = strings == ArrayAttr([]) and 0 in shape
    if not (is_empty or isinstance(strings, StringAttr) or _has_shape(strings, shape)):
        parser.raise_error(f"expected strings of shape {shape_text(shape)}", start)
    parser._resume_from(end)
    return DenseStringsAttr(strings, type)


def _is_builtin(type: Attribute) -> bool:
    return not str(type).startswith("!")


def _has_shape(strings: Attribute, shape: tuple[int, ...]) -> bool:
    if not isinstance(strings, ArrayAttr):
        return not shape
    return shape[:1] == (len(strings),) and all(_has_shape(row, shape[1:]) for row in strings)
