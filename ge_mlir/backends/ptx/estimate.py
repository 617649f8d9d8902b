"""An estimate of a tiled kernel's time, for comparing its possible tilings.

It describes an H100, to whose times `tools/tune_ptx.py` fits the costs.
"""

from __future__ import annotations

from typing import NamedTuple

from ge_mlir.backends.ptx.grid import WARP
from ge_mlir.support.shapes import ceil_div

MULTIPROCESSORS = 132
_REGISTERS = 64 << 10
_SHARED_BYTES = 227 << 10
_THREADS = 2048
_SCHEDULERS = 4
"""In each multiprocessor, like the three before it. Each issues one warp's instruction a cycle."""


class Work(NamedTuple):
    """What a kernel does. From `turns` on, the counts are for one thread over the whole kernel."""

    blocks: int
    threads: int
    registers: int
    shared_bytes: int
    fetched_bytes: int
    """By all the blocks together."""
    turns: int
    """The barriers, before each of which it waits for global memory."""
    multiplies: int
    """FMA instructions."""
    mmas: int
    shared_loads: int
    shared_words: int
    """What those loads bring."""
    copies: int
    """Loads from global memory, with their addresses."""
    shared_stores: int
    others: int
    """The instructions of the epilogue and the softmax."""
    is_split: bool
    gathered_words: int
    """Of other blocks' sums."""

    @property
    def resident_blocks(self) -> int:
        """How many fit a multiprocessor at once."""
        limits = _REGISTERS // self.registers, _THREADS
        return max(min(min(limits) // self.threads, _SHARED_BYTES // self.shared_bytes), 1)


class Costs(NamedTuple):
    """In cycles, for one of each thing that `Work` counts."""

    mma: float = 16
    copy: float = 10
    turn: float = 20
    other: float = 1
    shared_word: float = 0.6
    shared_store: float = 3
    lone_instruction: float = 1.3
    """Of a warp that has no other to hide its stalls."""
    lone_shared_load: float = 4
    wait: float = 500
    """For global memory, in each turn."""
    start: float = 1500
    """Of a block: its first loads and its last stores."""
    split: float = 2000
    gathered_word: float = 10
    fetched_byte: float = 0.0004
    overlap: float = 2.5
    """The exponent of the norm that adds up times which partly hide each other."""


COSTS = Costs()


def cycles(work: Work, costs: Costs = COSTS) -> float:
    def overlapping(*times: float) -> float:
        return sum(time**costs.overlap for time in times) ** (1 / costs.overlap)

    issued = (
        work.multiplies
        + work.mmas * costs.mma
        + work.shared_loads
        + work.shared_stores
        + work.copies * costs.copy
        + work.turns * costs.turn
        + work.others * costs.other
    )
    shared = work.shared_words * costs.shared_word + work.shared_stores * costs.shared_store
    busy = work.threads // WARP * overlapping(issued / _SCHEDULERS, shared)
    computing = issued * costs.lone_instruction + work.shared_loads * costs.lone_shared_load
    alone = overlapping(computing, work.turns * costs.wait) + costs.start
    alone += work.is_split * costs.split
    waves, rest = divmod(ceil_div(work.blocks, MULTIPROCESSORS), work.resident_blocks)
    total = waves * overlapping(work.resident_blocks * busy, alone)
    total += bool(rest) * overlapping(rest * busy, alone)
    total = overlapping(total, work.fetched_bytes * costs.fetched_byte)
    return total + work.gathered_words * costs.gathered_word
