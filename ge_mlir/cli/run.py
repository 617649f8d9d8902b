"""`ge-run`: run a program or a model, and check, time or profile it."""

from __future__ import annotations

import argparse
import sys
import time
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ge_mlir.cli import plugins
from ge_mlir.cli.common import (
    add_input_option,
    new_parser,
    positive_int,
    refuse_model_as_output,
    run_command,
)
from ge_mlir.cli.compile_options import add_compile_options, compile_source, read_source
from ge_mlir.driver.pictures.report.outcome import Outcome
from ge_mlir.support import reporting
from ge_mlir.support.dependents import spare_weights
from ge_mlir.support.errors import GeError, Location, counted, errors_in
from ge_mlir.support.files import atomic_write
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.links import is_stream
from ge_mlir.tensors.compare import compare
from ge_mlir.tensors.inputs import NamedSizes, TypedShape, check_input_names
from ge_mlir.tensors.samples import read_input_files, sample_inputs
from ge_mlir.tensors.shapes import Spec

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ge_mlir.runtime.program import GroupProfile, Program


class _Reference(NamedTuple):
    """The graph that `--verify` evaluates."""

    graph: Callable[[], tuple[ModuleOp, str | None]]
    """Gives the module, and the name of its entry."""
    description: str
    unchecked_passes: Sequence[str] = ()


_BENCHMARK_SECONDS = 2
_FEWEST_RUNS, _MOST_RUNS = 10, 1000


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("ge-run", "Run a compiled program, or compile a model and run it.")
    parser.add_argument("model", help="a .gem program, or anything that ge-compile takes")
    add_input_option(parser)
    parser.add_argument(
        "-o",
        dest="output",
        metavar="FILE.npz",
        help="save the outputs by name; FILE.npy will do for one",
    )
    parser.add_argument(
        "--threads", type=positive_int, metavar="N", help="by default, the usable cores"
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=0,
        help="for the inputs that are made up when no --input is given",
    )
    parser.add_argument("--index", type=int, metavar="N", help="which program of a bundle, from 0")
    parser.add_argument("--verify", action="store_true", help="compare with the NumPy reference")
    parser.add_argument(
        "--benchmark", action="store_true", help="report the median time and its spread"
    )
    parser.add_argument(
        "--profile",
        action="store_true",
        help="report each group's time, GFLOP/s and share of the int8 peak",
    )
    add_compile_options(parser)
    parser.add_argument(
        "--emulate", action="store_true", help="run the kernels of --target ptx on the CPU"
    )
    options = parser.parse_args(argv)
    if options.seed < 0:
        parser.error(f"argument --seed: expected 0 or more, found {options.seed}")
    refuse_model_as_output(parser, options.output or "", ".npz")
    if options.index is not None and not _is_program(options.model):
        parser.error(f"--index is for a .gem that is a bundle, and '{options.model}' is a model")
    if _is_program(options.model):
        if options.emulate and options.target == "ptx":
            options.target = parser.get_default("target")  # it says no more than --emulate does
        for name in (
            "jobs",
            "target",
            "arch",
            "entry",
            "dump_dir",
            "state",
            "disable",
            "pass_pipeline",
            "kernel",
            "verify_numerics",
        ):
            if getattr(options, name) != parser.get_default(name):
                parser.error(
                    f"--{name.replace('_', '-')} is for compiling, and '{options.model}' is "
                    "compiled already"
                )
    return run_command("ge-run", lambda: _run(options))


def _is_program(path: str) -> bool:
    return Path(path).suffix.lower() == ".gem"


def _run(options: argparse.Namespace) -> int:
    with Outcome(options.dump_dir, options.model).watching() as outcome:
        return _open_and_run(options, outcome)


def _open_and_run(options: argparse.Namespace, outcome: Outcome) -> int:
    program, reference = _open(options)
    if program is None:
        return 1
    with errors_in(options.model):
        inputs = _inputs(program, options)
        # The stored graph of a program that draws random numbers is evaluated with the seed 0.
        outputs = program.run(inputs, options.threads, seed=0 if options.verify else None)
        names = [port.name for port in program.outputs]
        for name, array in zip(names, outputs, strict=True):
            print(f"{name}: {_describe(array)}")
        if options.verify:
            _verify(names, outputs, inputs, reference)
    if options.output:
        _save(options.output, names, outputs)
    if options.emulate and (options.benchmark or options.profile):
        reporting.warn(
            "these are the emulator's times, which say nothing about a GPU's", Location()
        )
    if options.benchmark:
        _benchmark(program, inputs, options.threads)
    if options.profile:
        groups = program.profile(inputs, options.threads)
        outcome.add_profile(groups)
        _print_profile(program, groups, options.threads)
    return 0


def _open(options: argparse.Namespace) -> tuple[Program | None, _Reference]:
    if _is_program(options.model):
        from ge_mlir.driver.programs import StoredProgram

        plugins.compiler_passes(options)  # for the custom ops that it may hold
        stored = StoredProgram(options.model, index=options.index)
        program = stored.program(emulate=options.emulate)
        what = "the stored graph, as the passes left it"
        return program, _Reference(
            lambda: (stored.module, stored.entry), what, stored.unchecked_passes
        )
    from ge_mlir.backends.targets import find_backend
    from ge_mlir.formats import is_torch
    from ge_mlir.runtime.machines import require_driver

    require_driver(find_backend(options.target, options.arch, emulate=options.emulate).triple)
    if is_torch(options.model):
        options.input_shape = [*_shapes_of_files(options.inputs), *options.input_shape]
    module = read_source(options)
    if options.output:
        spare_weights(Path(options.output))  # before any time goes into compiling
    result = compile_source(module, options, "ge-run")
    return result.program, _Reference(lambda: (module, options.entry), "the model as it was loaded")


def _shapes_of_files(arguments: Sequence[str]) -> list[tuple[str, Sequence[int]]]:
    """The shapes of the named `--input` files, since a scripted model has none of its own."""
    named = [each for each in arguments if "=" in each or each.lower().endswith(".npz")]
    return [
        (name, TypedShape.of(array.shape, Spec.of_array(array).dtype))
        for name, array in read_input_files(named, []).items()
    ]


def _inputs(program: Program, options: argparse.Namespace) -> dict[str, Array]:
    specs = dict(program.inputs)
    if options.inputs:
        return read_input_files(options.inputs, list(specs))
    shapes = dict(options.input_shape)
    check_input_names(shapes, list(specs))
    sizes = NamedSizes()
    for name, shape in shapes.items():
        sizes.check(name, specs[name], shape)
        specs[name] = specs[name].with_shape(shape)
    needed = {name: spec for name, spec in specs.items() if name not in program.defaults}
    return dict(zip(needed, sample_inputs(list(needed.values()), options.seed, sizes), strict=True))


def _describe(array: Array) -> str:
    spec = Spec.of_array(array)
    values = array.astype(np.float64) if spec.dtype.is_float else array
    if array.size <= 8:
        texts = (f"{value:.6g}" if spec.dtype.is_float else str(value) for value in values.ravel())
        return f"{spec} [{', '.join(texts)}]"
    with np.errstate(all="ignore"):
        return f"{spec} min {values.min():.6g}, max {values.max():.6g}, mean {values.mean():.6g}"


def _verify(
    names: Sequence[str],
    outputs: Sequence[Array],
    inputs: dict[str, Array],
    source: _Reference,
) -> None:
    from ge_mlir.analysis.quantized import explained_by_ties, rounding_slack, rounds_to_codes
    from ge_mlir.driver.api import evaluate

    module, entry = source.graph()
    reference = partial(evaluate, module, inputs, entry=entry)
    comparisons = list(map(compare, outputs, expected := reference()))
    slack = []
    if any(comparison.mismatch for comparison in comparisons) and rounds_to_codes(module):
        slack = rounding_slack(reference, expected)
    for index, (name, comparison) in enumerate(zip(names, comparisons, strict=True)):
        if doubt := explained_by_ties(comparison, slack, index):
            reporting.warn(f"the output '{name}' is not verified: {doubt}", Location())
        elif comparison.mismatch:
            raise GeError(
                f"the output '{name}' differs from the NumPy reference: {comparison.mismatch}"
            )
    errors = [comparison.error for comparison in comparisons if not comparison.mismatch]
    if errors or not names:
        outcome = f"{counted(len(errors), 'output')} within {max(errors, default=0):.1e}"
        verdict = "the kernels agree" if source.unchecked_passes else "verified"
        print(f"{verdict}: {outcome} of the NumPy reference on {source.description}")
    if source.unchecked_passes:
        message = f"this does not check what {', '.join(source.unchecked_passes)} changed"
        reporting.warn(f"{message}; for that, compile with --verify-numerics", Location())


def _save(path: str, names: Sequence[str], outputs: Sequence[Array]) -> None:
    # NumPy's files have no bfloat16, and float32 holds each one exactly.
    arrays = [
        array.astype(np.float32) if array.dtype.name == "bfloat16" else array for array in outputs
    ]
    is_single = Path(path).suffix.lower() == ".npy"
    if is_single and len(arrays) != 1:
        raise GeError(f"'{path}' can hold one output, and there are {len(arrays)}; use .npz")
    with atomic_write(path) as file:
        # Both writers ask for their position, which a pipe or a device cannot tell.
        target = BytesIO() if is_stream(Path(path)) else file
        if is_single:
            np.save(target, arrays[0])
        else:
            with zipfile.ZipFile(target, "w") as archive:
                for name, array in dict(zip(names, arrays, strict=True)).items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)
        if isinstance(target, BytesIO):
            file.write(target.getbuffer())


def _benchmark(program: Program, inputs: dict[str, Array], threads: int | None) -> None:
    times: list[float] = []
    while len(times) < _FEWEST_RUNS or (
        sum(times) < _BENCHMARK_SECONDS and len(times) < _MOST_RUNS
    ):
        start = time.perf_counter()
        program.run(inputs, threads)
        times.append(time.perf_counter() - start)
    least, low, median, high, most = np.percentile(times, [0, 25, 50, 75, 100]) * 1e3
    print(
        f"median {median:.3f} ms over {len(times)} runs; spread: quartiles {low:.3f} to "
        f"{high:.3f}, min {least:.3f}, max {most:.3f}"
    )


def _print_profile(program: Program, groups: Sequence[GroupProfile], threads: int | None) -> None:
    total, peak = sum(group.seconds for group in groups), None
    if any(group.sums_bytes for group in groups):
        from ge_mlir.backends.cpu.peak import int8_peak

        peak = int8_peak(program.target, threads)
    heading = f" {'int8 peak':>9}" if peak else ""
    print(f"{'group':>5} {'ms':>9} {'share':>6} {'GFLOP/s':>8}{heading}  ops")
    for group in groups:
        speed = group.flops / (group.seconds or 1)
        title = group.title if group.is_native else f"{group.title} (by NumPy)"
        of_peak = f" {speed / peak:9.0%}" if peak and group.sums_bytes else " " * len(heading)
        print(
            f"{group.group:5} {group.seconds * 1e3:9.3f} {group.seconds / (total or 1):6.1%} "
            f"{speed / 1e9:8.1f}{of_peak}  {title}"
        )
    speed = sum(group.flops for group in groups) / (total or 1) / 1e9
    print(f"{'total':>5} {total * 1e3:9.3f} {1:6.1%} {speed:8.1f}")
    if peak:
        print(f"int8 peak: {peak / 1e9:.1f} GOP/s, measured now on {program.target}")


if __name__ == "__main__":
    sys.exit(main())
