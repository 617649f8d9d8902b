"""The command line of `ge-opt`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from xdsl.passes import ModulePass

from ge_mlir.cli import plugins
from ge_mlir.cli.common import (
    add_input_option,
    add_input_shape_option,
    add_repeated,
    is_strict,
    new_parser,
)
from ge_mlir.driver.pipeline import registry
from ge_mlir.formats import is_mlir
from ge_mlir.support.errors import GeError, suggestion

_SWITCHES = {
    "--list-passes": "list the passes with their options, and exit",
    "--split-input-file": "treat the parts between '// -----' lines as separate inputs",
    "--verify-diagnostics": "check diagnostics against the input's expected-* comments",
    "--verify-numerics": "evaluate the graph after each pass that changes it, and compare",
    "--quiet": "print no summary to stderr",
    "--remarks": "say why a rewrite did not apply",
    "--concat-d": "import ONNX's Concat as ConcatD, as GE does, and not as ConcatV2",
    "--allow-unregistered-dialect": "accept ops of unknown dialects, in the generic form",
    "--mlir-print-op-generic": "print ops in the generic form",
    "--mlir-print-debuginfo": "print locations",
    "--mlir-print-ir-before-all": "print the IR to stderr before each pass",
    "--mlir-print-ir-after-all": "print the IR to stderr after each pass",
    "--mlir-print-ir-after-change": "print the IR after a pass only if it has changed",
    "--mlir-print-ir-after-failure": "print the IR to stderr after a pass that fails",
    "--mlir-pass-pipeline-local-reproducer": "let a reproducer hold only the pass that failed",
    "--run-reproducer": "run the pipeline that the input file holds",
    "--update-checks": "write the RUN and CHECK lines of the input file, which is a lit test",
    "--mlir-timing": "report the time of each pass",
    "--mlir-pass-statistics": "report what each pass did",
}


def _parser() -> argparse.ArgumentParser:
    parser = new_parser(
        "ge-opt",
        "Read a model, run passes on it in the order given, and write the result.",
        usage="ge-opt [FILE] [--PASS[='key=value ...']]... [options]",
        epilog=f"passes: {', '.join(f'--{name}' for name in sorted(registry.OUR_PASSES))}, "
        "--run-ge-passes, and xDSL's; see --list-passes",
    )
    parser.add_argument("file", nargs="?", default="-", help="a model; by default, MLIR on stdin")
    parser.add_argument(
        "-o",
        dest="output",
        metavar="FILE",
        help="its extension gives the format; .dot and .svg are pictures",
    )
    parser.add_argument(
        "-p", "--pass-pipeline", metavar="TEXT", help="passes as 'builtin.module(a,b{key=value})'"
    )
    parser.add_argument(
        "--entry", metavar="NAME", help="keep only this function, and those that it calls"
    )
    help = "list the ops that would fall back or fail there, in place of the IR"
    add_repeated(parser, "--check-target", help, type=_target, metavar="cpu|ptx|onnx")
    add_input_shape_option(parser)
    add_input_option(parser)
    plugins.add_plugin_option(parser)
    parser.add_argument(
        "--dump-dir", type=Path, metavar="DIR", help="save the IR after each pass, and a report"
    )
    for when in ("before", "after"):
        help = f"print the IR to stderr {when} these passes"
        add_repeated(parser, f"--mlir-print-ir-{when}", help, type=_pass_names, metavar="PASS,...")
    help = "if a pass fails, save the input and the pipeline here"
    parser.add_argument("--mlir-pass-pipeline-crash-reproducer", metavar="FILE", help=help)
    for flag, description in _SWITCHES.items():
        parser.add_argument(flag, action="store_true", help=description)
    return parser


def _pass_names(text: str) -> list[str]:
    try:
        return [registry.find_pass(name.strip()).name for name in text.split(",")]
    except GeError as error:
        raise argparse.ArgumentTypeError(error.message) from None


def _target(name: str) -> str:
    from ge_mlir.backends.targets import find_backend

    try:
        if name != "onnx":
            find_backend(name)
    except GeError as error:
        raise argparse.ArgumentTypeError(f"{error.message}; 'onnx' checks an export") from None
    return name


def parse_options(argv: Sequence[str]) -> tuple[argparse.Namespace, list[ModulePass]]:
    """The options, and the passes in the order given. As in LLVM's tools, one dash will do."""
    is_strict.set(not {"-strict", "--strict"}.isdisjoint(argv))  # loading plug-ins may warn
    plugins.offer_passes(argv)
    parser = _parser()
    flags = parser._option_string_actions
    rest: list[str] = []
    passes: list[ModulePass] = []
    arguments = iter(argv)
    try:
        for argument in arguments:
            name, equals, value = argument.lstrip("-").partition("=")
            flag = f"-{name}" if len(name) == 1 else f"--{name}"
            if argument == "--":
                rest += [argument, *arguments]
            elif not argument.startswith("-") or not name:
                rest.append(argument)
            elif flag in ("-p", "--pass-pipeline"):
                text = value if equals else next(arguments, None)
                if text is None:
                    parser.error(f"argument {flag}: expected one argument")
                passes += registry.parse_pipeline(text)
            elif flag in flags:
                rest.append(flag + equals + value)
            else:
                passes.append(_pass_flag(name, value, list(flags)))
    except registry.UnknownPass:
        raise
    except GeError as error:
        parser.error(error.message)
    options = parser.parse_args(rest)
    measuring = [pass_ for pass_ in passes if pass_.name == "quantize-weights"]
    if options.inputs and not (options.verify_numerics or measuring):
        parser.error("argument --input: only --verify-numerics and --quantize-weights read inputs")
    given: dict[str, Any] = {"inputs": tuple(options.inputs)} if options.inputs else {}
    passes = [replace(pass_, **given) if pass_ in measuring else pass_ for pass_ in passes]
    _check_combinations(parser, options, bool(passes))
    options.writes = options.output is not None or not options.check_target
    options.output = "-" if options.output is None else options.output
    return options, passes


def _check_combinations(
    parser: argparse.ArgumentParser, options: argparse.Namespace, has_passes: bool
) -> None:
    reproducer = options.mlir_pass_pipeline_crash_reproducer
    if options.mlir_pass_pipeline_local_reproducer and not reproducer:
        parser.error("a local reproducer needs --mlir-pass-pipeline-crash-reproducer")
    if reproducer and not is_mlir(reproducer):
        parser.error(f"the reproducer '{reproducer}' would be MLIR; name it .mlir")
    if reproducer and os.path.realpath(reproducer) == os.path.realpath(options.file):
        parser.error(f"the reproducer '{reproducer}' is the input itself")
    if options.run_reproducer and (has_passes or not is_mlir(options.file)):
        parser.error("--run-reproducer takes an MLIR file, and no passes but those that it holds")
    if options.update_checks and (options.file == "-" or not is_mlir(options.file)):
        parser.error("--update-checks needs an MLIR file to write the checks into")
    if options.update_checks and (options.output or options.check_target):
        parser.error(
            "--update-checks writes to the input file, so it takes no -o or --check-target"
        )


def _pass_flag(name: str, options: str, flags: list[str]) -> ModulePass:
    try:
        registry.find_pass(name)
    except GeError:
        passes = ("run-ge-passes", *_our_passes(), *registry.other_passes())
        hint = suggestion(f"--{name}", [*flags, *(f"--{each}" for each in passes)])
        is_pass = hint != suggestion(f"--{name}", flags)
        kind = registry.UnknownPass if is_pass else GeError
        raise kind(f"unknown pass or option '--{name}'{hint}") from None
    return registry.make_pass(name, options)


def _our_passes() -> list[str]:
    return sorted({*registry.OUR_PASSES, *registry.PLUGIN_PASSES})


def describe_passes() -> str:
    lines = ["Passes:"]
    for name in _our_passes():
        cls = registry.find_pass(name)
        summary = (cls.__doc__ or "").strip().partition("\n")[0]
        lines.append(f"  --{name:28} {summary}".rstrip())
        for option in registry.option_names(cls):
            default = getattr(cls, option.replace("-", "_"), None)
            shown = "..." if default in (None, ()) else str(default).lower()
            lines.append(f"      {option}={shown}")
    lines += ["", "Passes of xDSL and its plug-ins:"]
    return "\n".join(lines + [f"  --{name}" for name in sorted(registry.other_passes())])
