"""A fingerprint of the compiler's source, so that an edit to it needs no release number."""

from __future__ import annotations

from functools import cache
from hashlib import sha256
from pathlib import Path

import llvmlite
import xdsl

from ge_mlir.support.version import VERSION

_PACKAGE = Path(__file__).parents[2]


@cache
def source_digest(package: Path = _PACKAGE) -> str:
    """A digest of all our files, since any list of those that matter would go stale, and of the
    versions of the libraries that parse and compile a kernel."""
    digest = sha256(f"{VERSION} {llvmlite.__version__} {xdsl.__version__}".encode())
    for path in sorted(package.rglob("*")):
        if path.parent.name != "__pycache__" and not path.name.startswith(".") and path.is_file():
            data = path.read_bytes()
            digest.update(f"{path.relative_to(package).as_posix()!a} {len(data)} ".encode() + data)
    return digest.hexdigest()
