"""What the processor that we run on can do."""

from __future__ import annotations

import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_LLVM_NAMES = {"abm": "lzcnt", "bmi1": "bmi", "sse4_2": "sse4.2"}


@cache
def llvm() -> Any:
    """llvmlite's bindings, ready for use."""
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


def host_triple() -> str:
    return llvm().get_process_triple()


def architecture(triple: str) -> str:
    return triple.partition("-")[0].replace("arm64", "aarch64")


def host_architecture() -> str:
    return architecture(platform.machine())


@cache
def host_features() -> frozenset[str]:
    """By LLVM's names. Linux tells them without LLVM, which a loaded program can do without."""
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        flags = next(line for line in lines if line.startswith(("flags", "Features"))).split()
        return frozenset(_LLVM_NAMES.get(flag, flag) for flag in flags)
    try:
        features = llvm().get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on every system
        return frozenset()
    return frozenset(name for name, is_present in features.items() if is_present)


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min(cores, _core_quota() or cores)


@cache
def _core_quota() -> int | None:
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return None
    return max(1, round(quota / period))
