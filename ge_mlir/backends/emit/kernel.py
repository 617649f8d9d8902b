"""A kernel under construction: a group's tensors, in the frame of some target."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from xdsl.ir import BlockArgument, SSAValue

from ge_mlir.backends.emit.frame import KernelFrame
from ge_mlir.backends.emit.interface import KernelArgument
from ge_mlir.backends.emit.memory import Memref, StridedView, memref_type
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import ceil_div, dense_strides, extent, round_up
from ge_mlir.tensors.symbolic import Dim, value_at


class Kernel:
    def __init__(self, group: ge.FusionGroup, frame: KernelFrame) -> None:
        self.group = group
        self.frame = frame
        self.builder = frame.builder
        (self.root,) = yielded(group.body)
        self._memories: dict[KernelArgument, Memref] = {}
        self._typical = group.typical_sizes
        if group.sizes:
            frame.take_sizes(list(group.sizes))

    def typical(self, size: Dim) -> int:
        """What `size` is likely to be."""
        return size if isinstance(size, int) else max(value_at(size, self._typical, 64), 1)

    def operand(self, argument: BlockArgument) -> StridedView:
        spec = ge.spec_of(argument)
        if spec.dtype.bits >= 8 or not self.is_constant(argument):
            return self._tensor(KernelArgument(argument.index), argument, argument.index)
        size, count = prod(spec.static_shape), 8 // spec.dtype.bits
        packing = Packing().then("reshape", size).then("pad", round_up(size, count))
        packing = packing.then("reshape", ceil_div(size, count), count).then("join")
        memory = replace(self.packed(argument, packing).memory, dtype=spec.dtype, is_packed=True)
        return StridedView(memory, dense_strides(spec.static_shape))

    @property
    def result(self) -> StridedView:
        return self._tensor(KernelArgument(0, is_result=True), self.root, len(self.group.inputs))

    def is_constant(self, value: SSAValue) -> bool:
        """Whether `value` is an operand that can be packed at compile time."""
        return isinstance(value, BlockArgument) and value.index in (self.group.constants or ())

    def packed(self, value: SSAValue, packing: Packing) -> StridedView:
        assert isinstance(value, BlockArgument)
        spec = packing.specs(ge.spec_of(value))[-1]
        memory = self._memory(
            KernelArgument(value.index, packing=packing), spec.dtype, prod(spec.static_shape)
        )
        return StridedView(memory, dense_strides(spec.static_shape))

    def _tensor(self, argument: KernelArgument, value: SSAValue, position: int) -> StridedView:
        spec, strides = ge.spec_of(value), self.group.strides_at(position)
        return StridedView(
            self._memory(
                argument, spec.dtype, extent(ge.dims_of(value), strides) if spec.is_static else None
            ),
            strides,
        )

    def _memory(self, argument: KernelArgument, dtype: DType, elements: Dim | None) -> Memref:
        if argument not in self._memories:
            memref = self.frame.add_argument(argument, memref_type(dtype, elements))
            self._memories[argument] = Memref(self.builder, memref, dtype, not argument.is_result)
        return self._memories[argument]
