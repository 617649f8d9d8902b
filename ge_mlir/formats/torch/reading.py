"""From torch's objects and files to a module."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ge_mlir.formats.torch import script_methods
from ge_mlir.formats.torch.archives import Archive
from ge_mlir.formats.torch.rules.indexing import FloatIndices
from ge_mlir.formats.torch.script_graph import Method, method_of
from ge_mlir.formats.torch.script_methods import Arguments, import_method
from ge_mlir.formats.torch.script_text import read_method
from ge_mlir.formats.torch.weights import WeightTable
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, require, suggestion
from ge_mlir.support.files import PathArg, open_binary, read_text
from ge_mlir.tensors.inputs import InputShapes

_HOW_TO_SAVE = (
    "build the model, load its weights, call .eval(), and save "
    "torch.jit.trace(model, inputs) by torch.jit.save, or torch.export.export(model, inputs) by "
    "torch.export.save"
)


@contextmanager
def _without_deprecations() -> Iterator[None]:
    """Silence torch's warnings of its own deprecations, which are not ours to repeat."""
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", r"`?torch\.jit\.|.*LeafSpec|The given buffer is not writable"
        )
        yield


def from_object(source: Any, examples: Any = None, entry: str | None = None) -> ModuleOp:
    weights = WeightTable(copies=True)
    if isinstance(source, torch.export.ExportedProgram):
        require(entry in (None, "main"), "no entry but 'main' for an exported program", repr(entry))
        return _from_program(source, weights)
    methods = _methods(source)
    by_method = _by_method(methods, examples, entry)
    given = {name: script_methods.from_examples(methods[name], x) for name, x in by_method.items()}
    if not given:
        first = _default(methods, entry)
        if any(
            p.type == "Tensor" and p.spec is None and p.default is ... for p in first.parameters
        ):
            raise GeError(f"expected example inputs for '{first.name}', which was not traced")
        given = {first.name: script_methods.from_shapes(first, {})}
    return _module(source, methods, given, weights, entry)


def _from_program(program: Any, weights: WeightTable) -> ModuleOp:
    from ge_mlir.formats.torch.exported import import_program

    with _without_deprecations():
        return ModuleOp([import_program(program, weights)])


def _methods(source: Any) -> dict[str, Method]:
    if isinstance(source, torch.jit.ScriptFunction):
        name = source.name if source.name.isidentifier() else "main"
        return {name: method_of(name, source)}
    if isinstance(source, torch._C.ScriptMethod):
        return {source.name: method_of(source.name, source, source.owner)}
    if not isinstance(source, torch.jit.ScriptModule):
        raise GeError(
            f"expected a traced or scripted module or function, or an ExportedProgram, found "
            f"{type(source).__name__}; pass it through torch.jit.trace, torch.jit.script or "
            "torch.export.export"
        )
    module = source._c
    names = [name for name in module._method_names() if not name.startswith("__")]
    require(names, "a module with a traced or scripted method", "none")
    return {name: method_of(name, module._get_method(name), module) for name in names}


def _default(methods: Mapping[str, Method], entry: str | None) -> Method:
    if entry is not None and entry not in methods:
        known = ", ".join(f"'{name}'" for name in methods)
        raise GeError(
            f"there is no method '{entry}': the methods are {known}{suggestion(entry, methods)}"
        )
    return methods[entry or ("forward" if "forward" in methods else next(iter(methods)))]


def _by_method(
    methods: Mapping[str, Method], examples: Any, entry: str | None
) -> Mapping[str, Any]:
    """The examples by method. A dict's keys name methods, as for `trace_module`, or else inputs."""
    first = _default(methods, entry)
    if examples is None:
        return {}
    inputs = {parameter.name for parameter in first.parameters}
    if isinstance(examples, Mapping) and examples.keys() & (methods.keys() - inputs):
        return {_default(methods, name).name: given for name, given in examples.items()}
    return {first.name: examples}


def _module(
    source: Any,
    methods: Mapping[str, Method],
    given: Mapping[str, Arguments],
    weights: WeightTable,
    entry: str | None,
) -> ModuleOp:
    """Import the methods. One that nobody asked for is left out, with a warning, if it fails."""
    functions: dict[str, FuncOp] = {}
    model = next(iter(given.values()))
    for name in [entry] if entry else dict.fromkeys([*given, *methods]):
        try:
            arguments = given[name] if name in given else script_methods.like(methods[name], model)
            functions[name] = import_method(methods[name], arguments, weights)
        except GeError as error:
            if name in given or entry:
                raise
            advice = f"to import it, select it as the entry and give its inputs: {error.message}"
            reporting.warn(f"the method '{name}' is left out; {advice}", error.location)
    is_function = getattr(source, "original_name", "") == "PlaceholderModule"
    if getattr(source, "training", False) and not is_function:
        message = (
            "the module is in training mode, which changes none of its ops; call .eval() on it"
        )
        reporting.warn(message, Location())
    return ModuleOp(list(functions.values()))


def read_torch(path: PathArg, shapes: InputShapes, entry: str | None) -> ModuleOp:
    """Import a `.pt`, `.pt2` or `.tsir` file."""
    try:
        return _read(path, shapes, entry)
    except GeError as error:
        if error.location.file not in ("", str(path)):  # a line of the Python that it came from
            error.message = f"in '{path}': {error.message}"
        raise


def _read(path: PathArg, shapes: InputShapes, entry: str | None) -> ModuleOp:
    weights = WeightTable(copies=False)  # nothing else holds them
    if Path(path).suffix.lower() == ".tsir":
        source, methods = None, {"main": read_method(read_text(path), str(path))}
    elif isinstance(source := _load(path), torch.export.ExportedProgram):
        return _from_program(source, weights)
    else:
        methods = {name: replace(each, is_stored=True) for name, each in _methods(source).items()}
    method = _default(methods, entry)

    def with_indices(names: Sequence[str]) -> ModuleOp:
        given = {method.name: script_methods.from_shapes(method, shapes, indices=names)}
        with _without_deprecations():
            return _module(source, methods, given, weights, entry)

    indices: list[str] = []
    while True:
        try:
            return with_indices(indices)
        except FloatIndices as error:
            # An input whose type was not given is taken for floats, until it is used as indices.
            if error.input is None or error.input in indices:
                raise
            indices.append(error.input)


def _load(path: PathArg) -> Any:
    expected = "a TorchScript or an exported program"
    with open_binary(path, expected) as file:
        head = file.read(1)
        names = (archive := Archive(file)).records
        if "constants.pkl" in names:
            archive.check_sums()
            archive.check_storages()
            is_traced = "traced_inputs.pkl" in names
            return _loaded(lambda: torch.jit.load(file, "cpu", _restore_shapes=is_traced), file)
        if "archive_format" in names or "serialized_exported_program.json" in names:
            archive.check_sums()
            return _loaded(lambda: torch.export.load(file), file)
    if "data.pkl" in names or head == b"\x80":
        raise GeError(
            f"the file holds a state dict or a pickled model, and no graph; {_HOW_TO_SAVE}"
        )
    raise GeError(f"expected {expected}, found a file that is damaged or of another kind")


def _loaded(load: Callable[[], Any], file: Any) -> Any:
    causes: list[BaseException] = []

    def keep_cause(record: logging.LogRecord) -> bool:
        """Keep the real error, which `torch.export.load` only logs before it raises another."""
        cause = record.exc_info and record.exc_info[1]
        causes.extend([cause] if cause else [])
        return not cause

    file.seek(0)
    (log := logging.getLogger("torch.export")).addFilter(keep_cause)
    try:
        with _without_deprecations():
            return load()
    except MemoryError:
        raise
    except Exception as error:  # torch's readers raise whatever a damaged file leads them to
        cause = causes[0] if causes else error
        reason = str(cause).strip().partition("\n")[0]
        raise GeError(f"torch cannot load the file: {reason or type(cause).__name__}") from None
    finally:
        log.removeFilter(keep_cause)
