"""Switching passes on and off by name, as atc does."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, require
from ge_mlir.support.files import PathArg, read_text


@dataclass(frozen=True)
class Switches:
    """Any setting but "on" is off, and `ALL` sets the default."""

    settings: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def read(file: PathArg | None = None, overrides: str = "") -> Switches:
        """From a fusion switch file, and from text such as `A:on;B:off`, which wins."""
        settings = _read_file(file) if file else {}
        for entry in filter(None, map(str.strip, overrides.split(";"))):
            name, colon, setting = entry.rpartition(":")
            require(colon and name, "an optimisation switch such as 'A:on;B:off'", f"'{entry}'")
            settings[name.strip()] = setting.strip()
        return Switches(settings)

    def allow(self, name: str) -> bool:
        return self.settings.get(name, self.settings.get("ALL", "on")) == "on"


def _read_file(path: PathArg) -> dict[str, str]:
    text = read_text(path)
    if not text.lstrip().startswith(("{", "[")):
        if text.strip():
            message = "the 'Name:off' form has no effect on Python passes, here as in GE; use JSON"
            reporting.warn(message, Location.of_file(path))
        return {}
    try:
        table = json.loads(text)
    except json.JSONDecodeError as error:
        place = Location(os.fspath(path), error.lineno, error.colno)
        raise GeError(f"cannot read the JSON: {error.msg.lower()}", place) from None
    for key in ("Switch", "GraphFusion"):
        table = table.get(key, {}) if isinstance(table, dict) else None
    if not isinstance(table, dict) or not all(isinstance(each, str) for each in table.values()):
        expected = '{"Switch": {"GraphFusion": {"<pass>": "on" or "off"}}}'
        raise GeError(f"expected JSON of the form {expected}", Location.of_file(path))
    return table
