"""`ge-mine`: the subgraphs that models share, and the points at which to split them."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ge_mlir.cli.common import add_input_shape_option, new_parser, positive_int, run_command, show
from ge_mlir.cli.many_options import add_many_options, warn_of_unused_shapes
from ge_mlir.cli.progress import progress_bar
from ge_mlir.driver.corpus import ReadOptions, is_model_file, read_models, source_file
from ge_mlir.driver.model_lists import ListedModel, read_model_list
from ge_mlir.mining import report
from ge_mlir.mining.miner import MIN_OPS, WINDOW, Mined, mine
from ge_mlir.mining.trace import Match, Trace
from ge_mlir.runtime.host import usable_cores
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, counted
from ge_mlir.support.files import atomic_write, write_text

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
        choices=[level.value for level in Match],
        default=Match.OPS.value,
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
    add(
        "-j",
        "--jobs",
        type=positive_int,
        metavar="N",
        help="processes that read models; by default, the usable cores",
    )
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
    _check_outputs(options, listed)
    how = ReadOptions(Match(options.match), dict(options.input_shape), options.entry)
    traces = _read(listed, how, options)
    if not traces:
        raise GeError("no model could be read")
    paths = [model.given for model in traces]
    files = [source_file(model.path) for model in traces]
    _warn_of_unknowns(how.match, list(traces.values()), files)
    mined = mine(list(traces.values()), options.window, options.min_ops)
    if options.output_split_points is not None:
        with atomic_write(options.output_split_points) as file:  # a path need not be UTF-8
            file.write(report.split_points_text(mined, paths).encode(errors="surrogateescape"))
    if options.output_json is not None:
        write_text(options.output_json, report.json_text(mined, paths))
    is_whole = options.emit_subgraphs is None or _emit(mined, files, how, options.emit_subgraphs)
    if not options.quiet:
        print(report.table(mined, paths, options.top))
    if skipped := len(listed) - len(traces):
        raise GeError(f"skipped {skipped} of {counted(len(listed), 'model')}")
    return 0 if is_whole else 1


def _check_outputs(options: argparse.Namespace, listed: Sequence[ListedModel]) -> None:
    read = [options.model_dirs_file] if options.model_dirs_file else []
    for model in listed:
        with suppress(GeError):  # reading the model will report it
            read.append(source_file(model.path))
    taken = {Path(path).resolve(): "an input" for path in read}
    for output in filter(None, (options.output_split_points, options.output_json)):
        path = Path(output).resolve()
        if path in taken and (path.is_file() or not path.exists()):
            raise GeError(f"this output is also {taken[path]}", Location(output))
        taken[path] = "the other output"


def _read(
    listed: Sequence[ListedModel], how: ReadOptions, options: argparse.Namespace
) -> dict[ListedModel, Trace]:
    """The models that can be read. What is wrong with the others is shown, in their order."""
    paths, draw = [model.path for model in listed], progress_bar("reading", "models")
    readings = {}
    for index, reading in read_models(
        paths, how, options.scheduler, options.jobs or usable_cores()
    ):
        readings[index] = reading
        if draw:
            draw(len(readings), len(paths))
    traces = {}
    for index, model in enumerate(listed):
        for diagnostic in readings[index].diagnostics:
            show(diagnostic, _COMMAND)
        if (trace := readings[index].trace) is not None:
            traces[model] = trace
    names = {name for reading in readings.values() for name in reading.input_names}
    warn_of_unused_shapes(how.input_shapes, names)
    return traces


def _warn_of_unknowns(match: Match, traces: Sequence[Trace], files: Sequence[Path]) -> None:
    names_only = sum(not trace.has_edges for trace in traces)
    if match is not Match.OPS and names_only:
        what = f"only the op names of {counted(names_only, 'model')} are known"
        reporting.warn(f"--match {match}: {what}, so only those are compared", Location())
    if match is Match.SHAPES and sum(not is_model_file(file) for file in files) > names_only:
        what = "a sample folder gives the shapes of its inputs and weights only"
        reporting.warn(f"--match {match}: {what}, so only those are compared", Location())


def _emit(mined: Mined, files: Sequence[Path], how: ReadOptions, folder: Path) -> bool:
    loadable = {model: file for model, file in enumerate(files) if is_model_file(file)}
    if left := sum(loadable.keys().isdisjoint(pattern.models) for pattern in mined.patterns):
        reporting.warn(
            f"--emit-subgraphs leaves out {counted(left, 'pattern')} that no model file holds: "
            "op names and sample folders have no IR",
            Location(),
        )
    if not loadable:
        return True
    from ge_mlir.driver.subgraphs import emit_subgraphs

    errors = list(emit_subgraphs(mined.patterns, loadable, how, folder))
    for error in errors:
        show(error.diagnostic, _COMMAND)
    return not errors


if __name__ == "__main__":
    sys.exit(main())
