"""A GPU kernel as a CPU kernel, by rewriting its own ops: nothing is lowered a second time.

A block is a work item. The ops between two barriers or shuffles become a loop over the block's
threads, and a value that outlives its loop is kept in memory that has a place for each thread.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import IndexType, MemRefType, VectorType, i1, i8
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ge_mlir.backends.emit.builder import INDEX
from ge_mlir.backends.emit.interface import INDEX_BITS, KernelInterface
from ge_mlir.backends.ptx.divergence import controls
from ge_mlir.backends.ptx.emulator.host import HeapFrame
from ge_mlir.backends.ptx.emulator.sanitizer import Sanitizer
from ge_mlir.backends.ptx.nvvm import constant_number
from ge_mlir.dialects import gpu
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.support.errors import GeError

_LOADS, _STORES = ("memref.load", "vector.load"), ("memref.store", "vector.store")
_CHOICE = (
    "may not choose a memref: only an 'arith.select' that all threads reach, on a condition that "
    "depends on no thread id and no load, can be emulated"
)


def emulated(kernel: FuncOp) -> FuncOp:
    """Rewrite a GPU kernel, which `emit_nvvm` must accept, as a CPU kernel."""
    return _Emulator(kernel).function()


class _Slots(NamedTuple):
    """Where each thread has its own copy of a value."""

    memref: SSAValue
    type: Attribute
    partner: int = 0
    """A thread reads the copy of the one whose number differs by these bits."""


def _lanes(type: Attribute) -> int:
    return type.element_count() if isinstance(type, VectorType) else 1


def _synchronises(op: Operation) -> bool:
    return any(isinstance(inner, gpu.Barrier | gpu.Shuffle) for inner in op.walk())


class _Emulator:
    def __init__(self, kernel: FuncOp) -> None:
        self._kernel = kernel
        self._interface = KernelInterface.of(kernel)
        self._frame = HeapFrame()
        self._builder = self._frame.builder
        self._common: dict[SSAValue, SSAValue] = {}
        """The copies of the values that are the same for all threads of a block."""
        self._slots: dict[SSAValue, _Slots] = {}
        self._waiting: list[Operation] = []
        """The ops for the next loop over the threads."""

    def function(self) -> FuncOp:
        kernel, interface, frame = self._kernel, self._interface, self._frame
        *tensors, status = kernel.args
        for argument, memref in zip(interface.arguments, tensors, strict=True):
            self._common[memref] = frame.add_argument(argument, memref.type)
        self._common[status] = frame.status.memref
        self._shared = frame.reserve(i8, interface.scratch_bytes)
        for (self._block_id,) in frame.work([interface.work_items]):
            self._sanitizer = Sanitizer(frame, self._shared, self._cell(), self._element_size)
            self._split(kernel.body.block, [])
        function = frame.finish(interface.name)
        if INDEX_BITS in kernel.attributes:
            function.attributes[INDEX_BITS] = kernel.attributes[INDEX_BITS]
        return function

    def _cell(self) -> int:
        """The bytes of the smallest element of shared memory that is read or written."""
        accesses = (op for op in self._kernel.walk() if op.name in (*_LOADS, *_STORES))
        types = {op.operands[op.name in _STORES].type for op in accesses}
        return min(map(self._element_size, filter(gpu.is_shared, types)), default=1)

    def _element_size(self, memref: Any) -> int:
        if isinstance(memref.element_type, IndexType):
            return 4 if INDEX_BITS in self._kernel.attributes else 8
        return memref.element_type.size

    # What the block does as one

    def _split(self, block: Block, results: Sequence[_Slots]) -> None:
        """Emit ops that all threads reach. What the terminator is given goes to `results`."""
        *ops, terminator = block.ops
        for op in ops:
            if _synchronises(op):
                self._synchronise(op)
            elif self._is_common(op):
                self._common[op.results[0]] = self._common_copy(op)
            else:
                self._waiting.append(op)
        self._run_threads(terminator, terminator.operands, results)

    def _is_common(self, op: Operation) -> bool:
        is_plain = not op.regions and op.name not in (*_LOADS, *_STORES, "gpu.thread_id")
        return is_plain and all(operand in self._common for operand in op.operands)

    def _common_copy(self, op: Any) -> SSAValue:
        if op.name.startswith("gpu."):
            return self._special(op)
        operands, (type,) = [self._common[operand] for operand in op.operands], op.result_types
        if not isinstance(type, MemRefType):
            return self._builder.emit(op.name, operands, [type], op.properties).results[0]
        if op.name == "memref.view":
            plain = MemRefType(type.element_type, type.get_shape())
            (memref,) = self._builder.emit(op.name, operands, [plain]).results
            self._sanitizer.watch(memref, constant_number(op.byte_shift) or 0)
        elif op.name == "arith.select":
            (memref,) = self._builder.emit(op.name, operands, [operands[1].type]).results
            self._sanitizer.watch_choice(memref, *operands)
        else:
            raise error_at(op, _CHOICE)
        return memref

    def _special(self, op: Any) -> SSAValue:
        """The value that a GPU has in a special register, such as the thread's number."""
        if isinstance(op, gpu.DynamicSharedMemory):
            return self._shared
        if op.dimension != gpu.X:
            return self._builder.constant(int(op.name.endswith("_dim")))
        if op.name == "gpu.thread_id":
            return self._builder.index(self._thread)
        sizes = {
            "gpu.block_dim": self._interface.block_size,
            "gpu.grid_dim": self._interface.work_items,
        }
        return self._builder.index(sizes.get(op.name, self._block_id))

    def _synchronise(self, op: Any) -> None:
        if isinstance(op, gpu.Barrier):
            self._run_threads(op)
            self._sanitizer.barrier()
        elif isinstance(op, gpu.Shuffle):
            (slots,) = self._new_slots([op.result])
            self._run_threads(op, [op.value], [slots])
            self._slots[op.result] = slots._replace(partner=constant_number(op.offset) or 0)
            self._common[op.valid] = self._builder.constant(-1, i1)
        else:
            self._control_flow(op)

    def _control_flow(self, op: Operation) -> None:
        """Emit a loop or a branch that holds a barrier, outside the loops over the threads."""
        count = len(controls(op))
        if any(isinstance(type, MemRefType) for type in op.result_types):
            raise error_at(op, _CHOICE)
        if not all(operand in self._common for operand in op.operands[:count]):
            raise error_at(
                op, "holds a barrier or a shuffle, so it may depend on no thread id and no load"
            )
        results = self._new_slots(op.results)
        self._run_threads(op, op.operands[count:], results if op.name == "scf.for" else ())
        regions = [Region() for _ in op.regions]
        for old, new in zip(op.regions, regions, strict=True):
            for block in old.blocks:
                with self._builder.inside(block.arg_types[:1]) as inside:
                    self._common.update(zip(block.args[:1], inside.args, strict=True))
                    self._slots.update(zip(block.args[1:], results, strict=False))
                    self._split(block, results)
                    self._builder.emit("scf.yield")
                new.add_block(inside)
        operands = [self._common[operand] for operand in op.operands[:count]]
        self._builder.emit(op.name, operands, regions=regions)

    # What each thread does

    def _run_threads(
        self, reader: Operation, values: Sequence[SSAValue] = (), targets: Sequence[_Slots] = ()
    ) -> None:
        """Emit the waiting ops in a loop, at whose end `values`, of `reader`, go to `targets`."""
        ops, self._waiting = self._waiting, []
        if not ops and not values:
            return
        inside = {reader, *(inner for op in ops for inner in op.walk())}
        lasting = [
            result
            for op in ops
            for result in op.results
            if any(use.operation not in inside for use in result.uses)
        ]
        values, targets = [*lasting, *values], [*self._new_slots(lasting), *targets]
        for thread in self._builder.loop(self._interface.block_size, "thread"):
            self._thread = thread
            self._own: dict[SSAValue, SSAValue] = {}
            self._level = self._builder.level
            self._sanitizer.start_thread(thread)
            for op in ops:
                self._copy(op)
            # All are read before any is written, since a loop may swap what it carries.
            for copy, slots in zip(list(map(self._value, values)), targets, strict=True):
                name = _STORES[isinstance(slots.type, VectorType)]
                self._builder.emit(name, [copy, slots.memref, self._place(slots, 0)])

    def _copy(self, op: Operation) -> None:
        if op.name.startswith("gpu."):
            self._own[op.results[0]] = self._special(op)
            return
        operands = list(map(self._value, op.operands))
        if any(isinstance(type, MemRefType) for type in op.result_types):
            raise error_at(op, _CHOICE)
        if op.name in (*_LOADS, *_STORES):
            is_write = op.name in _STORES
            lanes = _lanes((op.operands if is_write else op.results)[0].type)
            try:
                *_, memref, index = operands
                operands[-1] = self._sanitizer.checked(memref, index, lanes, is_write=is_write)
            except GeError as error:
                raise error_at(op, error.message) from None
        regions = [Region([*map(self._copy_block, region.blocks)]) for region in op.regions]
        copy = self._builder.emit(
            op.name, operands, op.result_types, op.properties, regions=regions
        )
        self._own.update(zip(op.results, copy.results, strict=True))

    def _copy_block(self, block: Block) -> Block:
        with self._builder.inside(block.arg_types) as inside:
            self._own.update(zip(block.args, inside.args, strict=True))
            for op in block.ops:
                self._copy(op)
        return inside

    def _value(self, value: SSAValue) -> SSAValue:
        if value in self._common:
            return self._common[value]
        if value not in self._own:
            slots = self._slots[value]
            name = _LOADS[isinstance(slots.type, VectorType)]
            operands = [slots.memref, self._place(slots, slots.partner)]
            load = self._builder.emit(name, operands, [slots.type], depth=self._level)
            self._own[value] = load.results[0]
        return self._own[value]

    def _new_slots(self, values: Sequence[SSAValue]) -> list[_Slots]:
        for value in values:
            type = value.type
            lane = type.element_type if isinstance(type, VectorType) else type
            count = self._interface.block_size * _lanes(type)
            self._slots[value] = _Slots(self._frame.reserve(lane, count), type)
        return [self._slots[value] for value in values]

    def _place(self, slots: _Slots, partner: int) -> SSAValue:
        builder = self._builder
        thread = builder.index(self._thread)
        if partner:
            thread = builder.pure("arith.xori", [thread, builder.constant(partner)], INDEX)
        return builder.pure("arith.muli", [thread, builder.constant(_lanes(slots.type))], INDEX)
