"""The CPU as a target: object files, and the launcher that runs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from xdsl.dialects.func import FuncOp

from ge_mlir.analysis.quantized import may_sum_bytes
from ge_mlir.backends.backend import Backend
from ge_mlir.backends.cpu.frame import HalfFrame, RangeFrame
from ge_mlir.backends.cpu.lower import SCHEDULES
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.interface import is_gpu_kernel
from ge_mlir.backends.llvm.emitter import emit_llvm
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.runtime.codegen import CodeGenerator
from ge_mlir.runtime.host import architecture

_PAUSES = {"x86_64": "@llvm.x86.sse2.pause()", "aarch64": "@llvm.aarch64.hint(i32 1)"}


@dataclass(frozen=True)
class CpuBackend(Backend):
    target: Target

    schedules = SCHEDULES
    takes_sizes = True

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def triple(self) -> str:
        return self.target.triple

    @property
    def features(self) -> tuple[str, ...]:
        return self.target.features

    @property
    def generator(self) -> CodeGenerator:
        return CodeGenerator(self.target.triple, self.target.cpu, self.target.extensions)

    def for_graph(self, function: FuncOp) -> Backend:
        return self if may_sum_bytes(function) else CpuBackend(self.target.without_vnni())

    def with_tiles(self, choose: Callable[..., Any]) -> Backend:
        return CpuBackend(replace(self.target, choose_tile=choose))

    def lower(self, group: ge.FusionGroup, name: str) -> FuncOp:
        frame_type = HalfFrame if self.target.converts_halves else RangeFrame
        frame = frame_type(ge.spec_of(group.tensors[-1]).size)
        return SCHEDULES.lower(group, frame, self.target, name)

    def generate(self, kernel: FuncOp, listings: dict[str, str | FuncOp] | None = None) -> bytes:
        if is_gpu_kernel(kernel):
            raise error_at(kernel, "is a GPU kernel; compile it with --target ptx")
        source = emit_llvm(kernel)
        if listings is not None:
            listings["source_code.ll"] = source
            listings["assembly.s"] = self.generator.assembly(source)
        return self.generator.object_code(source)

    def support_code(self) -> Sequence[bytes]:
        return [_launcher_code(self.generator)]


@cache
def _launcher_code(generator: CodeGenerator) -> bytes:
    """Compile the launcher, which each program carries so that running needs no LLVM."""
    source = Path(__file__).with_name("launcher.ll").read_text()
    pause = _PAUSES.get(architecture(generator.triple), "@llvm.donothing()")
    return generator.object_code(source.replace("$PAUSE", pause))
