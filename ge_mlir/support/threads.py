"""Running jobs side by side in this process."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence


def in_threads(count: int, jobs: Sequence[Callable[[], None]]) -> None:
    """Run jobs that release the GIL. Unlike the standard pool, this works after `main` returns."""
    waiting = iter(jobs)
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while not errors and (job := next(waiting, None)):
                job()
        except BaseException as error:
            errors.append(error)

    helpers = [threading.Thread(target=work, daemon=True) for _ in range(min(count, len(jobs)) - 1)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    for error in errors:
        raise error
