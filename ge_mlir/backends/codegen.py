"""From LLVM IR to an object file or assembly."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

from ge_mlir.backends.cpu.target import Target
from ge_mlir.runtime.host import architecture, llvm
from ge_mlir.support.errors import GeError

_PAUSES = {"x86_64": "@llvm.x86.sse2.pause()", "aarch64": "@llvm.aarch64.hint(i32 1)"}


@cache
def _machine(target: Target) -> Any:
    processor = llvm().Target.from_triple(target.triple)
    return processor.create_target_machine(cpu=target.cpu, opt=2, reloc="pic", codemodel="small")


def _parsed(source: str, target: Target) -> Any:
    """No pass runs on it: explicit vectors and hoisting leave nothing for one to gain."""
    try:
        module = llvm().parse_assembly(source, llvm().create_context())
        module.triple = target.triple
        module.data_layout = str(_machine(target).target_data)
        module.verify()
    except RuntimeError as error:
        raise GeError(f"LLVM refuses the kernel: {' '.join(str(error).split())}") from None
    return module


def object_code(source: str, target: Target) -> bytes:
    return _machine(target).emit_object(_parsed(source, target))


def assembly(source: str, target: Target) -> str:
    return _machine(target).emit_assembly(_parsed(source, target))


@cache
def launcher_code(target: Target) -> bytes:
    """What runs the kernels. It is part of each program, so that running needs no LLVM."""
    source = Path(__file__).with_name("launcher.ll").read_text()
    pause = _PAUSES.get(architecture(target.triple), "@llvm.donothing()")
    return object_code(source.replace("$PAUSE", pause), target)
