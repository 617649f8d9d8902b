"""Leaving to torch what cannot be compiled: a graph is cut at such ops, and its parts are tried."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
from torch.fx.passes.split_module import split_module
from torch.utils._pytree import tree_leaves

from ge_mlir.dynamo.importing import Refusal
from ge_mlir.dynamo.running import CompiledGraph
from ge_mlir.dynamo.settings import Settings
from ge_mlir.formats.torch.calls import is_known
from ge_mlir.formats.torch.dtypes import PART_TYPES, TORCH_TYPES
from ge_mlir.formats.torch.schemas import schema_of
from ge_mlir.formats.torch.sources import of_stack_trace
from ge_mlir.support import reporting
from ge_mlir.support.errors import Location, counted

_TYPES = {*TORCH_TYPES.values(), *PART_TYPES}
_MOST_LINES = 8


def _name(node: Any) -> str:
    """The op that the user called, which may be inside a wrapper for its effects or writes."""
    ops = (x for x in (node.target, *node.args) if isinstance(x, torch._ops.OpOverload))
    return next((schema_of(op).qualified for op in ops), getattr(node.target, "__name__", ""))


def _oddity(node: Any) -> str:
    """What makes a node's tensors unfit for a program, if anything does."""
    for x in tree_leaves(node.meta.get("val")):
        if isinstance(x, torch.Tensor):
            if not x.is_cpu:
                return f"on the device '{x.device.type}'"
            if x.layout is not torch.strided or x.is_nested:
                return "on a sparse or nested tensor"
            if x.dtype not in _TYPES:
                return f"on {x.dtype}"
    return ""


def _calls(module: Any) -> list[Any]:
    return [node for node in module.graph.nodes if node.op == "call_function"]


def _plain_obstacles(module: Any) -> dict[Any, str]:
    """The ops that must stay with torch whatever their arguments, each with its description."""
    odd, found = {node: _oddity(node) for node in module.graph.nodes}, {}
    for node in (node for node in _calls(module) if node.target is not operator.getitem):
        if cause := next(filter(None, map(odd.get, (node, *node.all_input_nodes))), ""):
            found[node] = f"{_name(node)} {cause}"
        elif node.target is torch.ops.higher_order.with_effects:
            found[node] = _name(node)
    return found


class Graph:
    """One of Dynamo's graphs. It warns once of all that it leaves to torch."""

    _boxed_call = True

    def __init__(self, module: Any, weights: set[int], settings: Settings) -> None:
        self.settings = settings
        self.left: list[str] = []
        self._unreported: dict[str, list[Location]] = {}
        self._whole = _Part(self, module, weights)

    def __call__(self, inputs: list[Any]) -> Any:
        results = self._whole(*inputs)
        if self._unreported:
            self._report()
        return results

    def leave(self, what: str, node: Any) -> None:
        place = of_stack_trace(node.meta.get("stack_trace") or "")
        self._unreported.setdefault(what, []).append(place)
        if (label := f"{what}, by torch") not in self.left:
            self.left.append(label)

    def _report(self) -> None:
        causes, self._unreported = self._unreported, {}
        lines = [
            f"  {what}: {counted(len(others) + 1, 'call')}"
            + (f", first at {first.file}:{first.line}" if first.line else "")
            for what, (first, *others) in causes.items()
        ]
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [f"  and {len(lines) - _MOST_LINES} more"]
        self.settings.announce(self.left)
        title = "torch computes these ops, which ge_mlir cannot compile:"
        reporting.warn("\n".join([title, *lines]), Location())


class _Part:
    """A graph that is compiled, until that is refused."""

    def __init__(self, whole: Graph, module: Any, weights: set[int]) -> None:
        self._whole, self._module, self._weights = whole, module, weights
        self._run: Callable[[Sequence[Any]], Any]
        if obstacles := _plain_obstacles(module):
            self._cut(obstacles)
        else:
            self._run = CompiledGraph(module, weights, whole.settings, whole.left)

    def __call__(self, *inputs: Any) -> Any:
        try:
            return self._run(inputs)
        except Refusal as refusal:
            self._give_way(refusal)
        return self._run(inputs)

    def _give_way(self, refusal: Refusal) -> None:
        module, node, cause = self._module, refusal.node, refusal.cause
        if node is None:
            self._whole.leave(
                f"a whole graph ({cause})", (_calls(module) or [module.graph.output_node()])[0]
            )
            self._run = lambda inputs: list(module.forward(*inputs))
            return
        is_op = isinstance(node.target, torch._ops.OpOverload)
        if is_op and cause == _name(node) and not is_known(schema_of(node.target)):
            self._cut({each: cause for each in _calls(module) if each.target is node.target})
        else:
            self._cut({node: cause if _name(node) in cause else f"{_name(node)} ({cause})"})

    def _cut(self, obstacles: Mapping[Any, str]) -> None:
        """Run the graph as its stretches in turn, which keeps the order of any effects."""

        def source(node: Any) -> Any:
            return source(node.args[0]) if node.target is operator.getitem else node

        calls = [node for node in _calls(self._module) if source(node) is node]
        runs = [(stays, [*run]) for stays, run in groupby(calls, obstacles.__contains__)]
        numbers = {node: number for number, (_, run) in enumerate(runs) for node in run}
        for node, cause in obstacles.items():
            self._whole.leave(cause, node)
        outer = split_module(
            self._module,
            self._module,
            lambda node: numbers[source(node)],
            keep_original_order=True,
            tuple_return=True,
        )
        inputs = outer.graph.find_nodes(op="placeholder")
        weights = {inputs[index] for index in self._weights}
        for call in outer.graph.find_nodes(op="call_module"):
            if not runs[int(call.target.rpartition("_")[2])][0]:
                own = {index for index, x in enumerate(call.args) if x in weights}
                part = _Part(self._whole, outer.get_submodule(call.target), own)
                delattr(outer, call.target)
                setattr(outer, call.target, part)
        self._run = lambda inputs: list(outer.forward(*inputs))
