"""`ge.utils`: shape inference for a whole graph."""

from __future__ import annotations

from ge_mlir.cann.errors import as_graph_error, expect, expect_list
from ge_mlir.cann.graph import Graph, Node
from ge_mlir.cann.graphs import set_shapes, to_module
from ge_mlir.graph_view.finalize import arrange
from ge_mlir.graph_view.inference import infer_block

__all__ = ["GeUtils"]


class GeUtils:
    @staticmethod
    def infer_shape(graph: Graph, input_shapes: list[list[int]]) -> None:
        """Give the inputs these shapes, and infer all others in place."""
        expect_list(input_shapes, list, "input_shapes")
        with as_graph_error():
            to_module(graph, input_shapes)  # on a copy first, so that a failure changes nothing
            net = graph._net
            net.on_change()
            set_shapes(net, input_shapes)
            arrange(net)
            infer_block(net.block, None if net.is_draft else net.stale)
            net.notice_new_ops()
            net.descriptors.clear()

    @staticmethod
    def check_node_support_on_aicore(node: Node) -> tuple[bool, str]:
        """Always answer False, since the real answer is in CANN's kernel store."""
        expect(node, Node, "node")
        return False, "ge-mlir has no AI Core kernel store to ask"
