"""A C session's memory: its words, its message, and buffers that grow.

The session is the calculator's array of words, with more words after those of the routines. A
tensor is three words, as `ge_tensor` is, and a buffer is two: its address and its size.
"""

from __future__ import annotations

from enum import IntEnum

from ge_mlir.runtime.abi import ALIGNMENT
from ge_mlir.runtime.calculator import Words
from ge_mlir.runtime.standalone.assembler import Assembler, Operand, Word

DATA, RANK, SHAPE, TENSOR = range(4)
TOO_LARGE = 1 << 52

_MESSAGE_BYTES = 1024
_HUGE_PAGE = 1 << 21
_MADV_HUGEPAGE = 14


class Status(IntEnum):
    BAD_INPUT = 1
    FAULT = 2
    NO_MEMORY = 3


class Memory:
    def __init__(self, code: Assembler, words: Words) -> None:
        self.code, self._words = code, words
        self.message = self.field(_MESSAGE_BYTES // 8)
        self.buffers: list[int] = []
        code.function("size_of", self._size_of, 3)
        code.function("reserve", self._reserve, 4)

    def field(self, count: int = 1) -> int:
        """The number of the first of so many new words, which start as 0."""
        return self._words.reserve([0] * count)

    def buffer(self, count: int = 1) -> int:
        """The first of some new buffers in a row."""
        first = self.field(2 * count)
        self.buffers += range(first, first + 2 * count, 2)
        return first

    def fail_if(
        self, session: Word, condition: Word, status: Status, message: str, *values: Operand
    ) -> None:
        """Return `status`, with this message. It is a format, so users' text goes in `values`."""
        with self.code.when(condition):
            self.code.call("snprintf", session.at(self.message), _MESSAGE_BYTES, message, *values)
            self.code.leave(status)

    def size_of(self, shape: Word, rank: Operand, element: Operand) -> Word:
        """A tensor's bytes, or `TOO_LARGE`."""
        return self.code.call("size_of", shape, rank, element)

    def _size_of(self, shape: Word, rank: Word, element: Word) -> Word:
        total, limit = self.code.local(element), Word(self.code, str(TOO_LARGE))
        for axis in self.code.loop(rank):
            overflows = (total[0] > limit // shape[axis].at_least(1)) & shape[axis].ne(0)
            total[0] = overflows.choose(limit, total[0] * shape[axis])
        return total[0]

    def reserve(
        self, session: Word, buffer: Word, size: Operand, *, is_filled: bool = True
    ) -> Word:
        """The address of a buffer of at least this size. If it must grow, its contents are lost."""
        self.code.leave_if(self.code.call("reserve", session, buffer, size, is_filled))
        return buffer[0]

    def release(self, buffer: Word) -> None:
        self.code.call("free", buffer[0])
        buffer[0] = buffer[1] = 0

    def _reserve(self, session: Word, buffer: Word, size: Word, is_filled: Word) -> None:
        code = self.code
        code.leave_if(size < buffer[1], 0)
        self.release(buffer)  # first, so that the two never take memory together
        room = size.at_most(TOO_LARGE) * 5 // 4 + ALIGNMENT
        is_huge = is_filled & (room >= _HUGE_PAGE)
        lacks = code.call("posix_memalign", buffer, is_huge.choose(_HUGE_PAGE, ALIGNMENT), room)
        message = "out of memory: unable to allocate %ld bytes"
        self.fail_if(session, lacks, Status.NO_MEMORY, message, size)
        buffer[1] = room
        with code.when(is_huge):
            code.call("madvise", buffer[0], room, _MADV_HUGEPAGE)
