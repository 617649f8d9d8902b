"""A model as the miner sees it: its compute ops in order, and the tensors between them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class MatchLevel(StrEnum):
    """What two ops must share to be equal. Each level includes those before it."""

    OPS = "ops"
    ATTRS = "attrs"
    SHAPES = "shapes"


WEIGHT = -1
"""An operand that is a constant. Which constant it is plays no part in the wiring."""


class ComputeOp(NamedTuple):
    """One compute op. Tensors are numbers, from 0."""

    name: str
    detail: str = ""
    """What else must be equal, at the level of matching that was asked for."""
    operands: tuple[int, ...] = ()
    results: tuple[int, ...] = ()


@dataclass(frozen=True)
class OpTrace:
    steps: tuple[ComputeOp, ...]
    outputs: tuple[int, ...] | None = None
    """The tensors that the model returns; None if its edges are not known."""

    @property
    def has_edges(self) -> bool:
        return self.outputs is not None

    @staticmethod
    def of_names(names: Iterable[str]) -> OpTrace:
        steps: dict[str, ComputeOp] = {}
        return OpTrace(tuple(steps.get(n) or steps.setdefault(n, ComputeOp(n)) for n in names))


class OpTraceBuilder:
    """Builds an `OpTrace`. A tensor may be anything hashable, and None is a weight."""

    def __init__(self) -> None:
        self._steps: list[ComputeOp] = []
        self._numbers: dict[Hashable, int] = {}

    def add(
        self, name: str, detail: str, operands: Iterable[Hashable], results: Iterable[Hashable]
    ) -> None:
        self._steps.append(
            ComputeOp(name, detail, self._numbered(operands), self._numbered(results))
        )

    def finish(self, outputs: Iterable[Hashable]) -> OpTrace:
        return OpTrace(tuple(self._steps), self._numbered(outputs))

    def _numbered(self, tensors: Iterable[Hashable]) -> tuple[int, ...]:
        numbers = self._numbers
        return tuple(WEIGHT if t is None else numbers.setdefault(t, len(numbers)) for t in tensors)
