"""`ge.offline_compile`: compiling graphs to a file."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from ge_mlir.cann import building
from ge_mlir.cann.error import driver_call
from ge_mlir.cann.errors import expect, expect_list
from ge_mlir.cann.ge_global import GeApi
from ge_mlir.cann.graph import Graph
from ge_mlir.cann.graph.graph import graph_of
from ge_mlir.cann.graphs import to_module
from ge_mlir.cann.model_options import ModelOptions
from ge_mlir.graph_view.finalize import copy_net
from ge_mlir.runtime.gem import gem_size, write_bundle

if TYPE_CHECKING:
    from ge_mlir.runtime.program import Program

__all__ = [
    "GraphWithOptions",
    "ModelBuffer",
    "build_finalize",
    "build_initialize",
    "build_model",
    "bundle_build_model",
    "bundle_save_model",
    "save_model",
]


class ModelBuffer:
    """One model that is compiled for the host, or a bundle of them."""

    def __init__(self, *programs: Program) -> None:
        self.programs = programs

    @property
    def program(self) -> Program:
        return self.programs[0]

    @cached_property
    def length(self) -> int:
        """The size of its file, in bytes."""
        return gem_size([program._executable for program in self.programs])

    def get_length(self) -> int:
        return self.length


@dataclass
class GraphWithOptions:
    graph: Graph
    build_options: dict[str, str] = field(default_factory=dict)


def build_initialize(global_options: dict[str, str] | None = None) -> None:
    GeApi._start(building.checked_options(global_options, "global_options"), "BuildInitialize")


def build_model(graph: Graph, build_options: dict[str, str] | None = None) -> ModelBuffer:
    """Compile a graph for the host. Options such as `input_shape` work as atc's flags do."""
    with driver_call("BuildModel"):
        return ModelBuffer(_program(graph, build_options))


def bundle_build_model(graph_with_options: list[GraphWithOptions]) -> ModelBuffer:
    """Compile several graphs for one file, from which a runner picks one by its position."""
    expect_list(graph_with_options, GraphWithOptions, "graph_with_options")
    if (count := len(graph_with_options)) < 2:
        raise ValueError(f"expected at least 2 graphs for a bundle, found {count}")
    with driver_call("BundleBuildModel", graph_count=count):
        return ModelBuffer(*(_program(g.graph, g.build_options) for g in graph_with_options))


def _program(graph: Graph, build_options: dict[str, str] | None) -> Program:
    expect(graph, Graph, "graph")
    options = GeApi._options | building.checked_options(build_options, "build_options")
    net, model, stages = (
        copy_net(graph._net),
        ModelOptions.of(options),
        building.stages_for(options),
    )
    model.set_shapes(net)
    module = to_module(graph_of(net))
    program = building.build(module, stages, model.apply(module))
    GeApi._offline_counts.append(stages.counts)
    return program


def save_model(output_file: str, model: ModelBuffer) -> None:
    """Write `<output_file>.gem`."""
    _save("SaveModel", output_file, model)


def bundle_save_model(output_file: str, model: ModelBuffer) -> None:
    """Write `<output_file>.gem`, whose programs `load_program` opens by `index`."""
    _save("BundleSaveModel", output_file, model)


def _save(api_name: str, output_file: str, model: ModelBuffer) -> None:
    expect(output_file, str, "output_file")
    expect(model, ModelBuffer, "model")
    with driver_call(api_name, output_file=output_file):
        path = f"{output_file.removesuffix('.gem')}.gem"
        write_bundle([program._executable for program in model.programs], path)


def build_finalize() -> None:
    GeApi.ge_finalize()
