"""A graph with its inputs, and the values that the reference computes on the way."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

import ge_mlir
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import signature
from ge_mlir.dialects.ge.regions import run_block
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.tensors.shapes import Spec


def module_of(block, results, opset):
    block.add_op(ReturnOp(*results))
    function = FuncOp("main", (block.arg_types, [value.type for value in results]), Region(block))
    return ModuleOp([function], {"onnx.opset": IntegerAttr(opset, 64)} if opset else {})


def sources(values):
    """These values, and all that they are computed from."""
    found, waiting = set(), list(values)
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += getattr(value.owner, "operands", ())
    return found


@dataclass(eq=False)
class Case:
    module: ModuleOp
    inputs: list

    @property
    def block(self):
        return signature.entry_function(self.module).body.block

    @property
    def feed(self):
        names = signature.input_names(signature.entry_function(self.module))
        return dict(zip(names, self.inputs, strict=True))

    @cached_property
    def expected(self):
        return ge_mlir.evaluate(self.module, self.inputs)

    @cached_property
    def steps(self):
        """Each op that is not a constant, with its operands and its results."""
        steps = []

        def run(op, operands):
            results = op.run(operands)
            if not isinstance(op, ge.Const):
                steps.append((op, [*map(np.array, operands)], [*map(np.array, results)]))
            return results

        run_block(self.block, self.inputs, run)
        return steps

    def part(self, ops, results):
        """Only these ops. What they read from the others becomes an input."""
        arrays = dict(zip(self.block.args, self.inputs, strict=True))
        for op, _, computed in self.steps:
            arrays.update(zip(op.results, computed, strict=True))
        block, copies, inputs = Block(), {}, []

        def copy(value):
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
        return Case(module_of(block, [*map(copy, results)], ge.onnx_opset(self.module)), inputs)

    def save(self, stem):
        stem.parent.mkdir(parents=True, exist_ok=True)
        ge_mlir.save(self.module, stem.with_suffix(".mlir"))
        # NumPy's files have no bfloat16, so every input is kept as its bits.
        np.savez(stem.with_suffix(".npz"), *(x.view(f"u{x.itemsize}") for x in self.inputs))

    @staticmethod
    def load(path):
        case = Case(ge_mlir.load(path), [])
        with np.load(path.with_suffix(".npz")) as stored:
            for argument, bits in zip(case.block.args, stored.values(), strict=True):
                case.inputs.append(bits.view(ge.spec_of(argument).dtype.numpy))
        return case
