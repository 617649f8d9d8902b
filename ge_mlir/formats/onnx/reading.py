"""From a file, or an object in memory, to a module."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError, Message
from xdsl.dialects.builtin import ModuleOp

from ge_mlir.formats.onnx.importer import import_model
from ge_mlir.formats.onnx.proto import TOO_DEEP, check_opset, nested_nodes, opsets_of, pb
from ge_mlir.formats.onnx.tensors import TensorReader
from ge_mlir.formats.onnx.wire import without_weights
from ge_mlir.support.dependents import Stamp
from ge_mlir.support.errors import GeError, Location, require
from ge_mlir.support.file_kinds import check_binary_head
from ge_mlir.support.files import PathArg, file_errors, read_text
from ge_mlir.tensors.weights import WeightFile

_EXPECTED = "an ONNX model"
_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|#.*|(\w+)')


def read_onnx(path: PathArg, *, concat_d: bool = False) -> ModuleOp:
    """Read a `.onnx` or `.onnxtxt` file. Large weights stay in it until they are needed."""
    stamp = Stamp.of(Path(path))
    model, file = _read_proto(path)
    tensors = TensorReader(Path(path), file)
    module = _import(model, str(path), tensors, concat_d)
    if tensors.has_side_files and Path(path).is_file() and Stamp.of(Path(path)) != stamp:
        raise GeError("the model was replaced while it was read, so its weights may be another's")
    return module


def _import(model: pb.ModelProto, name: str, tensors: TensorReader, concat_d: bool) -> ModuleOp:
    if (opset := opsets_of(model).get("")) is not None:
        check_opset(opset)
    return import_model(model, name, tensors, concat_d)


def node_types(path: PathArg) -> list[str]:
    """The type of each node in the file's graph and its subgraphs. No weights are read."""
    return [node.op_type for node in nested_nodes(_read_proto(path)[0].graph.node)]


def read_whole_proto(path: PathArg) -> pb.ModelProto:
    """The file's message, with the weights that are inside it."""
    model, file = _read_proto(path)
    return (
        model
        if file is None
        else pb.ModelProto.FromString(file.blob(0, file.size).read().tobytes())
    )


def _read_proto(path: PathArg) -> tuple[pb.ModelProto, WeightFile | None]:
    source, file = Path(path), None
    if source.suffix.lower() == ".onnxtxt":
        model = _parse_text(read_text(path, _EXPECTED), str(path))
    else:
        with file_errors(path, "read the file"), source.open("rb") as stream:
            require(stream.seekable(), "a file, since its weights are read later", "a pipe")
        file = WeightFile(source)
        check_binary_head(file.head(), _EXPECTED)
        try:
            model = pb.ModelProto.FromString(without_weights(file))
        except DecodeError as error:
            raise _undecodable(error) from None
        _repair_names(model)
    return model, file


def _undecodable(error: DecodeError) -> GeError:
    if "depth" in str(error).lower():
        return GeError(TOO_DEEP)
    return GeError(f"expected {_EXPECTED}, found a file that does not parse")


def from_onnx(source: Any, *, concat_d: bool = False) -> ModuleOp:
    """Import a `ModelProto`, or an object with a `model_proto`, such as torch's `ONNXProgram`."""
    if isinstance(source, bytes):
        try:
            source = pb.ModelProto.FromString(source)
        except DecodeError:
            raise GeError("expected the bytes of an ONNX model, found others") from None
    model = getattr(source, "model_proto", source)
    expected = "a path, a ModelProto or an ONNXProgram"
    require(isinstance(model, pb.ModelProto), expected, type(source).__name__)
    return _import(model, "<ModelProto>", TensorReader(None), concat_d)


def _repair_names(message: Any) -> None:
    """Escape the names that are not UTF-8, which protobuf hands over as bytes."""

    def text(item: str | bytes) -> str:
        return item if isinstance(item, str) else item.decode(errors="backslashreplace")

    for field, value in message.ListFields():
        is_text = field.type == field.TYPE_STRING
        if field.type == field.TYPE_MESSAGE and field.name not in ("metadata_props", "value_info"):
            for inner in [value] if isinstance(value, Message) else value:
                _repair_names(inner)
        elif is_text and isinstance(value, bytes):
            setattr(message, field.name, text(value))
        elif is_text and not isinstance(value, str) and bytes in map(type, value):
            value[:] = list(map(text, value))


def _quoted_if_foreign(word: re.Match[str]) -> str:
    """Quote a name that is not ASCII, as ONNX's grammar demands."""
    return f'"{word[1]}"' if word[1] and not word[1].isascii() else word[0]


def _parse_text(text: str, name: str) -> pb.ModelProto:
    from onnx import parser

    try:
        return parser.parse_model(
            _WORD.sub(_quoted_if_foreign, text) if not text.isascii() else text
        )
    except DecodeError as error:
        raise _undecodable(error) from None
    except (parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        report = error.args[0] if error.args else ""
        report = report.decode(errors="replace") if isinstance(report, bytes) else str(report)
        place = re.search(r"line: (\d+) column: (\d+)", report)
        line, column = map(int, place.groups()) if place else (0, 0)
        reason = report.strip().rpartition("\n")[2]
        raise GeError(f"expected ONNX text: {reason}", Location(name, line, column)) from None
