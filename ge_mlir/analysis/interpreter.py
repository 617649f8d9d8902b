"""The reference interpreter: each op by its own NumPy `evaluate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from ge_mlir.analysis.calls import check_expansion, require_callee
from ge_mlir.analysis.verifier import verify
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.regions import run_block, run_op
from ge_mlir.dialects.ge.signature import entry_function, input_defaults, input_names, input_specs
from ge_mlir.dialects.ge.sizes import sizes_in_scope
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.inputs import Inputs, bind_inputs

_MAX_CALL_DEPTH = 100


def evaluate(
    module: ModuleOp, inputs: Inputs = (), *, entry: str | None = None, random: bool = False
) -> list[Array]:
    """Run the graph with NumPy on inputs given by name or in order, and return its outputs.

    Random ops have no one right result to compare with, so they are refused unless `random`.
    """
    verify(module)
    for op in () if random else module.walk():
        if isinstance(op, ge.Random):
            raise error_at(
                op, "has no one right result; in Python, evaluate(..., random=True) draws one"
            )
    function = entry_function(module, entry)
    check_expansion(function)
    names, defaults = input_names(function), input_defaults(function)
    arrays = bind_inputs(inputs, names, input_specs(function), defaults)
    # Copies, so that no output shares memory with an input, a weight or another output.
    return [np.array(array, order="C") for array in run_function(function, arrays)]


def run_function(
    function: FuncOp,
    arguments: Sequence[Array],
    sizes: Mapping[str, int] | None = None,
    depth: int = 0,
) -> list[Array]:
    """Evaluate a function. `sizes` has the variables that its arguments do not define."""

    def run(op: Operation, operands: Sequence[Array]) -> Sequence[Array]:
        if not isinstance(op, CallOp):
            return run_op(op, operands)
        callee = require_callee(op)
        if depth >= _MAX_CALL_DEPTH:
            raise error_at(op, f"nests calls more than {_MAX_CALL_DEPTH} deep")
        return run_function(callee, operands, depth=depth + 1)

    with sizes_in_scope(sizes):
        return run_block(function.body.block, arguments, run)
