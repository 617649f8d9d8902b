"""What shape rules take for granted about bound sizes, gathered so that a program can check it.

On numbers, a rule tests and refuses. On symbols it cannot, and goes on as if the test had passed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ge_mlir.tensors.symbolic import Dim, at_least, is_bound, is_size, unknown_size

RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "equal": lambda a, b: a == b,
    "differ from": lambda a, b: a != b,
    "be at least": lambda a, b: a >= b,
    "broadcast to": lambda a, b: a in (1, b),
    "broadcast with": lambda a, b: a in (1, b) or b == 1,
}


class Condition(NamedTuple):
    left: Dim
    relation: str
    right: Dim
    is_assumed: bool = False
    """Whether the graph may still be valid if it fails, so that only this code cannot run it."""

    @property
    def is_proved(self) -> bool:
        left, relation, right, _ = self
        if relation == "be at least":
            return at_least(left, right)
        if relation == "differ from":
            return at_least(left, right + 1) or at_least(right, left + 1)
        if isinstance(left, int) and isinstance(right, int):
            return RELATIONS[relation](left, right)
        return left == right or (left == 1 and relation != "equal")


_gathered: ContextVar[list[Condition] | None] = ContextVar("conditions", default=None)


@contextmanager
def gathering() -> Iterator[list[Condition]]:
    conditions: list[Condition] = []
    token = _gathered.set(conditions)
    try:
        yield conditions
    finally:
        _gathered.reset(token)


def insist(left: Dim, relation: str, right: Dim, *, is_assumed: bool = False) -> None:
    """Note a condition without which the op is not valid."""
    conditions = _gathered.get()
    if conditions is not None and is_bound(left) and is_bound(right):
        condition = Condition(left, relation, right, is_assumed)
        conditions += [condition] * (not condition.is_proved)


def assume(left: Dim, relation: str, right: Dim) -> None:
    """Note a condition without which the op needs other code."""
    insist(left, relation, right, is_assumed=True)


def differ(a: Dim, b: Dim) -> bool:
    """Whether two sizes that must be equal are provably not."""
    if isinstance(a, int) and isinstance(b, int):
        return a != b
    insist(a, "equal", b)
    return False


def as_size(dim: Dim) -> Dim:
    """`dim` as a dimension, which it can be only if it is not negative."""
    if is_size(dim):
        return dim
    insist(dim, "be at least", 0)
    return dim if isinstance(dim, int) or dim.is_bound else unknown_size()
