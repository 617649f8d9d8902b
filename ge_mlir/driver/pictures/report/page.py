"""Putting the report's style, scripts and data into one file that needs no other."""

from __future__ import annotations

import json
import os
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from ge_mlir.support import reporting
from ge_mlir.support.errors import Location
from ge_mlir.support.files import file_errors, write_text

_SCRIPTS = ("dom.js", "diff.js", "layout.js", "picture.js", "code.js", "views.js")
_MARK = b'<meta name="generator" content="ge-mlir">'


class Page:
    def __init__(self, path: Path) -> None:
        """Removes an earlier run's report. Any other file of that name stays as it is."""
        self._path = path
        self._is_free = True
        with file_errors(path, "replace the file"):
            if path.exists():
                with path.open("rb") as file:
                    self._is_free = _MARK in file.read(512)
            if self._is_free:
                path.unlink(missing_ok=True)
        if not self._is_free:
            message = "no report is written, as this file is not one and would be lost"
            reporting.warn(message, Location.of_file(path))

    def write(self, data: Mapping[str, Any], times: Mapping[str, Any]) -> None:
        """Write the page. The times have their own line, and a reproducible build has none."""
        if not self._is_free:
            return
        style, script = _asset("style.css"), "\n".join(map(_asset, _SCRIPTS))
        page = Template(_asset("page.html")).substitute(
            style=style,
            style_hash=_hash(style),
            script=script,
            script_hash=_hash(script),
            data=_json(data),
            times=_json(None if os.environ.get("SOURCE_DATE_EPOCH") else times),
        )
        write_text(self._path, page)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    """A script's or style's hash for the security policy, under which nothing else can run."""
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _json(value: object) -> str:
    # Without a `<`, no name can end the element that holds it.
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
