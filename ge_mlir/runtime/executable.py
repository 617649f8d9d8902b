"""A compiled program as plain data: what a `.gem` file holds."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

from ge_mlir.runtime.abi import ALIGNMENT, SEED
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Shape, Spec
from ge_mlir.tensors.symbolic import Dim, value_at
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
    offset: Dim
    """In bytes."""


class BufferView(NamedTuple):
    """How a step that runs by NumPy sees a buffer. Its shape is None if no formula gives it."""

    dtype: DType
    shape: Shape | None
    strides: Shape


class Definition(NamedTuple):
    name: str
    value: Dim


class Reading(NamedTuple):
    """Variables that are read from 64-bit integers in memory. An empty name skips one."""

    pointer: Pointer
    names: tuple[str, ...]


class Requirement(NamedTuple):
    left: Dim
    relation: str
    right: Dim
    is_assumed: bool
    needed_by: str


class Allocation(NamedTuple):
    """An `output` of this shape, or an `arena` of at least `shape[0]` bytes."""

    space: str
    number: int
    shape: Shape
    changed: Shape = ()
    """For state that starts as the old one: the first row that may be written, and the end."""


class StatePair(NamedTuple):
    """An input, and the output that is its next value."""

    input: int
    output: int
    axis: int | None
    """If it is updated in place, the axis that kernels see first."""
    empty_keeps: bool = False
    """Whether an output without elements stands for the input, unchanged."""


Statement = Definition | Reading | Requirement | Allocation


LARGE_BRANCH = 1 << 28


@dataclass(frozen=True)
class Step:
    kind: str
    """`kernel`, `numpy`, `copy`, `plan`, or `test`, which goes to `otherwise` on a false flag."""
    pointers: tuple[Pointer, ...]
    work_items: Dim
    next: int
    otherwise: int | None = None
    symbol: str = ""
    """The kernel, or the function of the graph that is evaluated."""
    group: int = -1
    title: str = ""
    flops: Dim = 0
    scratch_bytes: Dim = 0
    operands: tuple[BufferView, ...] = ()
    results: tuple[BufferView, ...] = ()
    block_size: int = 0
    """The threads in a block of a GPU kernel, whose grid is its work items."""
    branch_bytes: int = 0
    """The part of the arena that the step's branch uses, if that is more than `LARGE_BRANCH`."""
    sizes: tuple[Definition, ...] = ()
    """The step's own variables. If it has any, its counts and views are formulas of those."""
    defines: tuple[str, ...] = ()
    """The variables that take their values from the shapes of a NumPy step's results."""
    plan: tuple[Statement, ...] = ()

    @property
    def label(self) -> str:
        return f"{group_name(self.group)} ({self.title})"

    def own_sizes(self, values: Mapping[str, int]) -> Mapping[str, int]:
        """The values of the variables that the step sees, given the program's."""
        return {name: value_at(size, values) for name, size in self.sizes} or values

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
    """None if there is only the graph, to be compiled for each set of shapes."""
    objects: Sequence[bytes] = ()
    constants: Sequence[Array] = ()
    arena_bytes: int = 0
    passes: str | None = None
    """The pipeline that optimises the graph for a new shape, unless it is the usual one."""
    unchecked_passes: Sequence[str] = ()
    """The user's own passes that changed the graph, if their results were not checked."""
    input_shapes: Sequence[Shape] | None = None
    """The shapes of the inputs in the plans' variables, if there are plans."""
    keeps_open_graph: bool = False
    """Whether the graph is free of the plans' assumptions, so that it can run what they cannot."""
    state: Sequence[StatePair] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """What the model's file says of itself, by the names of onnxruntime's `ModelMetadata`."""

    @cached_property
    def leading_axes(self) -> dict[int, int]:
        """The axis that kernels see first, for each input that is updated in place."""
        return {pair.input: pair.axis for pair in self.state if pair.axis is not None}

    def model_shape(self, input: int) -> Shape:
        """An input's shape, in the plans' variables if there are any, with the model's axes."""
        if self.input_shapes is None:
            return self.inputs[input].spec.shape or ()
        shape = list(self.input_shapes[input])
        if axis := self.leading_axes.get(input):
            shape.insert(axis, shape.pop(0))
        return tuple(shape)

    @cached_property
    def draws(self) -> bool:
        """Whether the last input is a seed."""
        return bool(self.inputs) and self.inputs[-1].name == SEED

    @property
    def own_inputs(self) -> Sequence[Port]:
        """The inputs that the model has."""
        return self.inputs[: len(self.inputs) - self.draws]

    @property
    def given_inputs(self) -> list[int]:
        """Those that the caller of a session gives, as they are neither state nor the seed."""
        kept = {pair.input for pair in self.state}
        return [index for index in range(len(self.own_inputs)) if index not in kept]

    @property
    def returned_outputs(self) -> list[int]:
        kept = {pair.output for pair in self.state}
        return [index for index in range(len(self.outputs)) if index not in kept]

    @property
    def is_planned(self) -> bool:
        return self.input_shapes is not None

    @property
    def shapes_of_inputs(self) -> Sequence[Shape]:
        return self.input_shapes or [spec.static_shape for _, spec in self.inputs]


@dataclass
class Profile:
    """What one run measures: the time of each step, and the values of the variables at its end."""

    nanoseconds: Array
    sizes: dict[str, int] = field(default_factory=dict)


def seed_array(seed: int | None = None) -> Array:
    """The value of a program's seed: this one, or a new one."""
    seed = int.from_bytes(os.urandom(8)) if seed is None else seed
    require(isinstance(seed, Integral) and 0 <= seed < 2**64, "a seed in [0, 2**64)", repr(seed))
    return np.array(seed, np.uint64)


def aligned_bytes(size: int) -> Array:
    """Zeros that start at a cache line. Their pages take no memory until they are touched."""
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]
