"""`ge-mine`: the subgraphs that models share, and the points at which to split them."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile

from ge_mlir.cli.common import (
    add_input_shape_option,
    add_jobs_option,
    new_parser,
    positive_int,
    run_command,
    show,
)
from ge_mlir.cli.many_options import add_many_options, warn_of_unused_shapes
from ge_mlir.cli.progress import progress_bar
from ge_mlir.driver.batch.model_lists import (
    MODEL_FILE,
    ListedModel,
    distinct_models,
    is_model_file,
    read_model_list,
    source_file,
)
from ge_mlir.mining import report, samples
from ge_mlir.mining.corpus import Reading, ReadOptions, read_models
from ge_mlir.mining.miner import MIN_OPS, WINDOW, Mined, mine
from ge_mlir.mining.trace import MatchLevel, OpTrace
from ge_mlir.runtime.host import usable_cores
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, counted
from ge_mlir.support.file_kinds import MODEL_SUFFIXES
from ge_mlir.support.files import MLIR_SIDE_SUFFIX, ONNX_SIDE_SUFFIX, atomic_write, file_errors

_COMMAND = "ge-mine"


def _parser() -> argparse.ArgumentParser:
    parser = new_parser(_COMMAND, "Find the subgraphs that models share, and split them there.")
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATH",
        help="model files, GraphNet sample folders, or folders with op_names.txt",
    )
    add_many_options(parser)
    for flag, default, meaning in (
        ("--window", WINDOW, "the longest pattern, in ops"),
        ("--min-ops", MIN_OPS, "the shortest pattern"),
        ("--top", 20, "the rows of the table"),
    ):
        add(flag, type=positive_int, default=default, metavar="N", help=f"{meaning} ({default})")
    add(
        "--match",
        choices=[level.value for level in MatchLevel],
        default=MatchLevel.OPS.value,
        help="equal ops have the same type (ops), attributes too, or shapes too",
    )
    add("--output-split-points", metavar="FILE", help="write a line '<model-path> 3,5,7' a model")
    add("--output-json", metavar="FILE", help="write the split points, segments and patterns")
    add(
        "--emit-subgraphs",
        type=Path,
        metavar="DIR",
        help="write each pattern as a .mlir model, with a GE pass that matches it",
    )
    add_input_shape_option(parser)
    add("--entry", metavar="NAME", help="the function to mine; by default, main")
    add_jobs_option(parser, "processes that read models")
    add("--quiet", action="store_true", help="print no table")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if not options.models and options.model_dirs_file is None:
        parser.error("expected --models or --model-dirs-file")
    if options.window < options.min_ops:
        parser.error(f"--window {options.window} is less than --min-ops {options.min_ops}")
    return run_command(_COMMAND, lambda: _run(options))


def _run(options: argparse.Namespace) -> int:
    listed = [ListedModel(path) for path in options.models]
    if options.model_dirs_file is not None:
        listed += read_model_list(options.model_dirs_file)
    listed = distinct_models(listed)
    inputs = _input_files(options, listed)
    _refuse_to_replace(inputs, options)
    _try_folders(options)
    how = ReadOptions(MatchLevel(options.match), dict(options.input_shape), options.entry)
    readings = _read(listed, how, options)
    inputs += [file for reading in readings for file in reading.weight_files]
    _refuse_to_replace(inputs, options)
    traces = {m: r.trace for m, r in zip(listed, readings, strict=True) if r.trace is not None}
    if not traces:
        raise GeError("no model could be read")
    paths = [model.given for model in traces]
    files = [source_file(model.path) for model in traces]
    _warn_of_unknowns(how.match, list(traces.values()), files)
    mined = mine(list(traces.values()), options.window, options.min_ops)
    with ExitStack() as unfinished:  # no file takes its place until all are written
        for path, text_of in (
            (options.output_split_points, report.split_points_text),
            (options.output_json, report.json_text),
        ):
            if path is not None:
                file = unfinished.enter_context(atomic_write(path))
                # A path need not be UTF-8.
                file.write(text_of(mined, paths).encode(errors="surrogateescape"))
                file.flush()
        folder = options.emit_subgraphs
        is_whole = folder is None or _emit(mined, files, how, folder, inputs)
    if not options.quiet:
        print(report.table(mined, paths, options.top))
    if skipped := len(listed) - len(traces):
        raise GeError(f"skipped {skipped} of {counted(len(listed), 'model')}")
    return 0 if is_whole else 1


def _input_files(options: argparse.Namespace, listed: Sequence[ListedModel]) -> list[Path]:
    files = [Path(options.model_dirs_file)] if options.model_dirs_file else []
    for model in listed:
        with suppress(GeError):  # reading the model will report it
            files.append(file := source_file(model.path))
            if file.name == MODEL_FILE:
                files += map(file.with_name, samples.META_FILES)
    return files


def _refuse_to_replace(inputs: Iterable[Path], options: argparse.Namespace) -> None:
    taken = {os.path.realpath(path): "an input" for path in inputs}
    sides = (path + suffix for path in taken for suffix in (MLIR_SIDE_SUFFIX, ONNX_SIDE_SUFFIX))
    taken |= {side: "a model's weights" for side in sides if Path(side).exists()}
    for output in filter(None, (options.output_split_points, options.output_json)):
        path = os.path.realpath(output)
        if path in taken and (Path(path).is_file() or not Path(path).exists()):
            raise GeError(f"this output is also {taken[path]}", Location(output))
        if Path(output).suffix.lower() in (*MODEL_SUFFIXES, ".gem"):
            raise GeError("this output is named like a model, and would be text", Location(output))
        taken[path] = "the other output"


def _try_folders(options: argparse.Namespace) -> None:
    """Find an output that cannot be written before the models are read, which takes long."""
    for output in filter(None, (options.output_split_points, options.output_json)):
        with file_errors(output, "write the file"):
            if (path := Path(output)).is_file() or not path.exists():
                TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()
    if (folder := options.emit_subgraphs) is not None:
        with file_errors(folder, "write in the folder"):
            nearest = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
            TemporaryFile(dir=nearest).close()


def _read(
    listed: Sequence[ListedModel], how: ReadOptions, options: argparse.Namespace
) -> list[Reading]:
    """Read the models in parallel, and show their diagnostics in the order of the list."""
    paths, draw = [model.path for model in listed], progress_bar("reading", "models")
    readings = {}
    for index, reading in read_models(
        paths, how, options.scheduler, options.jobs or usable_cores()
    ):
        readings[index] = reading
        if draw:
            draw(len(readings), len(paths))
    ordered = [readings[index] for index in range(len(listed))]
    for reading in ordered:
        for diagnostic in reading.diagnostics:
            show(diagnostic, _COMMAND)
    names = {name for reading in ordered for name in reading.input_names}
    warn_of_unused_shapes(how.input_shapes, names)
    return ordered


def _warn_of_unknowns(match: MatchLevel, traces: Sequence[OpTrace], files: Sequence[Path]) -> None:
    names_only = sum(not trace.has_edges for trace in traces)
    if match is not MatchLevel.OPS and names_only:
        what = f"only the op names of {counted(names_only, 'model')} are known"
        reporting.warn(f"--match {match}: {what}, so only those are compared", Location())
    if match is MatchLevel.SHAPES and sum(not is_model_file(file) for file in files) > names_only:
        what = "a sample folder gives the shapes of its inputs and weights only"
        reporting.warn(f"--match {match}: {what}, so only those are compared", Location())


def _emit(
    mined: Mined, files: Sequence[Path], how: ReadOptions, folder: Path, inputs: Sequence[Path]
) -> bool:
    loadable = {model: file for model, file in enumerate(files) if is_model_file(file)}
    if left := sum(loadable.keys().isdisjoint(pattern.models) for pattern in mined.patterns):
        reporting.warn(
            f"--emit-subgraphs leaves out {counted(left, 'pattern')} that no model file holds: "
            "op names and sample folders have no IR",
            Location(),
        )
    if not loadable and not any(folder.glob("pattern_*")):
        return True  # with nothing to write or remove, xDSL is not needed
    from ge_mlir.mining.subgraphs import emit_subgraphs

    errors = list(emit_subgraphs(mined.patterns, loadable, how, folder, inputs))
    for error in errors:
        show(error.diagnostic, _COMMAND)
    return not errors


if __name__ == "__main__":
    sys.exit(main())
