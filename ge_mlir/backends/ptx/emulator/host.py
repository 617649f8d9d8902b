"""How an emulated kernel differs from the CPU's own: it allocates, and it rounds as a GPU does."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import MemRefType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue

from ge_mlir.backends.cpu.frame import RangeFrame
from ge_mlir.backends.llvm.emitter import Emitter
from ge_mlir.tensors.symbolic import Dim, fixed


class HeapFrame(RangeFrame):
    """A frame that allocates its own scratch memory, so that a launch is as for the GPU."""

    def __init__(self) -> None:
        super().__init__()
        self._allocations: list[SSAValue] = []

    def reserve(self, element: Attribute, count: Dim) -> SSAValue:
        self._allocations.append(
            self._allocate("memref.alloc", MemRefType(element, [fixed(count)]))
        )
        return self._allocations[-1]

    def finish(self, name: str) -> FuncOp:
        for memref in self._allocations:
            self.builder.emit("memref.dealloc", [memref])
        return super().finish(name)


class HostEmitter(Emitter):
    fma = "fma"

    def __init__(self, function: FuncOp) -> None:
        super().__init__(function)
        ours: dict[str, Any] = {
            "memref.alloc": HostEmitter.malloc,
            "memref.dealloc": HostEmitter.free,
        }
        self._handlers |= ours

    def malloc(self, op: Any) -> str:
        type = op.memref.type
        size = type.element_count() * self._scalar(type.element_type).size
        return self._call("malloc", "ptr", [f"i64 {size}"])

    def free(self, op: Any) -> None:
        self._call("free", "void", [self._typed(op.memref)])
