"""The processors that kernels are generated for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ge_mlir.runtime.host import architecture, host_features, host_triple
from ge_mlir.tensors.dtypes import DType


@dataclass(frozen=True)
class Target:
    """A CPU feature level: all that a kernel depends on besides its group."""

    name: str
    triple: str
    cpu: str
    features: tuple[str, ...]
    """What a processor must have to run the code."""
    vector_bytes: int
    registers: int
    cache_bytes: int = 512 << 10
    """The second-level cache of one core."""
    winograd: bool = True
    choose_tile: Callable[..., Any] | None = field(default=None, repr=False)
    """A user's function. A target that has one is never sent to a worker."""

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(dtype.size, 4)

    @property
    def extensions(self) -> tuple[str, ...]:
        """The features that `cpu` does not imply."""
        return tuple(name for name in self.features if name.endswith("vnni"))

    @property
    def has_avx2(self) -> bool:
        return "avx2" in self.features

    @property
    def has_vnni(self) -> bool:
        return bool(self.extensions)

    @property
    def converts_halves(self) -> bool:
        return "f16c" in self.features or architecture(self.triple) == "aarch64"

    def without_vnni(self) -> Target:
        features = tuple(name for name in self.features if name not in self.extensions)
        return replace(self, name=self.name.removesuffix("-vnni"), features=features)


_AVX2 = ("avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe", "popcnt", "sse4.2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_LEVELS = {
    "avx512-vnni": ("x86_64", "x86-64-v4", (*_AVX512, "avx512vnni"), 64, 32),
    "avx512": ("x86_64", "x86-64-v4", _AVX512, 64, 32),
    "avx2-vnni": ("x86_64", "x86-64-v3", (*_AVX2, "avxvnni"), 32, 16),
    "avx2": ("x86_64", "x86-64-v3", _AVX2, 32, 16),
    "neon": ("aarch64", "generic", (), 16, 32),
}
NO_WINOGRAD = ":no-winograd"
CPU_TARGETS = ("cpu", "cpu:generic", *(f"cpu:{level}" for level in _LEVELS))


def find_target(name: str | Target) -> Target:
    """Look up a target: `cpu` is this processor's best level, and `cpu:<level>` names one.

    `cpu:generic` is the plainest processor of this architecture. `:no-winograd` may follow any.
    """
    if isinstance(name, Target):
        return name
    if name.endswith(NO_WINOGRAD):
        return replace(find_target(name.removesuffix(NO_WINOGRAD)), winograd=False)
    triple = host_triple()
    host = architecture(triple)
    if name == "cpu":
        usable = (
            n
            for n, (arch, _, needs, *_) in _LEVELS.items()
            if arch == host and host_features() >= {*needs}
        )
        return replace(find_target(f"cpu:{next(usable, 'generic')}"), cache_bytes=_host_cache())
    if name == "cpu:generic":
        return Target(name, triple, "x86-64" if host == "x86_64" else "generic", (), 16, 16)
    arch, *level = _LEVELS[name.removeprefix("cpu:")]
    return Target(name, triple if arch == host else f"{arch}-unknown-linux-gnu", *level)  # type: ignore[arg-type]


def _host_cache() -> int:
    try:
        return (
            int(Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text().strip("K\n"))
            << 10
        )
    except (OSError, ValueError):
        return Target.cache_bytes
