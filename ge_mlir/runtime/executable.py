"""A compiled program as plain data: what a `.gem` file holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ge_mlir.runtime.abi import ALIGNMENT
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.weights import Blob


def group_name(number: int) -> str:
    """A fusion group's name in messages and pictures, and for its folder in a dump."""
    return f"fusion_group_{number}"


class Port(NamedTuple):
    """An input or an output."""

    name: str
    spec: Spec


class Pointer(NamedTuple):
    space: str
    """`arena`, `constant`, `input` or `output`."""
    number: int
    offset: int
    """In bytes."""


class BufferView(NamedTuple):
    """How a step that runs by NumPy sees a buffer. An output of dynamic shape has no shape."""

    dtype: DType
    shape: tuple[int, ...] | None
    strides: tuple[int, ...]


LARGE_BRANCH = 1 << 28


@dataclass(frozen=True)
class Step:
    kind: str
    """`kernel`, `numpy`, `copy`, or `test`, which goes to `otherwise` if its flag is false."""
    pointers: tuple[Pointer, ...]
    work_items: int
    next: int
    otherwise: int | None = None
    symbol: str = ""
    """The kernel, or the function of the graph that is evaluated."""
    group: int = -1
    title: str = ""
    flops: int = 0
    scratch_bytes: int = 0
    operands: tuple[BufferView, ...] = ()
    results: tuple[BufferView, ...] = ()
    block_size: int = 0
    """The threads in a block of a GPU kernel, whose grid is its work items."""
    branch_bytes: int = 0
    """The part of the arena that the step's branch uses, if that is more than `LARGE_BRANCH`."""

    @property
    def label(self) -> str:
        return f"{group_name(self.group)} ({self.title})"

    @property
    def operand_places(self) -> list[tuple[Pointer, BufferView]]:
        """The pointer and the view of each operand of a NumPy step."""
        return list(zip(self.pointers, self.operands, strict=False))


class PackedWeight(NamedTuple):
    """Weights of the graph that can be recovered from one of the program's constants."""

    constant: int
    spec: Spec
    packing: Packing


@dataclass(frozen=True)
class StoredGraph:
    """MLIR text with the NumPy steps' functions and, if `entry` names it, the whole graph.

    Its `#ge.weight` attributes give an index into `weights` as their offset.
    """

    text: str
    weights: Sequence[Blob | PackedWeight]
    entry: str | None


@dataclass(frozen=True)
class Executable:
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    target: str
    triple: str
    features: Sequence[str]
    graph: Callable[[], StoredGraph]
    """Made on demand, since only saving and NumPy steps need it."""
    defaults: Mapping[str, Array] = field(default_factory=dict)
    """Values for the inputs that a caller may leave out."""
    steps: Sequence[Step] | None = None
    """None if the inputs' shapes are dynamic, so that there is only the graph."""
    objects: Sequence[bytes] = ()
    constants: Sequence[Array] = ()
    arena_bytes: int = 0
    passes: str | None = None
    """The pipeline that optimises the graph for a new shape, unless it is the usual one."""


def aligned_bytes(size: int) -> Array:
    """Zeros that start at a cache line. Their pages take no memory until they are touched."""
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]
