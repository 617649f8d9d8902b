"""What a kernel asks of its caller, written as attributes on its function.

A kernel is `(memref..., scratch: memref<?xi8>, begin: index, end: index) -> i32`. It does the work
items in [begin, end), which are independent, and returns 0 or a `KernelFault`. Each memref says
which operand or result of the group it is, and how a constant is packed.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import IndexType, MemRefType, i32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from ge_mlir.dialects.ge.fields import INT, STRINGS
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.signature import input_attrs
from ge_mlir.support.packing import Packing

WORK_ITEMS = "ge.work_items"
SCRATCH_BYTES = "ge.scratch_bytes"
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
    name: str
    arguments: tuple[KernelArgument, ...]
    types: tuple[str, ...]
    """The memref of each argument, as text."""
    work_items: int
    scratch_bytes: int

    @staticmethod
    def of(function: FuncOp) -> KernelInterface:
        def number(attrs: dict[str, Attribute], name: str) -> int:
            value = INT.decode(attrs[name]) if name in attrs else None
            if value is None or value < 0:
                raise error_at(function, f"expected '{name}' to be an integer of 0 or more")
            return value

        inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
        are_memrefs = len(inputs) > 2 and all(isinstance(type, MemRefType) for type in inputs[:-2])
        if not are_memrefs or inputs[-2:] != (IndexType(),) * 2 or outputs != (i32,):
            expected = "(memrefs..., scratch memref, index, index) -> i32"
            raise error_at(
                function, f"expected the type {expected}, found {function.function_type}"
            )
        arguments = tuple(
            KernelArgument(
                number(attrs, _RESULT if _RESULT in attrs else _OPERAND),
                _RESULT in attrs,
                Packing((STRINGS.decode(attrs[_PACKING]) if _PACKING in attrs else None) or ()),
            )
            for attrs in input_attrs(function)[:-3]
        )
        sizes = (number(function.attributes, name) for name in (WORK_ITEMS, SCRATCH_BYTES))
        return KernelInterface(
            function.sym_name.data, arguments, tuple(map(str, inputs[:-3])), *sizes
        )


def is_kernel(function: FuncOp) -> bool:
    return WORK_ITEMS in function.attributes
