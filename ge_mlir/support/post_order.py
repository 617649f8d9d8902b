"""The topological sort. It does not recurse, since the input decides how deep a graph is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Vertex = TypeVar("Vertex")


def post_order(
    roots: Iterable[Vertex],
    dependencies: Callable[[Vertex], Iterable[Vertex]],
    on_cycle: Callable[[list[Vertex]], None] | None = None,
) -> Iterator[Vertex]:
    """Yield each vertex once, after its dependencies. Roots that are sorted keep their order.

    An edge that closes a cycle is skipped. `on_cycle` is first given the cycle's vertices, of
    which each depends on the next, and the last on the first.
    """
    seen: set[Vertex] = set()
    path: dict[Vertex, int] = {}
    pending = [iter(roots)]
    while pending:
        for vertex in pending[-1]:
            if vertex not in seen:
                seen.add(vertex)
                path[vertex] = len(path)
                pending.append(iter(dependencies(vertex)))
                break
            if on_cycle is not None and vertex in path:
                on_cycle(list(path)[path[vertex] :])
        else:
            pending.pop()
            if path:
                yield path.popitem()[0]
