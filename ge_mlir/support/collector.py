"""Making garbage collections rare while IR is built."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """Collect garbage rarely: by default, the collector takes a third of the time to build IR."""
    before = gc.get_threshold()
    if not 0 < before[0] < 100_000:
        yield
        return
    gc.set_threshold(100_000, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
