"""Branches and loops. As in GE, a region is given all that it reads as arguments."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import count
from typing import Any

from xdsl.ir import Region, SSAValue
from xdsl.irdl import traits_def
from xdsl.traits import IsolatedFromAbove, RecursiveMemoryEffect

from ge_mlir.dialects.ge.base import GeOp, spec_of
from ge_mlir.dialects.ge.fields import (
    INT,
    STRING,
    Bodies,
    Body,
    Input,
    attr,
    operand,
    optional_operand,
    variadic_operand,
    variadic_result,
)
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.opaque import Opaque
from ge_mlir.dialects.ge.regions import check_specs, infer_region, run_block, yielded
from ge_mlir.support.errors import GeError, counted, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import unknown_size


def _check_single(spec: Spec | None, name: str) -> None:
    require(spec is None or not differ(spec.size, 1), f"{name} to hold one element", spec)


def _single(array: Array) -> Any:
    require(array.size == 1, "a condition of one element", Spec.of_array(array))
    return array.item()


def _plain(arrays: Sequence[Array]) -> list[Array]:
    """The arrays without the unrounded values that 16-bit floats carry along."""
    return [np.asarray(array) for array in arrays]


def _fails(region: Region) -> bool:
    return any(isinstance(op, Opaque) and op.fault for op in region.block.ops)


class ControlFlow(GeOp):
    """An op that runs regions. It is as pure as what they hold: see `is_pure`."""

    traits = traits_def(IsolatedFromAbove(), RecursiveMemoryEffect())

    output = variadic_result()

    def region_arguments(self, operands: Sequence[Spec]) -> list[list[Spec]]:
        """The specs of each region's first arguments, given one spec per operand."""
        return [list(self.by_port(operands)[-1]) for _ in self.regions]

    def run(self, operands: Sequence[Array]) -> list[Array]:
        try:
            # A call is inlined, so a chain of 16-bit ops goes on through it.
            edge = list if isinstance(self, PartitionedCall) else _plain
            return edge(list(self.evaluate(*self.by_port(edge(operands)))))
        except GeError as error:
            raise (
                error if error.message.startswith("'") else error_at(self, error.message)
            ) from None


class Branching(ControlFlow):
    """Runs one of its regions on `input`."""

    def chosen(self, selector: float) -> Region:
        """The region that runs for this value of the first operand."""
        raise NotImplementedError

    def infer(self, selector: Spec, inputs: tuple[Spec, ...]) -> list[Spec]:
        _check_single(selector, f"'{self.prototype.inputs[0].name}'")
        branches = [infer_region(region, inputs) for region in self.regions]
        kinds = [[spec.with_shape(None) for spec in branch] for branch in branches]
        for other in kinds[1:]:
            check_specs(kinds[0], other, "each branch to yield values")
        # A branch that is certain to fail yields nothing, so its shapes do not count.
        ending = [b for b, region in zip(branches, self.regions, strict=True) if not _fails(region)]
        return [reduce(Spec.either, specs) for specs in zip(*ending or branches, strict=True)]

    def evaluate(self, selector: Array, inputs: tuple[Array, ...]) -> list[Array]:
        return run_block(self.chosen(_single(selector)).block, inputs)


class If(Branching):
    """Runs `then_branch` on `input` if `cond` is not zero, and `else_branch` otherwise."""

    name = "ge.If"

    cond = operand()
    input = variadic_operand()
    then_branch = Body()
    else_branch = Body()

    def chosen(self, selector: float) -> Region:
        return self.then_branch if selector else self.else_branch


class Case(Branching):
    """Runs the branch at `branch_index` on `input`. An index out of range chooses the last."""

    name = "ge.Case"

    branch_index = operand(DTypes.INDEX)
    input = variadic_operand()
    branches = Bodies()

    def chosen(self, selector: float) -> Region:
        return self.regions[int(selector) if 0 <= selector < len(self.regions) else -1]


class PartitionedCall(ControlFlow):
    """Runs its region on `args`, and gives what that yields."""

    name = "ge.PartitionedCall"

    args = variadic_operand()
    f = Body()
    config = attr(STRING, "")
    config_proto = attr(STRING, "")
    executor_type = attr(STRING, "")

    def infer(self, args: tuple[Spec, ...]) -> list[Spec]:
        return infer_region(self.f, args)

    def evaluate(self, args: tuple[Array, ...]) -> list[Array]:
        return run_block(self.f.block, args)


def _signature(region: Region, given: Sequence[Spec]) -> tuple[list[Spec], list[Spec]]:
    """The specs that a loop's region takes and yields, as declared: shapes may vary by turn."""
    arguments = [spec_of(argument) for argument in region.block.args]
    check_specs(given, arguments, "region arguments")
    return arguments, [spec_of(value) for value in yielded(region)]


class LoopLike(ControlFlow):
    """Any loop: it runs `body` again and again, starting from `input`."""

    input: Input[tuple[SSAValue, ...]]
    body: Body


class While(LoopLike):
    """Runs `body` while `cond` yields true; what it yields replaces `input` each time."""

    name = "ge.While"

    input = variadic_operand()
    cond = Body()
    body = Body()
    parallel_iterations = attr(INT, 10)

    def infer(self, inputs: tuple[Spec, ...]) -> list[Spec]:
        state, updated = _signature(self.body, inputs)
        check_specs(state, updated, "the body to yield values")
        _, flags = _signature(self.cond, inputs)
        require(len(flags) == 1, "the condition to yield 1 value", len(flags))
        _check_single(flags[0], "the condition")
        return state

    def evaluate(self, inputs: Sequence[Array]) -> Sequence[Array]:
        while _single(run_block(self.cond.block, inputs)[0]):
            inputs = _plain(run_block(self.body.block, inputs))
        return inputs


class For(LoopLike):
    """Runs `body` on i and `input` for i in range(start, limit, delta), updating `input`."""

    name = "ge.For"

    start = operand(DTypes.INDEX)
    limit = operand(DTypes.INDEX)
    delta = operand(DTypes.INDEX)
    input = variadic_operand()
    body = Body()

    def region_arguments(self, operands: Sequence[Spec]) -> list[list[Spec]]:
        return [[operands[0].with_shape(()), *operands[3:]]]

    def infer(self, start: Spec, limit: Spec, delta: Spec, inputs: tuple[Spec, ...]) -> list[Spec]:
        for bound in (start, limit, delta):
            _check_single(bound, "each bound")
        (_, *state), updated = _signature(self.body, [start.with_shape(()), *inputs])
        check_specs(state, updated, "the body to yield values")
        return state

    def evaluate(
        self, start: Array, limit: Array, delta: Array, inputs: Sequence[Array]
    ) -> Sequence[Array]:
        require(_single(delta), "a 'delta' other than 0", 0)
        for index in range(_single(start), _single(limit), _single(delta)):
            inputs = _plain(run_block(self.body.block, [np.array(index, start.dtype), *inputs]))
        return inputs


class Loop(LoopLike):
    """ONNX's loop: it runs at most `trip_count` times, and while its condition holds.

    The body takes the iteration's number, the condition and `input`. It yields the next condition,
    new values for the first `carried` inputs, and then values to collect. The results are the last
    carried values, and each collected one stacked along a new first axis.
    """

    name = "ge.Loop"
    extension = True

    trip_count = optional_operand(DTypes.INDEX)
    cond = optional_operand(DTypes.BOOL)
    input = variadic_operand()
    body = Body()
    carried = attr(INT)

    def region_arguments(self, operands: Sequence[Spec]) -> list[list[Spec]]:
        return [[Spec(DType.I64, ()), Spec(DType.BOOL, None), *self.by_port(operands)[-1]]]

    def infer(self, trips: Spec | None, cond: Spec | None, inputs: tuple[Spec, ...]) -> list[Spec]:
        _check_single(trips, "'trip_count'")
        _check_single(cond, "'cond'")
        carried, flag = self.carried, Spec(DType.BOOL, None)
        require(0 <= carried <= len(inputs), f"'carried' in [0, {len(inputs)}]", carried)
        arguments, results = _signature(self.body, [Spec(DType.I64, ()), flag, *inputs])
        state = arguments[2 : 2 + carried]
        what = f"the body to yield first a condition and {counted(carried, 'value')}"
        check_specs([flag, *state], results[: 1 + carried], what)
        length = unknown_size()
        stacks = [
            spec.with_shape(None if spec.shape is None else (length, *spec.shape))
            for spec in results[1 + carried :]
        ]
        return [*state, *stacks]

    def evaluate(
        self, trips: Array | None, cond: Array | None, inputs: tuple[Array, ...]
    ) -> list[Array]:
        carried, flag = self.carried, np.array(True) if cond is None else cond
        state, rows = list(inputs[:carried]), []
        for index in count() if trips is None else range(_single(trips)):
            if not _single(flag):
                break
            arguments = [np.array(index, np.int64), flag, *state, *inputs[carried:]]
            flag, *results = _plain(run_block(self.body.block, arguments))
            state = results[:carried]
            rows.append(results[carried:])
        collected = yielded(self.body)[1 + carried :]
        return state + [
            _stacked([row[column] for row in rows], spec_of(value))
            for column, value in enumerate(collected)
        ]


def _stacked(items: Sequence[Array], spec: Spec) -> Array:
    shapes = sorted({item.shape for item in items})
    require(len(shapes) <= 1, "each iteration to collect one shape", shapes)
    sizes = [dim if isinstance(dim, int) else 0 for dim in spec.shape or ()]
    return np.stack(items) if items else np.empty((0, *sizes), spec.dtype.numpy)
