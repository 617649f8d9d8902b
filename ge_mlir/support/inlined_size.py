"""Limiting the size of a graph after inlining, which nested calls can make exponential."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Generic, TypeVar

from ge_mlir.support.errors import require
from ge_mlir.support.post_order import post_order

Key = TypeVar("Key")

MAX_INLINED_NODES = 1_000_000


class InlinedSizes(Generic[Key]):
    """The number of nodes that each function inlines to. A call is a node whose key has a body."""

    def __init__(self, bodies: Mapping[Key, Sequence[Key]]) -> None:
        self._sizes: dict[Key, int] = {}
        for key in post_order(bodies, lambda key: filter(bodies.__contains__, bodies[key])):
            # A call that closes a cycle counts as one node; whoever inlines it will report it.
            self._sizes[key] = sum(self._sizes.get(inner) or 1 for inner in bodies[key])

    def check(self, nodes: Iterable[Key]) -> None:
        total = sum(self._sizes.get(key, 0) for key in nodes)
        expected = f"functions that expand to at most {MAX_INLINED_NODES:,} nodes"
        require(total <= MAX_INLINED_NODES, expected, f"{total:,}")
