"""From LLVM IR to an object file or assembly."""

from __future__ import annotations

from functools import cache
from typing import Any

from ge_mlir.backends.cpu.target import Target
from ge_mlir.runtime.host import llvm
from ge_mlir.support.errors import GeError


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
