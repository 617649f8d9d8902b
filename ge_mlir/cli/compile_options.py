"""The options that `ge-compile` and `ge-run` share, and compiling as they say."""

from __future__ import annotations

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ge_mlir.cli import plugins
from ge_mlir.cli.common import (
    add_input_shape_option,
    add_jobs_option,
    add_repeated,
    add_verify_option,
    show,
)
from ge_mlir.cli.progress import progress_bar
from ge_mlir.support.errors import GeError, Location, errors_in, require

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from ge_mlir.driver.compilation import CompilationResult
    from ge_mlir.transforms.optimize.pipeline import Optimize


def add_compile_options(parser: argparse.ArgumentParser) -> None:
    add_input_shape_option(parser)
    plugins.add_plugin_option(parser)
    add_verify_option(parser)
    add_jobs_option(parser, "worker processes")
    parser.add_argument(
        "--target",
        default="cpu",
        help="cpu (this one), cpu:generic, cpu:avx2[-vnni], cpu:avx512[-vnni], cpu:neon, or ptx",
    )
    parser.add_argument("--arch", metavar="sm_NN", help="the GPU for ptx; by default, sm_80")
    parser.set_defaults(emulate=False)
    parser.add_argument("--entry", metavar="NAME", help="the function to compile; by default, main")
    parser.add_argument(
        "--no-cache", action="store_true", help="neither read nor write the kernel cache"
    )
    parser.add_argument(
        "--dump-dir", type=Path, metavar="DIR", help="write the IR of every stage here"
    )
    help = "keep this output as that input in a session; 'auto' pairs them by their usual names"
    add_repeated(parser, "--state", help, type=_state_pair, metavar="INPUT=OUTPUT")
    add_repeated(parser, "--disable", "leave an optimising pass out, or 'hoisting'", metavar="PASS")
    help = "passes to run before the built-in ones, such as those of an installed package"
    parser.add_argument("-p", "--pass-pipeline", metavar="TEXT", help=help)
    help = "use this lowered_function.mlir for group N, by default that of its folder"
    add_repeated(parser, "--kernel", help, type=_numbered_kernel, metavar="[N=]FILE")


def _state_pair(text: str) -> str:
    if text != "auto" and not re.fullmatch(r".+=.+", text):
        raise argparse.ArgumentTypeError(f"expected auto or INPUT=OUTPUT, found '{text}'")
    return text


def _state(words: list[str]) -> str | dict[str, str] | None:
    if set(words) <= {"auto"}:
        return words[0] if words else None
    require("auto" not in words, "--state auto or pairs of names", "both")
    pairs = dict(word.split("=", 1) for word in words)
    require(len(pairs) == len({*words}), "one --state for each input", "two")
    return pairs


def _numbered_kernel(text: str) -> tuple[int, str]:
    if given := re.fullmatch(r"(\d+)=(.+)", text):
        return int(given[1]), given[2]
    if folder := re.fullmatch(r"fusion_group_(\d+)", Path(text).absolute().parent.name):
        return int(folder[1]), text
    raise argparse.ArgumentTypeError(
        f"expected N=FILE, or a file in a fusion_group_<N> folder, found '{text}'"
    )


def read_source(options: argparse.Namespace) -> ModuleOp:
    """Load the plug-ins, then read the model, or a dump folder's fused graph and kernels."""
    from ge_mlir.driver.api import load
    from ge_mlir.formats import is_torch

    options.plugged_in = plugins.compiler_passes(options)
    path = Path(options.model)
    if path.is_dir():
        return _read_dump(path, options)
    if is_torch(path):
        return load(path, dict(options.input_shape), entry=options.entry)
    return load(path)


def _read_dump(folder: Path, options: argparse.Namespace) -> ModuleOp:
    from ge_mlir.dialects.ge.signature import functions
    from ge_mlir.driver.api import load

    if fused := sorted(folder.glob("passes/*_fuse-groups.mlir")):
        kernels = folder.glob("fusion_group_*/lowered_function.mlir")
        options.kernel = [*map(_numbered_kernel, map(str, kernels)), *options.kernel]
        return load(fused[-1])
    # With dynamic inputs, a compilation ends on this pass, and keeps every function.
    last = len(list(folder.glob("passes/[0-9]*_*.mlir"))) - 1
    where = Location.of_file(folder)
    if not (path := folder / f"passes/{last:02}_flatten-control-flow.mlir").is_file():
        raise GeError("expected a model, or a folder written by --dump-dir", where)
    options.plugged_in = None  # their passes have run
    module = load(path)
    if options.entry is None and len(functions(module)) > 1:
        raise GeError("this dump holds several functions; name one with --entry", where)
    return module


def optimizer(options: argparse.Namespace) -> Optimize:
    from ge_mlir.transforms.optimize.pipeline import Optimize

    disabled = tuple(name for names in options.disable for name in names.split(","))
    return Optimize(goal="compile", disable=disabled)


def first_passes(options: argparse.Namespace) -> list[ModulePass]:
    from ge_mlir.driver.pipeline.registry import parse_pipeline

    return parse_pipeline(options.pass_pipeline or "")


def dynamic_note(result: CompilationResult) -> str | None:
    """A note for the summary if the program has no code yet; otherwise None."""
    if not result.program or not result.program.compiles_when_run:
        return None
    return "it compiles when it is run"


def compile_source(
    module: ModuleOp,
    options: argparse.Namespace,
    command: str,
    stage: str | None = None,
    executor: Executor | None = None,
) -> CompilationResult:
    """Compile as the options say, and report each cause for which groups fail."""
    from ge_mlir.driver.compiler.refusals import problems_of
    from ge_mlir.driver.compiler.stages import compile

    optimize = optimizer(options)
    passes = [replace(stages, builtin=optimize) for stages in options.plugged_in or ()]
    with errors_in(options.model):
        result = compile(
            module,
            stage=stage,
            target=options.target,
            arch=options.arch,
            emulate=options.emulate,
            jobs=options.jobs,
            executor=executor,
            cache=not options.no_cache,
            dump_dir=options.dump_dir,
            entry=options.entry,
            input_shapes=dict(options.input_shape),
            passes=[*first_passes(options), *(passes or [optimize])],
            kernels=dict(options.kernel),
            verify_numerics=options.verify_numerics,
            state=_state(options.state),
            progress=progress_bar("compiling", "kernels"),
        )
    for problem in problems_of(result):
        show(problem, command)
    return result
