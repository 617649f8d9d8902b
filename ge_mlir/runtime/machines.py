"""Choosing what runs an executable: this processor, or a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from ge_mlir.runtime.abi import PTX_TRIPLE
from ge_mlir.runtime.cpu_machine import CpuMachine, check_host
from ge_mlir.runtime.executable import Executable, Profile, Step
from ge_mlir.runtime.numpy_steps import Evaluate
from ge_mlir.support.lazy import Array

# The GPU's modules are imported where they are needed, so that a CPU program starts no slower.


class Machine(Protocol):
    @property
    def steps(self) -> Sequence[Step]: ...

    def run(
        self, inputs: Sequence[Array], threads: int | None, profile: Profile | None = None
    ) -> list[Array]:
        """Run once, from any thread, on inputs that have been checked."""


def new_machine(executable: Executable, evaluate: Evaluate) -> Machine:
    if executable.triple != PTX_TRIPLE:
        return CpuMachine(executable, evaluate)
    from ge_mlir.runtime.cuda.machine import GpuMachine

    return GpuMachine(executable, evaluate)


def require_driver(triple: str) -> None:
    """Refuse a GPU target where there is no driver, before any time goes into compiling for it."""
    if triple == PTX_TRIPLE:
        from ge_mlir.runtime.cuda.driver import load_driver

        load_driver()


def check_machine(executable: Executable) -> None:
    """Refuse code that cannot run here, as far as can be told without starting a GPU."""
    require_driver(executable.triple)
    if executable.triple != PTX_TRIPLE:
        check_host(executable)
