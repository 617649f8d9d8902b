"""Loading, optimising and saving models from Python."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from ge_mlir import formats
from ge_mlir.analysis import interpreter
from ge_mlir.analysis.verifier import verify
from ge_mlir.dialects.ge.opaque import holds_onnx_nodes
from ge_mlir.driver.numerics.check import NumericsReport, VerifyNumerics
from ge_mlir.driver.pictures.dot import is_picture, save_picture
from ge_mlir.driver.pipeline.registry import parse_pipeline
from ge_mlir.driver.pipeline.runner import run_pipeline
from ge_mlir.formats.mlir import pickling  # noqa: F401  (it lets Python pickle a module)
from ge_mlir.formats.mlir.parser import new_context, parse_mlir
from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.formats.torch import require_torch
from ge_mlir.support import forks  # noqa: F401  (a fork may come while the compiler is imported)
from ge_mlir.support.collector import rare_collections
from ge_mlir.support.errors import errors_in, memory_errors, require
from ge_mlir.support.files import PathArg
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.inputs import Inputs, InputShapes
from ge_mlir.transforms.optimize.infer_shapes import set_input_shapes
from ge_mlir.transforms.optimize.pipeline import Optimize
from ge_mlir.transforms.rewrite.derived import MAX_GROWTH
from ge_mlir.transforms.rewrite.editing import clone_module
from ge_mlir.transforms.rewrite.entry import keep_entry

if TYPE_CHECKING:
    from onnx import ModelProto


def load(
    path: PathArg | ModelProto | Any,
    input_shapes: InputShapes | None = None,
    *,
    entry: str | None = None,
    dialects: Iterable[Dialect] = (),
) -> ModuleOp:
    """Read and verify a model: a file, a `ModelProto` or its bytes, or a `torch.onnx.ONNXProgram`.

    The weights of a file stay there until something needs them. With `entry`, only that function
    is kept, and those that it calls. `dialects` are your own, for an MLIR file.
    """
    is_file = isinstance(path, str | PathLike)
    with errors_in(path) if is_file else memory_errors(), rare_collections():
        module = formats.read_model(
            path, _context(dialects), input_shapes=input_shapes, entry=entry
        )
        verify(module)
        if entry:
            keep_entry(module, entry)
        if input_shapes:
            set_input_shapes(module, input_shapes)
    return module


def from_torch(source: Any, example_inputs: Any = None, *, entry: str | None = None) -> ModuleOp:
    """Import a traced or scripted module or function, or a `torch.export.ExportedProgram`.

    The examples give the inputs' shapes and types: a tensor, a tuple in order, a dict by name, or a
    dict of those by method. A trace has its own, and so has an exported program. Each method
    becomes a function; with `entry`, only that one does, and the examples are for it.
    """
    require_torch()
    from ge_mlir.formats.torch.reading import from_object

    with rare_collections():
        module = from_object(source, example_inputs, entry)
        verify(module)
    return module


def _context(dialects: Iterable[Dialect]) -> Context:
    context = new_context()
    for dialect in dialects:
        require(
            dialect.name not in context.registered_dialect_names,
            "a dialect of a new name",
            repr(dialect.name),
        )
        context.load_dialect(dialect)
    return context


def parse(text: str, name: str = "<string>", *, dialects: Iterable[Dialect] = ()) -> ModuleOp:
    """Read and verify MLIR text; `name` stands for the file in messages."""
    with rare_collections():
        module = parse_mlir(text.removeprefix("\ufeff"), name, context=_context(dialects))
        verify(module)
    return module


def optimize(
    module: ModuleOp,
    *,
    disable: str | Sequence[str] = (),
    goal: str = "file",
    max_growth: int = MAX_GROWTH,
    verify_numerics: bool = False,
    inputs: Inputs | None = None,
) -> NumericsReport | None:
    """Make the graph smaller, in place, as `ge-opt --optimize` does; see `run_passes`."""
    names = disable.split(",") if isinstance(disable, str) else disable
    group = Optimize(tuple(filter(None, names)), goal, max_growth)
    return run_passes(module, [group], verify_numerics=verify_numerics, inputs=inputs)


def run_passes(
    module: ModuleOp,
    passes: str | Sequence[ModulePass | str],
    *,
    verify_numerics: bool = False,
    inputs: Inputs | None = None,
) -> NumericsReport | None:
    """Run passes in place. Each is an xDSL `ModulePass`, or text as for `--pass-pipeline`.

    With `verify_numerics`, the graph is evaluated on `inputs`, or on seeded ones, after each pass
    that changes it. A mismatch raises a `GeError`; otherwise the result says what was checked.
    """
    require(verify_numerics or inputs is None, "'inputs' only with verify_numerics=True", "False")
    _check_module(module)
    pipeline = [
        pass_
        for item in ([passes] if isinstance(passes, str) else passes)
        for pass_ in (parse_pipeline(item) if isinstance(item, str) else [item])
    ]
    checker = VerifyNumerics(module, () if inputs is None else inputs) if verify_numerics else None
    with memory_errors():
        run_pipeline(module, pipeline, [checker] if checker else [])
    return checker.report if checker else None


def save(module: ModuleOp, path: PathArg) -> None:
    """Write a model in the format that the extension names, whole or not at all."""
    _check_module(module)
    with rare_collections():
        (save_picture if is_picture(path) else formats.write_model)(module, path)


def to_mlir(module: ModuleOp, *, generic: bool = False, debuginfo: bool = False) -> str:
    """The module as MLIR text. Weights appear as references, never as their bytes."""
    return print_mlir(module, generic=generic, debuginfo=debuginfo)


def to_onnx(module: ModuleOp) -> ModelProto:
    """The module as an ONNX model that holds its own weights."""
    _check_module(module)
    with memory_errors(), rare_collections():
        return formats.to_onnx(module)


def _check_module(module: ModuleOp) -> None:
    require(isinstance(module, ModuleOp), "a module from ge_mlir.load", type(module).__name__)
    verify(module)


def evaluate(
    module: ModuleOp, inputs: Inputs = (), *, entry: str | None = None, random: bool = False
) -> list[Array]:
    """Run the graph with NumPy on inputs given by name or in order, and return its outputs.

    Random ops have no one right result to compare with, so they are refused unless `random`.
    """
    verify(module)
    if holds_onnx_nodes(module):
        from ge_mlir.formats.onnx.resolving import ResolveOpaque

        ResolveOpaque().run(module := clone_module(module))
    return interpreter.evaluate(module, inputs, entry=entry, random=random)
