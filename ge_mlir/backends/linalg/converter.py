"""Converting a function op by op, once each of its sizes is a number or a formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ge_mlir.analysis.groups import is_sized, measured_names, unknown_structure
from ge_mlir.backends.fused.elements import LoweringRules
from ge_mlir.backends.linalg.nests import converted
from ge_mlir.backends.linalg.tensors import Tensor, TensorBuilder, tensor_type
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import UNROUNDED
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.signature import input_names
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, variable_name

Rule = Callable[["Converter", Any], Tensor | Sequence[Tensor]]
CONVERSIONS: LoweringRules[Rule] = LoweringRules()
"""`rule(converter, op)`: the op's results, or its first alone."""
SHARED: list[tuple[LoweringRules[Any], Rule]] = []
"""For any other op: a table of the kernels' rules, and how to convert an op that is in it."""


def refusal(op: Operation, cause: str) -> GeError:
    return error_at(op, f"cannot be converted to linalg: {cause}")


class Converter(TensorBuilder):
    """Fills a new block with what a block of `ge` ops computes."""

    def __init__(self, source: Block, outer: Converter | None = None) -> None:
        specs = [ge.spec_of(x) for x in source.args]
        self.block = Block(arg_types=[tensor_type(x.dtype, x.shape) for x in specs])
        super().__init__(self.block, outer)
        self._source = source
        self._tensors: dict[SSAValue, Tensor] = {}
        self.asserts: bool = outer.asserts if outer else False
        """Whether conditions on sizes become `cf.assert`."""
        self.inputs: list[str] = outer.inputs if outer else []
        """The variables that are sizes of the function's inputs."""
        self.formulas: dict[str, Dim] = outer.formulas if outer else {}
        """What each variable that the function has named stands for."""
        for old, new, spec in zip(source.args, self.block.args, specs, strict=True):
            new.name_hint = old.name_hint
            self._tensors[old] = x = Tensor(spec.dtype, ge.dims_of(old), new)
            for axis, name in enumerate(map(variable_name, x.shape)):
                if name and name not in self.builder.variables:
                    self.define(name, self.size(x, axis))

    def __getitem__(self, value: SSAValue) -> Tensor:
        return converted(self, self.unrounded(value), ge.spec_of(value).dtype)

    def unrounded(self, value: SSAValue) -> Tensor:
        """A value's tensor. For a 16-bit one whose readers go on in f32, it holds that."""
        return self._tensors[value]

    def dtype_of(self, op: Operation) -> DType:
        """The element type in which a rule should give the op's result."""
        return DType.F32 if UNROUNDED in op.attributes else ge.spec_of(op.results[0]).dtype

    def define(self, name: str, size: SSAValue) -> None:
        self.builder.variables[name] = size
        size.name_hint = size.name_hint or name.lstrip("_")

    def run(self) -> list[Tensor]:
        """Convert all but the terminator, and give what that reads."""
        *ops, terminator = self._source.ops
        for op in ops:
            last = self.block.last_op
            for old, new in zip(op.results, self._convert(op), strict=False):
                self._tensors[old] = new = self.cast(new, ge.dims_of(old))
                if isinstance(new.content, SSAValue) and not new.content.name_hint:
                    new.content.name_hint = old.name_hint
            made = last.next_op if last else self.block.first_op
            while made is not None:
                made.location, made = op.location, made.next_op
        return [self[x] for x in terminator.operands]

    def _convert(self, op: Operation) -> Sequence[Tensor]:
        assert isinstance(op, ge.GeOp)
        if port := unknown_structure(op):
            raise refusal(op, f"its operand '{port}' is not a constant")
        if not op.regions and any(y.first_use for y in op.results[1:]):
            raise refusal(op, "a result other than its first is read")
        if op.results and not op.regions and not (spec := ge.spec_of(op.results[0])).size:
            return [self.empty(spec.dtype, ge.dims_of(op.results[0]))]
        rule = CONVERSIONS.find(op) or next((x for table, x in SHARED if table.find(op)), None)
        if rule is None:
            raise refusal(op, "it has no conversion in this form")
        results = rule(self, op)
        return [results] if isinstance(results, Tensor) else results


def require_formulas(function: FuncOp) -> None:
    """Refuse a function unless it is all of modelled ops, with a formula for each size."""
    if len(function.body.blocks) > 1:
        raise refusal(function, "it has more than one block")
    for name, x in zip(input_names(function), function.args, strict=True):
        if not is_sized(x):
            kind = "a known rank" if is_modelled(x.type) else "numbers or booleans"
            raise refusal(function, f"expected the input '{name}' to have {kind}, found {x.type}")
    for op in function.body.walk():
        if isinstance(op, ge.Opaque):
            raise refusal(op, f"'{op.full_type}' is not modelled")
        if isinstance(op, ge.Foreign) or not isinstance(op, ge.GeOp | ge.Yield | ReturnOp):
            raise refusal(op, "it is not an op of the ge dialect, and has no element formula")
        if any(map(measured_names, op.results)) and not (op.regions or isinstance(op, ge.NonZero)):
            raise refusal(op, "the size of its result has no formula; try --input-shape")
    for op in function.body.block.ops:
        if not all(is_sized(y) for inner in op.walk() for y in inner.results):
            raise refusal(op, "a rank or a size has no formula; try --input-shape")


def convert_function(function: FuncOp, *, asserts: bool) -> FuncOp:
    require_formulas(function)
    converter = Converter(function.body.block)
    converter.asserts = asserts
    converter.inputs = [*converter.builder.variables]
    results, block = [*map(converter.ssa, converter.run())], converter.block
    block.add_op(ReturnOp(*results))
    _erase_unused(block)
    type = block.arg_types, [y.type for y in results]
    new = FuncOp(function.sym_name.data, type, Region(block), function.sym_visibility)
    new.location = function.location
    return new


def _erase_unused(block: Block) -> None:
    for op in list(block.ops)[::-1]:
        if op.results and not any(y.first_use for y in op.results):
            block.erase_op(op)
        else:
            for region in op.regions:
                for inner in region.blocks:
                    _erase_unused(inner)
