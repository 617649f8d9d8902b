"""Reading a `ModelDef`, binary or as text. Types are inferred; only inputs declare theirs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import ModuleOp

from ge_mlir.analysis.verifier import verify
from ge_mlir.formats.air import is_dump
from ge_mlir.formats.air.importer import Importer
from ge_mlir.formats.air.schema import Message, ModelDef
from ge_mlir.graph_view.finalize import finalize, module_of
from ge_mlir.graph_view.layouts import warn_of_contradictions
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import INPUT_TYPES
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.files import PathArg, open_binary, read_text


def read_air(path: PathArg) -> ModuleOp:
    return module_of(read_net(path))


def read_net(path: PathArg) -> Net:
    model = _parse_text(path) if is_dump(path) else _parse_binary(path)
    if not model.graph or not model.graph[0].op:
        raise GeError("expected an AIR model, found no graph with nodes", Location.of_file(path))
    try:
        net = _typed(model, path, scalars=True)
    except GeError as error:
        # GE stores an input without a shape as a scalar. If it cannot be one, it has no shape.
        if not any(_scalar_inputs(model.graph[0])):
            raise
        try:
            net = _typed(model, path, scalars=False)
        except GeError:
            raise error from None
    warn_of_contradictions(net.block.walk())
    return net


def _typed(model: Message, path: PathArg, *, scalars: bool) -> Net:
    net = Importer(model, os.fspath(path), scalars).net()
    finalize(net)
    verify(module_of(net))
    return net


def _scalar_inputs(graph: Message) -> Iterator[bool]:
    for node in graph.op:
        yield node.type in INPUT_TYPES and not any(desc.shape.dim for desc in node.output_desc)


def _parse_binary(path: PathArg) -> Message:
    with open_binary(path, "an AIR model") as file:
        try:
            return ModelDef.FromString(file.read())
        except (DecodeError, UnicodeDecodeError):
            message = "expected an AIR model, found bytes that are not one, or are cut short"
            raise GeError(message) from None


def _parse_text(path: PathArg) -> Message:
    text = read_text(path, "a dump of a graph")
    try:
        return text_format.Merge(text, ModelDef(), allow_unknown_field=True)
    except ValueError as error:
        raise GeError(f"cannot read the dump: {error}", Location.of_file(path)) from None
    except text_format.ParseError as error:
        reason = re.sub(r"^\d+(:\d+)? : ('.*': )?", "", str(error)).rstrip(".")
        place = Location(os.fspath(path), error.GetLine() or 0, error.GetColumn() or 1)
        raise GeError(f"cannot read the dump: {reason[:200]}", place) from None
