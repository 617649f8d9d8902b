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
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import HasParent, IsolatedFromAbove, NoTerminator, Pure, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from ge_mlir.dialects.ge.base import GeOp, shape_of
from ge_mlir.dialects.ge.constant import WeightAttr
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
from ge_mlir.tensors.shapes import Spec, dense_strides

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

    def strides_at(self, position: int) -> tuple[int, ...]:
        """The strides of a static tensor, by its position among the operands and then results."""
        given = self.strides[position] if self.strides else ()
        return given or dense_strides(shape_of([*self.operands, *self.results][position]))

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
    tensors share.
    """

    name = "ge.program"

    sym_name = prop_def(SymbolNameConstraint())
    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    arena_size = prop_def(IntegerAttr[I64])
    body = region_def("single_block")

    traits = traits_def(IsolatedFromAbove(), NoTerminator(), SymbolOpInterface())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$sym_name `:` $function_type attr-dict-with-keyword $body"


@irdl_op_definition
class Buffer(IRDLOperation):
    """Memory at a byte `offset` in the `"arena"`, in a `"constant"`, an `"input"` or an `"output"`.

    `index` says which input or output, and `value` holds the bytes of a constant. Only an output
    that a NumPy step makes may have a dynamic size.
    """

    name = "ge.buffer"

    space = prop_def(StringAttr)
    index = opt_prop_def(IntegerAttr[I64])
    offset = prop_def(IntegerAttr[I64])
    value = opt_prop_def(WeightAttr)
    memory = result_def(MemRefType)

    traits = traits_def(HasParent(Program))
    assembly_format = (
        "$space (`[` $index^ `]`)? `at` $offset (`of` $value^)? attr-dict `:` type($memory)"
    )

    @property
    def number(self) -> int:
        return 0 if self.index is None else self.index.value.data

    def verify_(self) -> None:
        program, type, space = self.parent_op(), self.memory.type, self.space.data
        assert isinstance(program, Program)
        signature = program.function_type
        ports = {"input": signature.inputs.data, "output": signature.outputs.data}.get(space, ())
        if 0 <= self.number < len(ports):
            spec = spec_of_type(ports[self.number])
            if not spec.is_static and space == "output" and not type.has_static_shape():
                return
            size = spec.nbytes
        elif space == "constant" and self.value is not None:
            size = self.value.data.size
        elif space == "arena" and self.index is None:
            size = program.arena_size.value.data
        else:
            raise VerifyException(
                f"expected one of the program's memories, found {space}[{self.number}]"
            )
        dtype = dtype_of(type.element_type)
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

    A GPU kernel runs as `grid` blocks of `block` threads instead, and its `scratch_bytes` are the
    shared memory of one block.

    `group` is the number of the fusion group, `title` names its ops and `flops` counts their work.
    With `numpy`, the callee is a `ge` function that has no native kernel and is evaluated; its
    operands come first, then its results.
    """

    name = "ge.launch"

    kernel = prop_def(FlatSymbolRefAttrConstr)
    buffers = var_operand_def(MemRefType)
    group = prop_def(IntegerAttr[I64])
    work_items = opt_prop_def(IntegerAttr[I64])
    grid = opt_prop_def(IntegerAttr[I64])
    block = opt_prop_def(IntegerAttr[I64])
    scratch_bytes = opt_prop_def(IntegerAttr[I64])
    numpy = opt_prop_def(UnitAttr)
    title = opt_prop_def(StringAttr)
    flops = opt_prop_def(IntegerAttr[I64])

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$kernel `(` $buffers `)` attr-dict `:` type($buffers)"

    @property
    def sizes(self) -> dict[str, int]:
        """`work_items`, or `grid` and `block`; then `scratch_bytes`."""
        given = {"work_items": self.work_items, "grid": self.grid, "block": self.block}
        sizes = {name: size.value.data for name, size in given.items() if size is not None}
        scratch_bytes = 0 if self.scratch_bytes is None else self.scratch_bytes.value.data
        return sizes | {"scratch_bytes": scratch_bytes}

    def verify_(self) -> None:
        match self.sizes:
            case {"work_items": count, **others} if len(others) == 1:
                if count < 0:
                    raise VerifyException(f"expected 0 or more work items, found {count}")
            case {"grid": grid, "block": block} if self.work_items is None:
                if min(grid, block) < 1:
                    raise VerifyException(
                        f"expected a grid and a block of 1 or more, found {grid} and {block}"
                    )
            case _:
                raise VerifyException("expected either 'work_items', or 'grid' and 'block'")


class _Control(IRDLOperation):
    flag = operand_def(MemRefType)
    first = region_def("single_block")
    second = region_def("single_block")

    traits = traits_def(NoTerminator())


@irdl_op_definition
class Branch(_Control):
    """Runs its first region if the byte at `flag` is not 0, and its second otherwise."""

    name = "ge.branch"

    assembly_format = "$flag attr-dict `:` type($flag) $first `else` $second"


@irdl_op_definition
class Repeat(_Control):
    """Runs its first region; then, unless the byte at `flag` is 0, its second, and starts again."""

    name = "ge.repeat"

    assembly_format = "$flag attr-dict `:` type($flag) $first `do` $second"
