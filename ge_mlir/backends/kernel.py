"""A kernel under construction: its arguments, scratch memory, work items and status."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, MemRefType, i8, i32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Region, SSAValue

from ge_mlir.backends.builder import INDEX, Builder
from ge_mlir.backends.indexing import Index, Indices, Variable, delinearize
from ge_mlir.backends.interface import SCRATCH_BYTES, WORK_ITEMS, KernelArgument
from ge_mlir.backends.memory import Memory, Tensor, computed_as, memref_type
from ge_mlir.backends.values import Val, constant
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import INT
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.signature import packed_attrs
from ge_mlir.runtime.abi import ALIGNMENT, KernelFault
from ge_mlir.support.dtypes import DType
from ge_mlir.support.packing import Packing
from ge_mlir.support.shapes import dense_strides, extent, round_up


class Kernel:
    def __init__(self, group: ge.FusionGroup) -> None:
        self.group = group
        (self.root,) = yielded(group.body)
        self._block = Block(arg_types=[MemRefType(i8, [DYNAMIC_INDEX]), INDEX, INDEX])
        self._scratch, self._begin, self._end = self._block.args
        for argument, name in zip(self._block.args, ("scratch", "begin", "end"), strict=True):
            argument.name_hint = name
        self.builder = Builder(self._block)
        self._memories: dict[KernelArgument, Memory] = {}
        self._status: Memory | None = None
        self._work_items = self._scratch_bytes = 0
        self._item = Index.of(0)

    # Memory

    def operand(self, argument: BlockArgument) -> Tensor:
        return self._tensor(KernelArgument(argument.index), argument, argument.index)

    @property
    def result(self) -> Tensor:
        return self._tensor(KernelArgument(0, is_result=True), self.root, len(self.group.inputs))

    def is_constant(self, value: SSAValue) -> bool:
        """Whether `value` is an operand that can be packed at compile time."""
        return isinstance(value, BlockArgument) and value.index in (self.group.constants or ())

    def packed(self, value: SSAValue, packing: Packing) -> Tensor:
        assert isinstance(value, BlockArgument)
        spec = packing.specs(ge.spec_of(value))[-1]
        memory = self._memory(
            KernelArgument(value.index, packing=packing), spec.dtype, prod(spec.static_shape)
        )
        return Tensor(memory, dense_strides(spec.static_shape))

    def scratch(self, dtype: DType, shape: Sequence[int]) -> Tensor:
        """Memory of this thread's own. It keeps its contents from one work item to the next."""
        dtype, builder = computed_as(dtype), self.builder
        operands = [self._scratch, builder.constant(self._scratch_bytes)]
        view = builder.emit("memref.view", operands, [memref_type(dtype, prod(shape))], depth=0)
        self._scratch_bytes += round_up(prod(shape) * dtype.size, ALIGNMENT)
        return Tensor(Memory(builder, view.results[0], dtype, False), dense_strides(shape))

    def _tensor(self, argument: KernelArgument, value: SSAValue, position: int) -> Tensor:
        spec, strides = ge.spec_of(value), self.group.strides_at(position)
        return Tensor(
            self._memory(argument, spec.dtype, extent(spec.static_shape, strides)), strides
        )

    def _memory(self, argument: KernelArgument, dtype: DType, elements: int) -> Memory:
        if argument not in self._memories:
            memref = self._block.insert_arg(memref_type(dtype, elements), len(self._memories))
            role = "out" if argument.is_result else "packed" if argument.packing.steps else "in"
            memref.name_hint = f"{role}{argument.index}"
            self._memories[argument] = Memory(self.builder, memref, dtype, not argument.is_result)
        return self._memories[argument]

    # Work

    def work(self, shape: Sequence[int]) -> Iterator[Indices]:
        """The loop over this call's share of the work items, which are the positions in `shape`."""
        self._work_items = count = prod(shape)
        begin = Index({Variable(self._begin, 0, count - 1): 1})
        end = Index({Variable(self._end, 0, count): 1})
        for item in self.builder.loop(end, "item", begin):
            self._item = item
            yield delinearize(self._item, shape)

    def starts_run(self, length: int) -> SSAValue:
        """Whether this item is the first that this call sees of a run of `length` items."""
        builder = self.builder
        first = builder.compare_indices("eq", self._item, Index({Variable(self._begin, 0, 0): 1}))
        fresh = builder.compare_indices("eq", self._item % length, 0)
        return builder.pure("arith.ori", [first, fresh], first.type)

    def fail_if(self, condition: Val, fault: KernelFault) -> None:
        """The kernel goes on, so whatever follows must be safe even then."""
        builder = self.builder
        if self._status is None:
            sizes = {"operandSegmentSizes": DenseArrayBase.from_list(i32, [0, 0])}
            slot = builder.emit("memref.alloca", (), [MemRefType(i32, [1])], sizes, depth=0)
            self._status = Memory(builder, slot.results[0], DType.I32, False)
            zero = constant(builder, 0, DType.I32).ssa
            builder.emit("memref.store", [zero, slot.results[0], builder.constant(0)], depth=0)
        with builder.when(condition.across(Val.__or__).ssa):
            self._status.store(0, constant(builder, fault, DType.I32))

    def finish(self, name: str) -> FuncOp:
        builder = self.builder
        status = constant(builder, 0, DType.I32) if self._status is None else self._status.load(0)
        builder.emit("func.return", [status.ssa])
        attrs = packed_attrs([*(argument.attributes() for argument in self._memories), {}, {}, {}])
        function = FuncOp(
            name, (self._block.arg_types, [i32]), Region(self._block), arg_attrs=attrs
        )
        function.attributes[WORK_ITEMS] = INT.encode(self._work_items)
        function.attributes[SCRATCH_BYTES] = INT.encode(self._scratch_bytes)
        return function
