"""Keeping the garbage collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """At its default threshold, the garbage collector takes a third of the time to build IR."""
    before = gc.get_threshold()
    if not 0 < before[0] < 100_000:
        yield
        return
    gc.set_threshold(100_000, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
