"""From a `ge.program` to the plain data that the runtime takes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import STRINGS
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.program import Branch, Repeat, size_of
from ge_mlir.dialects.ge.signature import input_attrs, output_attrs
from ge_mlir.dialects.ge.sizes import SIZES
from ge_mlir.dialects.ge.types import dtype_of, spec_of_type
from ge_mlir.driver.compiler.instructions import STRIDES, PackedBlob
from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.formats.mlir.versions import versioned
from ge_mlir.runtime.abi import ALIGNMENT
from ge_mlir.runtime.executable import (
    LARGE_BRANCH,
    Allocation,
    BufferView,
    Definition,
    PackedWeight,
    Pointer,
    Reading,
    Requirement,
    Statement,
    Step,
    StoredGraph,
    aligned_bytes,
)
from ge_mlir.support import forks
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.threads import in_threads
from ge_mlir.tensors.shapes import dense_strides, round_up
from ge_mlir.tensors.symbolic import Dim, value_at
from ge_mlir.tensors.weights import Blob


class _Jump(NamedTuple):
    label: object


def flatten_steps(
    program: ge.Program, functions: Mapping[str, FuncOp]
) -> tuple[list[Step], list[Blob]]:
    """The steps, each naming the next, and the constants that they point to."""
    constants: dict[Blob, int] = {}
    has_branches = not program.is_dynamic and any(
        isinstance(op, Branch | Repeat) for op in program.body.block.ops
    )

    def pointer(value: SSAValue) -> Pointer:
        buffer = value.owner
        assert isinstance(buffer, ge.Buffer)
        number = (
            buffer.number
            if buffer.value is None
            else constants.setdefault(buffer.value.data, len(constants))
        )
        return Pointer(buffer.space.data, number, buffer.start)

    def statement(op: Operation) -> Statement:
        match op:
            case ge.Read():
                return Reading(pointer(op.source), STRINGS.decode(op.variables) or ())
            case ge.LetSize():
                return Definition(op.variable, op.value)
            case ge.RequireSizes():
                return Requirement(*op.condition, op.needed_by)
            case ge.Allocate():
                shape, changed = (tuple(map(size_of, x or ())) for x in (op.shape, op.changed))
                return Allocation(op.space.data, op.index.value.data, shape, changed)
        raise error_at(op, "cannot be part of a plan")

    def items(block: Block) -> Iterator[Any]:
        """Steps, jumps and labels. A test comes with the label that it may go to."""
        size = _arena_bytes(block) if has_branches else 0
        size *= size > LARGE_BRANCH
        for op in block.ops:
            pointers = tuple(map(pointer, op.operands))
            other, end = object(), object()
            if isinstance(op, ge.Launch):
                yield replace(_launch_step(op, pointers, functions), branch_bytes=size), None
            elif isinstance(op, memref.CopyOp):
                yield Step("copy", pointers, _bytes_of(op.source), 0, branch_bytes=size), None
            elif isinstance(op, ge.Plan):
                yield Step("plan", (), 0, 0, plan=tuple(map(statement, op.body.block.ops))), None
            elif isinstance(op, Branch):
                test = Step("test", pointers, 1, 0), other
                yield from (
                    test,
                    *items(op.first.block),
                    _Jump(end),
                    other,
                    *items(op.second.block),
                    end,
                )
            elif isinstance(op, Repeat):
                test = Step("test", pointers, 1, 0), end
                yield from (
                    other,
                    *items(op.first.block),
                    test,
                    *items(op.second.block),
                    _Jump(other),
                    end,
                )
            elif not isinstance(op, ge.Buffer):
                raise error_at(op, "cannot be part of a program")

    listing = list(items(program.body.block))
    labels = {item: position for position, item in enumerate(listing) if type(item) is object}
    numbers = {
        position: number
        for number, position in enumerate(
            p for p, item in enumerate(listing) if type(item) is tuple
        )
    }

    def step_from(position: int) -> int:
        while position < len(listing) and position not in numbers:
            item = listing[position]
            position = labels[item.label] if isinstance(item, _Jump) else position + 1
        return numbers.get(position, len(numbers))

    steps = [
        replace(step, next=step_from(position + 1), otherwise=label and step_from(labels[label]))
        for position in numbers
        for step, label in [listing[position]]
    ]
    return steps, list(constants)


def _arena_bytes(block: Block) -> int:
    """How much of the arena the block's own steps touch."""
    buffers = {x.owner for op in block.ops for x in op.operands if isinstance(x.owner, ge.Buffer)}
    size = end = 0
    for start, length in sorted(
        (b.offset.value.data, value_at(_bytes_of(b.memory), {}))
        for b in buffers
        if b.space.data == "arena"
    ):
        size, end = size + max(start + length - max(start, end), 0), max(end, start + length)
    return size


def _bytes_of(memory: Any) -> Dim:
    dtype = dtype_of(memory.type.element_type)
    assert dtype is not None
    return memory.owner.count * dtype.size


def _launch_step(
    op: ge.Launch, pointers: tuple[Pointer, ...], functions: Mapping[str, FuncOp]
) -> Step:
    symbol, sizes = op.kernel.string_value(), op.counts
    step = Step(
        "kernel",
        pointers,
        sizes["grid" if "grid" in sizes else "work_items"],
        0,
        None,
        symbol,
        op.group.value.data,
        symbol if op.title is None else op.title.data,
        0 if op.flops is None else size_of(op.flops),
        sizes["scratch_bytes"],
        block_size=0 if op.block is None else op.block.value.data,
        sizes=tuple(starmap(Definition, op.bindings.items())),
        defines=tuple(name.data for name in op.defines or ()),
    )
    if op.numpy is None:
        return step
    if symbol not in functions:
        raise error_at(op, f"expected a function @{symbol}, found none")
    function = functions[symbol]
    operands = tuple(map(_layout, function.function_type.inputs, input_attrs(function)))
    results = tuple(map(_layout, function.function_type.outputs, output_attrs(function)))
    return replace(step, kind="numpy", operands=operands, results=results)


def _layout(type: Attribute, attrs: Mapping[str, Attribute]) -> BufferView:
    spec = spec_of_type(type)
    if spec.shape is None or not spec.is_sized:
        return BufferView(spec.dtype, None, ())
    strides = SIZES.decode(attrs[STRIDES]) if STRIDES in attrs else None
    return BufferView(spec.dtype, spec.shape, strides or dense_strides(spec.shape))


class Constants:
    """Packed weights in memory. The programs for one model's several shapes share them.

    Each lasts only as long as some program holds it.
    """

    def __init__(self) -> None:
        self._arrays: WeakValueDictionary[Blob, Array] = WeakValueDictionary()
        self._lock = forks.Lock()

    def load(self, blobs: Sequence[Blob], jobs: int) -> list[Array]:
        with self._lock:
            held = {blob: self._arrays.get(blob) for blob in blobs}  # so that none goes meanwhile
            missing = [blob for blob, array in held.items() if array is None]
            # One allocation, so that it gets huge pages where the system offers them.
            memory = aligned_bytes(sum(round_up(blob.size, ALIGNMENT) for blob in missing))
            arrays, start = [], 0
            for blob in missing:
                arrays.append(memory[start : start + blob.size])
                start += round_up(blob.size, ALIGNMENT)
            in_threads(jobs, [partial(_fill, *pair) for pair in zip(arrays, missing, strict=True)])
            self._arrays.update(zip(missing, arrays, strict=True))
            return [self._arrays[blob] for blob in blobs]


def _fill(memory: Array, blob: Blob) -> None:
    if isinstance(blob, PackedBlob) and blob.packing.steps:
        packed = blob.packed()
        np.copyto(memory.view(packed.dtype).reshape(packed.shape), packed)
        return
    start = 0
    for chunk in (blob.source if isinstance(blob, PackedBlob) else blob).chunks():
        memory[start : start + chunk.nbytes] = np.frombuffer(chunk, np.uint8)
        start += chunk.nbytes


def stored_graph(
    module: ModuleOp, entry: str | None, constants: Sequence[Blob] = ()
) -> StoredGraph:
    """`module` as a `.gem` keeps it. Weights that a constant can give back are not repeated."""
    packed = {
        blob.source: PackedWeight(index, blob.spec, blob.packing)
        for index, blob in enumerate(constants)
        if isinstance(blob, PackedBlob) and blob.packing.is_reversible
    }
    numbers: dict[Blob, int] = {}
    with versioned(module):
        text = print_mlir(
            module, place_weight=lambda blob: ("gem", numbers.setdefault(blob, len(numbers)))
        )
    return StoredGraph(text, [packed.get(blob, blob) for blob in numbers], entry)
