"""Which part of a graph is compiled, and how its results go back to torch.

AOTAutograd and the code after a graph break rely on the strides and the aliasing that eager torch
would give. So a program computes each result's base, in the order of its strides, and torch makes
the views of it, which moves no data. Results that are only arithmetic on sizes are Python's too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ge_mlir.dynamo.ports import memory_order
from ge_mlir.formats.torch.fx import is_view
from ge_mlir.support.lazy import Array, np


def _is_check(node: Any) -> bool:
    return any(word in str(node.target) for word in ("_assert", "_constrain_range"))


def _sizes(module: Any) -> set[Any]:
    """The placeholders, and the numbers that follow from their values and shapes."""
    found = set(module.graph.find_nodes(op="placeholder"))
    for node in module.graph.nodes:
        is_number = isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool)
        is_op = isinstance(node.target, torch._ops.OpOverload)
        reads_data = is_op and not str(node.target).startswith("aten.sym_")
        if is_number and not reads_data and found.issuperset(node.all_input_nodes):
            found.add(node)
    return found


class Boundary:
    def __init__(self, module: Any) -> None:
        output, sizes = module.graph.output_node(), _sizes(module)
        needed = set(output.all_input_nodes)
        for node in reversed(module.graph.nodes):
            if node in needed and (is_view(node) or node in sizes):
                needed.update(node.all_input_nodes)
        nodes = [node for node in module.graph.nodes if node in needed]
        self.computed = [node for node in nodes if not (is_view(node) or node in sizes)]
        """What the program gives."""
        self.has_checks = any(
            _is_check(node) for inner in module.modules() for node in inner.graph.nodes
        )
        self._converters = [_converter(node.meta["val"]) for node in self.computed]
        graph = torch.fx.Graph()
        given = (*module.graph.find_nodes(op="placeholder"), *self.computed)
        copies = {node: graph.placeholder(node.name) for node in given}
        for node in (node for node in (*nodes, output) if node not in copies):
            copies[node] = graph.node_copy(node, copies.__getitem__)
        self._finish = torch.fx.GraphModule(module, graph).forward

    def results(self, inputs: Sequence[Any], arrays: Sequence[Array]) -> Any:
        pairs = zip(self._converters, arrays, strict=False)
        return list(self._finish(*inputs, *[convert(array) for convert, array in pairs]))


def _converter(example: Any) -> Callable[[Array], Any]:
    if not isinstance(example, torch.Tensor):
        return np.ndarray.item
    inverse = np.argsort(memory_order(example)).tolist()
    is_plain = not (example.is_complex() or example.dtype is torch.bfloat16)
    if is_plain and inverse == sorted(inverse):
        return torch.from_numpy
    return partial(_tensor, example.dtype, inverse)


def _tensor(dtype: Any, order: Sequence[int], array: Array) -> Any:
    if dtype.is_complex:
        array = array.view(f"c{dtype.itemsize}")[..., 0]
    if dtype is torch.bfloat16:
        return torch.from_numpy(array.transpose(order).view(np.uint16)).view(dtype)
    return torch.from_numpy(array.transpose(order))
