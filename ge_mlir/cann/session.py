"""`ge.session`: running graphs, compiled for the host."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING

from ge_mlir.cann.building import build, checked_options, stages_for
from ge_mlir.cann.error import driver_call
from ge_mlir.cann.errors import GraphError, expect, expect_list
from ge_mlir.cann.ge_global import GeApi
from ge_mlir.cann.graph import Graph, Tensor
from ge_mlir.cann.graph.graph import graph_of
from ge_mlir.cann.graph.tensor import array_of, holding
from ge_mlir.cann.graphs import to_module
from ge_mlir.cann.passes.bootstrap import load_pass_plugins
from ge_mlir.dialects.ge.types import spec_of_type
from ge_mlir.graph_view.finalize import copy_net
from ge_mlir.graph_view.net import Net
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.inputs import bind_inputs

if TYPE_CHECKING:
    from ge_mlir.runtime.program import Program

__all__ = ["Session"]

_session_ids = count()


@dataclass
class _Added:
    net: Net
    options: dict[str, str]
    programs: dict[Hashable, Program] = field(default_factory=dict)
    """By the shapes of the inputs."""


class Session:
    """Runs graphs. Each is compiled, with the registered passes, once per set of shapes."""

    def __init__(self, options: dict[str, str] | None = None) -> None:
        self._options = checked_options(options, "options")
        self._id = next(_session_ids)
        self._graphs: dict[int, _Added] = {}
        with driver_call("CreateSession"):
            load_pass_plugins()

    def add_graph(
        self, graph_id: int, add_graph: Graph, options: dict[str, str] | None = None
    ) -> int:
        """Add a copy of the graph under `graph_id`."""
        expect(graph_id, int, "graph_id")
        expect(add_graph, Graph, "add_graph")
        merged = GeApi._options | self._options | checked_options(options, "options")
        with driver_call("AddGraph", graph_id=graph_id):
            if graph_id in self._graphs:
                raise GraphError(f"the session already has a graph {graph_id}")
            self._graphs[graph_id] = _Added(copy_net(add_graph._net), merged)
        return 0

    def remove_graph(self, graph_id: int) -> None:
        with driver_call("RemoveGraph", graph_id=graph_id):
            self._added(graph_id)
        del self._graphs[graph_id]

    def run_graph(self, graph_id: int, inputs: list[Tensor]) -> list[Tensor]:
        """Run a graph and return its outputs. An input without a shape takes its tensor's."""
        expect_list(inputs, Tensor, "inputs")
        with driver_call("RunGraph", graph_id=graph_id):
            added = self._added(graph_id)
            arrays = _checked(added.net, [array_of(tensor) for tensor in inputs])
            shapes = tuple(array.shape for array in arrays)
            if shapes not in added.programs:
                stages = stages_for(added.options)
                added.programs[shapes] = build(to_module(graph_of(added.net), shapes), stages)
                GeApi._counts[self._id, graph_id] = stages.counts
            return [holding(array) for array in added.programs[shapes].run(arrays)]

    def _added(self, graph_id: int) -> _Added:
        expect(graph_id, int, "graph_id")
        if graph_id not in self._graphs:
            raise GraphError(f"the session has no graph {graph_id}")
        return self._graphs[graph_id]


def _checked(net: Net, arrays: list[Array]) -> list[Array]:
    names = [net.name_of(net.inputs[argument]) for argument in net.block.args]
    specs = [spec_of_type(argument.type) for argument in net.block.args]
    # GE cannot tell a scalar from an input without a shape.
    return bind_inputs(arrays, names, [spec.with_shape(spec.shape or None) for spec in specs])
