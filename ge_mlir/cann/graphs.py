"""Converting between a `Graph` and a module."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.analysis.verifier import verify
from ge_mlir.cann.errors import expect
from ge_mlir.cann.graph import Graph, Shape
from ge_mlir.cann.graph.graph import graph_of
from ge_mlir.cann.graph.tensor_desc import describe_type, type_for
from ge_mlir.dialects.ge.signature import DIMS, entry_function
from ge_mlir.graph_view.finalize import copy_net, finalize, module_of
from ge_mlir.graph_view.layouts import warn_of_contradictions
from ge_mlir.graph_view.net import Net
from ge_mlir.support.errors import counted, require
from ge_mlir.transforms.rewrite.editing import clone_module


def from_module(module: ModuleOp) -> Graph:
    """A copy of the module's entry function as a `Graph`. It shares the weights."""
    return graph_of(Net.of_function(entry_function(clone_module(module))))


def to_module(graph: Graph, input_shapes: Sequence[Sequence[int] | None] | None = None) -> ModuleOp:
    """A typed and verified copy of the graph, with these shapes for its inputs."""
    expect(graph, Graph, "graph")
    net = copy_net(graph._net)
    if input_shapes is not None:
        set_shapes(net, input_shapes)
    finalize(net)
    verify(module_of(net))
    warn_of_contradictions(net.block.walk())
    return module_of(net)


def set_shapes(net: Net, shapes: Sequence[Sequence[int] | None]) -> None:
    """Replace the shapes of the inputs, whatever they were; None leaves one as it is."""
    expected = f"a shape for each of {counted(len(net.block.args), 'input')}"
    require(len(shapes) == len(net.block.args), expected, len(shapes))
    for argument, shape in zip(net.block.args, shapes, strict=True):
        desc = describe_type(argument.type)
        if shape is not None and Shape(shape) != desc.shape:
            net.on_change()
            net.retype(argument, type_for(desc.data_type, shape))
            net.inputs[argument].attributes.pop(DIMS, None)
            net.descriptors.pop(net.inputs[argument], None)
