"""ONNX's protobuf classes, and their text form.

`import onnx` takes about a second, nearly all of it for things that reading and writing a file do
not need. The generated module stands alone, so it is loaded by itself. Protobuf keeps one class
per message, so these are the very classes that `onnx` has, whichever is imported first.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from ge_mlir.support.errors import GeError, require

__all__ = ["pb"]

M = TypeVar("M")

VENDOR_DOMAIN = "com.microsoft"
TOO_DEEP = "its graphs are nested too deeply: protobuf reads about 30 levels"
_FIRST_OPSET, _LAST_OPSET = 7, 29


def _load() -> ModuleType:
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        return import_module("onnx")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx as pb
else:
    pb = _load()


def check_opset(opset: int) -> None:
    """Refuse an opset outside the known range, where an op may compute something else."""
    expected = f"an opset version from {_FIRST_OPSET} to {_LAST_OPSET}"
    require(_FIRST_OPSET <= opset <= _LAST_OPSET, expected, opset)


def to_text(message: Any) -> str:
    """A message as one line of ASCII, for an attribute of the IR."""
    from google.protobuf import text_format

    return text_format.MessageToString(message, as_one_line=True, as_utf8=False)


def from_text(text: str, message: M) -> M:
    from google.protobuf import text_format

    try:
        text_format.Parse(text, message)
    except text_format.ParseError as error:
        kind = type(message).__name__
        raise GeError(f"expected the text of an ONNX {kind}, found '{text}': {error}") from None
    return message


def subgraphs(node: pb.NodeProto) -> Iterator[pb.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def nested_nodes(nodes: Iterable[pb.NodeProto]) -> Iterator[pb.NodeProto]:
    """The nodes, and those of every graph inside them."""
    for node in nodes:
        yield node
        for inner in subgraphs(node):
            yield from nested_nodes(inner.node)


def nested_graphs(graph: pb.GraphProto) -> list[pb.GraphProto]:
    """The graph, and every graph inside it."""
    return [graph, *(inner for node in nested_nodes(graph.node) for inner in subgraphs(node))]


def opsets_of(proto: pb.ModelProto | pb.FunctionProto) -> dict[str, int]:
    return {"" if o.domain == "ai.onnx" else o.domain: o.version for o in proto.opset_import}
