"""Which part of a graph is compiled, and how its results go back to torch.

AOTAutograd and the code after a graph break rely on the strides and the aliasing that eager torch
would give. So a program computes each result's base, in the order of its strides, and torch makes
the views of it, which moves no data. Results that are only arithmetic on sizes are Python's too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch

from ge_mlir.dynamo.ports import borrowed, memory_order
from ge_mlir.formats.torch.dtypes import TORCH_TYPES
from ge_mlir.formats.torch.fx import is_view
from ge_mlir.runtime.cpu_machine import ALLOCATE
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import extent

_TYPES = {np.dtype(ours.numpy): theirs for ours, theirs in TORCH_TYPES.items()}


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

    def results(self, inputs: Sequence[Any], tensors: Sequence[Any]) -> Any:
        pairs = zip(self._converters, tensors, strict=False)
        return list(self._finish(*inputs, *[convert(y) if convert else y for convert, y in pairs]))


def in_tensors(run: Callable[[], Sequence[Array]]) -> list[Any]:
    """The outputs of a run, in memory of torch's own, which it can resize as it does eagerly."""
    made: dict[int, tuple[Array, Any]] = {}

    def allocate(shape: list[int], dtype: Any) -> Array:
        tensor = torch.empty(shape, dtype=_TYPES[dtype], device="cpu")
        array = borrowed(dtype, tensor) if tensor.numel() else np.empty(shape, dtype)
        made[id(array)] = array, tensor
        return array

    token = ALLOCATE.set(allocate)
    try:
        arrays = list(run())
    finally:
        ALLOCATE.reset(token)
    for number, array in enumerate(arrays):
        if id(array) not in made:  # it is from a GPU, or from NumPy
            arrays[number] = allocate(list(array.shape), array.dtype)
            arrays[number][...] = array
    return [made[id(array)][1] for array in arrays]


def _converter(example: Any) -> Callable[[Any], Any] | None:
    """What gives a result the type and the strides that torch expects, if it lacks them."""
    if not isinstance(example, torch.Tensor):
        return torch.Tensor.item
    inverse, layout = np.argsort(memory_order(example)).tolist(), (example.shape, example.stride())
    has_gaps = all(isinstance(n, int) for n in chain(*layout)) and extent(*layout) > example.numel()
    if not (example.is_complex() or has_gaps) and inverse == sorted(inverse):
        return None
    return partial(_laid_out, example.is_complex(), inverse, layout if has_gaps else None)


def _laid_out(is_complex: bool, order: Sequence[int], gaps: Any, y: Any) -> Any:
    y = (torch.view_as_complex(y) if is_complex else y).permute(order).detach()
    return y.new_empty_strided(*gaps).copy_(y) if gaps else y
