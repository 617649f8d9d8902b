"""Reading and writing models. The format follows the file's extension."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ge_mlir.formats.air import is_air
from ge_mlir.formats.mlir.parser import parse_mlir
from ge_mlir.formats.mlir.printer import save_mlir
from ge_mlir.formats.torch import require_torch
from ge_mlir.graph_view.custom import adopt_custom_ops, without_custom_ops
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, errors_in, suggestion
from ge_mlir.support.file_kinds import ONNX_SUFFIXES, TORCH_SUFFIXES
from ge_mlir.support.files import PathArg, read_text

if TYPE_CHECKING:
    from onnx import ModelProto


def is_onnx(path: PathArg) -> bool:
    return Path(path).suffix.lower() in ONNX_SUFFIXES


def is_torch(path: PathArg) -> bool:
    return Path(path).suffix.lower() in TORCH_SUFFIXES


def is_mlir(path: PathArg) -> bool:
    """Whether a path is for MLIR: any extension that names no other format, as for `mlir-opt`."""
    is_program = Path(path).suffix.lower() == ".gem"
    return not (is_program or is_onnx(path) or is_torch(path) or is_air(path))


def warn_of_misspelt_extension(path: PathArg) -> None:
    """Warn of an output that is MLIR only because its extension nearly names another format."""
    suffix = Path(path).suffix.lower()
    hint = suggestion(suffix, (*ONNX_SUFFIXES, ".air", ".dot", ".svg", ".mlir"), likeness=0.75)
    if hint and "'.mlir'" not in hint and suffix not in (".ir", ".out", ".dot", ".svg"):
        message = f"'{suffix}' names no format, so this file gets MLIR text{hint}"
        reporting.warn(message, Location.of_file(path))


def read_model(
    path: Any,
    context: Context | None = None,
    *,
    concat_d: bool = False,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    entry: str | None = None,
) -> ModuleOp:
    """The model at `path`, or in a `ModelProto` or a `torch.onnx.ONNXProgram`; unverified.

    With `concat_d`, ONNX's Concat becomes ConcatD, as it does in GE, and not ConcatV2.
    `input_shapes` and `entry` are for the formats that cannot be read without them.
    """
    if not isinstance(path, str | PathLike):
        from ge_mlir.formats.onnx.reading import from_onnx

        return adopt_custom_ops(from_onnx(path, concat_d=concat_d))
    with errors_in(path):
        if is_onnx(path):
            from ge_mlir.formats.onnx.reading import read_onnx

            return adopt_custom_ops(read_onnx(path, concat_d=concat_d))
        if is_torch(path):
            require_torch()
            from ge_mlir.formats.torch.reading import read_torch

            return read_torch(path, input_shapes or {}, entry)
        if is_air(path):
            from ge_mlir.formats.air.reading import read_air

            return read_air(path)
        if is_mlir(path):
            text = read_text(path, "MLIR")
            return parse_mlir(text, str(path), file=Path(path), context=context)
        raise GeError("expected a model, found a compiled program", Location.of_file(path))


def write_model(module: ModuleOp, path: PathArg) -> None:
    with errors_in(path):
        if is_mlir(path):
            warn_of_misspelt_extension(path)
            return save_mlir(module, path)
        if is_onnx(path):
            from ge_mlir.formats.onnx.writing import write_onnx

            return write_onnx(without_custom_ops(module), path)
        if is_air(path):
            from ge_mlir.formats.air.writing import write_air
            from ge_mlir.transforms.optimize.inline import without_calls

            return write_air(without_calls(module), path)
        if is_torch(path):
            raise GeError("torch's formats are only read; write .mlir, .onnx or .air")
        raise GeError("a .gem holds a compiled program; use ge-compile", Location.of_file(path))


def to_onnx(module: ModuleOp) -> ModelProto:
    """The model as a `ModelProto` that holds all its weights."""
    from ge_mlir.formats.onnx import writing

    return writing.to_onnx(without_custom_ops(module))
