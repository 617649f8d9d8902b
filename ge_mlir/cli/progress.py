"""A progress bar on stderr, where that is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable

_WIDTH = 30


def progress_bar(action: str, units: str) -> Callable[[int, int], None] | None:
    """A function that draws the bar for (done, total), and erases it when full; None if no TTY."""

    def draw(done: int, total: int) -> None:
        line = ""
        if done < total:
            line = f"{action} [{'#' * (_WIDTH * done // total):{_WIDTH}}] {done}/{total} {units}"
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    return draw if sys.stderr.isatty() else None
