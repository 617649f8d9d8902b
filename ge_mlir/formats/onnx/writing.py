"""From a module to a file, or to a `ModelProto`."""

from __future__ import annotations

from pathlib import Path

from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import ModuleOp

from ge_mlir.formats.onnx import metadata, wire
from ge_mlir.formats.onnx.exporter import Exported, export_model
from ge_mlir.formats.onnx.proto import TOO_DEEP, pb, subgraphs
from ge_mlir.formats.onnx.value_names import restore_value_names
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError
from ge_mlir.support.files import ONNX_SIDE_SUFFIX, PathArg, atomic_write, side_file_of, write_text
from ge_mlir.support.shapes import round_up
from ge_mlir.support.weights import Blob

MAX_EMBEDDED_BYTES = 2**31 - 2**27
"""Protobuf stops at 2 GiB, and the nodes need room too."""

_MIN_EXTERNAL_BYTES = 1024
_ALIGNMENT = 64


def to_onnx(module: ModuleOp) -> pb.ModelProto:
    """The model with all its weights in memory."""
    exported = _export(module)
    for header, blob in exported.initializers:
        _embed(exported.model, header, blob)
    return exported.model


def write_onnx(module: ModuleOp, path: PathArg) -> None:
    """Weights are streamed: into `<path>.data` if they came from such a file or are too many."""
    target = Path(path)
    if target.suffix.lower() == ".onnxtxt":
        return write_text(path, _text(to_onnx(module)))
    exported = _export(module)
    sizes = [blob.size for _, blob in exported.initializers if blob is not None]
    was_external = metadata.EXTERNAL_DATA in module.attributes
    has_large = max(sizes, default=0) >= _MIN_EXTERNAL_BYTES
    if (was_external and has_large) or sum(sizes) > MAX_EMBEDDED_BYTES:
        _write_with_side_file(exported, target)
    else:
        _write_embedded(exported, target)


def _export(module: ModuleOp) -> Exported:
    try:
        exported = export_model(module)
        if any(any(subgraphs(node)) for node in exported.model.graph.node):
            pb.ModelProto.FromString(exported.model.SerializeToString())  # or nobody could read it
    except DecodeError:
        raise GeError(TOO_DEEP) from None
    for warning in exported.warnings:
        reporting.reporter().report(warning)
    weights = {header.name for header, _ in exported.initializers}
    restore_value_names(module, exported.model.graph, weights)
    return exported


def _embed(model: pb.ModelProto, header: pb.TensorProto, blob: Blob | None) -> None:
    tensor = model.graph.initializer.add()
    tensor.CopyFrom(header)
    if blob is not None:
        tensor.raw_data = blob.read().tobytes()


def _write_with_side_file(exported: Exported, target: Path) -> None:
    model, side = exported.model, side_file_of(target, ONNX_SIDE_SUFFIX)
    with atomic_write(target) as model_file, atomic_write(side) as weights_file:
        end = 0
        for header, blob in exported.initializers:
            if blob is None or blob.size < _MIN_EXTERNAL_BYTES:
                _embed(model, header, blob)
                continue
            offset = round_up(end, _ALIGNMENT)
            weights_file.write(bytes(offset - end))
            weights_file.writelines(blob.chunks())
            end = offset + blob.size
            header.data_location = pb.TensorProto.EXTERNAL
            for key, value in (("location", side.name), ("offset", offset), ("length", blob.size)):
                header.external_data.add(key=key, value=str(value))
            model.graph.initializer.append(header)
        model_file.write(model.SerializeToString(deterministic=True))
        model_file.flush()  # a full disk must show before the weights take their place


def _write_embedded(exported: Exported, target: Path) -> None:
    """Protobuf takes a message's fields in any order, so the weights can simply come last."""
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
    """ONNX's printer leaves out what it has no syntax for, so the text must be read back."""
    from onnx import parser, printer

    text = printer.to_text(model)
    try:
        parser.parse_model(text)
    except (parser.ParseError, DecodeError):
        raise GeError("ONNX's text form cannot hold this model; write a .onnx file") from None
    return text + "\n"
