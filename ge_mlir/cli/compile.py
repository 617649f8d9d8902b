"""`ge-compile`: from a model to a `.gem` program."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ge_mlir.cli import plugins
from ge_mlir.cli.common import add_input_shape_option, new_parser, positive_int, run_command, show
from ge_mlir.support.errors import GeError, Location, counted, errors_in

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ge_mlir.driver.compilation import CompilationResult

_STAGES = ("fusion", "lowering", "codegen", "instructions")
_BAR_WIDTH = 30


def add_compile_options(parser: argparse.ArgumentParser) -> None:
    add_input_shape_option(parser)
    plugins.add_plugin_option(parser)
    parser.add_argument(
        "-j",
        "--jobs",
        type=positive_int,
        metavar="N",
        help="worker processes; by default, the usable cores",
    )
    parser.add_argument(
        "--target",
        default="cpu",
        help="cpu (this one), cpu:generic, cpu:avx2, cpu:avx512 or cpu:neon",
    )
    parser.add_argument("--entry", metavar="NAME", help="the function to compile; by default, main")
    parser.add_argument(
        "--no-cache", action="store_true", help="neither read nor write the kernel cache"
    )
    parser.add_argument(
        "--dump-dir", type=Path, metavar="DIR", help="write the IR of every stage here"
    )
    parser.add_argument(
        "--disable",
        action="append",
        default=[],
        metavar="PASS",
        help="leave an optimising pass out, or 'hoisting'; may be repeated",
    )
    parser.add_argument(
        "--kernel",
        action="append",
        default=[],
        type=_numbered_kernel,
        metavar="[N=]FILE",
        help="use this lowered_function.mlir for group N, by default that of its folder",
    )


def _numbered_kernel(text: str) -> tuple[int, str]:
    if given := re.fullmatch(r"(\d+)=(.+)", text):
        return int(given[1]), given[2]
    if folder := re.fullmatch(r"fusion_group_(\d+)", Path(text).absolute().parent.name):
        return int(folder[1]), text
    raise argparse.ArgumentTypeError(
        f"expected N=FILE, or a file in a fusion_group_<N> folder, found '{text}'"
    )


def read_source(options: argparse.Namespace) -> ModuleOp:
    """The model, after its plug-ins. Of a dump folder, the fused graph and its kernels."""
    from ge_mlir.driver.api import load

    options.plugged_in = plugins.compiler_passes(options.load_pass_plugin)
    path = Path(options.model)
    if path.is_dir():
        fused = sorted(path.glob("passes/*_fuse-groups.mlir"))
        if not fused:
            raise GeError(
                "expected a model, or a folder written by --dump-dir", Location.of_file(path)
            )
        kernels = path.glob("fusion_group_*/lowered_function.mlir")
        options.kernel = [*map(_numbered_kernel, map(str, kernels)), *options.kernel]
        path = fused[-1]
    return load(path)


def compile_source(
    module: ModuleOp, options: argparse.Namespace, command: str, stage: str | None = None
) -> CompilationResult:
    """Compile as the options say, and report each group that fails."""
    from ge_mlir.driver.compiler import compile
    from ge_mlir.transforms.optimize import Optimize

    disabled = tuple(name for names in options.disable for name in names.split(","))
    optimize = Optimize(goal="compile", disable=disabled)
    passes = [replace(stages, builtin=optimize) for stages in options.plugged_in or ()] or [
        optimize
    ]
    with errors_in(options.model):
        result = compile(
            module,
            stage=stage,
            target=options.target,
            jobs=options.jobs,
            cache=not options.no_cache,
            dump_dir=options.dump_dir,
            entry=options.entry,
            input_shapes=dict(options.input_shape),
            passes=passes,
            kernels=dict(options.kernel),
            progress=_progress_bar(),
        )
    for group in result.groups:
        if group.error:
            show(group.error.diagnostic, command)
    return result


def _progress_bar() -> Callable[[int, int], None] | None:
    def draw(done: int, total: int) -> None:
        bar = "#" * (_BAR_WIDTH * done // total)
        line = "" if done == total else f"compiling [{bar:{_BAR_WIDTH}}] {done}/{total} kernels"
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    return draw if sys.stderr.isatty() else None


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("ge-compile", "Compile a model to native code.")
    parser.add_argument(
        "model", help="a model, a dumped stage, or a whole dump folder to resume from"
    )
    parser.add_argument(
        "-o",
        dest="output",
        metavar="FILE.gem",
        help="by default, the model's name with .gem, in the current folder",
    )
    parser.add_argument(
        "--stage", choices=_STAGES, help="stop after this stage, and write no program"
    )
    add_compile_options(parser)
    parser.add_argument("--timing", action="store_true", help="report the time of each stage")
    parser.add_argument("--quiet", action="store_true", help="print no summary")
    options = parser.parse_args(argv)
    output = options.output or f"{Path(options.model).absolute().stem}.gem"
    if Path(output).resolve() == Path(options.model).resolve():
        parser.error(f"the output '{output}' is the model itself")

    def body() -> int:
        result = compile_source(read_source(options), options, "ge-compile", options.stage)
        if result.program is not None:
            result.program.save(output)
        if options.timing:
            print(
                *(f"{seconds:8.3f} s  {name}" for name, seconds in result.seconds.items()),
                sep="\n",
                file=sys.stderr,
            )
        if result.ok and not options.quiet:
            print(
                _summary(
                    result, f"stopped after {options.stage}" if options.stage else f"wrote {output}"
                ),
                file=sys.stderr,
            )
        return 0 if result.ok else 1

    return run_command("ge-compile", body)


def _summary(result: CompilationResult, ending: str) -> str:
    if (
        not result.groups
        and result.program
        and not all(port.spec.is_static for port in result.program.inputs)
    ):
        return (
            f"{ending}; its inputs are dynamic, so it compiles for the shapes that it is run with"
        )
    kernels = {group.kernel: group.is_cached for group in result.groups if group.kernel}
    cached = f" ({sum(kernels.values())} cached)" if any(kernels.values()) else ""
    lines = [
        f"{counted(len(result.groups), 'group')}, {counted(len(kernels), 'kernel')}{cached}; "
        f"{ending}"
    ]
    return "\n".join(lines + [f"runs by NumPy: {label}" for label in result.fallbacks])


if __name__ == "__main__":
    sys.exit(main())
