"""Switching passes on and off by name, as atc does."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, errors_in, require, suggestion
from ge_mlir.support.files import PathArg, read_text

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|(?://|#).*|(?s:/\*.*?\*/)')
_OLD_LINE = re.compile(r'[^][{}":]+:[^][{}"]+')
_KEYS = (("Switch",), ("GraphFusion", "UBFusion"))
"""At each depth of a switch file. The first leads to the switches of Python passes."""


@dataclass(frozen=True)
class Switches:
    """Which passes are on. Any setting but "on" is off, and `ALL` sets the default."""

    settings: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def read(file: PathArg | None = None, overrides: str = "") -> Switches:
        """Read a fusion switch file, and then `overrides` such as `A:on;B:off`, which win."""
        settings = _read_file(file) if file else {}
        for entry in filter(None, map(str.strip, overrides.split(";"))):
            name, colon, setting = entry.rpartition(":")
            require(colon and name, "an optimisation switch such as 'A:on;B:off'", f"'{entry}'")
            if setting.strip() in ("on", "off"):
                settings[name.strip()] = setting.strip()
            else:
                message = f"the switch '{entry}' is ignored, as in GE: it must say 'on' or 'off'"
                reporting.warn(message, Location())
        return Switches(settings)

    def refuse_typos(self, passes: Collection[str]) -> None:
        """Raise for a name within a letter of a pass's. GE's own names can be nearly as close."""
        names = [*passes, "ALL"]
        for name in self.settings:
            if name in names:
                continue
            if hint := suggestion(name, names, likeness=1 - 1.01 / max(len(name), 3)):
                raise GeError(f"the switch '{name}' names no pass{hint}")
            if hint := suggestion(name, names, likeness=0.9):
                reporting.warn(f"the switch '{name}' names no pass{hint}", Location())

    def allow(self, name: str) -> bool:
        return self.settings.get(name, self.settings.get("ALL", "on")) == "on"


def _read_file(path: PathArg) -> dict[str, str]:
    # Comments become spaces, so that an error keeps its line and column.
    original = read_text(path, "a switch file")
    text = _STRING_OR_COMMENT.sub(lambda match: match[1] or re.sub(".", " ", match[0]), original)
    if all(_OLD_LINE.fullmatch(line) for line in text.split("\n") if line.strip()):
        if text.strip():
            message = "the 'Name:off' form has no effect on Python passes, here as in GE; use JSON"
            reporting.warn(message, Location.of_file(path))
        return {}
    try:
        with errors_in(path):
            table = json.loads(text, parse_int=float)  # Python refuses very long integers
    except json.JSONDecodeError as error:
        place = Location(os.fspath(path), error.lineno, error.colno)
        raise GeError(f"cannot read the JSON: {error.msg.lower()}", place) from None
    for keys in _KEYS:
        for key in table if isinstance(table, dict) else ():
            if key not in keys:
                expected = " or ".join(f"'{each}'" for each in keys)
                message = f"expected the key {expected}, found '{key}'{suggestion(key, keys)}"
                raise GeError(message, Location.of_file(path))
        table = table.get(keys[0], {}) if isinstance(table, dict) else None
    if not isinstance(table, dict) or not all(isinstance(each, str) for each in table.values()):
        expected = '{"Switch": {"GraphFusion": {"<pass>": "on" or "off"}}}'
        raise GeError(f"expected JSON of the form {expected}", Location.of_file(path))
    if text != original:
        message = "the file has a comment, so none of it applies to Python passes, here as in GE"
        reporting.warn(message, Location.of_file(path))
        return {}
    return table
