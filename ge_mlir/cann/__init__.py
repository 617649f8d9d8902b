"""The Python API of GE, the Graph Engine of CANN, as a view over the `ge` dialect.

Pass files know this package as `ge`. The names here are what ge-mlir adds to that API.
"""

from ge_mlir.cann import es, ge_global, graph, offline_compile, passes, session, utils
from ge_mlir.cann.alias import ge_alias
from ge_mlir.cann.custom_ops import custom_op
from ge_mlir.cann.graphs import from_module, to_module
from ge_mlir.cann.plugins import load_plugins
from ge_mlir.cann.stages import RunGePasses
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

__all__ = [
    "DType",
    "RunGePasses",
    "Spec",
    "custom_op",
    "es",
    "from_module",
    "ge_alias",
    "ge_global",
    "graph",
    "load_plugins",
    "offline_compile",
    "passes",
    "session",
    "to_module",
    "utils",
]
