"""Replacing a region of a graph, and typing a replacement beforehand."""

from __future__ import annotations

from dataclasses import replace

from xdsl.ir import SSAValue

from ge_mlir.cann.errors import GraphError, PassFailure, as_graph_error, expect
from ge_mlir.cann.graph import Graph, Node
from ge_mlir.cann.graph.descriptors import format_at
from ge_mlir.cann.passes import boundary as boundaries
from ge_mlir.cann.passes.boundary import SubgraphBoundary
from ge_mlir.cann.passes.context import PassContext, activity, tally
from ge_mlir.cann.passes.match_result import MatchResult
from ge_mlir.cann.passes.site import Refusal, WrongReplacement, check_fusible
from ge_mlir.cann.passes.splicing import check_input_count, has_types, splice, type_replacement
from ge_mlir.graph_view.enums import layout_name
from ge_mlir.graph_view.finalize import arrange
from ge_mlir.graph_view.layouts import FORMAT, ORIGIN_FORMAT, NodePort, set_formats
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import is_cut

__all__ = ["SubgraphRewriter", "create_replacement", "infer_shape"]


def create_replacement(graph: Graph) -> Graph:
    expect(graph, Graph, "graph")
    return graph


class SubgraphRewriter:
    @staticmethod
    def replace(
        boundary: SubgraphBoundary, replacement: Graph, *, context: PassContext | None = None
    ) -> int | None:
        """Put a copy of `replacement` in the region's place. A refusal changes nothing.

        Returns a status, 0 for success. With a `context` it also checks `can_fuse`, counts the
        fusion and returns None, and a refusal is a RuntimeError. Within a pass, a replacement that
        is itself wrong fails the pass.
        """
        expect(boundary, SubgraphBoundary, "boundary")
        expect(replacement, Graph, "replacement")
        if context is not None:
            expect(context, PassContext, "context")
        try:
            site = boundaries.site_of(boundary)
            if context is not None:
                check_fusible(site.net, site.nodes)
            splice(site, replacement._net, context)
        except Refusal as refusal:
            node, running = boundaries.first_output(boundary), activity()
            if isinstance(refusal, WrongReplacement) and running.name:
                place = replace(running.place, node=node.name if node else "")
                running.failure = PassFailure(running.say(refusal.message), place)
                raise running.failure from None
            status = boundaries.failure(refusal.message, node)
            if context is None:
                return status
            context.set_error_message(refusal.message)
            raise GraphError(refusal.message) from None
        if context is None:
            return boundaries.SUCCESS
        tally(context, matches=1, effects=1)
        return None


def distinct_sources(node: Node) -> list[SSAValue]:
    return list(dict.fromkeys(value for value in node._op.operands if not is_cut(value)))


def infer_shape(replacement: Graph, source: MatchResult | Node | SubgraphBoundary) -> None:
    """Type `replacement` in place, from the real tensors that its inputs stand for."""
    expect(replacement, Graph, "replacement")
    expect(source, (MatchResult, Node, SubgraphBoundary), "source")
    net = replacement._net
    try:
        if net.output not in net:
            raise Refusal("it is an empty graph")
        tensors = _real_inputs(source)
        check_input_count(net, [value for _, value in tensors])
        if not all(has_types(home, [value]) for home, value in tensors):
            raise Refusal("the graph that it is for cannot be typed")
        with as_graph_error():
            arrange(net)
        type_replacement(net, [value for _, value in tensors])
    except Refusal as refusal:
        raise GraphError(f"cannot infer the replacement's shapes: {refusal.reason}") from None
    net.descriptors.clear()
    for argument, (home, value) in zip(net.block.args, tensors, strict=True):
        op, port = home.producer(value)
        formats = (
            format_at(home, op, NodePort(False, port), key) for key in (FORMAT, ORIGIN_FORMAT)
        )
        set_formats(net.inputs[argument], NodePort(False, 0), *map(layout_name, formats))


def _real_inputs(source: MatchResult | Node | SubgraphBoundary) -> list[tuple[Net, SSAValue]]:
    if isinstance(source, SubgraphBoundary):
        return boundaries.boundary_inputs(source)
    if isinstance(source, Node):
        return [(source._net, value) for value in distinct_sources(source)]
    site = source._match.site()
    return [(site.net, value) for value in site.inputs]
