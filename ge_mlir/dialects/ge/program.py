"""The ops of a compiled program: its buffers, its plans and its launches."""

from __future__ import annotations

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
    i64,
)
from xdsl.ir import Attribute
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
from xdsl.traits import HasParent, IsolatedFromAbove, NoTerminator, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from ge_mlir.dialects.ge.constant import WeightAttr
from ge_mlir.dialects.ge.sizes import BINDINGS, SIZE
from ge_mlir.dialects.ge.types import dtype_of, spec_of_type
from ge_mlir.support.errors import require
from ge_mlir.tensors.symbolic import Dim

_Size = IntegerAttr[I64] | StringAttr


def size_of(stored: Attribute) -> Dim:
    size = SIZE.decode(stored)
    assert size is not None
    return size


@irdl_op_definition
class Program(IRDLOperation):
    """A compiled function: buffers, and the launches that run on them in order.

    It keeps the function's type and names. `arena_size` is the bytes that all its intermediate
    tensors share; with dynamic sizes it is 0, and each `ge.plan` allocates an arena instead.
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

    @property
    def is_dynamic(self) -> bool:
        steps = (op for op in self.body.block.ops if not isinstance(op, Buffer))
        return isinstance(next(steps, None), Plan)


@irdl_op_definition
class Buffer(IRDLOperation):
    """Memory at a byte `offset` in the `"arena"`, in a `"constant"`, an `"input"` or an `"output"`.

    `index` says which input, output or planned arena, and `value` holds the bytes of a constant.
    `shift` is a formula that adds to the offset, and `elements` that of a dynamic size.
    """

    name = "ge.buffer"

    space = prop_def(StringAttr)
    index = opt_prop_def(IntegerAttr[I64])
    offset = prop_def(IntegerAttr[I64])
    shift = opt_prop_def(StringAttr)
    elements = opt_prop_def(StringAttr)
    value = opt_prop_def(WeightAttr)
    memory = result_def(MemRefType)

    traits = traits_def(HasParent(Program))
    assembly_format = (
        "$space (`[` $index^ `]`)? `at` $offset (`+` $shift^)? (`for` $elements^)? "
        "(`of` $value^)? attr-dict `:` type($memory)"
    )

    @property
    def start(self) -> Dim:
        return self.offset.value.data + (0 if self.shift is None else size_of(self.shift))

    @property
    def count(self) -> Dim:
        """The number of its elements."""
        return self.memory.type.element_count() if self.elements is None else size_of(self.elements)

    @property
    def number(self) -> int:
        return 0 if self.index is None else self.index.value.data

    def verify_(self) -> None:
        program, type, space = self.parent_op(), self.memory.type, self.space.data
        assert isinstance(program, Program)
        signature = program.function_type
        ports = {"input": signature.inputs.data, "output": signature.outputs.data}.get(space, ())
        is_planned = self.shift or self.elements or (space == "arena" and self.index is not None)
        if (
            is_planned
            and program.is_dynamic
            and (space == "arena" or 0 <= self.number < len(ports))
        ):
            _ = self.start, self.count
            return
        if 0 <= self.number < len(ports):
            spec = spec_of_type(ports[self.number])
            if not spec.is_static and (program.is_dynamic or not type.has_static_shape()):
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
        if self.elements and program.is_dynamic:
            return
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
    operands come first, then its results, whose shapes give a value to the variables in `defines`.

    With `sizes`, the callee is given those variables, and the counts may be formulas of them.
    """

    name = "ge.launch"

    kernel = prop_def(FlatSymbolRefAttrConstr)
    buffers = var_operand_def(MemRefType)
    group = prop_def(IntegerAttr[I64])
    work_items = opt_prop_def(_Size)
    grid = opt_prop_def(IntegerAttr[I64])
    block = opt_prop_def(IntegerAttr[I64])
    scratch_bytes = opt_prop_def(_Size)
    numpy = opt_prop_def(UnitAttr)
    title = opt_prop_def(StringAttr)
    flops = opt_prop_def(_Size)
    sizes = opt_prop_def(ArrayAttr[StringAttr])
    defines = opt_prop_def(ArrayAttr[StringAttr])

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$kernel `(` $buffers `)` attr-dict `:` type($buffers)"

    @property
    def bindings(self) -> dict[str, Dim]:
        bindings = {} if self.sizes is None else BINDINGS.decode(self.sizes)
        require(bindings is not None, f"'sizes' to be {BINDINGS.description}", self.sizes)
        return bindings or {}

    @property
    def counts(self) -> dict[str, Dim]:
        """`work_items`, or `grid` and `block`; then `scratch_bytes`."""
        given = {"work_items": self.work_items, "grid": self.grid, "block": self.block}
        sizes = {name: size_of(size) for name, size in given.items() if size is not None}
        scratch_bytes = 0 if self.scratch_bytes is None else size_of(self.scratch_bytes)
        return sizes | {"scratch_bytes": scratch_bytes}

    def verify_(self) -> None:
        _ = self.bindings
        match self.counts:
            case {"work_items": count, **others} if len(others) == 1:
                if isinstance(count, int) and count < 0:
                    raise VerifyException(f"expected 0 or more work items, found {count}")
            case {"grid": int(grid), "block": int(block)} if self.work_items is None:
                if min(grid, block) < 1:
                    raise VerifyException(
                        f"expected a grid and a block of 1 or more, found {grid} and {block}"
                    )
            case _:
                raise VerifyException("expected either 'work_items', or 'grid' and 'block'")


@irdl_op_definition
class Plan(IRDLOperation):
    """Computes and checks sizes, and allocates memory, for the steps up to the next plan.

    It holds `ge.read`, `ge.let_size`, `ge.require_sizes` and `ge.allocate`.
    """

    name = "ge.plan"

    body = region_def("single_block")

    traits = traits_def(NoTerminator())
    assembly_format = "$body attr-dict"


@irdl_op_definition
class Read(IRDLOperation):
    """Defines a variable for each element of a buffer of i64. "" skips one."""

    name = "ge.read"

    source = operand_def(MemRefType)
    variables = prop_def(ArrayAttr[StringAttr])

    traits = traits_def(HasParent(Plan))
    assembly_format = "$variables `from` $source attr-dict `:` type($source)"

    def verify_(self) -> None:
        if self.source.type != (expected := MemRefType(i64, [len(self.variables)])):
            raise VerifyException(f"expected {expected}, found {self.source.type}")


@irdl_op_definition
class Allocate(IRDLOperation):
    """Makes an `"output"` of this `shape`, or makes an `"arena"` hold at least this many bytes.

    With `changed`, the output is state that starts as the old one. The program writes only to the
    rows from the first formula to the second.
    """

    name = "ge.allocate"

    space = prop_def(StringAttr)
    index = prop_def(IntegerAttr[I64])
    shape = prop_def(ArrayAttr[StringAttr])
    changed = opt_prop_def(ArrayAttr[StringAttr])

    traits = traits_def(HasParent(Plan))
    assembly_format = "$space `[` $index `]` `as` $shape (`changing` $changed^)? attr-dict"

    def verify_(self) -> None:
        program = self.parent_op()
        while program is not None and not isinstance(program, Program):
            program = program.parent_op()
        outputs = () if program is None else program.function_type.outputs.data
        space, index, rank = (
            self.space.data,
            self.index.value.data,
            len([*map(size_of, self.shape)]),
        )
        is_output = space == "output" and 0 <= index < len(outputs)
        if not (
            rank == spec_of_type(outputs[index]).rank
            if is_output
            else (space, rank) == ("arena", 1)
        ):
            expected = "an output in its rank, or an arena of one size"
            raise VerifyException(f"expected {expected}, found {space}[{index}] of rank {rank}")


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
