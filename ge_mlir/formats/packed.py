"""Storing bytes in one attribute of a module: compressed, in base 64."""

from __future__ import annotations

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import TypeVar

from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import ModuleOp, StringAttr

from ge_mlir.dialects.ge.fields import STRING
from ge_mlir.support.errors import GeError

T = TypeVar("T")


def packed(data: bytes) -> StringAttr:
    return StringAttr(b64encode(zlib.compress(data)).decode())


def unpacked(module: ModuleOp, name: str, read: Callable[[bytes], T]) -> T:
    try:
        return read(zlib.decompress(b64decode(STRING.decode(module.attributes[name]) or "")))
    except (ValueError, TypeError, zlib.error, DecodeError):
        raise GeError(f"expected '{name}' as it was imported, found it damaged") from None
