"""A CPU kernel's function: one call does a range of work items, and returns the status."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, MemRefType, i8, i32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue

from ge_mlir.backends.emit.builder import INDEX
from ge_mlir.backends.emit.frame import KernelFrame
from ge_mlir.backends.emit.indexing import ZERO, Index, IndexVariable, Indices, delinearize
from ge_mlir.backends.emit.interface import STATUS, WORK_ITEMS
from ge_mlir.backends.emit.kernel import Kernel
from ge_mlir.backends.emit.memory import Memref
from ge_mlir.backends.emit.narrow_floats import NATIVE_HALVES
from ge_mlir.backends.emit.values import constant
from ge_mlir.dialects.ge.sizes import SIZE
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, is_positive, product


class RangeFrame(KernelFrame):
    """A CPU kernel's frame. Scratch memory is the thread's own, and outlasts a work item."""

    trailing: ClassVar = {"scratch": MemRefType(i8, [DYNAMIC_INDEX]), "begin": INDEX, "end": INDEX}

    def __init__(self, elements: Dim = 1) -> None:
        """`elements` is the size of the result. An empty one has no work items."""
        super().__init__()
        self._scratch, self._begin, self._end = self._block.args
        self._work_items: Dim = 0
        self._has_work = is_positive(elements)
        self._run = self._first_run = self._items_left = ZERO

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

    def work(self, shape: Sequence[Dim]) -> Iterator[Indices]:
        for indices, _, _ in self.work_in_runs(shape, 1):
            yield indices

    def work_in_runs(
        self, shape: Sequence[Dim], length: Dim
    ) -> Iterator[tuple[Indices, Index, Index]]:
        """`work` over `shape` and a last axis of `length`, a run along that axis at a time.

        It gives the part of the run that is this call's. So items can be as small as many threads
        need, and cost a few threads nothing.
        """
        count = product(shape)
        self._work_items = count * length
        begin = Index({IndexVariable(self._begin, 0, self._work_items - 1): 1})
        end = Index({IndexVariable(self._end, 0, self._work_items): 1})
        self._first_run = ZERO if count == 1 else begin // length
        stop = 1 if count == 1 else (end + (length - 1)) // length  # no call is given no items
        for run in self.builder.loop(stop, "item", self._first_run):
            self._run = run = Index.of(IndexVariable(self.builder.index(run), 0, count - 1))
            self._items_left = end - run * length
            low, high = ((at - run * length).clamp(0, length) for at in (begin, end))
            yield delinearize(run, shape), *((ZERO, Index.of(1)) if length == 1 else (low, high))

    def starts_series(self, length: Dim) -> SSAValue:
        """Whether this run is the first that this call sees of a series of `length` runs."""
        builder = self.builder
        first = builder.compare_indices("eq", self._run, self._first_run)
        fresh = builder.compare_indices("eq", self._run % length, 0)
        return builder.pure("arith.ori", [first, fresh], first.type)

    def needed(self, low: Index, high: Index, length: Dim) -> tuple[Index, Index]:
        """The part of the last axis that this call does from here on: all, unless it ends here."""
        if length == 1:
            return low, high
        goes_on = (self._items_left - length).clamp(0, 1)
        return (low - goes_on * length).clamp(0, length), high

    def finish(self, name: str) -> FuncOp:
        may_fail = "status" in vars(self)
        status = self.status.load(0) if may_fail else constant(self.builder, 0, DType.I32)
        items = SIZE.encode(self._work_items * self._has_work)
        return self._function(name, [status.ssa], {WORK_ITEMS: items})


class HalfFrame(RangeFrame):
    """The frame for a processor that converts between f16 and f32 by itself."""

    library: ClassVar = NATIVE_HALVES


def frame_of(kernel: Kernel) -> RangeFrame:
    assert isinstance(kernel.frame, RangeFrame)
    return kernel.frame
