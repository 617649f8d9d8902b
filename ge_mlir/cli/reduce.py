"""`ge-reduce`: shrink a model while a command still shows a fault."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.cli import plugins
from ge_mlir.cli.common import new_parser, run_command
from ge_mlir.dialects import ge
from ge_mlir.driver.api import load, save
from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.support.dependents import spare_weights
from ge_mlir.support.errors import GeError, Location, counted, errors_in
from ge_mlir.support.files import file_errors, partial_file
from ge_mlir.support.links import is_stream
from ge_mlir.support.reporting import Reporter
from ge_mlir.testing.reducing import reduce

_LEAST_PATIENCE = 30
"""In seconds. A part may hang where the whole does not, as a loop with its test cut off does."""


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("ge-reduce", "Shrink a model while a command still shows a fault.")
    parser.add_argument("model")
    help = "it gets a file's path as its last word, and exits 0 while the fault shows"
    parser.add_argument("--test", required=True, metavar="COMMAND", help=help)
    help = "its extension gives the format, of the files that are tested too; by default, stdout"
    parser.add_argument("-o", dest="output", metavar="FILE", help=help)
    parser.add_argument("--quiet", action="store_true", help="print no progress")
    plugins.add_plugin_option(parser)
    options = parser.parse_args(argv)
    if not options.test.strip():
        parser.error("argument --test: expected a command")
    if options.output and os.path.realpath(options.output) == os.path.realpath(options.model):
        parser.error(f"the output '{options.output}' is the model itself")
    return run_command("ge-reduce", partial(_reduce, options))


def _size(module: ModuleOp) -> int:
    frames = "builtin.module", "func.func", "func.return", "ge.yield"
    return sum(op.name not in frames and not isinstance(op, ge.Const) for op in module.walk())


class _Tester:
    """Runs the command on a module, and keeps the last one that showed the fault."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder
        self._suffix = Path(options.output or "").suffix if options.output else ".mlir"
        self._answers: dict[bytes, bool] = {}
        self.patience: float | None = None
        self.best: ModuleOp | None = None
        self.runs, self.said = 0, ""

    def __call__(self, module: ModuleOp) -> bool:
        key = sha256(print_mlir(module).encode()).digest()
        if key not in self._answers:
            self._answers[key] = False
            with suppress(GeError):  # a part that the format cannot hold
                self._answers[key] = self.test(module) == 0
        if self._answers[key]:
            if self.best and _size(module) < _size(self.best) and not self._options.quiet:
                print(
                    f"{counted(_size(module), 'op')} after {counted(self.runs, 'run')}",
                    file=sys.stderr,
                )
            self.best = module
        return self._answers[key]

    def test(self, module: ModuleOp) -> int | None:
        """The command's status; None if it took too long."""
        with TemporaryDirectory(dir=self._folder) as folder:
            with Reporter(lambda _: None).active():
                save(module, path := Path(folder, f"part{self._suffix}"))
            self.runs += 1
            with Path(folder, "said").open("w+", errors="replace") as said:
                command = ["sh", "-c", f'{self._options.test.strip()} "$1"', "ge-reduce", str(path)]
                streams = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said}
                process = subprocess.Popen(command, start_new_session=True, **streams)  # type: ignore[call-overload]
                try:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(self.patience)
                finally:
                    status = process.returncode
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
                said.seek(0)
                self.said = "".join(said.readlines()[-1:]).strip()
        return status


def _reduce(options: argparse.Namespace) -> int:
    plugins.compiler_passes(options)
    module = load(options.model)
    if options.output:
        with file_errors(options.output, "write the file"):  # now, before the work is done
            if not is_stream(output := Path(options.output)):
                with partial_file(output):
                    spare_weights(output)
    with TemporaryDirectory() as folder, errors_in(options.model):
        tester, start = _Tester(options, Path(folder)), time.monotonic()
        if status := tester.test(module):
            said = f": {tester.said}" if tester.said else ""
            message = f"expected the command to exit 0 on the whole model, found {status}{said}"
            raise GeError(message, Location.of_file(options.model))
        tester.patience, tester.best = max(10 * (time.monotonic() - start), _LEAST_PATIENCE), module
        try:
            reduce(module, tester)
        finally:  # after Ctrl-C too, so that the work so far is not lost
            _write(tester.best, options.output)
    if not options.quiet:
        sizes = f"{counted(_size(module), 'op')} came down to {_size(tester.best)}"
        print(f"{sizes} in {counted(tester.runs, 'run')} of the command", file=sys.stderr)
    return 0


def _write(module: ModuleOp, output: str | None) -> None:
    if output is None:
        print(print_mlir(module), end="")
    else:
        save(module, output)


if __name__ == "__main__":
    sys.exit(main())
