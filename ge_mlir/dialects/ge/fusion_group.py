"""The op that fusion makes: a group of ops that becomes one kernel."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import (
    traits_def,
)
from xdsl.traits import IsolatedFromAbove, Pure

from ge_mlir.dialects.ge.base import GeOp, dims_of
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
from ge_mlir.dialects.ge.sizes import BINDINGS, SIZES, size_now, sizes_in_scope
from ge_mlir.dialects.ge.types import spec_of_type, type_of_spec
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.dtypes import DTypes
from ge_mlir.tensors.shapes import Shape, Spec, dense_strides
from ge_mlir.tensors.symbolic import is_size, substitute

_LISTS_OF_SIZES = list_of(SIZES, "a list of lists of integers or formulas")


class FusionGroup(GeOp):
    """Ops that become one kernel. The region computes the results from its arguments.

    `strides` gives the memory layout of each operand and then of each result, in elements; an
    empty list, like an absent attribute, means row-major. `constants` lists the operands that are
    known at compile time, and `kernel` names the function that the group was lowered to.
    `in_place` lists the operand, if any, in whose memory a scatter makes its result.

    With `sizes`, the region and the strides use only the variables that it defines. `typical` has
    a likely value for each, by which the kernel's schedule is chosen.
    """

    name = "ge.fusion_group"
    extension = True
    traits = traits_def(Pure(), IsolatedFromAbove())

    inputs = variadic_operand(DTypes.STORED)
    outputs = variadic_result()
    body = Body()
    strides = optional_attr(_LISTS_OF_SIZES)
    constants = optional_attr(INTS)
    in_place = optional_attr(INTS)
    sizes = optional_attr(BINDINGS)
    typical = optional_attr(INTS)
    kernel = optional_attr(STRING)

    @property
    def tensors(self) -> list[SSAValue]:
        """The operands and then the results, as the region sees them."""
        return [*self.body.block.args, *yielded(self.body)]

    @property
    def typical_sizes(self) -> dict[str, int]:
        return dict(zip(self.sizes or (), self.typical or (), strict=False))

    def strides_at(self, position: int) -> Shape:
        """The strides of one of `tensors`."""
        given = self.strides[position] if self.strides else ()
        return given or dense_strides(dims_of(self.tensors[position]))

    def _seen_outside(self, type: Attribute) -> Attribute:
        if (sizes := self.sizes) is None or (spec := spec_of_type(type)).shape is None:
            return type
        return type_of_spec(spec.with_shape(substitute(dim, sizes.get) for dim in spec.shape))

    def infer(self, inputs: tuple[Spec, ...]) -> list[Spec]:
        arguments = Block(arg_types=map(self._seen_outside, self.body.block.arg_types)).args
        check_types(self.operand_types, arguments, "region arguments")
        results = [spec_of_type(self._seen_outside(y.type)) for y in yielded(self.body)]
        counts = len(self.sizes or ()), len(self.typical or ())
        require(counts[1] in (0, counts[0]), f"{counts[0]} typical sizes", counts[1])
        tensors = [*inputs, *results]
        if (strides := self.strides) is not None:
            require(len(strides) == len(tensors), f"{len(tensors)} lists of strides", len(strides))
            for steps, spec in zip(strides, tensors, strict=True):
                fits = len(steps) in (0, spec.rank) and all(map(is_size, steps))
                require(fits, f"a stride of 0 or more for each axis of {spec}", list(steps))
        for index in self.constants or ():
            require(0 <= index < len(inputs), "'constants' to list operands", index)
        return results

    def evaluate(self, inputs: tuple[Array, ...]) -> list[Array]:
        if (sizes := self.sizes) is None:
            return run_block(self.body.block, inputs)
        with sizes_in_scope({name: size_now(size) for name, size in sizes.items()}):
            return run_block(self.body.block, inputs)

    def run(self, operands: Sequence[Array]) -> list[Array]:
        return self.evaluate(tuple(operands))
