"""From Dynamo's graph to a functional one of ATen ops, with no gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd

from ge_mlir.dynamo.running import CompiledGraph
from ge_mlir.dynamo.settings import Settings
from ge_mlir.support.errors import GeError

_NO_GRADIENTS = "the ge_mlir backend is for inference, and computes no gradients"


class _Undifferentiable(torch.autograd.Function):  # type: ignore[misc]
    """Makes `backward` fail, where it would otherwise skip the compiled part without a word."""

    @staticmethod
    def forward(context: Any, result: Any, *sources: Any) -> Any:
        return result.detach()

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        raise GeError(_NO_GRADIENTS)


def _refuse_backward(*_: Any) -> Any:
    raise GeError(_NO_GRADIENTS)


def for_inference(graph: Any, examples: Sequence[Any], settings: Settings) -> Callable[..., Any]:
    """AOTAutograd turns in-place ops into pure ones, and writes changed inputs back itself."""

    def compile_forward(functional: Any, _: Sequence[Any]) -> CompiledGraph:
        facts = torch._guards.TracingContext.get().fw_metadata
        changed = {i for i, info in enumerate(facts.input_info) if info.mutates_data}
        return CompiledGraph(functional, set(facts.static_input_indices) - changed, settings)

    results = graph.graph.output_node().args[0]
    is_tracked = [getattr(_example(node), "requires_grad", False) for node in results]
    with torch.no_grad():
        run = aot_autograd(fw_compiler=compile_forward, bw_compiler=_refuse_backward)(
            graph, examples
        )

    def call(*inputs: Any) -> Any:
        with torch.no_grad():
            outputs = run(*inputs)
        if not any(is_tracked):
            return outputs
        sources = [x for x in inputs if isinstance(x, torch.Tensor) and x.requires_grad]
        return [
            _Undifferentiable.apply(y, *sources)
            if tracks and not any(y is x for x in sources)
            else y
            for y, tracks in zip(outputs, is_tracked, strict=True)
        ]

    return call


def _example(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, torch.fx.Node) else None
