"""Which part of a graph is compiled, and how its results go back to torch.

AOTAutograd and the code after a graph break rely on the strides and the aliasing that eager torch
would give. So a program computes each result's base, in the order of its strides, and torch makes
the views of it, which moves no data.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ge_mlir.formats.torch.fx import hint_of, is_view
from ge_mlir.support.lazy import Array, np


def _order(node: Any) -> list[int] | None:
    """A tensor's axes from the outermost in memory; None for a number."""
    example = node.meta["val"]
    if not isinstance(example, torch.Tensor):
        return None
    strides = list(map(hint_of, example.stride()))
    axes = range(example.ndim)
    return list(axes) if None in strides else sorted(axes, key=lambda axis: -strides[axis])


class Boundary:
    def __init__(self, module: Any) -> None:
        self._results = module.graph.output_node().args[0]
        needed = set(module.graph.output_node().all_input_nodes)
        for node in reversed(module.graph.nodes):
            if node in needed and is_view(node):
                needed.update(node.all_input_nodes)
        nodes = [node for node in module.graph.nodes if node in needed]
        self._inputs = {
            node: i
            for i, node in enumerate(module.graph.nodes)
            if node.op == "placeholder" and node in needed
        }
        self._views = [node for node in nodes if is_view(node)]
        self.computed = {n: _order(n) for n in nodes if n not in self._inputs and not is_view(n)}
        """What the program gives, each with the order that its axes are to have."""

    def results(self, inputs: Sequence[Any], arrays: Sequence[Array]) -> Any:
        values = {node: inputs[index] for node, index in self._inputs.items()}
        for (node, order), array in zip(self.computed.items(), arrays, strict=True):
            values[node] = (
                array.item() if order is None else _tensor(array.transpose(np.argsort(order)))
            )
        for node in self._views:
            args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*args, **kwargs)
        return list(torch.fx.node.map_arg(self._results, values.__getitem__))


def _tensor(array: Array) -> Any:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.uint16)).view(torch.bfloat16)
    return torch.from_numpy(array)
