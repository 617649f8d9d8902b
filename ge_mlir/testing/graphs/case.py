"""A graph with its inputs, and the values that the reference computes on the way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ge_mlir.analysis.interpreter import evaluate
from ge_mlir.analysis.tracing import obstacle
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import signature
from ge_mlir.dialects.ge.regions import run_block, run_op
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.driver.api import load, save
from ge_mlir.driver.numerics.stand_ins import StandIns
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.shapes import Spec


def module_of(block: Block, results: Sequence[SSAValue], opset: int | None) -> ModuleOp:
    block.add_op(ReturnOp(*results))
    function = FuncOp("main", (block.arg_types, [value.type for value in results]), Region(block))
    return ModuleOp([function], {"onnx.opset": IntegerAttr(opset, 64)} if opset else {})


def results_of(op: Operation, operands: Sequence[Array]) -> Sequence[Array]:
    """Run the op, or make up its results if it has no reference."""
    return StandIns().for_one_run()(op, operands)[1] if obstacle(op) else run_op(op, operands)


class Step(NamedTuple):
    op: Any
    operands: list[Array]
    results: list[Array]


@dataclass(eq=False)
class Case:
    module: ModuleOp
    inputs: list[Array]

    @cached_property
    def function(self) -> FuncOp:
        return signature.entry_function(self.module)

    @property
    def block(self) -> Block:
        return self.function.body.block

    @property
    def ops(self) -> list[Operation]:
        return [op for op, *_ in self.steps]

    @property
    def outputs(self) -> list[SSAValue]:
        return list(signature.returned(self.function))

    @property
    def feed(self) -> dict[str, Array]:
        return dict(zip(signature.input_names(self.function), self.inputs, strict=True))

    @cached_property
    def expected(self) -> list[Array]:
        return evaluate(self.module, self.inputs)

    @cached_property
    def steps(self) -> list[Step]:
        """Each op that is not a constant, with its operands and its results."""
        steps = []

        def run(op: Operation, operands: Sequence[Array]) -> Sequence[Array]:
            results = results_of(op, operands)
            if not isinstance(op, ge.Const):
                steps.append(Step(op, [*map(np.array, operands)], [*map(np.array, results)]))
            return results

        run_block(self.block, self.inputs, run)
        return steps

    def part(self, ops: Sequence[Operation], results: Sequence[SSAValue]) -> Case:
        arrays: dict[SSAValue, Array] = dict(zip(self.block.args, self.inputs, strict=True))
        for op, _, computed in self.steps:
            arrays.update(zip(op.results, computed, strict=True))
        return part_of(ops, results, arrays, ge.onnx_opset(self.module))

    def save(self, stem: Path) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        save(self.module, stem.with_suffix(".mlir"))
        # NumPy's files have no bfloat16, so every input is kept as its bits.
        np.savez(stem.with_suffix(".npz"), *(x.view(f"u{x.itemsize}") for x in self.inputs))

    @staticmethod
    def load(path: Path) -> Case:
        case = Case(load(path), [])
        with np.load(path.with_suffix(".npz")) as stored:
            for argument, bits in zip(case.block.args, stored.values(), strict=True):
                case.inputs.append(bits.view(ge.spec_of(argument).dtype.numpy))
        return case


def part_of(
    ops: Sequence[Operation],
    results: Sequence[SSAValue],
    arrays: Mapping[SSAValue, Array],
    opset: int | None,
) -> Case:
    """A graph of only these ops. What they read from others becomes an input, from `arrays`."""
    block, inputs = Block(), []
    copies: dict[SSAValue, SSAValue] = {}

    def copy(value: SSAValue) -> SSAValue:
        if value in copies:
            pass
        elif isinstance(value.owner, ge.Const):
            block.add_op(value.owner.clone(copies))
        else:
            inputs.append(arrays[value])
            is_ranked = ge.spec_of(value).rank is not None
            type = value.type if is_ranked else type_of_spec(Spec.of_array(inputs[-1]))
            copies[value] = block.insert_arg(type, len(block.args))
        return copies[value]

    for op in ops:
        for operand in op.operands:
            copy(operand)
        block.add_op(op.clone(copies))
    return Case(module_of(block, [*map(copy, results)], opset), inputs)
