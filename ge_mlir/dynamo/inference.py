"""From Dynamo's graph to a functional one of ATen ops, whose backward pass refuses to run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch._dynamo.backends.common import aot_autograd

from ge_mlir.dynamo.decompositions import our_decompositions
from ge_mlir.dynamo.fallback import Graph
from ge_mlir.dynamo.settings import Settings
from ge_mlir.support.errors import GeError


def _refuse_backward(*_: Any) -> Any:
    raise GeError("the ge_mlir backend is for inference, and computes no gradients")


def _saving_only_inputs(*args: Any, **kwargs: Any) -> Any:
    """Split off the backward graph so that the forward one stores no activations, and can fuse."""
    with torch._functorch.config.patch(activation_memory_budget=0):
        return min_cut_rematerialization_partition(*args, **kwargs)


def for_inference(graph: Any, examples: Sequence[Any], settings: Settings) -> Callable[..., Any]:
    """Compile a graph through AOTAutograd, which makes in-place ops pure and writes inputs back."""

    def compile_forward(functional: Any, _: Sequence[Any]) -> Graph:
        facts = torch._guards.TracingContext.get().fw_metadata
        changed = {i for i, info in enumerate(facts.input_info) if info.mutates_data}
        weights = {
            len(facts.tokens) + index
            for index in facts.static_input_indices
            if index not in changed
        }
        return Graph(functional, weights, settings)

    with our_decompositions():
        return aot_autograd(
            fw_compiler=compile_forward,
            bw_compiler=lambda *_: make_boxed_func(_refuse_backward),
            partition_fn=_saving_only_inputs,
        )(graph, examples)
