"""Telling one build of the compiler from another, so that editing it needs no release number."""

from __future__ import annotations

from functools import cache
from hashlib import sha256
from pathlib import Path

import llvmlite

from ge_mlir.support.version import VERSION


@cache
def source_digest(*layers: str) -> str:
    """Of the source of these layers, by default all, and of the version of LLVM's bindings."""
    digest = sha256(f"{VERSION} {llvmlite.__version__}".encode())
    package = Path(__file__).parents[1]
    for layer in layers or ("",):
        for path in sorted((package / layer).rglob("*")):
            if path.suffix in (".py", ".ll"):
                digest.update(path.read_bytes())
    return digest.hexdigest()
