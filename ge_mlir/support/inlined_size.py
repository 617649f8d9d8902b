"""Functions that each call the next one twice make a vast graph from a small file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from ge_mlir.support.errors import require

Key = TypeVar("Key")

MAX_INLINED_NODES = 1_000_000


class InlinedSizes(Generic[Key]):
    """A node is a call if its key is among those of `bodies`."""

    def __init__(self, bodies: Mapping[Key, Iterable[Key]]) -> None:
        self._bodies = bodies
        self._sizes: dict[Key, int] = {}

    def check(self, nodes: Iterable[Key]) -> None:
        total = sum(map(self._size_of, nodes))
        expected = f"functions that expand to at most {MAX_INLINED_NODES:,} nodes"
        require(total <= MAX_INLINED_NODES, expected, f"{total:,}")

    def _size_of(self, key: Key) -> int:
        if key in self._bodies and key not in self._sizes:
            self._sizes[key] = 0  # whoever inlines it will report a function that calls itself
            self._sizes[key] = sum(self._size_of(inner) or 1 for inner in self._bodies[key])
        return self._sizes.get(key, 0)
