"""A C session's threads. Helpers wait on a semaphore between runs, and spin during one.

The launcher's generation counts on from run to run, so a helper that wakes late does no harm.
"""

from __future__ import annotations

import time

from ge_mlir.runtime import launcher
from ge_mlir.runtime.abi import ALIGNMENT
from ge_mlir.runtime.routines import Routines
from ge_mlir.runtime.standalone.assembler import Operand, Word
from ge_mlir.runtime.standalone.memory import TOO_LARGE, Memory

_SEMAPHORE_WORDS = 16
_HELPER = 3
"""The words of a helper: its session, its number, and its thread."""


class Crew:
    def __init__(self, memory: Memory, routines: Routines) -> None:
        self._memory, self._code, self._routines = memory, memory.code, routines
        self._alone, self._shared, self._helpers, self._scratch = (
            memory.buffer() for _ in range(4)
        )
        self._threads, self._started, self._process, self._width = (
            memory.field() for _ in range(4)
        )
        self._generation, self._is_ending, self.current = (memory.field() for _ in range(3))
        """`current` has the launcher's state for this run."""
        self._semaphore = memory.field(_SEMAPHORE_WORDS)
        self._code.function("serve", self._serve, 1)
        self._code.function("prepare", self._prepare, 3)

    def hire(self, session: Word, threads: Word) -> None:
        code, memory, routines = self._code, self._memory, self._routines
        session[self._threads], session[self._process] = threads, code.call("getpid")
        for buffer, count in ((self._alone, Word(code, "1")), (self._shared, threads)):
            size = (count * (launcher.LINE * launcher.MOST_PARTS) + launcher.CLAIMS) * 8
            code.call("memset", state := memory.reserve(session, session.at(buffer), size), 0, size)
            first: list[Operand] = [
                session.at(routines.rows),
                len(routines.table.rows),
                session,
                count,
            ]
            for index, value in enumerate([*first, 0, 0, 0, time.CLOCK_MONOTONIC]):
                state[index] = value
            state[launcher.GENERATION] = -1 if count is threads else 0
        session[self.current] = session[self._alone]
        helpers = memory.reserve(session, session.at(self._helpers), threads * (8 * _HELPER))
        code.call("sem_init", session.at(self._semaphore), 0, 0)
        for _ in code.loop(threads, 1):  # where no more threads can start, the others do their part
            helper = helpers.at(session[self._started] * _HELPER)
            helper[0], helper[1] = session, session[self._started] + 1
            error = code.call("pthread_create", helper.at(2), 0, code.address("serve"), helper)
            session[self._started] += error.eq(0)

    def _serve(self, helper: Word) -> None:
        code, session = self._code, helper[0]
        with code.repeating(lambda: session[self._is_ending].eq(0)):
            code.call("sem_wait", session.at(self._semaphore))
            code.call("ge_help", session[self._shared], helper[1])  # between runs, it returns

    def _wake(self, session: Word) -> None:
        for _ in self._code.loop(session[self._started]):
            self._code.call("sem_post", session.at(self._semaphore))

    def prepare(self, session: Word, flops: Word, scratch_bytes: Word) -> None:
        """Call the helpers if so much work is worth it, and give each its scratch memory."""
        self._code.leave_if(self._code.call("prepare", session, flops, scratch_bytes))

    def _prepare(self, session: Word, flops: Word, scratch_bytes: Word) -> None:
        shared = session[self._shared]
        pays = (flops >= launcher.LEAST_SHARED_FLOPS) & session[self._started].ne(0)
        with self._code.when(pays & session[self.current].ne(shared)):
            session[self.current] = shared
            shared.publish(launcher.GENERATION, session[self._generation])
            self._wake(session)
        needed = scratch_bytes.at_most(TOO_LARGE) + ALIGNMENT & -ALIGNMENT
        width, state = needed.at_least(session[self._width]), session[self.current]
        size = width * session[self._threads]
        state[launcher.SCRATCH] = self._memory.reserve(session, session.at(self._scratch), size)
        state[launcher.SCRATCH + 1] = session[self._width] = width

    def dismiss(self, session: Word) -> None:
        with self._code.when(session[self.current].eq(shared := session[self._shared])):
            session[self._generation] = shared[launcher.GENERATION]
            shared.publish(launcher.GENERATION, -1)
            session[self.current] = session[self._alone]

    def disband(self, session: Word) -> None:
        code = self._code
        with code.when(session[self._process].eq(code.call("getpid"))):  # a fork has no helpers
            session.publish(self._is_ending, 1)
            self._wake(session)
            for number in code.loop(session[self._started]):
                code.call("pthread_join", session[self._helpers][number * _HELPER + 2], 0)
