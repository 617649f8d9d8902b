"""From LLVM IR to an object file or assembly."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from ge_mlir.runtime.host import llvm
from ge_mlir.support.errors import GeError


class CodeGenerator(NamedTuple):
    """One of LLVM's back ends, for one processor."""

    triple: str
    processor: str
    extensions: tuple[str, ...] = ()
    """Features beyond the processor's."""

    def object_code(self, source: str) -> bytes:
        return _machine(self).emit_object(self._parsed(source))

    def assembly(self, source: str) -> str:
        return _machine(self).emit_assembly(self._parsed(source))

    def _parsed(self, source: str) -> Any:
        """Parse and verify LLVM IR. No pass runs: explicit vectors and hoisting leave no gain."""
        try:
            module = llvm().parse_assembly(source, llvm().create_context())
            module.triple = self.triple
            module.data_layout = str(_machine(self).target_data)
            module.verify()
        except RuntimeError as error:
            raise GeError(f"LLVM refuses the kernel: {' '.join(str(error).split())}") from None
        return module


@cache
def _machine(generator: CodeGenerator) -> Any:
    features = ",".join(f"+{name}" for name in generator.extensions)
    return (
        llvm()
        .Target.from_triple(generator.triple)
        .create_target_machine(
            cpu=generator.processor, features=features, opt=2, reloc="pic", codemodel="small"
        )
    )
