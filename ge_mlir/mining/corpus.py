"""Reading many models for the miner. Only a model file needs xDSL, so only it imports that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ge_mlir.driver.batch.model_lists import (
    MODEL_FILE,
    NAMES_FILE,
    attempt,
    source_file,
    with_own_shapes,
)
from ge_mlir.driver.jobs.executors import open_executor, why_lost
from ge_mlir.mining import samples
from ge_mlir.mining.trace import MatchLevel, OpTrace
from ge_mlir.support.dependents import Stamp
from ge_mlir.support.errors import Diagnostic, GeError, Location
from ge_mlir.support.reporting import Reporter
from ge_mlir.tensors.inputs import InputShapes
from ge_mlir.tensors.weights import weight_files_opened

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class ReadOptions:
    match: MatchLevel = MatchLevel.OPS
    input_shapes: InputShapes = field(default_factory=dict)
    entry: str | None = None

    def load(self, file: Path) -> ModuleOp:
        from ge_mlir.driver.api import load

        return with_own_shapes(partial(load, file, entry=self.entry), self.input_shapes)


@dataclass(frozen=True)
class Reading:
    """The result of reading one path: a trace, or an error as the last of the diagnostics."""

    trace: OpTrace | None
    diagnostics: tuple[Diagnostic, ...] = ()
    input_names: tuple[str, ...] = ()
    weight_files: tuple[Path, ...] = ()

    @staticmethod
    def of_error(error: GeError) -> Reading:
        return Reading(None, (error.diagnostic,))


def read_models(
    paths: Sequence[str], options: ReadOptions, scheduler: str | None, jobs: int
) -> Iterator[tuple[int, Reading]]:
    """Read the models in parallel; yield each one's index and `Reading` as it finishes."""
    files: dict[int, Path] = {}
    for index, path in enumerate(paths):
        file = attempt(path, partial(source_file, path))
        if isinstance(file, GeError):
            yield index, Reading.of_error(file)
        elif file.name == NAMES_FILE:  # sending it would take longer than reading it
            yield index, _read(file, options)
        else:
            files[index] = file
    if scheduler is None and min(jobs, len(files)) < 2:
        yield from ((index, _read(file, options)) for index, file in files.items())
        return
    with open_executor(scheduler, min(jobs, len(files))) as executor:
        futures: dict[Future[Reading | None], int] = {}
        for index, file in files.items():
            try:
                job = executor.submit(_read_if_shared, file.absolute(), _stamp(file), options)
                futures[job] = index
            except Exception as error:
                yield index, _lost(file, error)
        for future in as_completed(futures):
            file = files[index := futures.pop(future)]
            try:
                reading = future.result()
            except Exception as error:
                reading = _lost(file, error)
            yield index, _read(file, options) if reading is None else _as_given(reading, file)


def _lost(file: Path, error: Exception) -> Reading:
    return Reading.of_error(GeError(why_lost(error), Location.of_file(file)))


def _stamp(file: Path) -> tuple[int, int] | None:
    stamp = Stamp.of(file)
    return (stamp.size, stamp.modified) if stamp and file.is_file() else None


def _read_if_shared(
    file: Path, stamp: tuple[int, int] | None, options: ReadOptions
) -> Reading | None:
    """Read a file on a worker; return None if that is not the file that the client sees."""
    return _read(file, options) if stamp is not None and _stamp(file) == stamp else None


def _as_given(reading: Reading, file: Path) -> Reading:
    """Restore the user's own path in the diagnostics, where the worker used an absolute one."""

    def renamed(diagnostic: Diagnostic) -> Diagnostic:
        where = diagnostic.location
        is_ours = where.file == str(file.absolute())
        return replace(diagnostic, location=replace(where, file=str(file)) if is_ours else where)

    return replace(reading, diagnostics=tuple(map(renamed, reading.diagnostics)))


def _read(file: Path, options: ReadOptions) -> Reading:
    diagnostics: list[Diagnostic] = []
    with Reporter(diagnostics.append).active(), weight_files_opened() as weight_files:
        reading = attempt(str(file), lambda: _traced(file, options))
    reading = Reading.of_error(reading) if isinstance(reading, GeError) else reading
    diagnostics += reading.diagnostics
    return replace(reading, diagnostics=tuple(diagnostics), weight_files=(*weight_files,))


def _traced(file: Path, options: ReadOptions) -> Reading:
    if file.name == NAMES_FILE:
        return Reading(samples.read_op_names(file))
    if file.name == MODEL_FILE:
        return Reading(samples.read_sample(file.parent, options.match))
    from ge_mlir.dialects.ge.signature import entry_function, input_names
    from ge_mlir.mining.segments import trace_of

    function = entry_function(options.load(file))
    return Reading(trace_of(function, options.match), input_names=tuple(input_names(function)))
