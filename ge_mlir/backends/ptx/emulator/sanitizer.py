"""The emulator's checks on memory, for the faults that a GPU would hide or show only at times.

Threads that run one after another can be right by luck of their order. So each cell of shared
memory has two stamps, which say who wrote it last and who read it last, and since which barrier.
A cell is as large as the smallest element that the kernel touches, whatever the view.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, SSAValue

from ge_mlir.backends.emit.builder import INDEX
from ge_mlir.backends.emit.frame import KernelFrame
from ge_mlir.backends.emit.indexing import Index, IndexVariable, lane_index
from ge_mlir.backends.emit.mathlib import at_least
from ge_mlir.backends.emit.values import Val, constant, index_value, select
from ge_mlir.runtime.abi import KernelFault
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

_STAMPS_PER_PHASE = 2048
"""A stamp is the phase's first one plus the thread's number, or is 0 for nobody ever."""
_SEVERAL = _STAMPS_PER_PHASE - 1
"""In place of a thread's number."""


class Sanitizer:
    """Checks one block's memory accesses. A phase lasts from one barrier to the next."""

    def __init__(
        self, frame: KernelFrame, shared: SSAValue, cell: int, size_of: Callable[[Attribute], int]
    ) -> None:
        """`cell` is in bytes, and `size_of` gives those of one element of a memref."""
        self._frame, self._cell, self._size_of = frame, cell, size_of
        self._builder = builder = frame.builder
        self._cells = _size(shared) // cell
        self._starts = {shared: Index.of(0)}
        """The first cell of each memref that is in shared memory."""
        self._phases, self._writers, self._readers = (
            frame.scratch(DType.I64, [size]).memory for size in (1, self._cells, self._cells)
        )
        self._phases.store(0, constant(builder, _STAMPS_PER_PHASE, DType.I64))
        for place in builder.loop(self._cells):
            for stamps in (self._writers, self._readers):
                stamps.store(place, constant(builder, 0, DType.I64))

    def watch(self, view: SSAValue, first_byte: int) -> None:
        self._starts[view] = Index.of(first_byte // self._cell)

    def watch_choice(self, chosen: SSAValue, condition: SSAValue, *memrefs: SSAValue) -> None:
        if memrefs[0] in self._starts:
            starts = (self._builder.index(self._starts[memref]) for memref in memrefs)
            start = self._builder.pure("arith.select", [condition, *starts], INDEX)
            self._starts[chosen] = Index.of(IndexVariable(start, 0, self._cells))

    def barrier(self) -> None:
        self._phases.store(0, self._phases.load(0) + _STAMPS_PER_PHASE)

    def start_thread(self, thread: Index) -> None:
        self._phase = self._phases.load(0)
        self._own = self._phase + index_value(self._builder, thread)

    def checked(self, memref: SSAValue, index: SSAValue, lanes: int, *, is_write: bool) -> SSAValue:
        """Check an access, and give an index for it that is in bounds whatever the given one is."""
        builder, last = self._builder, _size(memref) - lanes
        require(last >= 0, f"a memref of {lanes} or more elements", memref.type)
        given = Index({IndexVariable(index, 0, 0): 1})
        is_outside = Val(builder, builder.compare_indices("ugt", given, last), DType.BOOL)
        safe = builder.pure("arith.select", [is_outside.ssa, builder.constant(0), index], INDEX)
        faults = [(is_outside, KernelFault.OUT_OF_BOUNDS)]
        if memref in self._starts:
            first = Index.of(IndexVariable(safe, 0, last))
            if lanes > 1:
                faults.append((index_value(builder, first % lanes).ne(0), KernelFault.MISALIGNED))
            width = self._size_of(memref.type) // self._cell
            span = self._starts[memref] + first * width + lane_index(lanes * width)
            faults += self._stamp(span, is_write)
        self._report(faults)
        return safe

    def _stamp(self, span: Index, is_write: bool) -> list[tuple[Val, KernelFault]]:
        writers, readers = self._writers, self._readers
        writer, reader = writers.load(span), readers.load(span)
        other_wrote, other_read = ((x >= self._phase) & x.ne(self._own) for x in (writer, reader))
        if is_write:
            writers.store(span, self._own)
            return [(other_wrote | other_read, KernelFault.SHARED_RACE)]
        readers.store(span, select(other_read, self._phase + _SEVERAL, self._own))
        return [
            (other_wrote, KernelFault.SHARED_RACE),
            (writer.eq(0), KernelFault.SHARED_UNWRITTEN),
        ]

    def _report(self, faults: Sequence[tuple[Val, KernelFault]]) -> None:
        """Record a fault, unless there is one already: later ones may be its effects."""
        status, found = self._frame.status, reduce(or_, (is_found for is_found, _ in faults))
        with self._builder.when(found.across(or_).ssa):
            code = status.load(0)
            for is_found, fault in faults:
                code = select(code.eq(0) & is_found, fault, code).across(at_least)
            status.store(0, code)


def _size(memref: SSAValue) -> int:
    type = memref.type
    assert isinstance(type, MemRefType)
    require(type.has_static_shape(), "a memref of static size", type)
    return type.element_count()
