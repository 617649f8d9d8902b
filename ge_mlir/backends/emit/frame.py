"""The function that a kernel is built in: its arguments, scratch memory, work items and status."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Region, SSAValue

from ge_mlir.backends.emit.builder import INDEX, KernelBuilder, value_type
from ge_mlir.backends.emit.indexing import Indices
from ge_mlir.backends.emit.interface import SCRATCH_BYTES, VARIABLES, KernelArgument
from ge_mlir.backends.emit.memory import Memref, StridedView, computed_as, stored_as
from ge_mlir.backends.emit.values import Val, constant
from ge_mlir.dialects.ge.fields import STRINGS
from ge_mlir.dialects.ge.signature import packed_attrs
from ge_mlir.dialects.ge.sizes import SIZE
from ge_mlir.runtime.abi import ALIGNMENT, KernelFault
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import dense_strides, round_up
from ge_mlir.tensors.symbolic import Dim, product


class KernelFrame(ABC):
    """The function around a kernel's body. Each subclass is one calling convention."""

    trailing: ClassVar[Mapping[str, Attribute]]
    """The arguments that follow the tensors, by name."""
    library: ClassVar[Mapping[str, Callable[..., Val]]] = {}

    def __init__(self) -> None:
        self._block = Block(arg_types=self.trailing.values())
        for argument, name in zip(self._block.args, self.trailing, strict=True):
            argument.name_hint = name
        self.builder = KernelBuilder(self._block, self.library)
        self.scratch_bytes: Dim = 0
        self._arguments: list[KernelArgument] = []

    @abstractmethod
    def work(self, shape: Sequence[Dim]) -> Iterator[Indices]:
        """The loop over this call's share of the work items, which are the positions in `shape`."""

    def each(self, shape: Sequence[Dim]) -> Iterator[Indices]:
        """`work`, where one thread takes a position, even if a work item has many."""
        return self.work(shape)

    @abstractmethod
    def finish(self, name: str) -> FuncOp: ...

    @property
    @abstractmethod
    def scratch_memory(self) -> SSAValue:
        """The bytes that no other work item touches while this one runs."""

    @property
    @abstractmethod
    def status(self) -> Memref:
        """The memory of the kernel's status: one i32, which starts as 0."""

    def add_argument(self, argument: KernelArgument, type: Attribute) -> SSAValue:
        memref = self._block.insert_arg(type, len(self._arguments))
        role = "out" if argument.is_result else "packed" if argument.packing.steps else "in"
        memref.name_hint = f"{role}{argument.index}"
        self._arguments.append(argument)
        return memref

    def take_sizes(self, names: Sequence[str]) -> None:
        """Add the argument that holds these variables, after the tensors, and read them."""
        builder = self.builder
        sizes = self._block.insert_arg(MemRefType(i64, [len(names)]), len(self._arguments))
        sizes.name_hint = "sizes"
        for index, name in enumerate(names):
            size = builder.pure("memref.load", [sizes, builder.constant(index)], i64)
            builder.variables[name] = builder.pure("arith.index_cast", [size], INDEX)
            builder.variables[name].name_hint = name.lstrip("_")

    def scratch(self, dtype: DType, shape: Sequence[Dim]) -> StridedView:
        dtype = computed_as(dtype)
        view = self.reserve(value_type(stored_as(dtype)), product(shape))
        return StridedView(Memref(self.builder, view, dtype, False), dense_strides(shape))

    def reserve(self, element: Any, count: Dim) -> SSAValue:
        """Allocate a memref in scratch memory."""
        source = self.scratch_memory
        assert isinstance(source.type, MemRefType)
        size, sizes = (count, []) if isinstance(count, int) else (DYNAMIC_INDEX, [count])
        type = MemRefType(element, [size], memory_space=source.type.memory_space)
        operands = [source, *map(self.builder.index, (self.scratch_bytes, *sizes))]
        self.scratch_bytes += round_up(count * element.size, ALIGNMENT)
        return self.builder.emit("memref.view", operands, [type], depth=0).results[0]

    def fail_if(self, condition: Val, fault: KernelFault) -> None:
        """Record a fault if the condition holds. The kernel goes on, so the rest must be safe."""
        status = self.status
        with self.builder.when(condition.across(Val.__or__).ssa):
            status.store(0, constant(self.builder, fault, DType.I32))

    def _function(
        self, name: str, results: Sequence[SSAValue], attributes: Mapping[str, Attribute]
    ) -> FuncOp:
        self.builder.emit("func.return", results)
        attrs = [argument.attributes() for argument in self._arguments]
        if self.builder.variables:
            attrs.append({VARIABLES: STRINGS.encode(self.builder.variables)})
        attrs += [{}] * (len(self._block.args) - len(attrs))
        type = self._block.arg_types, [result.type for result in results]
        function = FuncOp(name, type, Region(self._block), arg_attrs=packed_attrs(attrs))
        function.attributes |= {**attributes, SCRATCH_BYTES: SIZE.encode(self.scratch_bytes)}
        return function
