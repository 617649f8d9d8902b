"""`ge-compile --model-dirs-file`: many models, one after another, on one set of workers."""

from __future__ import annotations

import argparse
import gc
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.backends.targets import find_backend
from ge_mlir.cli import plugins
from ge_mlir.cli.common import show
from ge_mlir.cli.compile_options import (
    compile_source,
    dynamic_note,
    first_passes,
    optimizer,
    read_source,
)
from ge_mlir.cli.many_options import warn_of_unused_shapes
from ge_mlir.dialects.ge.signature import entry_function, input_names
from ge_mlir.driver.batch.model_lists import (
    ListedModel,
    attempt,
    distinct_models,
    is_model_file,
    read_model_list,
    source_file,
    with_own_shapes,
)
from ge_mlir.driver.batch.output_names import output_names
from ge_mlir.driver.batch.stamps import StampFile, Stamps, imported_files, stamps
from ge_mlir.driver.compilation import CompilationResult
from ge_mlir.driver.jobs.executors import SharedJobs, open_executor
from ge_mlir.driver.jobs.tasks import warm_up
from ge_mlir.driver.pictures.report.outcome import Outcome
from ge_mlir.runtime.host import usable_cores
from ge_mlir.support.errors import GeError, Location, counted
from ge_mlir.support.files import make_folder, plugin_paths
from ge_mlir.support.reporting import StrictFailure
from ge_mlir.tensors.inputs import InputShapes
from ge_mlir.tensors.weights import weight_files_opened

_COMMAND = "ge-compile"
_WITHOUT_EFFECT = {"model_dirs_file", "output", "jobs", "scheduler", "no_cache", "quiet", "timing"}
"""The options that change no byte of a program."""


@dataclass(frozen=True)
class _ModelStatus:
    status: str
    outcome: str
    """The file that was written, or why none was."""
    kernels: int | None = None
    compiled: int | None = None
    """The kernels that came neither from an earlier model nor from the cache."""


def compile_many(options: argparse.Namespace) -> int:
    models = distinct_models(read_model_list(options.model_dirs_file))
    with ExitStack() as stack:
        batch = _Batch(options, stack)
        names = output_names([model.path for model in models])
        rows = [batch.build(model, name) for model, name in zip(models, names, strict=True)]
    if all(row.status != "skipped" for row in rows):
        warn_of_unused_shapes(dict(options.input_shape), batch.used_shapes)
    if not options.quiet:
        print(_table(models, rows))
    return int(any(row.status == "failed" for row in rows))


class _Batch:
    def __init__(self, options: argparse.Namespace, stack: ExitStack) -> None:
        self._options, self._stack = options, stack
        self._folder = Path(options.output or ".")
        self.used_shapes: set[str] = set()
        # What would fail every model fails here, once.
        backend = find_backend(options.target, options.arch)
        optimizer(options)
        first_passes(options)
        plugins.compiler_passes(options)
        self._imports: Stamps = {}
        self._stamp_imports()
        given = sorted(item for item in vars(options).items() if item[0] not in _WITHOUT_EFFECT)
        self._settings = repr((backend, given, _plugin_stamps(options)))
        if options.scheduler is not None:
            _ = self._jobs  # connect
        if options.stage is None:
            make_folder(self._folder)

    @cached_property
    def _jobs(self) -> SharedJobs:
        """The shared workers, started on first use, so that a rerun with no work starts none."""
        options = self._options
        opened = open_executor(options.scheduler, options.jobs or usable_cores(), warm_up)
        return SharedJobs(self._stack.enter_context(opened))

    def _stamp_imports(self) -> None:
        """Stamp the modules imported so far. Each is read once, so its first stamp holds."""
        if plugin_paths(self._options.load_pass_plugin) or self._options.pass_pipeline:
            self._imports = stamps(imported_files()) | self._imports

    def build(self, model: ListedModel, name: str) -> _ModelStatus:
        outcome = Outcome(self._options.dump_dir and self._options.dump_dir / name, model.path)
        try:
            row = attempt(model.path, partial(self._build, model, name))
        except StrictFailure as warning:
            row = GeError(warning.diagnostic.message, warning.diagnostic.location)
        if isinstance(row, GeError) or row.status != "skipped":
            gc.collect()  # IR is cyclic, and holds the model's weights
        if isinstance(row, GeError):
            outcome.fail(row.diagnostic)
            show(row.diagnostic, _COMMAND)
            return _ModelStatus("failed", row.message)
        return row

    def _build(self, model: ListedModel, name: str) -> _ModelStatus:
        options, output = copy(self._options), self._folder / f"{name}.gem"
        options.model = _model_file(model.path)
        options.dump_dir = options.dump_dir and options.dump_dir / name
        stamp_file = StampFile(output, options.model, self._settings)
        may_skip = options.stage is None and options.dump_dir is None
        if may_skip and (note := stamp_file.current_note()) is not None:
            return _ModelStatus("skipped", f"{output}{note}")
        jobs, sources = self._jobs, stamps([options.model])
        with weight_files_opened() as weight_files:
            module = with_own_shapes(partial(_read, options), dict(options.input_shape))
        sources = stamps(weight_files) | sources
        self.used_shapes.update(dict(options.input_shape))
        before = jobs.submitted
        result = compile_source(module, options, _COMMAND, options.stage, jobs)
        counts = len({g.kernel for g in result.groups if g.kernel}), jobs.submitted - before
        if errors := [group.error for group in result.groups if group.error]:
            return _ModelStatus("failed", errors[0].message, *counts)
        if result.program is None:
            return _ModelStatus("stopped", f"after {options.stage}", *counts)
        result.program.save(output)
        self._stamp_imports()
        stamp_file.write(self._imports | sources, note := _caveat(result))
        return _ModelStatus("compiled", f"{output}{note}", *counts)


def _read(options: argparse.Namespace, shapes: InputShapes) -> ModuleOp:
    """Read the model, and leave in `options` only the shapes that name its inputs."""
    options.input_shape = list(shapes.items())
    module = read_source(options)
    names = input_names(entry_function(module, options.entry)) if shapes else []
    options.input_shape = [(name, shape) for name, shape in shapes.items() if name in names]
    return module


def _model_file(path: str) -> str:
    if not is_model_file(file := source_file(path)):
        message = "a sample folder can be mined but not compiled: its code is never executed"
        raise GeError(message, Location(path))
    return str(file)


def _plugin_stamps(options: argparse.Namespace) -> object:
    paths = map(Path, plugin_paths(options.load_pass_plugin))
    return stamps(file for path in paths for file in sorted(path.rglob("*.py")) or [path])


def _caveat(result: CompilationResult) -> str:
    if note := dynamic_note(result):
        return f" (dynamic inputs: {note})"
    return f" ({counted(len(result.fallbacks), 'step')} by NumPy)" if result.fallbacks else ""


def _table(models: list[ListedModel], rows: list[_ModelStatus]) -> str:
    width = max(len("model"), *(len(model.given) for model in models))
    lines = [f"{'model':{width}}  status    kernels  new  result"]
    for model, row in zip(models, rows, strict=True):
        kernels, new = ("-" if n is None else n for n in (row.kernels, row.compiled))
        outcome = " ".join(row.outcome.splitlines())
        lines.append(f"{model.given:{width}}  {row.status:8}  {kernels:>7}  {new:>3}  {outcome}")
    statuses = [row.status for row in rows]
    totals = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
    return "\n".join([*lines, f"{counted(len(rows), 'model')}: {totals}"])
