"""From a GPU kernel to LLVM IR for NVPTX: the shared emitter, with a GPU's intrinsics."""

from __future__ import annotations

import re
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from ge_mlir.backends.emit.interface import KernelInterface, is_gpu_kernel
from ge_mlir.backends.llvm.emitter import Emitter
from ge_mlir.backends.ptx.divergence import refuse_divergent_barriers
from ge_mlir.backends.ptx.grid import WARP
from ge_mlir.backends.ptx.library import LIBRARY
from ge_mlir.dialects import gpu
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.runtime.abi import ALIGNMENT
from ge_mlir.support.errors import GeError, require
from ge_mlir.tensors.symbolic import fixed

_MOST_THREADS = 1024
_MOST_SHARED_BYTES = 48 << 10
_REGISTERS = {
    "gpu.thread_id": "tid",
    "gpu.block_id": "ctaid",
    "gpu.block_dim": "ntid",
    "gpu.grid_dim": "nctaid",
}
_CALLS = (*LIBRARY, *(f"math.{name}" for name in ("exp2", "log2", "log10", "cbrt", "atan2")))


def emit_nvvm(kernel: FuncOp) -> str:
    if not is_gpu_kernel(kernel):
        raise error_at(kernel, "is a CPU kernel; compile it with --target cpu")
    source = _NvvmEmitter(kernel).module()
    refuse_divergent_barriers(kernel)
    return source


def constant_number(value: SSAValue) -> int | None:
    op: Any = value.owner
    return op.value.value.data if getattr(op, "name", "") == "arith.constant" else None


class _NvvmEmitter(Emitter):
    fma = "fma"

    def __init__(self, kernel: FuncOp) -> None:
        super().__init__(kernel)
        self._interface = KernelInterface.of(kernel)
        ours: dict[str, Any] = {
            **dict.fromkeys(_REGISTERS, _NvvmEmitter.coordinate),
            **dict.fromkeys(_CALLS, _NvvmEmitter.refuse_call),
            "gpu.barrier": _NvvmEmitter.barrier,
            "gpu.shuffle": _NvvmEmitter.shuffle_xor,
            "gpu.dynamic_shared_memory": _NvvmEmitter.shared_memory,
            "memref.view": _NvvmEmitter.shared_view,
        }
        self._handlers |= ours
        del self._handlers["memref.alloca"], self._handlers["memref.prefetch"]

    def _signature(self) -> str:
        kernel, interface = self._function, self._interface
        try:
            is_name = re.fullmatch(r"[A-Za-z]\w*|_\w+", interface.name, re.ASCII)
            require(bool(is_name), "a name that PTX can spell", f"'{interface.name}'")
            threads, size = interface.block_size, interface.scratch_bytes
            require(
                threads <= _MOST_THREADS, f"at most {_MOST_THREADS} threads in a block", threads
            )
            limit = f"at most {_MOST_SHARED_BYTES} bytes of shared memory"
            require(fixed(size) <= _MOST_SHARED_BYTES, limit, size)
        except GeError as error:
            raise error_at(kernel, error.message) from None
        parameters = []
        for position, memref in enumerate(kernel.args):
            self._names[memref] = f"%buffer{position}"
            # No element that a kernel writes is in two of its buffers. Loads may then be cached.
            is_written = any(not use.operation.name.endswith(".load") for use in memref.uses)
            traits = "noalias" if is_written else "noalias readonly"
            parameters.append(f"{self._type(memref.type)} {traits} %buffer{position}")
        return (
            f"ptx_kernel void @{interface.name}({', '.join(parameters)}) "
            f'convergent nounwind "nvvm.reqntid"="{threads}"'
        )

    def _type_text(self, type: Attribute) -> str:
        if isinstance(type, MemRefType):
            return f"ptr addrspace({3 if gpu.is_shared(type) else 1})"
        return super()._type_text(type)

    def _alignment(self, value: SSAValue, memref: SSAValue) -> int:
        """An access's alignment: for a vector in shared memory its size, as the emulator checks."""
        size = self._scalar(value.type).size
        if isinstance(value.type, VectorType) and gpu.is_shared(memref.type):
            lanes = value.type.element_count()
            require(lanes in (1, 2, 4), "1, 2 or 4 lanes in shared memory", lanes)
            return size * lanes
        return size

    def coordinate(self, op: Any) -> str:
        name = f"llvm.nvvm.read.ptx.sreg.{_REGISTERS[op.name]}.{op.dimension.data}"
        number = self._call(name, "i32", [])
        return number if self._index == builtin.i32 else self._new(f"zext i32 {number} to i64")

    def refuse_call(self, op: Operation) -> None:
        raise GeError("has no instruction in PTX, and a kernel may not call libdevice")

    def barrier(self, op: Operation) -> None:
        self._call("llvm.nvvm.barrier.cta.sync.aligned.all", "void", ["i32 0"])

    def shuffle_xor(self, op: gpu.Shuffle) -> str:
        type, offset = op.value.type, constant_number(op.offset)
        if (
            op.mode != gpu.XOR
            or type not in (builtin.i32, builtin.f32)
            or offset not in range(WARP)
            or constant_number(op.width) != WARP
            or self._interface.block_size % WARP
        ):
            raise GeError(
                f"expected an xor of an i32 or f32, by a constant offset, in whole warps of {WARP}"
            )
        self._names[op.valid] = "true"
        arguments = ["i32 -1", self._typed(op.value), f"i32 {offset}", f"i32 {WARP - 1}"]
        return self._call(f"llvm.nvvm.shfl.sync.bfly.{type}", self._type(type), arguments)

    def shared_memory(self, op: gpu.DynamicSharedMemory) -> str:
        """Declare the shared memory with its size, so that a launch need not state it."""
        require(gpu.is_shared(op.memory.type), "a memref in workgroup memory", op.memory.type)
        name, size = f"@{self._interface.name}_shared", max(fixed(self._interface.scratch_bytes), 1)
        definition = f"internal addrspace(3) global [{size} x i8] undef, align {ALIGNMENT}"
        self._declarations[f"{name} = {definition}"] = None
        return name

    def shared_view(self, op: Any) -> str:
        type, start, room = (
            op.result.type,
            constant_number(op.byte_shift),
            self._interface.scratch_bytes,
        )
        if (
            not isinstance(op.source.owner, gpu.DynamicSharedMemory)
            or op.parent_op() is not self._function
            or start is None
            or start % ALIGNMENT
            or not type.has_static_shape()
        ):
            raise GeError(
                "expected a static view of shared memory, outside any loop or branch, at a "
                f"constant multiple of {ALIGNMENT} bytes"
            )
        end = start + type.element_count() * self._scalar(type.element_type).size
        fits = 0 <= start <= end <= room
        require(fits, f"a range within the {room} bytes of shared memory", f"{start} to {end}")
        return self.view(op)
