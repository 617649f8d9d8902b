"""`ge-compile`: from a model to a `.gem` program or a C library."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING

from ge_mlir.cli.common import new_parser, refuse_model_as_output, run_command
from ge_mlir.cli.compile_options import (
    add_compile_options,
    compile_source,
    dynamic_note,
    read_source,
)
from ge_mlir.cli.many_options import add_many_options
from ge_mlir.driver.jobs.executors import open_executor
from ge_mlir.driver.pictures.report.outcome import Outcome
from ge_mlir.support.dependents import spare_weights
from ge_mlir.support.errors import counted, errors_in

if TYPE_CHECKING:
    from ge_mlir.driver.compilation import CompilationResult

_STAGES = ("fusion", "lowering", "codegen", "instructions")


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("ge-compile", "Compile a model, or a list of them, to native code.")
    parser.add_argument(
        "model", nargs="?", help="a model, a dumped stage, or a whole dump folder to resume from"
    )
    parser.add_argument(
        "-o",
        dest="output",
        metavar="FILE",
        help="a .gem, or a C library as .so or .o; by default, the model's name with .gem, in the "
        "current folder; for a list, a folder",
    )
    parser.add_argument(
        "--stage", choices=_STAGES, help="stop after this stage, and write no program"
    )
    add_compile_options(parser)
    add_many_options(parser)
    parser.add_argument("--timing", action="store_true", help="report the time of each stage")
    parser.add_argument("--quiet", action="store_true", help="print no summary")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if (options.model is None) == (options.model_dirs_file is None):
        parser.error("expected either a model or --model-dirs-file")
    if options.model is None:
        if options.kernel or options.timing:
            parser.error("--kernel and --timing are for one model, not for a list")
        return run_command("ge-compile", partial(_compile_list, options))
    output = options.output or f"{Path(options.model).absolute().stem}.gem"
    if os.path.realpath(output) == os.path.realpath(options.model):
        parser.error(f"the output '{output}' is the model itself")
    if options.stage is None:
        refuse_model_as_output(parser, output, ".gem")
    return run_command("ge-compile", partial(_compile_one, options, output))


def _compile_list(options: argparse.Namespace) -> int:
    from ge_mlir.cli.compile_many import compile_many

    return compile_many(options)


def _check_linker(output: str, target: str) -> None:
    from ge_mlir.backends.targets import find_backend
    from ge_mlir.runtime.standalone.library import check_linker

    if target.startswith("cpu"):
        check_linker(output, find_backend(target).triple)


def _compile_one(options: argparse.Namespace, output: str) -> int:
    with Outcome(options.dump_dir, options.model).watching():
        result = _build(options, output)
    if options.timing:
        for name, seconds in result.seconds.items():
            print(f"{seconds:8.3f} s  {name}", file=sys.stderr)
    if result.ok and not options.quiet:
        ending = f"stopped after {options.stage}" if options.stage else f"wrote {output}"
        note = dynamic_note(result)
        summary = (
            f"{ending}; its inputs are dynamic, so {note}" if note else _summary(result, ending)
        )
        print(summary, file=sys.stderr)
    return 0 if result.ok else 1


def _build(options: argparse.Namespace, output: str) -> CompilationResult:
    module = read_source(options)
    if options.stage is None:
        spare_weights(Path(output))  # before any time goes into compiling
        _check_linker(output, options.target)
    with open_executor(options.scheduler, 1) if options.scheduler else nullcontext() as executor:
        result = compile_source(module, options, "ge-compile", options.stage, executor)
    if result.program is not None:
        with errors_in(options.model):
            result.program.save(output)
    return result


def _summary(result: CompilationResult, ending: str) -> str:
    kernels = {group.kernel: group.is_cached for group in result.groups if group.kernel}
    cached = f" ({sum(kernels.values())} cached)" if any(kernels.values()) else ""
    lines = [
        f"{counted(len(result.groups), 'group')}, {counted(len(kernels), 'kernel')}{cached}; "
        f"{ending}"
    ]
    return "\n".join(lines + [shorten(f"runs by NumPy: {x}", 200) for x in result.fallbacks])


if __name__ == "__main__":
    sys.exit(main())
