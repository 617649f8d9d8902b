"""The emulator's checks on memory, for the faults that a GPU would hide or show only at times.

Threads that run one after another can be right by luck of their order. So each element of shared
memory has two stamps, which say who wrote it last and who read it last, and since which barrier.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import SSAValue

from ge_mlir.backends.builder import INDEX
from ge_mlir.backends.frame import Frame
from ge_mlir.backends.indexing import Index, Variable, lane_index
from ge_mlir.backends.mathlib import at_least
from ge_mlir.backends.memory import Memory
from ge_mlir.backends.values import Val, constant, index_value, select
from ge_mlir.runtime.abi import KernelFault
from ge_mlir.support.dtypes import DType
from ge_mlir.support.errors import require

_STAMPS_PER_PHASE = 2048
"""A stamp is the phase's first one plus the thread's number, or is 0 for nobody ever."""
_SEVERAL = _STAMPS_PER_PHASE - 1
"""In place of a thread's number."""


class Sanitizer:
    """For one block. A phase lasts from one barrier to the next."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self._builder = frame.builder
        self._stamps: dict[SSAValue, tuple[Memory, Memory]] = {}
        self._phases = frame.scratch(DType.I64, [1]).memory
        self._phases.store(0, constant(self._builder, _STAMPS_PER_PHASE, DType.I64))

    def watch(self, view: SSAValue) -> None:
        size = _size(view)
        writers, readers = (self._frame.scratch(DType.I64, [size]).memory for _ in range(2))
        for place in self._builder.loop(size):
            for stamps in (writers, readers):
                stamps.store(place, constant(self._builder, 0, DType.I64))
        self._stamps[view] = writers, readers

    def barrier(self) -> None:
        self._phases.store(0, self._phases.load(0) + _STAMPS_PER_PHASE)

    def start_thread(self, thread: Index) -> None:
        self._phase = self._phases.load(0)
        self._own = self._phase + index_value(self._builder, thread)

    def checked(self, memref: SSAValue, index: SSAValue, lanes: int, *, is_write: bool) -> SSAValue:
        """Check an access, and give an index for it that is in bounds whatever the given one is."""
        builder, last = self._builder, _size(memref) - lanes
        require(last >= 0, f"a memref of {lanes} or more elements", memref.type)
        given = Index({Variable(index, 0, 0): 1})
        is_outside = Val(builder, builder.compare_indices("ugt", given, last), DType.BOOL)
        safe = builder.pure("arith.select", [is_outside.ssa, builder.constant(0), index], INDEX)
        faults = [(is_outside, KernelFault.OUT_OF_BOUNDS)]
        if memref in self._stamps:
            first = Index.of(Variable(safe, 0, last))
            if lanes > 1:
                faults.append((index_value(builder, first % lanes).ne(0), KernelFault.MISALIGNED))
            faults += self._stamp(*self._stamps[memref], first + lane_index(lanes), is_write)
        self._report(faults)
        return safe

    def _stamp(
        self, writers: Memory, readers: Memory, span: Index, is_write: bool
    ) -> list[tuple[Val, KernelFault]]:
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
        """Only the first fault is kept, since those that follow may be its effects."""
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
