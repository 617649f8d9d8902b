"""The `{-# ... #-}` section, in which upstream keeps the bytes of each `dense_resource`.

xDSL's own table of resources is global to the process: it never frees one, and gives a second
module's bytes to the first. Here a resource becomes a dense literal as soon as it is read.
"""

from __future__ import annotations

import re
import zlib
from typing import Any

from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    ModuleOp,
    StringAttr,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser

from ge_mlir.dialects.ge import Const, WeightAttr
from ge_mlir.dialects.ge.dense import exact_dense
from ge_mlir.dialects.ge.types import dtype_of
from ge_mlir.tensors.weights import UnavailableBlob

_SECTION = re.compile(r"^[ \t]*(?=\{-#)", re.MULTILINE)
_ELIDED = "__elided__"
_DATA_START = len('"0x') + 8
"""The digits of a 32-bit alignment come first."""
_TEXT_KEY = "ge_text_"
_LONGEST_INLINE_TEXT = 160


class LongTexts:
    """The long strings that a module keeps for its source format, which nobody wants to read.

    Each is printed as a resource at the end of the file, where upstream's tools keep it too.
    """

    def __init__(self, root: Operation, *, elides: bool) -> None:
        self._keys: dict[int, str] = {}
        self._entries: list[str] = []
        if not isinstance(root, ModuleOp):
            return
        tables = [root.attributes]
        for function in (op for op in root.ops if isinstance(op, FuncOp)):
            ports = (*(function.arg_attrs or ()), *(function.res_attrs or ()))
            tables += [function.attributes, *(dict(port.data) for port in ports)]
        for name, value in (item for table in tables for item in table.items()):
            is_kept = name.startswith(("onnx.", "ge.air_")) and isinstance(value, StringAttr)
            if is_kept and len(value.data) > _LONGEST_INLINE_TEXT:  # type: ignore[attr-defined]
                key = f"{_TEXT_KEY}{len(self._entries)}"
                data = zlib.compress(value.data.encode(errors="backslashreplace"))  # type: ignore[attr-defined]
                shown = _ELIDED if elides else key
                self._keys[id(value)] = f"dense_resource<{shown}> : tensor<{len(data)}xi8>"
                self._entries += [f'      {key}: "0x01000000{data.hex().upper()}"'] * (not elides)

    def reference(self, text: StringAttr) -> str | None:
        return self._keys.get(id(text))

    def section(self) -> str:
        entries = ",\n".join(self._entries)
        return (
            entries
            and f"{{-#\n  dialect_resources: {{\n    builtin: {{\n{entries}\n    }}\n  }}\n#-}}\n"
        )


class Resources:
    def __init__(self, parser: Parser, text: str) -> None:
        self._parser = parser
        self._text = text
        self._spans: dict[str, Any] = {}
        self._has_section = self._has_searched = False

    def parse_section(self) -> None:
        """Parse a section, skipping all but the builtin dialect's entries, such as a reproducer."""
        self._has_section = True
        self._parser.parse_comma_separated_list(
            self._parser.Delimiter.METADATA_TOKEN, lambda: self._parse_entry(())
        )

    def _parse_entry(self, path: tuple[str, ...]) -> None:
        parser = self._parser
        key = parser.parse_identifier_or_str_literal(" as the key of a resource")
        parser.parse_punctuation(":")
        if parser._current_token.text == "{":
            parser.parse_comma_separated_list(
                parser.Delimiter.BRACES, lambda: self._parse_entry((*path, key))
            )
        elif path == ("dialect_resources", "builtin"):
            self._spans[key] = parser._consume_token().span
        else:
            parser._consume_token()

    def parse_reference(self) -> Attribute:
        """Parse `<key> : type`, which follows the keyword `dense_resource`."""
        parser, start = self._parser, self._parser.pos
        with parser.in_angle_brackets():
            key = parser.parse_identifier_or_str_literal(" as the key of a resource")
        parser.parse_punctuation(":", " and a type after the resource")
        type: Any = parser._parse_dense_literal_type()
        if key == _ELIDED or (data := self._bytes_of(key, start)) is None:
            if key.startswith(_TEXT_KEY):
                parser.raise_error(
                    f"the resource '{key}' is missing; the file may be cut short", start
                )
            return DenseResourceAttr.from_params(key, type)
        if len(data) != (size := _byte_size(type)):
            message = f"expected {size} bytes in the resource '{key}', found {len(data)}"
            parser.raise_error(message, start)
        if key.startswith(_TEXT_KEY):
            try:
                return StringAttr(zlib.decompress(data).decode())
            except (zlib.error, UnicodeDecodeError):
                parser.raise_error(f"expected compressed text in the resource '{key}'", start)
        if dtype_of(type.get_element_type()) is None:
            return DenseIntOrFPElementsAttr(type, BytesAttr(data))
        return exact_dense(type, data)

    def _bytes_of(self, key: str, use: int) -> bytes | None:
        """A resource's bytes; None if they are left out, as upstream does to long ones if asked."""
        parser, here = self._parser, self._parser.pos
        if not self._has_searched:
            self._has_searched = True
            for section in _SECTION.finditer(self._text):
                parser._resume_from(section.end())
                self.parse_section()
            parser._resume_from(here)
        if not self._has_section:
            parser.raise_error(f"the resource '{key}' is missing; the file may be cut short", use)
        if (span := self._spans.get(key)) is None:
            return None
        try:
            if self._text.startswith('"0x', span.start):
                return bytes.fromhex(self._text[span.start + _DATA_START : span.end - 1])
        except ValueError:
            pass
        parser.raise_error("expected '0x' and pairs of hexadecimal digits", span.start)


def mark_elided(op: Operation) -> None:
    """Mark a constant whose bytes upstream left out, so that it can be rewritten, but not run."""
    value = op.properties.get("value")
    if isinstance(value, DenseResourceAttr) and isinstance(op, Const):
        reason = f"the IR was printed without the bytes of '{value.resource_handle.data}'"
        op.properties["value"] = WeightAttr(UnavailableBlob(_byte_size(value.type), reason))


def _byte_size(type: Any) -> int:
    return type.element_count() * type.get_element_type().compile_time_size
