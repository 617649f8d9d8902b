"""AIR, GE's own model format, and the `ge_proto_*.txt` dumps that are its text form."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from ge_mlir.support.files import PathArg

_TEXT_START = re.compile(rb"(\xef\xbb\xbf)?(\s|#.*\n)*((name|version)\s*:|(graph|attr)\s*:?\s*\{)")


def is_air(path: PathArg) -> bool:
    """Whether it is an `.air` file or a dump. It imports no protobuf."""
    return Path(path).suffix.lower() == ".air" or is_dump(path)


def is_dump(path: PathArg) -> bool:
    """A `.txt` that is named as GE names its dumps, or that starts as they do."""
    file = Path(path)
    if file.suffix.lower() != ".txt" or file.name.startswith("ge_proto"):
        return file.suffix.lower() == ".txt"
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return _TEXT_START.match(stream.read(4096)) is not None
    return False
