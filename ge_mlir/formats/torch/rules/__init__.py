"""The import rules of torch's ops, by family. Importing this package fills the table."""

from ge_mlir.formats.torch.rules import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    creation,
    indexing,
    norms,
    products,
    queries,
    random,
    recurrent,
    reductions,
    resizing,
    sampling,
    segments,
    views,
    windows,
)
