"""Reading a `ModelDef`: binary, as text, or from the text of one of its relatives."""

from __future__ import annotations

import os
import re
from collections import Counter

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import ModuleOp

from ge_mlir.analysis.verifier import verify
from ge_mlir.formats.air import earlier, is_dump, is_view
from ge_mlir.formats.air.importer import Importer
from ge_mlir.formats.air.schema import Message, ModelDef
from ge_mlir.graph_view.finalize import module_of
from ge_mlir.graph_view.layouts import warn_of_contradictions
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import INPUT_TYPES
from ge_mlir.support import reporting
from ge_mlir.support.errors import Diagnostic, GeError, Location, errors_in
from ge_mlir.support.files import PathArg, open_binary, read_text

_Misfits = dict[tuple[str, str], Diagnostic]


def read_air(path: PathArg) -> ModuleOp:
    return module_of(read_net(path))


def read_net(path: PathArg) -> Net:
    model = read_model_def(path)
    if is_earlier := earlier.is_earlier(model):
        earlier.upgrade(model)

    def imported(scalars: bool) -> tuple[Net, _Misfits] | GeError:
        importer = Importer(model, os.fspath(path), scalars=scalars, is_earlier=is_earlier)
        try:
            verify(module_of(net := importer.net()))
        except GeError as error:
            return error
        return net, importer.misfits

    # GE stores an input without a shape as a scalar. If it cannot be one, it has no shape.
    best = imported(scalars=True)
    if (isinstance(best, GeError) or best[1]) and _has_scalar_inputs(model.graph[0]):
        other = imported(scalars=False)
        if not isinstance(other, GeError):
            best = other if isinstance(best, GeError) or len(other[1]) < len(best[1]) else best
    if isinstance(best, GeError):
        raise GeError(best.message, best.location)
    _warn_by_type(best[1])
    warn_of_contradictions(best[0].block.walk())
    return best[0]


def _warn_by_type(misfits: _Misfits) -> None:
    counts = Counter(type for type, _ in misfits)
    for (type, _), warning in misfits.items():
        if count := counts.pop(type, 0):
            more = f" (and {count - 1} more of its type)" * (count > 1)
            reporting.warn(warning.message + more, warning.location)


def _has_scalar_inputs(graph: Message) -> bool:
    sources = (node for node in graph.op if node.type in INPUT_TYPES)
    return any(not any(desc.shape.dim for desc in node.output_desc) for node in sources)


def read_model_def(path: PathArg) -> Message:
    parse = _parse_view if is_view(path) else _parse_dump if is_dump(path) else _parse_binary
    model = parse(path)
    if not model.graph or not model.graph[0].op:
        raise GeError("expected an AIR model, found no graph with nodes", Location.of_file(path))
    return model


def _parse_binary(path: PathArg) -> Message:
    with open_binary(path, "an AIR model") as file:
        try:
            return ModelDef.FromString(file.read())
        except (DecodeError, UnicodeDecodeError):
            message = "expected an AIR model, found bytes that are not one, or are cut short"
            raise GeError(message) from None


def _parse_dump(path: PathArg) -> Message:
    text = read_text(path, "a dump of a graph")
    model = parse_text(text, ModelDef(), path)
    if not model.graph:  # torchair writes a bare GraphDef
        parse_text(text, model.graph.add(), path)
    return model


def _parse_view(path: PathArg) -> Message:
    from onnx import ModelProto

    from ge_mlir.formats.air.onnx_view import model_of_view

    view = parse_text(read_text(path, "a dump of a graph"), ModelProto(), path)
    with errors_in(path):
        if not view.graph.node:
            found = "other text; of torchair's files, read the .txt or the .air"
            raise GeError(f"expected one of GE's ge_onnx dumps, found {found}")
        return model_of_view(view)


def parse_text(
    text: str, message: Message, path: PathArg, what: str = "the dump", *, is_strict: bool = False
) -> Message:
    """Fill `message` from protobuf's text form. Unless `is_strict`, unknown fields are skipped."""
    try:
        return text_format.Merge(text, message, allow_unknown_field=not is_strict)
    except ValueError as error:
        raise GeError(f"cannot read {what}: {error}", Location.of_file(path)) from None
    except text_format.ParseError as error:
        reason = re.sub(r"^\d+(:\d+)? : ('.*': )?", "", str(error)).rstrip(".")
        place = Location(os.fspath(path), error.GetLine() or 0, error.GetColumn() or 1)
        raise GeError(f"cannot read {what}: {reason[:200]}", place) from None
