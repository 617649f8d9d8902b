"""Loading and saving models from Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from ge_mlir import formats
from ge_mlir.analysis.verifier import verify
from ge_mlir.driver.pipeline import rare_collections, run_pipeline
from ge_mlir.formats.mlir.parser import parse_mlir
from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.support.errors import errors_in
from ge_mlir.support.files import PathArg
from ge_mlir.transforms.infer_shapes import set_input_shapes


def load(path: PathArg, input_shapes: Mapping[str, Sequence[int]] | None = None) -> ModuleOp:
    """Read and verify a model. Its weights stay in their files until something needs them."""
    with errors_in(path), rare_collections():
        module = formats.read_model(path)
        verify(module)
        if input_shapes:
            set_input_shapes(module, input_shapes)
    return module


def parse(text: str, name: str = "<string>") -> ModuleOp:
    """Read and verify MLIR text; `name` stands for the file in messages."""
    with rare_collections():
        module = parse_mlir(text.removeprefix("\ufeff"), name)
        verify(module)
    return module


def to_mlir(module: ModuleOp, *, generic: bool = False, debuginfo: bool = False) -> str:
    """The module as MLIR text. Weights appear as references, never as their bytes."""
    return print_mlir(module, generic=generic, debuginfo=debuginfo)


def optimize(module: ModuleOp, *, disable: Sequence[str] = ()) -> None:
    """Make the graph smaller, in place."""
    from ge_mlir.transforms.optimize import Optimize

    verify(module)
    run_pipeline(module, [Optimize(tuple(disable))])


def save(module: ModuleOp, path: PathArg) -> None:
    """Write a model in the format that the extension names, whole or not at all."""
    verify(module)
    formats.write_model(module, path)
