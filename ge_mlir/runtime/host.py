"""What the processor that we run on can do."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_LLVM_NAMES = {
    **{"abm": "lzcnt", "bmi1": "bmi", "sse4_2": "sse4.2"},
    **{"avx512_vnni": "avx512vnni", "avx_vnni": "avxvnni"},
}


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
    """This CPU's features, by LLVM's names. Linux tells them, which saves loading LLVM."""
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
def _core_quota(root: Path = Path("/")) -> int | None:
    """The tightest quota of this process's control groups and those above them, in v1 or v2."""
    shares = []
    for group in _control_groups(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no limit is "max" in v2, and -1 in v1
                quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
                if quota > 0 and period > 0:
                    shares.append(quota / period)
    return max(1, round(min(shares))) if shares else None


def _control_groups(root: Path) -> Iterator[Path]:
    """The folders of this process's control groups. A container may show only part of the tree."""
    try:
        groups, mounts = (
            os.fsdecode((root / "proc/self" / name).read_bytes())
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return
    paths = {
        "cgroup" if controllers else "cgroup2": Path(path)
        for controllers, path in re.findall(r"^\d+:([^:]*):(.*)$", groups, re.MULTILINE)
        if not controllers or "cpu" in controllers.split(",")
    }
    for top, place, kind in re.findall(r"^(?:\S+ ){3}(\S+) (\S+) .*- (\S+)", mounts, re.MULTILINE):
        if (path := paths.get(kind)) is not None:
            top, place = _unescaped(top), _unescaped(place)
            inner = path.relative_to(top) if path.is_relative_to(top) else Path()
            yield from (root / place.lstrip("/") / each for each in (inner, *inner.parents))


def _unescaped(path: str) -> str:
    """Undo the octal escapes that the table of mounts has for spaces and the like."""
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), path)
