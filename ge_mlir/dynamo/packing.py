"""Which weights become constants of a program, and which it reads where they lie.

A constant must be checked for changes at every call, which reads it a second time. That pays only
where packing or folding saves more. A program without any serves every module of a class.
"""

from __future__ import annotations

from collections.abc import Set
from math import prod
from typing import Any

import torch

from ge_mlir.formats.torch.fx import hint_of, is_view

_aten = torch.ops.aten
_PRODUCTS = (_aten.mm.default, _aten.addmm.default, _aten.bmm.default)
_LAYERS = ("aten.convolution.default", "ge_mlir.recurrent.default")
_MANY_ROWS = 192
_LARGE = 1 << 14
"""The elements of a weight whose check is no longer free."""


def _count(sizes: Any) -> int:
    return prod(hint_of(size) or 1 for size in sizes)


def _gains(reader: Any, constants: Set[Any]) -> bool:
    """Whether `reader` gains much if its operands in `constants` are known beforehand."""
    if not isinstance(result := reader.meta.get("val"), torch.Tensor):
        return reader in constants or str(reader.target) in _LAYERS
    if reader in constants:
        return not is_view(reader) and _count(result.shape) >= _LARGE
    if reader.target in _PRODUCTS:
        return reader.args[-1] in constants and _count(result.shape[:-1]) >= _MANY_ROWS
    return str(reader.target) in _LAYERS


def worth_packing(module: Any, weights: Set[Any]) -> set[Any]:
    """Those of the placeholders `weights` that should be constants."""
    sources, packed = {node: {node} for node in weights}, set()
    for node in module.graph.nodes:
        operands = node.all_input_nodes
        if node.op != "call_function":
            continue
        own = set().union(*(sources.get(x, ()) for x in operands))
        if all(x in sources for x in operands):
            sources[node] = own
        if own and not is_view(node) and _gains(node, sources.keys()):
            packed |= own
    small = {node for node in weights if _count(node.meta["val"].shape) < _LARGE}
    return packed and packed | small
