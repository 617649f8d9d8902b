"""A depth-first walk that needs no recursion, since the input decides how deep it goes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Vertex = TypeVar("Vertex")


def post_order(
    roots: Iterable[Vertex], successors: Callable[[Vertex], Iterable[Vertex]]
) -> Iterator[Vertex]:
    """Each node once, after all its successors but those that close a cycle."""
    seen: set[Vertex] = set()
    path: list[Vertex] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                pending.append(iter(successors(node)))
                break
        else:
            pending.pop()
            if path:
                yield path.pop()
