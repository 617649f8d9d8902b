"""What a kernel asks of its caller, written as attributes on its function.

Each memref says which operand or result of the group it is, and how a constant is packed.

A CPU kernel is `(memref..., scratch: memref<?xi8>, begin: index, end: index) -> i32`. It does the
work items in [begin, end), which are independent, and returns 0 or a `KernelFault`. With dynamic
sizes, the last memref holds the variables that it names, and the counts are formulas of those.

A GPU kernel is `(memref..., status: memref<1xi32>) -> ()`. Its work items are the blocks of its
grid, its scratch memory is their shared memory, and it stores a `KernelFault` in `status`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import DenseArrayBase, IndexType, MemRefType, StringAttr, i32, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from ge_mlir.dialects.ge.fields import INT, STRINGS
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.signature import input_attrs
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.size_text import parse_size
from ge_mlir.tensors.symbolic import Dim, variables_in

WORK_ITEMS = "ge.work_items"
SCRATCH_BYTES = "ge.scratch_bytes"
VARIABLES = "ge.sizes"
GRID_SIZE, BLOCK_SIZE = "gpu.known_grid_size", "gpu.known_block_size"
INDEX_BITS = "ge.index_bits"
"""32 on a kernel whose indices all fit in so few."""
STATUS = MemRefType(i32, [1])
_OPERAND, _RESULT, _PACKING = "ge.operand", "ge.result", "ge.packing"


@dataclass(frozen=True)
class KernelArgument:
    index: int
    is_result: bool = False
    packing: Packing = Packing()  # noqa: RUF009

    def attributes(self) -> dict[str, Attribute]:
        attrs = {_RESULT if self.is_result else _OPERAND: INT.encode(self.index)}
        return attrs | (
            {_PACKING: STRINGS.encode(self.packing.steps)} if self.packing.steps else {}
        )


@dataclass(frozen=True)
class KernelInterface:
    """A kernel's arguments, work items and scratch size."""

    name: str
    arguments: tuple[KernelArgument, ...]
    types: tuple[str, ...]
    """The memref of each argument, as text."""
    work_items: Dim
    scratch_bytes: Dim
    block_size: int = 0
    """The threads in a block of a GPU kernel; 0 for a CPU kernel."""
    sizes: tuple[str, ...] = ()

    @staticmethod
    def of(function: FuncOp) -> KernelInterface:
        inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
        if is_gpu_kernel(function):
            tensors, expected = inputs[:-1], "(memrefs..., memref<1xi32>) -> ()"
            ends_well = inputs[-1:] == (STATUS,) and not outputs
        else:
            tensors, expected = inputs[:-3], "(memrefs..., scratch memref, index, index) -> i32"
            has_scratch = len(inputs) > 2 and isinstance(inputs[-3], MemRefType)
            ends_well = has_scratch and inputs[-2:] == (IndexType(),) * 2 and outputs == (i32,)
        if not ends_well or not all(isinstance(type, MemRefType) for type in tensors):
            raise error_at(
                function, f"expected the type {expected}, found {function.function_type}"
            )
        last = input_attrs(function)[len(tensors) - 1] if tensors else {}
        sizes = (STRINGS.decode(last[VARIABLES]) if VARIABLES in last else None) or ()
        if sizes:
            if tensors[-1] != (expected_type := MemRefType(i64, [len(sizes)])):
                raise error_at(
                    function, f"expected the sizes as {expected_type}, found {tensors[-1]}"
                )
            tensors = tensors[:-1]
        arguments = tuple(
            KernelArgument(
                _number(function, attrs, _RESULT if _RESULT in attrs else _OPERAND),
                _RESULT in attrs,
                Packing((STRINGS.decode(attrs[_PACKING]) if _PACKING in attrs else None) or ()),
            )
            for attrs in input_attrs(function)[: len(tensors)]
        )
        if is_gpu_kernel(function):
            work_items: Dim
            work_items, block_size = _size(function, GRID_SIZE), _size(function, BLOCK_SIZE)
        else:
            work_items, block_size = _count(function, WORK_ITEMS, sizes), 0
        scratch_bytes = _count(function, SCRATCH_BYTES, sizes)
        name, types = function.sym_name.data, tuple(map(str, tensors))
        return KernelInterface(name, arguments, types, work_items, scratch_bytes, block_size, sizes)

    @property
    def launch_sizes(self) -> dict[str, Dim]:
        """The sizes of a launch, as the attributes of a `ge.launch`."""
        if self.block_size:
            sizes = {"grid": self.work_items, "block": self.block_size}
        else:
            sizes = {"work_items": self.work_items}
        return sizes | {"scratch_bytes": self.scratch_bytes}


def _number(function: FuncOp, attrs: Mapping[str, Attribute], name: str) -> int:
    value = INT.decode(attrs[name]) if name in attrs else None
    if value is None or value < 0:
        raise error_at(function, f"expected '{name}' to be an integer of 0 or more")
    return value


def _count(function: FuncOp, name: str, sizes: Sequence[str]) -> Dim:
    if not isinstance(stored := function.attributes.get(name), StringAttr):
        return _number(function, function.attributes, name)
    formula = parse_size(stored.data)
    if not {*variables_in(formula)} <= {*sizes}:
        raise error_at(
            function, f"expected '{name}' to use only the sizes {[*sizes]}, found {stored}"
        )
    return formula


def _size(function: FuncOp, name: str) -> int:
    given = function.attributes.get(name)
    is_array = isinstance(given, DenseArrayBase) and given.elt_type == i32
    match given.get_values() if is_array else ():  # type: ignore[union-attr]
        case (int(size), 1, 1) if size > 0:
            return size
    raise error_at(function, f"expected '{name}' to be array<i32: N, 1, 1>, with N above 0")


def is_gpu_kernel(function: FuncOp) -> bool:
    return GRID_SIZE in function.attributes


def is_kernel(function: FuncOp) -> bool:
    return WORK_ITEMS in function.attributes or is_gpu_kernel(function)
