"""Putting the report's style, scripts and data into one file that needs no other."""

from __future__ import annotations

import json
import os
import re
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from ge_mlir.support import reporting
from ge_mlir.support.errors import Location
from ge_mlir.support.files import file_errors, write_text

_SCRIPTS = (
    *("dom.js", "data.js", "diff.js", "layout.js", "picture.js", "code.js", "comparison.js"),
    *("overview.js", "passes.js", "groups.js", "files.js", "views.js"),
)
_MARK = b'<meta name="generator" content="ge-mlir">'
_DATA_LINE = re.compile(r'^<script type="application/json" id="(\w+)">(.*)</script>$', re.MULTILINE)


class Parts(NamedTuple):
    data: dict[str, Any]
    times: dict[str, Any] | None


def is_free(path: Path) -> bool:
    """Whether a report may be written here: there is no file, or only an earlier report."""
    with file_errors(path, "replace the file"):
        if not path.exists():
            return True
        with path.open("rb") as file:
            return _MARK in file.read(512)


def claim(path: Path) -> bool:
    """Remove an earlier run's report. Any other file of that name stays, with a warning."""
    if not is_free(path):
        message = "no report is written, as this file is not one and would be lost"
        reporting.warn(message, Location.of_file(path))
        return False
    with file_errors(path, "replace the file"):
        path.unlink(missing_ok=True)
    return True


def write(path: Path, data: Mapping[str, Any], times: Mapping[str, Any] | None) -> None:
    """Write the page. The times have their own line, and a reproducible build has none."""
    style, script = _asset("style.css"), "\n".join(map(_asset, _SCRIPTS))
    page = Template(_asset("page.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        data=_json(data),
        times=_json(None if os.environ.get("SOURCE_DATE_EPOCH") else times),
    )
    write_text(path, page)


def read(path: Path) -> Parts | None:
    """What a page was written from; None if the file is not a report."""
    with file_errors(path, "read the file"):
        lines = dict(_DATA_LINE.findall(path.read_text("utf-8"))) if is_free(path) else {}
    if lines.keys() != {"data", "times"}:
        return None
    return Parts(json.loads(lines["data"]), json.loads(lines["times"]))


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    """A script's or style's hash for the security policy, under which nothing else can run."""
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _json(value: object) -> str:
    # Without a `<`, no name can end the element that holds it.
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
