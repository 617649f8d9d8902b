"""The back ends, by the names that `--target` takes."""

from __future__ import annotations

from ge_mlir.backends.backend import Backend
from ge_mlir.backends.cpu.backend import CpuBackend
from ge_mlir.backends.cpu.target import Target, find_target


def find_backend(
    target: str | Target, arch: str | None = None, *, emulate: bool = False
) -> Backend:
    return CpuBackend(find_target(target))
