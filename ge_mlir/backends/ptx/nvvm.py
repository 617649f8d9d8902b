"""From a GPU kernel to LLVM IR for NVPTX: the shared emitter, with a GPU's intrinsics."""

from __future__ import annotations

import re
from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from ge_mlir.backends.interface import RESIDENT_BLOCKS, KernelInterface, is_gpu_kernel
from ge_mlir.backends.llvm import Emitter
from ge_mlir.backends.ptx.divergence import refuse_divergent_barriers
from ge_mlir.backends.ptx.grid import MOST_SHARED_BYTES, WARP
from ge_mlir.backends.ptx.library import LIBRARY
from ge_mlir.dialects import gpu
from ge_mlir.dialects.ge.fields import INT
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.nvgpu import LoadMatrix, MatrixProduct
from ge_mlir.dialects.upstream import Atomic
from ge_mlir.runtime.abi import ALIGNMENT, VECTOR_BYTES
from ge_mlir.support.errors import GeError, require

_MOST_THREADS = 1024
_REGISTERS = {
    "gpu.thread_id": "tid",
    "gpu.block_id": "ctaid",
    "gpu.block_dim": "ntid",
    "gpu.grid_dim": "nctaid",
}
_CALLS = (*LIBRARY, *(f"math.{name}" for name in ("exp2", "log2", "log10", "cbrt", "atan2")))


def emit_nvvm(kernel: FuncOp, *, has_tensor_cores: bool) -> str:
    if not is_gpu_kernel(kernel):
        raise error_at(kernel, "is a CPU kernel; compile it with --target cpu")
    for op in () if has_tensor_cores else kernel.walk():
        if isinstance(op, MatrixProduct):
            raise error_at(op, "needs the tensor cores of sm_80 or later")
    source = _NvvmEmitter(kernel).module()
    refuse_divergent_barriers(kernel)
    return source


def constant_number(value: SSAValue) -> int | None:
    op: Any = value.owner
    return op.value.value.data if getattr(op, "name", "") == "arith.constant" else None


def _check_fragments(op: Operation) -> None:
    """Vectors of rank 2 are for the tensor cores alone, and so are 16-bit floats, but for casts."""
    types = [t for t in (*op.operand_types, *op.result_types) if not isinstance(t, MemRefType)]
    if op.name.startswith(("nvgpu.", "scf.", "vector.shape_cast")):
        return
    if any(isinstance(type, VectorType) and type.get_num_dims() > 1 for type in types):
        raise error_at(op, "may not take or give a vector of rank 2")
    lanes = {str(getattr(type, "element_type", type)) for type in types}
    partner = {"arith.bitcast": "i16", "arith.extf": "f32", "arith.truncf": "f32"}.get(op.name)
    if lanes & {"f16", "bf16"} and partner not in lanes:
        raise error_at(op, "may not take or give a 16-bit float; convert it from or to i16 or f32")


class _NvvmEmitter(Emitter):
    fma = "fma"

    def __init__(self, kernel: FuncOp) -> None:
        super().__init__(kernel)
        self._interface = KernelInterface.of(kernel)
        self._has_fragments = False
        ours: dict[str, Any] = {
            **dict.fromkeys(_REGISTERS, _NvvmEmitter.coordinate),
            **dict.fromkeys(_CALLS, _NvvmEmitter.refuse_call),
            "gpu.barrier": _NvvmEmitter.barrier,
            "gpu.shuffle": _NvvmEmitter.exchange,
            "gpu.dynamic_shared_memory": _NvvmEmitter.shared_memory,
            "memref.view": _NvvmEmitter.shared_view,
            "memref.atomic_rmw": _NvvmEmitter.fenced_atomic,
            "nvgpu.ldmatrix": _NvvmEmitter.load_matrix,
            "nvgpu.mma.sync": _NvvmEmitter.matrix_product,
            "vector.shape_cast": _NvvmEmitter.shape_cast,
        }
        self._handlers |= ours
        del self._handlers["memref.alloca"], self._handlers["memref.prefetch"]

    def module(self) -> str:
        source = super().module()
        for op in self._function.walk() if self._has_fragments else ():
            _check_fragments(op)
        return source

    def _signature(self) -> str:
        kernel, interface = self._function, self._interface
        try:
            is_name = re.fullmatch(r"[A-Za-z]\w*|_\w+", interface.name, re.ASCII)
            require(bool(is_name), "a name that PTX can spell", f"'{interface.name}'")
            threads, size = interface.block_size, interface.scratch_bytes
            require(
                threads <= _MOST_THREADS, f"at most {_MOST_THREADS} threads in a block", threads
            )
            limit = f"at most {MOST_SHARED_BYTES} bytes of shared memory"
            require(size <= MOST_SHARED_BYTES, limit, size)
            resident = INT.decode(kernel.attributes.get(RESIDENT_BLOCKS, INT.encode(0)))
            is_count = resident is not None and 0 <= resident * threads <= _MOST_THREADS
            require(is_count, f"'{RESIDENT_BLOCKS}' of {_MOST_THREADS} threads at most", resident)
        except GeError as error:
            raise error_at(kernel, error.message) from None
        parameters = []
        # ptxas would move a cached load down past a barrier, and so undo a prefetch.
        pipelines = {op.parent_op() for op in kernel.walk() if isinstance(op, gpu.Barrier)}
        pipelines.discard(kernel)
        workspaces = [n for n, argument in enumerate(interface.arguments) if argument.workspace]
        for position, memref in enumerate(kernel.args):
            self._names[memref] = f"%buffer{position}"
            # No element that a kernel writes is in two of its buffers. Loads may then be cached.
            is_cached = all(
                use.operation.name.endswith(".load") and use.operation.parent_op() not in pipelines
                for use in memref.uses
            )
            traits = "noalias readonly" if is_cached else "noalias"
            traits = "" if position in workspaces else traits  # other blocks write those meanwhile
            parameters.append(f"{self._type(memref.type)} {traits} %buffer{position}")
        return (
            f"ptx_kernel void @{interface.name}({', '.join(parameters)}) "
            f'convergent nounwind "nvvm.reqntid"="{threads}"'
            + f' "nvvm.minctasm"="{resident}"'
            * bool(resident)
        )

    def _type_text(self, type: Attribute) -> str:
        if isinstance(type, MemRefType):
            return f"ptr addrspace({3 if gpu.is_shared(type) else 1})"
        if isinstance(type, VectorType) and type.get_num_dims() == 2:  # a warp's fragment
            self._has_fragments = True
            return f"<{type.element_count()} x {self._type_text(type.element_type)}>"
        if type in (builtin.f16, builtin.bf16):
            self._has_fragments = True
            return "half" if type == builtin.f16 else "bfloat"
        return super()._type_text(type)

    def _alignment(self, op: Operation, value: SSAValue, memref: SSAValue) -> int:
        """A vector in shared memory must be aligned to its size. The emulator holds us to that."""
        if isinstance(value.type, VectorType) and gpu.is_shared(memref.type):
            lanes, size = value.type.element_count(), self._scalar(value.type).size
            fits = lanes in (1, 2, 4) or lanes * size in (VECTOR_BYTES // 2, VECTOR_BYTES)
            require(fits, "1, 2 or 4 lanes in shared memory, or 8 or 16 bytes", lanes)
            return size * lanes
        return super()._alignment(op, value, memref)

    def coordinate(self, op: Any) -> str:
        name = f"llvm.nvvm.read.ptx.sreg.{_REGISTERS[op.name]}.{op.dimension.data}"
        number = self._call(name, "i32", [])
        return number if self._index == builtin.i32 else self._new(f"zext i32 {number} to i64")

    def refuse_call(self, op: Operation) -> None:
        raise GeError("has no instruction in PTX, and a kernel may not call libdevice")

    def barrier(self, op: Operation) -> None:
        self._call("llvm.nvvm.barrier.cta.sync.aligned.all", "void", ["i32 0"])

    def exchange(self, op: gpu.Shuffle) -> str:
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

    def fenced_atomic(self, op: Atomic) -> str:
        """LLVM's back end drops an atomic op's own ordering."""
        self._lines.append(fence := '  fence syncscope("device") acq_rel')
        before = self.atomic(op)
        self._lines.append(fence)
        return before

    def shape_cast(self, op: Any) -> str:
        return self._names[op.source]

    def load_matrix(self, op: LoadMatrix) -> str:
        count, memref = op.numTiles.value.data, op.memref.type
        assert isinstance(memref, MemRefType)
        self._require_whole_warps()
        is_of_halves = gpu.is_shared(memref) and memref.element_type in (builtin.f16, builtin.bf16)
        require(is_of_halves, "a memref of 16-bit floats in shared memory", memref)
        require(count in (2, 4), "2 or 4 tiles", count)
        expected = VectorType(memref.element_type, [count, 2])
        require(op.result.type == expected, expected, op.result.type)
        name = (
            f"llvm.nvvm.ldmatrix.sync.aligned.m8n8.x{count}{'.trans' * bool(op.transpose)}.b16.p3"
        )
        pointer = self._address(op.memref, *op.indices)
        words = self._call_for_vector(name, "i32", count, [pointer])
        return self._new(f"bitcast <{count} x i32> {words} to {self._type(op.result.type)}")

    def matrix_product(self, op: MatrixProduct) -> str:
        self._require_whole_warps()
        half, sums = op.a.type.element_type, VectorType(builtin.f32, [2, 2])  # type: ignore[attr-defined]
        types = VectorType(half, [4, 2]), VectorType(half, [2, 2]), sums, sums
        if (
            half not in (builtin.f16, builtin.bf16)
            or (*op.operand_types, op.result.type) != types
            or [size.value.data for size in op.mmaShape] != [16, 8, 16]
        ):
            raise GeError("expected a product of 16 x 8 x 16, of 16-bit floats with f32 sums")
        arguments = []
        for operand, count in ((op.a, 4), (op.b, 2)):
            words = self._new(f"bitcast {self._typed(operand)} to <{count} x i32>")
            for word in self._lanes(f"<{count} x i32> {words}", "i32", count):
                is_f16 = half == builtin.f16
                arguments.append(
                    f"<2 x half> {self._new(f'bitcast {word} to <2 x half>')}" if is_f16 else word
                )
        arguments += self._lanes(self._typed(op.c), "float", 4)
        name = f"llvm.nvvm.mma.m16n8k16.row.col.{'f32.f32' if half == builtin.f16 else 'bf16'}"
        return self._call_for_vector(name, "float", 4, arguments)

    def _require_whole_warps(self) -> None:
        threads = self._interface.block_size
        require(threads % WARP == 0, f"a block of whole warps of {WARP}", f"{threads} threads")

    def _lanes(self, vector: str, element: str, count: int) -> list[str]:
        return [f"{element} {self._new(f'extractelement {vector}, i32 {n}')}" for n in range(count)]

    def _call_for_vector(self, name: str, element: str, count: int, arguments: list[str]) -> str:
        """Call an intrinsic that gives its results as a structure."""
        structure, vector = f"{{{', '.join([element] * count)}}}", "poison"
        results = self._call(name, structure, arguments)
        self._lines[-1] += " convergent"  # or LLVM may sink it to where only some threads go
        for n in range(count):
            lane = self._new(f"extractvalue {structure} {results}, {n}")
            vector = self._new(
                f"insertelement <{count} x {element}> {vector}, {element} {lane}, i32 {n}"
            )
        return vector

    def shared_memory(self, op: gpu.DynamicSharedMemory) -> str:
        """Its size is known here, so the PTX declares it, and a launch need not."""
        require(gpu.is_shared(op.memory.type), "a memref in workgroup memory", op.memory.type)
        name, size = f"@{self._interface.name}_shared", max(self._interface.scratch_bytes, 1)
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
