"""From a module to a file, or to a `ModelProto`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import ModuleOp

from ge_mlir.formats.onnx import metadata, wire
from ge_mlir.formats.onnx.checking import checked_export
from ge_mlir.formats.onnx.exporter import Exported
from ge_mlir.formats.onnx.proto import pb
from ge_mlir.formats.onnx.value_names import restore_value_names
from ge_mlir.support.errors import GeError
from ge_mlir.support.files import ONNX_SIDE_SUFFIX, PathArg, atomic_write, side_file_of, write_text
from ge_mlir.support.saving import ModelBytes, save_with_weights
from ge_mlir.tensors.shapes import round_up
from ge_mlir.tensors.weights import Blob

MAX_EMBEDDED_BYTES = 2**31 - 2**27
"""Protobuf stops at 2 GiB, and the nodes need room too."""

_MIN_EXTERNAL_BYTES = 1024
_ALIGNMENT = 64


def to_onnx(module: ModuleOp) -> pb.ModelProto:
    """Export the module as a `ModelProto`, with all its weights in memory."""
    return _whole(_export(module, is_final=False))


def _whole(exported: Exported) -> pb.ModelProto:
    for header, blob in exported.initializers:
        _embed(exported.model, header, blob)
    return exported.model


def write_onnx(module: ModuleOp, path: PathArg) -> None:
    """Write a file, streaming the weights: to `<path>.data` if they were external or are large."""
    target = Path(path)
    exported = _export(module, is_final=True)
    if target.suffix.lower() == ".onnxtxt":
        return write_text(path, _text(_whole(exported)))
    sizes = [blob.size for _, blob in exported.initializers if blob is not None]
    was_external = metadata.EXTERNAL_DATA in module.attributes
    has_large = max(sizes, default=0) >= _MIN_EXTERNAL_BYTES
    if (was_external and has_large) or sum(sizes) > MAX_EMBEDDED_BYTES:
        side = side_file_of(target, ONNX_SIDE_SUFFIX)
        save_with_weights(target, side, partial(_write_weights, exported))
    else:
        _write_embedded(exported, target)


def _export(module: ModuleOp, *, is_final: bool) -> Exported:
    exported = checked_export(module, is_final=is_final)
    weights = {header.name for header, _ in exported.initializers}
    restore_value_names(module, exported.model.graph, weights)
    return exported


def _embed(model: pb.ModelProto, header: pb.TensorProto, blob: Blob | None) -> None:
    tensor = model.graph.initializer.add()
    tensor.CopyFrom(header)
    if blob is not None:
        tensor.raw_data = blob.read().tobytes()


def _write_weights(exported: Exported, file: BinaryIO) -> ModelBytes:
    model, locations, end = exported.model, [], 0
    for header, blob in exported.initializers:
        if blob is None or blob.size < _MIN_EXTERNAL_BYTES:
            _embed(model, header, blob)
            continue
        offset = round_up(end, _ALIGNMENT)
        file.write(bytes(offset - end))
        file.writelines(blob.chunks())
        end = offset + blob.size
        _embed(model, header, None)
        tensor = model.graph.initializer[-1]
        tensor.data_location = pb.TensorProto.EXTERNAL
        locations.append(tensor.external_data.add(key="location"))
        tensor.external_data.add(key="offset", value=str(offset))
        tensor.external_data.add(key="length", value=str(blob.size))

    def model_naming(side: str) -> bytes:
        for location in locations:
            location.value = side
        return model.SerializeToString(deterministic=True)

    return model_naming


def _write_embedded(exported: Exported, target: Path) -> None:
    """Write the model and then its weights, as protobuf takes fields in any order."""
    model = exported.model
    parts: list[bytes | Blob] = [model.graph.SerializeToString(deterministic=True)]
    for header, blob in exported.initializers:
        head, size = header.SerializeToString(deterministic=True), 0 if blob is None else blob.size
        head += b"" if blob is None else wire.field_header(wire.RAW_DATA, size)
        parts += [wire.field_header(wire.INITIALIZER, len(head) + size) + head, blob or b""]
    model.ClearField("graph")
    total = sum(len(part) if isinstance(part, bytes) else part.size for part in parts)
    with atomic_write(target) as file:
        file.write(model.SerializeToString(deterministic=True))
        file.write(wire.field_header(wire.GRAPH, total))
        for part in parts:
            file.writelines([part] if isinstance(part, bytes) else part.chunks())


def _text(model: pb.ModelProto) -> str:
    """The model in ONNX's text form. It is parsed again, as the printer may leave parts out."""
    from onnx import parser, printer

    text = printer.to_text(model)
    try:
        parser.parse_model(text)
    except (parser.ParseError, DecodeError):
        raise GeError("ONNX's text form cannot hold this model; write a .onnx file") from None
    return text + "\n"
