"""A CPU kernel's function: one call does a range of work items, and returns the status."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, MemRefType, i8, i32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue

from ge_mlir.backends.emit.builder import INDEX
from ge_mlir.backends.emit.frame import KernelFrame
from ge_mlir.backends.emit.indexing import Index, IndexVariable, Indices, delinearize
from ge_mlir.backends.emit.interface import STATUS, WORK_ITEMS
from ge_mlir.backends.emit.kernel import Kernel
from ge_mlir.backends.emit.memory import Memref
from ge_mlir.backends.emit.values import constant
from ge_mlir.dialects.ge.fields import INT
from ge_mlir.tensors.dtypes import DType


class RangeFrame(KernelFrame):
    """A CPU kernel's frame. Scratch memory is the thread's own, and outlasts a work item."""

    trailing: ClassVar = {"scratch": MemRefType(i8, [DYNAMIC_INDEX]), "begin": INDEX, "end": INDEX}

    def __init__(self) -> None:
        super().__init__()
        self._scratch, self.begin, self._end = self._block.args
        self._work_items = 0
        self.item = Index.of(0)

    @property
    def scratch_memory(self) -> SSAValue:
        return self._scratch

    @cached_property
    def status(self) -> Memref:
        builder = self.builder
        slot = self._allocate("memref.alloca", STATUS)
        zero = constant(builder, 0, DType.I32).ssa
        builder.emit("memref.store", [zero, slot, builder.constant(0)], depth=0)
        return Memref(builder, slot, DType.I32, False)

    def _allocate(self, name: str, type: Attribute) -> SSAValue:
        sizes = {"operandSegmentSizes": DenseArrayBase.from_list(i32, [0, 0])}
        return self.builder.emit(name, (), [type], sizes, depth=0).results[0]

    def work(self, shape: Sequence[int]) -> Iterator[Indices]:
        self._work_items = count = prod(shape)
        begin = Index({IndexVariable(self.begin, 0, count - 1): 1})
        end = Index({IndexVariable(self._end, 0, count): 1})
        for item in self.builder.loop(end, "item", begin):
            self.item = item
            yield delinearize(item, shape)

    def finish(self, name: str) -> FuncOp:
        may_fail = "status" in vars(self)
        status = self.status.load(0) if may_fail else constant(self.builder, 0, DType.I32)
        return self._function(name, [status.ssa], {WORK_ITEMS: INT.encode(self._work_items)})


def starts_run(kernel: Kernel, length: int) -> SSAValue:
    """Whether this item is the first that this call sees of a run of `length` items."""
    frame, builder = kernel.frame, kernel.builder
    assert isinstance(frame, RangeFrame)
    first = builder.compare_indices("eq", frame.item, Index({IndexVariable(frame.begin, 0, 0): 1}))
    fresh = builder.compare_indices("eq", frame.item % length, 0)
    return builder.pure("arith.ori", [first, fresh], first.type)
