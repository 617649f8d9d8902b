"""The backend of `torch.compile(model, backend="ge_mlir")`, found through an entry point."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

__all__ = ["backend"]


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compile one of Dynamo's graphs, for inference.

    `options` are keywords of `ge_mlir.compile`; `on_compile`, a function that is given each
    `CompilationResult`; and `freeze`, a promise that no weight will change. `mode` makes no
    difference.
    """
    from ge_mlir.dynamo.inference import for_inference
    from ge_mlir.dynamo.settings import Settings

    return for_inference(graph, example_inputs, Settings.of(options or {}))
