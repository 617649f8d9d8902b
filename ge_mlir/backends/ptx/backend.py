"""NVIDIA's PTX as a target, written for a GPU or emulated on this processor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ge_mlir.backends.backend import Backend
from ge_mlir.backends.cpu.backend import CpuBackend
from ge_mlir.backends.ptx.emulator.host import HostEmitter
from ge_mlir.backends.ptx.emulator.rewrite import emulated
from ge_mlir.backends.ptx.grid import Grid
from ge_mlir.backends.ptx.lower import SCHEDULES
from ge_mlir.backends.ptx.nvvm import emit_nvvm
from ge_mlir.dialects import ge
from ge_mlir.runtime.abi import PTX_TRIPLE
from ge_mlir.runtime.codegen import CodeGenerator
from ge_mlir.support.errors import GeError

ARCHITECTURES = tuple(f"sm_{n}" for n in (75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121))
DEFAULT_ARCHITECTURE = "sm_80"
_MOST_OPERANDS = 500
"""A kernel's parameters may take 4 KiB."""


@dataclass(frozen=True)
class PtxBackend(Backend):
    arch: str

    schedules = SCHEDULES

    def __post_init__(self) -> None:
        # LLVM would only warn of a name that it does not know, and then write PTX for no GPU.
        if self.arch not in ARCHITECTURES:
            raise GeError(
                f"unknown architecture '{self.arch}': those of ptx are {', '.join(ARCHITECTURES)}"
            )

    @property
    def name(self) -> str:
        return f"ptx:{self.arch}"

    @property
    def triple(self) -> str:
        return PTX_TRIPLE

    def why_no_kernel(self, op: Operation) -> str | None:
        reason, group = super().why_no_kernel(op), op.parent_op()
        if isinstance(group, ge.FusionGroup) and (count := len(group.operands)) > _MOST_OPERANDS:
            return reason or f"its group has {count} operands, and the limit is {_MOST_OPERANDS}"
        return reason

    def can_lower(self, group: ge.FusionGroup) -> bool:
        return len(group.operands) <= _MOST_OPERANDS and super().can_lower(group)

    def lower(self, group: ge.FusionGroup, name: str) -> FuncOp:
        grid = Grid()
        return SCHEDULES.lower(group, grid, grid, name)

    def generate(self, kernel: FuncOp, listings: dict[str, str | FuncOp] | None = None) -> bytes:
        """The kernel as PTX text."""
        listings = {} if listings is None else listings
        listings["source_code.ll"] = source = emit_nvvm(kernel)
        listings["source_ptx.ptx"] = ptx = CodeGenerator(PTX_TRIPLE, self.arch).assembly(source)
        return ptx.encode()


@dataclass(frozen=True)
class EmulatedPtxBackend(PtxBackend):
    """The PTX target on the CPU: it lowers as for the GPU, and then emulates those kernels."""

    host: CpuBackend

    @property
    def name(self) -> str:
        return f"{super().name}:emulate"

    @property
    def triple(self) -> str:
        return self.host.triple

    @property
    def features(self) -> tuple[str, ...]:
        return self.host.features

    def generate(self, kernel: FuncOp, listings: dict[str, str | FuncOp] | None = None) -> bytes:
        if listings is None:
            emit_nvvm(kernel)  # what a GPU cannot run must not pass here either
        else:
            super().generate(kernel, listings)
        loops = emulated(kernel)
        if listings is not None:
            listings["emulated_function.mlir"] = loops
        return self.host.generator.object_code(HostEmitter(loops).module())

    def support_code(self) -> Sequence[bytes]:
        return self.host.support_code()
