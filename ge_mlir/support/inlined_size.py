"""Functions that each call the next one twice make a vast graph from a small file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeVar

from ge_mlir.support.errors import require

Key = TypeVar("Key")

MAX_INLINED_NODES = 1_000_000


def check_inlined_size(nodes: Iterable[Key], bodies: Mapping[Key, Iterable[Key]]) -> None:
    """A node is a call if its key is among those of `bodies`."""
    sizes: dict[Key, int] = {}

    def size_of(key: Key) -> int:
        if key in bodies and key not in sizes:
            sizes[key] = 0  # whoever inlines it will report a function that calls itself
            sizes[key] = sum(size_of(inner) or 1 for inner in bodies[key])
        return sizes.get(key, 0)

    total = sum(map(size_of, nodes))
    expected = f"functions that expand to at most {MAX_INLINED_NODES:,} nodes"
    require(total <= MAX_INLINED_NODES, expected, f"{total:,}")
