"""`--verify-diagnostics`: matching diagnostics against `expected-*` comments, as MLIR does."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ge_mlir.support.errors import Diagnostic, GeError, Location

_COMMENT = re.compile(
    r"expected-(error|warning|remark|note)(-re)? *"
    r"(@[+-]\d+|@above|@below|@unknown)? *\{\{(.*)\}\}\s*$"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    """None for a diagnostic that has no line."""
    comment: Location

    def is_met_by(self, diagnostic: Diagnostic) -> bool:
        where = diagnostic.location
        line = (where.line or None) if where.file == self.comment.file else None
        is_here = (diagnostic.severity, line) == (self.severity, self.line)
        return is_here and self.pattern.search(diagnostic.message) is not None


def expects_remarks(text: str) -> bool:
    return "expected-remark" in text


def unmet_expectations(text: str, name: str, found: Sequence[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that no comment expects, and for each comment left over."""
    waiting = _read(text, name)
    errors = []
    for diagnostic in found:
        match = next((item for item in waiting if item.is_met_by(diagnostic)), None)
        if match is None:
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            errors.append(Diagnostic("error", message, diagnostic.location))
        else:
            waiting.remove(match)
    return errors + [
        Diagnostic(
            "error", f'expected {item.severity} "{item.text}" was not produced', item.comment
        )
        for item in waiting
    ]


def _read(text: str, name: str) -> list[_Expectation]:
    comments = {
        number: match
        for number, line in enumerate(text.split("\n"), 1)
        if "//" in line and (match := _COMMENT.search(line, line.index("//")))
    }
    expectations = []
    for number, match in comments.items():
        severity, is_regex, place, expected = match.groups()
        comment = Location(name, number, match.start() + 1)
        line: int | None = number
        if place == "@unknown":
            line = None
        elif place in ("@above", "@below"):
            while line in comments:
                line += 1 if place == "@below" else -1
        elif place:
            line = number + int(place[1:])
        pattern = _pattern(expected, comment) if is_regex else re.compile(re.escape(expected))
        expectations.append(_Expectation(severity, expected, pattern, line, comment))
    return expectations


def _pattern(expected: str, comment: Location) -> re.Pattern[str]:
    """The pattern of an `expected-*-re` comment, in which `{{...}}` holds a regular expression."""
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", expected)
    try:
        return re.compile(
            "".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(parts))
        )
    except re.error as error:
        raise GeError(f"invalid regular expression: {error}", comment) from None
