"""The ops that the compiler's stages make: fusion groups, and the program that launches them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DictionaryAttr,
    FlatSymbolRefAttrConstr,
    FunctionType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolNameConstraint,
    UnitAttr,
)
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import HasParent, IsolatedFromAbove, NoTerminator, Pure, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from ge_mlir.dialects.ge.base import GeOp
from ge_mlir.dialects.ge.fields import (
    INTS,
    STRING,
    Body,
    list_of,
    optional_attr,
    variadic_operand,
    variadic_result,
)
from ge_mlir.dialects.ge.regions import check_types, run_block, yielded
from ge_mlir.dialects.ge.types import dtype_of, spec_of_type
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array
from ge_mlir.support.shapes import Spec

LISTS_OF_INTS = list_of(INTS, "a list of lists of integers")


class FusionGroup(GeOp):
    """Ops that become one kernel. The region computes the results from its arguments.

    `strides` gives the memory layout of each operand and then of each result, in elements; an
    empty list, like an absent attribute, means row-major. `constants` lists the operands that are
    known at compile time, and `kernel` names the function that the group was lowered to.
    """

    name = "ge.fusion_group"
    extension = True
    traits = traits_def(Pure(), IsolatedFromAbove())

    inputs = variadic_operand()
    outputs = variadic_result()
    body = Body()
    strides = optional_attr(LISTS_OF_INTS)
    constants = optional_attr(INTS)
    kernel = optional_attr(STRING)

    def infer(self, inputs: tuple[Spec, ...]) -> list[Spec]:
        check_types(self.operand_types, self.body.block.args, "region arguments")
        results = [spec_of_type(value.type) for value in yielded(self.body)]
        tensors = [*inputs, *results]
        if (strides := self.strides) is not None:
            require(len(strides) == len(tensors), f"{len(tensors)} lists of strides", len(strides))
            for steps, spec in zip(strides, tensors, strict=True):
                fits = len(steps) in (0, spec.rank) and min(steps, default=0) >= 0
                require(fits, f"a stride of 0 or more for each axis of {spec}", list(steps))
        for index in self.constants or ():
            require(0 <= index < len(inputs), "'constants' to list operands", index)
        return results

    def evaluate(self, inputs: tuple[Array, ...]) -> list[Array]:
        return run_block(self.body.block, inputs)

    def run(self, operands: Sequence[Array]) -> list[Array]:
        return self.evaluate(tuple(operands))


@irdl_op_definition
class Program(IRDLOperation):
    """A compiled function: buffers, and the launches that run on them in order.

    It keeps the function's type and names. `arena_size` is the bytes that all its intermediate
    tensors share, and `constants_size` those of its packed weights.
    """

    name = "ge.program"

    sym_name = prop_def(SymbolNameConstraint())
    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    arena_size = prop_def(IntegerAttr[I64])
    constants_size = prop_def(IntegerAttr[I64])
    body = region_def("single_block")

    traits = traits_def(IsolatedFromAbove(), NoTerminator(), SymbolOpInterface())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$sym_name `:` $function_type attr-dict-with-keyword $body"

    def size_of(self, space: str, index: int) -> int | None:
        """The bytes in one of the program's memories, or None if it has no such memory."""
        if space in ("arena", "constants"):
            size = self.arena_size if space == "arena" else self.constants_size
            return None if index else size.value.data
        signature = self.function_type
        types = {"input": signature.inputs.data, "output": signature.outputs.data}.get(space, ())
        return spec_of_type(types[index]).nbytes if 0 <= index < len(types) else None


@irdl_op_definition
class Buffer(IRDLOperation):
    """Memory at a byte `offset` in the `"arena"`, the `"constants"`, or an `"input"` or `"output"`.

    `index` says which input or output.
    """

    name = "ge.buffer"

    space = prop_def(StringAttr)
    index = opt_prop_def(IntegerAttr[I64])
    offset = prop_def(IntegerAttr[I64])
    memory = result_def(MemRefType)

    traits = traits_def(HasParent(Program))
    assembly_format = "$space (`[` $index^ `]`)? `at` $offset attr-dict `:` type($memory)"

    def verify_(self) -> None:
        program, type = self.parent_op(), self.memory.type
        if not isinstance(program, Program):
            return
        space, index = self.space.data, 0 if self.index is None else self.index.value.data
        size, dtype = program.size_of(space, index), dtype_of(type.element_type)
        if size is None:
            raise VerifyException(f"expected one of the program's memories, found {space}[{index}]")
        if dtype is None or not type.has_static_shape():
            raise VerifyException(f"expected a static memref of numbers, found {type}")
        start = self.offset.value.data
        end = start + type.element_count() * dtype.size
        if not 0 <= start <= end <= size:
            raise VerifyException(
                f"expected a range within the {size} bytes of the {space}, found {start} to {end}"
            )


@irdl_op_definition
class Launch(IRDLOperation):
    """Runs `kernel` on the buffers, for every work item in [0, `work_items`).

    `group` is the number of the fusion group. With `numpy`, the callee is a `ge` function that
    has no native kernel and is evaluated.
    """

    name = "ge.launch"

    kernel = prop_def(FlatSymbolRefAttrConstr)
    buffers = var_operand_def(MemRefType)
    group = prop_def(IntegerAttr[I64])
    work_items = prop_def(IntegerAttr[I64])
    scratch_bytes = opt_prop_def(IntegerAttr[I64])
    numpy = opt_prop_def(UnitAttr)

    traits = traits_def(HasParent(Program))
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$kernel `(` $buffers `)` attr-dict `:` type($buffers)"

    def verify_(self) -> None:
        if (count := self.work_items.value.data) < 0:
            raise VerifyException(f"expected 0 or more work items, found {count}")
