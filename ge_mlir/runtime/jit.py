"""Loading object files into this process."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ge_mlir.runtime.elf import LoadedObjects, UnsupportedObjectError
from ge_mlir.runtime.host import llvm
from ge_mlir.support.errors import GeError


class Library:
    """Linked machine code, which stays callable for as long as this object lives."""

    def __init__(self, objects: Sequence[bytes], symbols: Iterable[str]) -> None:
        try:
            self._code: Any = LoadedObjects(objects)
        except UnsupportedObjectError:
            self._link_by_llvm(objects, symbols)

    def _link_by_llvm(self, objects: Sequence[bytes], symbols: Iterable[str]) -> None:
        builder = llvm().JITLibraryBuilder().add_current_process()
        for image in objects:
            builder.add_object_img(image)
        for symbol in symbols:
            builder.export_symbol(symbol)
        self._jit = llvm().create_lljit_compiler(suppress_errors=True)
        try:
            self._code = builder.link(self._jit, "kernels")
        except RuntimeError as error:
            raise GeError(f"cannot link the kernels: {' '.join(str(error).split())}") from None

    def address(self, symbol: str) -> int:
        return self._code[symbol]

    def __del__(self) -> None:
        vars(self).pop("_code", None)  # it must go before the JIT that it belongs to
