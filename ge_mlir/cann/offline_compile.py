"""`ge.offline_compile`: compiling a graph to a file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ge_mlir.cann import building
from ge_mlir.cann.errors import as_runtime_error, expect
from ge_mlir.cann.ge_global import GeApi
from ge_mlir.cann.graph import Graph
from ge_mlir.cann.graph.graph import graph_of
from ge_mlir.cann.graphs import to_module
from ge_mlir.graph_view.finalize import copy_net

if TYPE_CHECKING:
    from ge_mlir.runtime.program import Program

__all__ = ["ModelBuffer", "build_finalize", "build_initialize", "build_model", "save_model"]


@dataclass(frozen=True)
class ModelBuffer:
    """A model that is compiled for the host."""

    program: Program


def build_initialize(global_options: dict[str, str] | None = None) -> None:
    GeApi._start(building.checked_options(global_options, "global_options"))


def build_model(graph: Graph, build_options: dict[str, str] | None = None) -> ModelBuffer:
    """Compile a graph for the host. The option `input_shape` fixes shapes, as atc's does."""
    expect(graph, Graph, "graph")
    options = GeApi._options | building.checked_options(build_options, "build_options")
    with as_runtime_error():
        net, stages = copy_net(graph._net), building.stages_for(options)
        building.set_named_shapes(net, building.parse_input_shapes(options.get("input_shape", "")))
        program = building.build(to_module(graph_of(net)), stages)
    GeApi._offline_counts.append(stages.counts)
    return ModelBuffer(program)


def save_model(output_file: str, model: ModelBuffer) -> None:
    """Write `<output_file>.gem`."""
    expect(output_file, str, "output_file")
    expect(model, ModelBuffer, "model")
    with as_runtime_error():
        model.program.save(f"{output_file.removesuffix('.gem')}.gem")


def build_finalize() -> None:
    GeApi.ge_finalize()
