"""Asking whether nodes can be fused, and reporting that they were."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from ge_mlir.cann.errors import GraphError, expect, expect_list
from ge_mlir.cann.graph import Node
from ge_mlir.cann.passes.context import PassContext, tally
from ge_mlir.cann.passes.site import Refusal, check_fusible
from ge_mlir.dialects.ge.fields import STRINGS

__all__ = ["FuseCheckResult", "can_fuse", "report_fuse"]

_PASS_NAME = "pass_name"


@dataclass(frozen=True)
class FuseCheckResult:
    ok: bool
    reason: str = ""


def can_fuse(nodes: Iterable[Node]) -> FuseCheckResult:
    """Whether the nodes could become one, without a cycle or a clash of their scopes."""
    nodes = _nodes(nodes, "nodes")
    try:
        _check_one_graph(nodes)
        check_fusible(nodes[0]._net, {node._op for node in nodes})
    except Refusal as refusal:
        return FuseCheckResult(False, refusal.reason)
    return FuseCheckResult(True)


def report_fuse(
    nodes_before: Iterable[Node], nodes_after: Iterable[Node], context: PassContext
) -> None:
    """Count one match and one effect. Call it before removing the old nodes."""
    before, after = _nodes(nodes_before, "nodes_before"), _nodes(nodes_after, "nodes_after")
    expect(context, PassContext, "context")
    try:
        _check_one_graph(before)
        _check_one_graph(before + after)
    except Refusal as refusal:
        context.set_error_message(f"cannot report the fusion: {refusal.reason}")
        raise GraphError(context.get_error_message()) from None
    if after:
        after[0]._net.on_change()
        tag_with_pass([node._op for node in after], [node._op for node in before], context)
    tally(context, matches=1, effects=1)


def tag_with_pass(new: Iterable[Operation], old: Iterable[Operation], context: PassContext) -> None:
    """Set `pass_name` on the new nodes: the passes that made the old ones, and then this one."""
    stored = [op.attributes[_PASS_NAME] for op in old if _PASS_NAME in op.attributes]
    names = [name for each in stored for name in STRINGS.decode(each) or ()]
    history = STRINGS.encode(dict.fromkeys([*names, context.get_pass_name()]))
    for op in new:
        op.attributes[_PASS_NAME] = history


def _nodes(given: Iterable[Node], name: str) -> list[Node]:
    nodes = list(given)
    expect_list(nodes, Node, name)
    return nodes


def _check_one_graph(nodes: Sequence[Node]) -> None:
    if not nodes:
        raise Refusal("the list of nodes is empty")
    for node in nodes:
        if node._net is not nodes[0]._net:
            raise Refusal(f"'{nodes[0].name}' and '{node.name}' are in different graphs")
        if node._op not in node._net:
            raise Refusal(f"the node '{node.name}' has been removed")
