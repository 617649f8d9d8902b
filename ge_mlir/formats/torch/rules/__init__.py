"""The rules of the table, by family."""

from ge_mlir.formats.torch.rules import (
    activations,
    arithmetic,
    attention,
    creation,
    indexing,
    norms,
    products,
    queries,
    reductions,
    resizing,
    views,
    windows,
)

__all__ = [
    "activations",
    "arithmetic",
    "attention",
    "creation",
    "indexing",
    "norms",
    "products",
    "queries",
    "reductions",
    "resizing",
    "views",
    "windows",
]
