"""`ge.es`: building graphs by calling one function per op."""

from types import ModuleType

from ge_mlir.cann.es import all, custom, math, nn
from ge_mlir.cann.es.graph_builder import GraphBuilder
from ge_mlir.cann.es.tensor_holder import TensorHolder

__all__ = ["GraphBuilder", "TensorHolder", "get_plugin", "list_plugins"]

_PLUGINS: dict[str, ModuleType] = {"all": all, "custom": custom, "math": math, "nn": nn}


def list_plugins() -> list[str]:
    """The names of the modules of op functions."""
    return list(_PLUGINS)


def get_plugin(name: str) -> ModuleType | None:
    return _PLUGINS.get(name)
