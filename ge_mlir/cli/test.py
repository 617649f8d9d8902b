"""`ge-test`: look for the graph that breaks a pass."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ge_mlir.cli.common import add_repeated, new_parser, positive_int, run_command
from ge_mlir.cli.plugins import add_plugin_option, load_headers
from ge_mlir.cli.progress import progress_bar
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.files import listed_paths, make_folder, plugin_paths

if TYPE_CHECKING:
    from ge_mlir.testing.loading import Named

_STEPS_IN_A_LOG = 4


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("ge-test", "Look for a graph on which a pass is wrong, and shrink it.")
    add = parser.add_argument
    add("files", nargs="*", metavar="PASS.py", help="by default, those of ASCEND_GE_PY_PASS_PATH")
    add("-p", "--pass-pipeline", metavar="TEXT", help="test this pipeline instead, as one pass")
    add_repeated(parser, "--only", "test only this pass of the files", metavar="NAME")
    add_repeated(parser, "--example", "a model whose parts are varied", metavar="MODEL")
    add(
        "--count",
        type=positive_int,
        metavar="N",
        help="graphs for each pass, however long they take",
    )
    add("--seed", type=int, default=0, metavar="N")
    add("-o", dest="output", type=Path, metavar="DIR", help="write a lit test for each fault here")
    add("--replay", metavar="TEST.mlir", help="judge the pass on this one graph")
    help = "what the pass's context gives for an option"
    add_repeated(parser, "--option", help, type=_option, metavar="KEY=VALUE")
    add_plugin_option(parser)
    add("--quiet", action="store_true", help="show no progress")
    return parser


def _option(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, found '{text}'")
    return key, value


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if not (options.files or options.pass_pipeline):
        options.files, options.load_pass_plugin = plugin_paths(options.load_pass_plugin), []
    if not (options.files or options.pass_pipeline):
        parser.error("expected a file of passes, or a pipeline with -p")
    if options.seed < 0:
        parser.error(f"argument --seed: expected 0 or more, found {options.seed}")
    return run_command("ge-test", lambda: _run(options))


def _run(options: argparse.Namespace) -> int:
    from ge_mlir.testing.api import reports
    from ge_mlir.testing.loading import Named, named_passes

    load_headers(options.op_protos)
    targets = [*options.files, *filter(None, [options.pass_pipeline])]
    found = named_passes(targets, options.load_pass_plugin, options.only, dict(options.option))
    headers = [*options.op_protos, *listed_paths("GE_MLIR_OP_PROTOS")]
    flags = [word for path in headers for word in ("--op-protos", Path(path))]
    passes = [Named(subject, [*arguments, *flags]) for subject, arguments in found]
    if options.replay:
        return _replay(passes, options.replay)
    if options.output:
        make_folder(options.output)  # before any time goes into the search
    progress = (lambda *_: None) if options.quiet else _Progress()
    is_ok = True
    for report in reports(
        passes, options.example, options.count, options.seed, options.output, progress
    ):
        print(report, flush=True)
        is_ok &= report.ok
    return 0 if is_ok else 1


class _Progress:
    """A bar on a terminal, and a few lines in a log."""

    def __init__(self) -> None:
        self._shown: set[tuple[str, int]] = set()

    def __call__(self, action: str, done: int, total: int) -> None:
        if draw := progress_bar(action, ""):
            draw(done, total)
        elif (
            done < total and (step := (action, done * _STEPS_IN_A_LOG // total)) not in self._shown
        ):
            self._shown.add(step)
            print(f"{action}, {done} of {total}", file=sys.stderr, flush=True)


def _replay(passes: Sequence[Named], path: str) -> int:
    from ge_mlir.testing.reproducers import read_test
    from ge_mlir.testing.verdicts import Kind, verdict_of

    case = read_test(path)
    for subject, _ in passes:
        verdict = verdict_of(case, subject.run(case.module), is_thorough=True)
        if verdict.kind.is_fault or verdict.kind is Kind.UNCHECKED:
            what = verdict.kind.value if verdict.kind.is_fault else "its rewrite cannot be checked"
            detail = verdict.detail.removeprefix(f"{subject.name}: ")
            place = verdict.place if verdict.place.line else Location.of_file(path)
            raise GeError(f"{subject.name}: {what}: {detail}", place)
        words = "the rewrite is right" if verdict.kind is Kind.RIGHT else "no rewrite"
        print(f"{subject.name}: {words}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
