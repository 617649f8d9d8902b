"""The chains of macro calls in a C++ header, as tokens. All other C++ is skipped."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from ge_mlir.support.errors import GeError, Location

START, END = "REG_OP", "OP_END_FACTORY_REG"

_SPLICE = re.compile(r"\\[ \t]*\n")
_TOKEN = re.compile(
    r"""(?P<skip>^[ \t]*\#(?:[^\n/"]|"(?:[^"\\\n]|\\.)*+"?|/\*(?s:.*?)\*/|//.*|/(?!\*))*+
      | //.* | /\*(?s:.*?)\*/ | \n | [^\S\n]+)
    | (?P<unclosed>/\*)
    | R"(?P<fence>[^\s()\\]{0,16})\((?s:.*?)(?:\)(?P=fence)"|\Z)
    | "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)*+'?
    | \.?\d(?:[eEpP][+-]|[\w.'])* | \w+ | :: | .""",
    re.MULTILINE | re.VERBOSE,
)
_CLOSERS = {"(": ")", "{": "}", "[": "]"}


class Call(NamedTuple):
    macro: str
    arguments: list[list[str]]
    place: Location


class Header:
    def __init__(self, text: str, file: str) -> None:
        self._file = file
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        # Lines are counted before they are joined, so that a place is the one in the file.
        self._line_starts, removed = [0], 0
        for match in re.finditer(f"{_SPLICE.pattern}|\n", text):
            removed += len(match[0]) * (match[0] != "\n")
            self._line_starts.append(match.end() - removed)
        self._tokens: list[tuple[str, int]] = []
        for match in _TOKEN.finditer(_SPLICE.sub("", text)):
            if match["unclosed"]:
                raise GeError("this comment is never closed", self._place(match.start()))
            if match["skip"] is None:
                self._tokens.append((match[0], match.start()))

    def _place(self, position: int) -> Location:
        line = bisect_right(self._line_starts, position)
        return Location(self._file, line, position - self._line_starts[line - 1] + 1)

    def _text(self, index: int) -> str:
        return self._tokens[index][0] if index < len(self._tokens) else ""

    def starts(self) -> Iterator[int]:
        """The position of each chain among the tokens."""
        return (i for i, (text, _) in enumerate(self._tokens) if text == START)

    def chain(self, index: int) -> list[Call]:
        """The calls from the `REG_OP` at `index` up to the one that ends its chain."""
        calls: list[Call] = []
        while True:
            call, index = self._call(index)
            calls.append(call)
            if call.macro == END:
                return calls
            if self._text(index) != "." or self._text(index + 1) in ("", START):
                found = f"'{self._text(index)}'" if self._text(index) else "the end of the file"
                raise GeError(
                    f"expected '.{END}' or another call after this, found {found}", call.place
                )
            index += 1

    def _call(self, index: int) -> tuple[Call, int]:
        macro, place = self._text(index), self._place(self._tokens[index][1])
        if not macro.isidentifier() or self._text(index + 1) != "(":
            raise GeError(f"expected a macro and its arguments, found '{macro}'", place)
        arguments: list[list[str]] = [[]]
        open = [")"]
        for at in range(index + 2, len(self._tokens)):
            text = self._text(at)
            is_cut = text[0] == '"' and not re.fullmatch(r'"(?:[^"\\]|\\.)*+"', text)
            if is_cut or text in (START, END) or (text in _CLOSERS.values() and text != open.pop()):
                break
            if not open:
                return Call(macro, arguments, place), at + 1
            open += _CLOSERS.get(text, "")
            if text == "," and len(open) == 1:
                arguments.append([])
            else:
                arguments[-1].append(text)
        raise GeError(f"the brackets or quotes of this {macro} do not match", place)
