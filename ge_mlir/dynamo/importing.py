"""Importing one of AOTAutograd's graphs, up to the first op that must stay with torch."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp

from ge_mlir.dynamo.ports import Ports, memory_order
from ge_mlir.formats.torch import complex_numbers
from ge_mlir.formats.torch.function import FunctionBuilder
from ge_mlir.formats.torch.fx import FxInterpreter
from ge_mlir.formats.torch.memory import ComplexTensor
from ge_mlir.formats.torch.schemas import schema_of
from ge_mlir.formats.torch.table import Absent
from ge_mlir.formats.torch.weights import WeightTable
from ge_mlir.support.errors import GeError

_DROPOUT = torch.ops.aten.native_dropout.default


class Refusal(Exception):
    """What keeps a graph from being compiled. `node` is the op to blame, if there is one."""

    def __init__(self, cause: str, node: Any = None) -> None:
        self.cause, self.node = cause, node

    @staticmethod
    def of(error: Exception, node: Any = None) -> Refusal:
        cause = error.message if isinstance(error, GeError) else f"an internal error, {error!r}"
        return Refusal(cause, node)


class _Interpreter(FxInterpreter):
    def __init__(self, function: FunctionBuilder, starts: Mapping[Any, int], graph: Any) -> None:
        super().__init__(function, starts)
        self._graph = graph

    def call(self, node: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if node.graph is not self._graph:  # a branch or a loop stays with torch as a whole
            return super().call(node, args, kwargs)
        try:
            if node.target is _DROPOUT:
                schema = replace(schema_of(_DROPOUT), qualified="training::native_dropout")
                return self.calls.call(schema, args, kwargs)
            value = super().call(node, args, kwargs)
        except Exception as error:
            raise Refusal.of(error, node) from error
        if self.calls.has_unsupported:
            raise Refusal(self.calls.last_unsupported, node)
        if isinstance(value, Absent) and node.target is operator.getitem and node.users:
            raise Refusal(value.what, node.args[0])
        return value


def imported(module: Any, ports: Ports, inputs: Sequence[Any], results: Sequence[Any]) -> ModuleOp:
    """The graph as a function that gives the nodes `results`, each in the order of its memory."""
    function = FunctionBuilder("main", WeightTable(copies=False))
    permute = schema_of(torch.ops.aten.permute.default)

    def stored(value: Any, node: Any) -> Any:
        if isinstance(example := node.meta["val"], torch.Tensor):
            value = function.calls.call(permute, [value, memory_order(example)], {})
        is_complex = isinstance(value, ComplexTensor)
        return complex_numbers.joined(function.memory, value) if is_complex else value

    try:
        with function.importing():
            interpreter = _Interpreter(function, ports.starts(inputs), module.graph)
            values = interpreter.values(module, ports.declared(function, inputs))
            outputs = [stored(values[node], node) for node in results]
            finished = function.finish(outputs or [True])  # it may hold nothing but checks
    except Refusal:
        raise
    except Exception as error:
        raise Refusal.of(error) from error
    function.report_warnings()
    return ModuleOp([finished])
