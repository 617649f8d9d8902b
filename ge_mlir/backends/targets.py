"""The back ends, by the names that `--target` takes."""

from __future__ import annotations

import re

from ge_mlir.backends.backend import Backend
from ge_mlir.backends.cpu.backend import CpuBackend
from ge_mlir.backends.cpu.target import CPU_TARGETS, NO_WINOGRAD, Target, find_target
from ge_mlir.support.errors import GeError, suggestion

_PTX = re.compile(r"ptx(?::(?!emulate$)([^:]+))?(:emulate)?")


def find_backend(
    target: str | Target, arch: str | None = None, *, emulate: bool = False
) -> Backend:
    """`target` is a CPU's, or `ptx`. A name may hold the other arguments: `ptx:sm_90:emulate`."""
    if isinstance(target, str) and (named := _PTX.fullmatch(target)):
        if arch and named[1] not in (None, arch):
            raise GeError(f"the target '{target}' and the architecture '{arch}' disagree")
        return _ptx_backend(named[1] or arch, emulate or bool(named[2]))
    if isinstance(target, str) and target.removesuffix(NO_WINOGRAD) not in CPU_TARGETS:
        known = [*CPU_TARGETS, "ptx"]
        hint = suggestion(target, known)
        raise GeError(f"unknown target '{target}': the targets are {', '.join(known)}{hint}")
    if arch or emulate:
        raise GeError(f"{'--arch' if arch else '--emulate'} is for --target ptx, not for the CPU")
    return CpuBackend(find_target(target))


def _ptx_backend(arch: str | None, emulate: bool) -> Backend:
    # Imported here, so that compiling for the CPU does not wait for it.
    from ge_mlir.backends.ptx.backend import DEFAULT_ARCHITECTURE, EmulatedPtxBackend, PtxBackend

    arch = arch or DEFAULT_ARCHITECTURE
    if emulate:
        return EmulatedPtxBackend(arch, CpuBackend(find_target("cpu")))
    return PtxBackend(arch)
