"""Which branches of a pass's own code a graph reaches. A graph that reaches a new one is kept."""

from __future__ import annotations

import dis
import sys
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from ge_mlir.support.errors import Location
from ge_mlir.testing.hints import Hints

_MOST_STEPS = 3_000_000
_MOST_REPEATS = 8
"""Up to this, each further turn of a loop counts as progress, as through a list of checks."""


class Endless(BaseException):
    """The code has run for so long that it would not end. The pass must not catch this."""


class Coverage:
    """Follows the code of some files through one run."""

    def __init__(self, files: Collection[str]) -> None:
        self._files, self._steps = files, 0
        self._jumps: Counter[tuple[str, int, int, int]] = Counter()
        self.lines: set[tuple[str, int]] = set()
        self.hints = Hints()
        """The values that its functions held, such as the permutation that a guard expects."""

    @property
    def edges(self) -> set[Hashable]:
        return {(*jump, min(count, _MOST_REPEATS)) for jump, count in self._jumps.items()}

    @contextmanager
    def following(self) -> Iterator[None]:
        outer, frame = sys.gettrace(), sys._getframe()
        frame.f_trace_opcodes = True  # Python 3.12 reports none unless some frame asks beforehand
        sys.settrace(self._enter if self._files else outer)
        try:
            yield
        finally:
            sys.settrace(outer)

    def _enter(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if code.co_filename not in self._files:
            return None
        frame.f_trace_opcodes, last = True, -2

        def follow(frame: FrameType, event: str, _: Any) -> Any:
            nonlocal last
            if event == "opcode":
                if last < 0 or code.co_code[last] in _JUMPS:
                    self._jumps[code.co_filename, code.co_firstlineno, last, frame.f_lasti] += 1
                last, self._steps = frame.f_lasti, self._steps + 1
                if self._steps > _MOST_STEPS:
                    raise Endless(Location(code.co_filename, frame.f_lineno, 1))
            elif event == "line":
                self.lines.add((code.co_filename, frame.f_lineno))
            elif event == "return":
                for value in frame.f_locals.values():
                    if isinstance(value, list | tuple | float):
                        self.hints.add(value)
            return follow

        return follow


_JUMPS = frozenset(dis.hasjrel)


def function_lines(file: str) -> dict[int, tuple[str, int]]:
    """For each line in a function of the file, the outermost name around it, and its first line."""
    lines: dict[int, tuple[str, int]] = {}
    waiting = [compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)]
    for code in waiting:
        waiting += [each for each in code.co_consts if isinstance(each, CodeType)]
        if code.co_flags & _IS_FUNCTION and not code.co_name.startswith("<"):
            own = {line for _, line in dis.findlinestarts(code) if line} - {code.co_firstlineno}
            lines |= dict.fromkeys(own, (code.co_qualname.partition(".")[0], code.co_firstlineno))
    return lines


_IS_FUNCTION = next(flag for flag, name in dis.COMPILER_FLAG_NAMES.items() if name == "NEWLOCALS")
