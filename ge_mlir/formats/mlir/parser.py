"""xDSL's parser, with locations on every op, exact constants, weights and errors of our own."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from xdsl import parser as xdsl_parser
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import (
    ArrayAttr,
    FileLineColLoc,
    Float80Type,
    Float128Type,
    FusedLoc,
    IntAttr,
    IntegerType,
    ModuleOp,
    NoneAttr,
    ShapedType,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Dialect, Operation, Region, SSAValue, TypeAttribute
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRTokenKind, StringLiteral

from ge_mlir.dialects.ge import GE, GeOp
from ge_mlir.dialects.ge.dense import parse_dense, parse_dense_array
from ge_mlir.dialects.ge.foreign import MEANINGS
from ge_mlir.dialects.ge.migration import MIGRATIONS
from ge_mlir.formats.mlir.attributes import parse_dense_strings, parse_distinct
from ge_mlir.formats.mlir.lexer import Lexer, reworded
from ge_mlir.formats.mlir.resources import Resources, mark_elided
from ge_mlir.formats.mlir.side_file import WeightFinder
from ge_mlir.formats.mlir.versions import migrate
from ge_mlir.support.errors import GeError, Location, suggestion
from ge_mlir.tensors.shapes import check_limits

MAX_NESTING = 48
"""Regions in regions. Every walk over the IR recurses, and must fit Python's stack."""

_COMPILERS_REGIONS = 2
"""What compiling may add, in the text that a program keeps."""
_MAX_INTEGER_BITS = (1 << 24) - 1  # upstream's limit
_SIMPLE_TYPE = re.compile(r"(?:tensor|memref|vector)<[0-9a-z?*]+>")
_LOCATION_ALIAS = re.compile(r"^[ \t]*(#[\w$.-]+)[ \t]*=[ \t]*(?=loc\()", re.MULTILINE)


class _Context(Context):
    """A context that searches other packages' dialects only for a name that it does not know."""

    def get_optional_op(
        self, name: str, *, dialect_stack: Sequence[str] = ()
    ) -> type[Operation] | None:
        dialect, dot, _ = name.partition(".")
        if name in MEANINGS and dialect not in self.registered_dialect_names:
            return self._get_known_op(name) or MEANINGS[name].cls
        if dot and dialect not in self.registered_dialect_names:
            from xdsl.universe import Universe

            if factory := Universe.get_multiverse().all_dialects.get(dialect):
                self.register_dialect(dialect, factory)
        if dialect == "ge":  # a misspelt op of ours is an error even where unregistered ones pass
            return self._get_known_op(name)
        return super().get_optional_op(name, dialect_stack=dialect_stack)


def new_context(*, allow_unregistered: bool = False) -> Context:
    """A context that knows `ge` and every dialect that `xdsl-opt` does."""
    context = _Context(allow_unregistered)
    factories: dict[str, Callable[[], Dialect]] = {**get_all_dialects(), "ge": lambda: GE}
    factories |= {
        name: partial(_completed, name) for name in ("arith", "gpu", "linalg", "memref", "tensor")
    }
    for name, factory in factories.items():
        context.register_dialect(name, factory)
    return context


def _completed(name: str) -> Dialect:
    from ge_mlir.dialects.upstream import completed

    return completed(name)


def parse_mlir(
    text: str, name: str = "<string>", *, file: Path | None = None, context: Context | None = None
) -> ModuleOp:
    """The module in `text`, unverified. If it is from a `file`, its weights must be beside that."""
    weights = WeightFinder(file)
    module = parse_with(text, name, weights.find, context, MAX_NESTING)
    weights.check_against(module, name)
    return module


def parse_with(
    text: str,
    name: str,
    find_weight: Callable[..., Any],
    context: Context | None = None,
    max_nesting: int = MAX_NESTING + _COMPILERS_REGIONS,
) -> ModuleOp:
    parser = None
    try:
        parser = _MlirParser(context or new_context(), text, name, find_weight)
        module = parser.parse_whole(max_nesting)
    except ParseError as error:
        message, position = error.msg, error.span.start
    except RecursionError:
        message, position = "the text is nested too deeply", parser.pos if parser else 0
    except (
        DiagnosticException,
        GeError,
        ArithmeticError,
        ValueError,
        NotImplementedError,
    ) as error:
        # What attributes and ops raise while they are being built has no position of its own.
        message, position = str(error), parser.pos if parser else 0
    except MemoryError:
        raise
    except Exception as error:  # the parsers of xDSL's dialects trust their input in places
        message, position = f"cannot read this ({error!r})", parser.pos if parser else 0
    else:
        migrate(module, parser.migrated, name)
        return module
    message, position = reworded(message, text, position)
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    raise GeError(message, Location(name, line, column))


class _MlirParser(xdsl_parser.Parser):
    def __init__(self, context: Context, text: str, name: str, find_weight: Callable[..., Any]):
        super().__init__(context, "", name)
        self._parser_state = xdsl_parser.ParserState(Lexer(Input(text, name)))
        self.find_weight = find_weight
        self.migrated: list[GeOp] = []
        """The ops whose spelling depends on the version of the text."""
        self._text = text
        self._file = StringAttr(name)
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._types: dict[str, TypeAttribute | None] = {}
        self._resources = Resources(self, text)
        self._regions_left = 0
        self._distinct: dict[int, Attribute] = {}
        self._first_uses: dict[str, Span[str]] = {}
        # Upstream defines location aliases after their uses.
        self._location_aliases = {m[1]: m.end() for m in _LOCATION_ALIAS.finditer(text)}

    def parse_whole(self, max_nesting: int) -> ModuleOp:
        self._regions_left, ops = max_nesting, []
        while (kind := self._current_token.kind) is not MLIRTokenKind.EOF:
            if kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                self._parse_alias_def()
            elif kind is MLIRTokenKind.FILE_METADATA_BEGIN:
                self._resources.parse_section()
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an operation"))
        for name in self.forward_ssa_references:
            self.raise_error(f"use of the undefined value '%{name}'", self._first_uses[name])
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location = FileLineColLoc(self._file, IntAttr(0), IntAttr(0))
        return module

    # Ops and values

    def parse_operation(self) -> Operation:
        start = self.pos
        op = super().parse_operation()
        mark_elided(op)
        if op.name in MIGRATIONS and isinstance(op, GeOp):
            self.migrated.append(op)
        if isinstance(op.location, UnknownLoc):
            line = bisect_right(self._line_starts, start)
            column = start - self._line_starts[line - 1] + 1
            op.location = FileLineColLoc(self._file, IntAttr(line), IntAttr(column))
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        found = self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack)
        if found is not None:
            return found
        dialect = name.partition(".")[0]
        hint = suggestion(name, (op.name for op in (*GE.operations, *self.ctx.loaded_ops)))
        if not hint and dialect != name and dialect not in self.ctx.registered_dialect_names:
            hint = "; --allow-unregistered-dialect accepts ops of unknown dialects"
        self.raise_error(f"unknown op '{name}'{hint}", max(self._text.rfind(name, 0, self.pos), 0))

    def _parse_block(self) -> Any:
        if self._current_token.kind is not MLIRTokenKind.CARET_IDENT:
            self.raise_error("expected an operation or '}'")
        return super()._parse_block()

    def parse_optional_region(self, arguments: Any = None) -> Region | None:
        if not self._regions_left and self._current_token.text == "{":
            self.raise_error(f"the text is nested too deeply: the limit is {MAX_NESTING} regions")
        self._regions_left -= 1
        # xDSL copies the table of values at each region, which is quadratic in a fused graph.
        outer = self.ssa_values
        self.ssa_values = ChainMap({}, outer) if outer else {}  # type: ignore[assignment]
        region = super().parse_optional_region(arguments)
        self.ssa_values = outer
        self._regions_left += 1
        return region

    def resolve_operand(self, operand: Any, type: Any) -> Any:
        self._first_uses.setdefault(operand.operand_name, operand.span)
        return super().resolve_operand(operand, type)

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Any) -> None:
        super()._register_ssa_definition(name, values, span)
        if len(values) == 1 and values[0].name_hint:
            values[0]._name = name  # the setter would turn `x_1` into `x`

    # Types and attributes

    def parse_optional_type(self) -> TypeAttribute | None:
        match = _SIMPLE_TYPE.match(self._text, self.pos)
        if match is None:
            return self._parse_type_within_limits()
        if (type := self._types.get(match[0])) is not None:
            self._resume_from(match.end())
            return type
        type = self._types[match[0]] = self._parse_type_within_limits()
        return type

    def _parse_type_within_limits(self) -> TypeAttribute | None:
        start, type = self.pos, super().parse_optional_type()
        if isinstance(type, IntegerType) and type.bitwidth > _MAX_INTEGER_BITS:
            self.raise_error(f"expected at most {_MAX_INTEGER_BITS} bits, found {type}", start)
        if isinstance(type, ShapedType):
            try:
                check_limits(type.get_shape())
            except GeError as error:
                self.raise_error(error.message, start)
        return type

    def _parse_builtin_dense_attr(self) -> Any:
        return parse_dense_strings(self) or parse_dense(self)

    def _parse_optional_builtin_attr(self) -> Attribute | None:
        if self.parse_optional_keyword("distinct"):
            return parse_distinct(self, self._distinct)
        return super()._parse_optional_builtin_attr()

    def parse_optional_builtin_int_or_float_attr(self) -> Any:
        start, number = self.pos, super().parse_optional_builtin_int_or_float_attr()
        if number is not None and isinstance(number.type, Float80Type | Float128Type):
            self.raise_error(f"expected a number of at most 64 bits, found {number.type}", start)
        return number

    def _parse_builtin_dense_resource_attr(self) -> Any:
        return self._resources.parse_reference()

    def _parse_builtin_densearray_attr(self) -> Any:
        floats = parse_dense_array(self)
        return super()._parse_builtin_densearray_attr() if floats is None else floats

    def parse_optional_str_literal(self) -> str | None:
        token = self._current_token
        if token.kind is not MLIRTokenKind.BYTES_LIT:
            return super().parse_optional_str_literal()
        try:  # xDSL takes any string with a non-ASCII character for bytes
            text = StringLiteral.from_span(token.span).bytes_contents.decode()
        except UnicodeDecodeError:
            return None
        self._consume_token()
        return text

    # Locations

    def _parse_alias_def(self) -> None:
        if self._current_token.text in self._location_aliases:
            self.attribute_aliases.pop(self._current_token.text, None)
        super()._parse_alias_def()  # type: ignore[no-untyped-call]

    def _parse_location(self) -> Any:
        alias = self._current_token.text
        if alias in self._location_aliases and alias not in self.attribute_aliases:
            here = self.pos
            self.attribute_aliases[alias] = UnknownLoc()  # what an alias of itself comes to
            self._resume_from(self._location_aliases[alias])
            self.attribute_aliases[alias] = self.parse_attribute()
            self._resume_from(here)
        if alias == "fused":
            self._consume_token()
            if self.parse_optional_punctuation("<"):
                self.parse_attribute()
                self.parse_punctuation(">")
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
            return FusedLoc(ArrayAttr(parts), NoneAttr())
        start = self.pos
        if (file := self.parse_optional_str_literal()) is not None:
            if self.parse_optional_punctuation(":"):
                return self._parse_position(file)
            self._resume_from(start)
        return super()._parse_location()

    def _parse_position(self, file: str) -> FileLineColLoc:
        """Parse a position: `8`, `8:2`, or a range, of which only the start is kept."""
        line = self.parse_integer(False, False)
        column = self.parse_integer(False, False) if self.parse_optional_punctuation(":") else 0
        if self.parse_optional_keyword("to"):
            self.parse_optional_integer()
            self.parse_punctuation(":")
            self.parse_integer()
        return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))
