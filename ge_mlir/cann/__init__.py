"""The Python API of GE, the Graph Engine of CANN, as a view over the `ge` dialect.

Pass files know this package as `ge`. The names here are what ge-mlir adds to that API.
"""

from typing import TYPE_CHECKING

from ge_mlir.cann import (
    error,
    es,
    ge_global,
    graph,
    offline_compile,
    passes,
    runtime,
    session,
    utils,
)
from ge_mlir.cann.alias import ge_alias
from ge_mlir.cann.declaring import decomposition
from ge_mlir.cann.graphs import from_module, to_module
from ge_mlir.cann.plugins import load_plugins
from ge_mlir.cann.stages import RunGePasses
from ge_mlir.graph_view.protos.library import load_op_protos
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

if TYPE_CHECKING:
    from ge_mlir.cann.declaring import custom_op
else:  # GE's module of that name, which can be called as that function
    from ge_mlir.cann import custom_op

__all__ = [
    "DType",
    "RunGePasses",
    "Spec",
    "custom_op",
    "decomposition",
    "error",
    "es",
    "from_module",
    "ge_alias",
    "ge_global",
    "graph",
    "load_op_protos",
    "load_plugins",
    "offline_compile",
    "passes",
    "runtime",
    "session",
    "to_module",
    "utils",
]
