"""The folder of the caches, and keeping it within its limits."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def default_folder() -> Path:
    if folder := os.environ.get("GE_MLIR_CACHE_DIR"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ge-mlir")  # noqa: PTH111


def limit_of(variable: str, default: int) -> int:
    limit = os.environ.get(variable, "")
    return int(limit) if limit.isdecimal() else default


def trim(folder: Path, suffixes: Sequence[str], limit: int) -> None:
    """Remove such entries as were used longest ago, until the rest fit the limit."""
    entries = []
    for path in (path for suffix in suffixes for path in folder.glob("[0-9a-f]" * 64 + suffix)):
        with suppress(OSError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size * (size <= limit)  # what can never fit must not push out the rest
        if max(size, total) > limit:
            with suppress(OSError):
                path.unlink()
