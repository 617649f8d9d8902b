"""Calling the hooks of one pass on one graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from xdsl.ir import Operation

from ge_mlir.cann.errors import PassFailure, definition_place, expect, user_code
from ge_mlir.cann.graph import Graph
from ge_mlir.cann.graph.graph import graph_of
from ge_mlir.cann.graph.node import node_of
from ge_mlir.cann.passes.base import (
    DecomposePass,
    FusionBasePass,
    PatternFusionPass,
    hook_parameters,
    takes_inputs,
)
from ge_mlir.cann.passes.context import FusionCount, PassContext, activity, tally
from ge_mlir.cann.passes.match_result import scoped_result
from ge_mlir.cann.passes.matcher import Match, Matcher, Miss, invalidity
from ge_mlir.cann.passes.matcher_config import PatternMatcherConfig
from ge_mlir.cann.passes.pattern import Pattern, PatternInputs, graph_of_expression
from ge_mlir.cann.passes.replacement import distinct_sources
from ge_mlir.cann.passes.site import Refusal, Site, check_no_cycle
from ge_mlir.cann.passes.splicing import splice
from ge_mlir.graph_view.finalize import node_location
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import Data, node_type, output_count
from ge_mlir.support import reporting
from ge_mlir.support.errors import Location

_NOT_CHANGED = 1343225860
"""GE's status for a pass that found nothing to do."""


@dataclass
class Application:
    """Applies one instance of a user's pass to graphs, in the context of its stage."""

    pass_: FusionBasePass
    context: PassContext

    def apply(self, net: Net) -> None:
        if isinstance(self.pass_, PatternFusionPass):
            config = self.pass_.matcher_config or PatternMatcherConfig()
            for index, pattern in enumerate(self.patterns()):
                self._apply_pattern(pattern, net, config, self.context._pattern_counts[index])
        elif isinstance(self.pass_, DecomposePass):
            for op in [op for op in net.nodes() if node_type(op) in self.pass_.op_types]:
                if op in net:
                    self._decompose(net, op)
        else:
            self._check_status(
                self._call("run", lambda status: status, graph_of(net), self.context)
            )

    def patterns(self) -> list[Pattern]:
        return self._call("patterns", _patterns)

    def _call(self, name: str, convert: Callable[[Any], Any], *arguments: Any) -> Any:
        """Call a hook, and `convert` its result. An error in either is blamed on the hook."""
        hook = getattr(self.pass_, name)
        with user_code(activity().say(f"{name}()"), self._place(name)):
            return convert(hook(*arguments))

    def _place(self, hook: str) -> Location:
        place = definition_place(getattr(self.pass_, hook))
        return place if place.file else activity().place

    @cached_property
    def _parameters(self) -> dict[str, list[str]]:
        hooks = ("meet_requirements", "replacement")
        return {hook: hook_parameters(type(self.pass_), hook) for hook in hooks}

    def _call_on(self, name: str, convert: Callable[[Any], Any], subject: object) -> Any:
        return self._call(name, convert, *[subject, self.context][: len(self._parameters[name])])

    def _check_status(self, status: object) -> None:
        is_number = isinstance(status, int) and not isinstance(status, bool)
        if status is None or status is True or (is_number and status in (0, _NOT_CHANGED)):
            return
        found = repr(status) if isinstance(status, int) else f"a {type(status).__name__}"
        detail = self.context.get_error_message() or "only None, True and 0 mean success"
        message = f"run() returned {found}, which fails the compilation: {detail}"
        raise PassFailure(activity().say(message), self._place("run"))

    def _apply_pattern(
        self, pattern: Pattern, net: Net, config: PatternMatcherConfig, count: FusionCount
    ) -> None:
        name, running = pattern._graph.name, activity()
        if reason := invalidity(pattern._graph._net):
            message = f"the pattern '{name}' is invalid in GE, and matches nothing: {reason}"
            return reporting.warn(running.say(message), running.place)
        matcher = Matcher(pattern, net, config)
        has_root = False
        for root in matcher.roots():
            has_root = True
            try:
                self._rewrite(matcher, matcher.match(root), root, count)
            except Miss as miss:
                _remark(net, root, f"the pattern '{name}' does not apply: {miss}")
        if not has_root and net.parent is None:
            message = f"the graph '{net.name}' has no {matcher.root_kind} for the pattern '{name}'"
            reporting.remark(
                running.say(message + _similar_types(net, matcher.root_kind)), running.place
            )
        return None

    def _rewrite(self, matcher: Matcher, match: Match, root: Operation, count: FusionCount) -> None:
        net = match.net
        tally(self.context, matches=1)
        count.matches += 1
        with scoped_result(match) as result:
            if not self._call_on("meet_requirements", bool, result):
                raise Miss("meet_requirements() declined the match")
        try:
            check_no_cycle(net, set(match.nodes.values()))
        except Refusal as refusal:
            message = f"the match is skipped, as in GE: {refusal.reason}"
            return reporting.warn(activity().say(message), node_location(net, root))
        count.effects += 1
        readers = (use.operation for value in match.outputs for use in value.uses)
        rewired = list(readers) if len(match.outputs) > 1 else []
        replacement, is_ours = self._replacement_for(match)
        new_ops = self._splice(net, root, match.site, replacement, consume=is_ours)
        return matcher.notice(new_ops, rewired)

    @cached_property
    def _takes_inputs(self) -> bool:
        return takes_inputs(type(self.pass_))

    def _replacement_for(self, match: Match) -> tuple[Graph, bool]:
        """The replacement for a match, and whether it was built here and so may be consumed."""
        with scoped_result(match) as result:
            if not self._takes_inputs:
                return self._call_on("replacement", _graph, result), False
            inputs = PatternInputs(f"{type(self.pass_).__name__}_replacement")
            names = self._parameters["replacement"][1:]
            rest = [self.context if name == "context" else result for name in names]

            def convert(returned: Any) -> tuple[Graph, bool]:
                return graph_of_expression(inputs, returned), not isinstance(returned, Graph)

            made: tuple[Graph, bool] = self._call("replacement", convert, inputs, *rest)
            return made

    def _decompose(self, net: Net, op: Operation) -> None:
        tally(self.context, matches=1)
        node = node_of(net, op)
        if not self._call_on("meet_requirements", bool, node):
            return _remark(net, op, "meet_requirements() declined the node")

        def site() -> Site:
            if isinstance(op, Data) or not op.results:
                raise Refusal(f"a {node.type} node cannot be decomposed")
            outputs = [net.result(op, port) for port in range(output_count(op))]
            return Site(net, distinct_sources(node), list(filter(None, outputs)), [op])

        self._splice(net, op, site, self._call_on("replacement", _graph, node))
        return None

    def _splice(
        self,
        net: Net,
        root: Operation,
        site: Callable[[], Site],
        replacement: Graph,
        *,
        consume: bool = False,
    ) -> list[Operation]:
        """Splice a replacement in, or fail the pass."""
        try:
            new_ops = splice(site(), replacement._net, self.context, consume=consume)
        except Refusal as refusal:
            place = replace(self._place("replacement"), node=net.name_of(root))
            raise PassFailure(activity().say(refusal.message), place) from None
        tally(self.context, effects=1)
        return new_ops


def _patterns(returned: Any) -> list[Pattern]:
    patterns = [Pattern(each) if isinstance(each, Graph) else each for each in returned or ()]
    for each in patterns:
        expect(each, (Pattern, Graph), "each pattern")
        if not each.is_valid():
            raise ValueError("expected patterns that have not been released")
    return patterns


def _graph(returned: object) -> Graph:
    if not isinstance(returned, Graph):
        hint = "; to return tensors, name its first parameter 'inputs'" if returned else ""
        raise TypeError(f"expected it to return a Graph, found {type(returned).__name__}{hint}")
    return returned


def _remark(net: Net, op: Operation, message: str) -> None:
    if reporting.reporter().wants_remarks:
        reporting.remark(activity().say(message), node_location(net, op))


def _similar_types(net: Net, kind: str) -> str:
    """A hint that names the graph's types that resemble `kind`, as BatchMatMulV2 does MatMul."""
    stem = kind.removeprefix("Batch").removeprefix("Real").rstrip("DV23")
    similar = sorted({type for op in net.nodes() if stem in (type := node_type(op))})
    return f"; it has {' and '.join(similar)}, but types must be equal" if similar else ""
