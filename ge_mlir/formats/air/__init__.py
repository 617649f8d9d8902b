"""AIR, GE's own model format, and the `ge_proto_*.txt` dumps that are its text form."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from ge_mlir.support.files import PathArg, decode_text

_TEXT_START = re.compile(
    r"(?:[\s\ufeff]|#[^\r\n]*+)*+((name|version)\s*:|(graph|attr|op)\s*:?\s*\{)"
)


def is_air(path: PathArg) -> bool:
    """Whether it is an `.air` file or a dump. It imports no protobuf."""
    return Path(path).suffix.lower() == ".air" or is_dump(path) or is_view(path)


def is_view(path: PathArg) -> bool:
    """Whether it is named like a dump in ONNX's text form."""
    return Path(path).suffix.lower() == ".pbtxt"


def is_dump(path: PathArg) -> bool:
    """Whether it is a `.txt` that is named as GE names its dumps, or that starts as they do."""
    file = Path(path)
    if file.suffix.lower() != ".txt":
        return False
    if file.name.lower().startswith("ge_proto"):
        return True
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                head = stream.read(4096)
            return _TEXT_START.match(decode_text(head, "replace")) is not None
    return False
