"""Importing a `torch.export.ExportedProgram`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils._pytree import tree_unflatten
from xdsl.dialects.func import FuncOp

from ge_mlir.formats.torch.calls import is_known
from ge_mlir.formats.torch.function import FunctionBuilder
from ge_mlir.formats.torch.fx import FxInterpreter, declare_input
from ge_mlir.formats.torch.guards import check_guards
from ge_mlir.formats.torch.memory import MutableTensor, keeps_no_state
from ge_mlir.formats.torch.nests import leaves
from ge_mlir.formats.torch.schemas import schema_of
from ge_mlir.formats.torch.weights import WeightTable
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec


def import_program(program: Any, weights: WeightTable) -> FuncOp:
    program = _with_known_ops(program)
    function = FunctionBuilder("main", weights)
    tensors = {**program.state_dict, **program.constants}
    arguments: list[Any] = []
    nodes, specs = program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs
    for node, spec in zip(nodes, specs, strict=True):
        example = node.meta.get("val")
        if spec.kind in (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR):
            arguments.append(function.weight(tensors[spec.target], spec.target))
        elif spec.kind is not InputKind.USER_INPUT:
            raise GeError(
                f"expected tensors and numbers as inputs, found a {spec.kind.name.lower()}"
            )
        elif isinstance(spec.arg, ConstantArgument):
            arguments.append(spec.arg.value)
        elif isinstance(example, torch.Tensor):
            arguments.append(declare_input(function, spec.arg.name, example.dtype, example.shape))
        else:
            dtype = DType.F64 if isinstance(example, torch.SymFloat) else DType.I64
            arguments.append(function.number_input(spec.arg.name, Spec(dtype, ())))
    inputs = [
        (node, function.memory.read(value) if isinstance(value, MutableTensor) else value)
        for node, value, spec in zip(nodes, arguments, specs, strict=True)
        if spec.kind is InputKind.USER_INPUT
    ]
    with function.importing():
        check_guards(function.builder, program, inputs)
        starts = {
            node: tensors[spec.target].storage_offset()
            for node, spec in zip(nodes, specs, strict=True)
            if spec.kind is not InputKind.USER_INPUT
        }
        results = FxInterpreter(function, starts).run(program.graph_module, arguments)
        finished = function.finish(_user_outputs(program, results))
    function.report_warnings()
    return finished


def _with_known_ops(program: Any) -> Any:
    """Have torch decompose a dynamic program's unknown ops, since our way needs static shapes."""
    if not program.range_constraints:
        return program
    nodes = (
        n for m in program.graph_module.modules() if hasattr(m, "graph") for n in m.graph.nodes
    )
    ops = {node.target for node in nodes if isinstance(node.target, torch._ops.OpOverload)}
    if all(is_known(schema_of(op)) for op in ops):
        return program
    table = torch.export.default_decompositions().materialize()
    return program.run_decompositions(
        {op: f for op, f in table.items() if not is_known(schema_of(op))}
    )


def _user_outputs(program: Any, results: Sequence[Any]) -> Any:
    outputs = []
    for spec, result in zip(program.graph_signature.output_specs, results, strict=True):
        if spec.kind is not OutputKind.USER_OUTPUT:
            raise GeError("the program " + keeps_no_state(f"'{spec.target}'"))
        outputs.append(result)
    structure = program.call_spec.out_spec
    if (
        structure is None
        or structure.num_leaves != len(outputs)
        or structure.type in (None, tuple, list)
    ):
        return outputs
    try:
        nest = tree_unflatten(outputs, structure)
    except (TypeError, ValueError, KeyError, AttributeError):  # a class that insists on tensors
        return outputs
    named = nest._asdict() if hasattr(nest, "_asdict") else nest
    return (
        dict(named)
        if isinstance(named, Mapping) and len([*leaves(dict(named))]) == len(outputs)
        else outputs
    )
