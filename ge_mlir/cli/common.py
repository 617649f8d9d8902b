"""What the commands share: errors without tracebacks, exit statuses and common options."""

from __future__ import annotations

import argparse
import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ge_mlir.cli.signals import Interrupted, interruptible
from ge_mlir.support.collector import rare_collections
from ge_mlir.support.errors import Diagnostic, GeError, Location, exhaustion, suggestion
from ge_mlir.support.file_kinds import MODEL_SUFFIXES
from ge_mlir.support.files import read_text
from ge_mlir.support.reporting import Reporter, StrictFailure
from ge_mlir.support.version import VERSION
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.inputs import TypedShape

_WIDEST_QUOTE = 240

is_strict = ContextVar("is_strict", default=False)
"""Whether the running command was given `--strict`."""


class _ArgumentParser(argparse.ArgumentParser):
    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        options, unknown = self.parse_known_args(args, namespace)
        if unknown:
            hint = suggestion(unknown[0].partition("=")[0], self._option_string_actions)
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        is_strict.set(options.strict)
        return options

    def _print_message(self, message: str, file: Any = None) -> None:
        """Print a message. Unlike argparse, report help that could not be written."""

        def body() -> int:
            print(message, end="")
            return 0

        if file is not sys.stdout:
            super()._print_message(message, file)
        elif status := run_command(self.prog, body):
            sys.exit(status)


def new_parser(command: str, description: str, **options: Any) -> argparse.ArgumentParser:
    parser = _ArgumentParser(command, description=description, allow_abbrev=False, **options)
    parser.add_argument("--version", action="version", version=f"{command} (ge-mlir) {VERSION}")
    parser.add_argument("--strict", action="store_true", help="make every warning an error")
    return parser


def run_command(command: str, body: Callable[[], int]) -> int:
    """The exit status of `body`, or of the error that stops it."""
    atexit.register(gc.freeze)  # or the interpreter would walk all the IR as it exits
    _prepare_streams()
    reporter = Reporter(lambda diagnostic: show(diagnostic, command))
    try:
        with interruptible(), reporter.active(), rare_collections():
            status = body()
            sys.stdout.flush()
        return status
    except KeyboardInterrupt as interrupt:
        return interrupt.args[0] if isinstance(interrupt, Interrupted) else 130
    except StrictFailure as error:
        failure = error.diagnostic
    except BrokenPipeError:
        _flush_or_drop_output()
        return 141
    except Exception as error:
        if os.environ.get("GE_MLIR_TRACEBACK") and not isinstance(error, GeError | OSError):
            raise
        failure = _diagnostic_of(error)
    _flush_or_drop_output()
    with suppress(OSError):
        show(failure, command)
    return 1


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller has closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may not hold every name


def print_bytes(data: bytes) -> None:
    """Write all of `data` to stdout. Under PYTHONUNBUFFERED, one write may take only a part."""
    rest = memoryview(data)
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]


def _diagnostic_of(error: Exception) -> Diagnostic:
    if isinstance(error, GeError):
        return error.diagnostic
    if isinstance(error, MemoryError | RecursionError):
        return Diagnostic("error", exhaustion(error))
    if isinstance(error, OSError) and error.filename is not None:
        return Diagnostic("error", str(error.strerror), Location(str(error.filename)))
    if isinstance(error, OSError):
        # Our own reads and writes of files say which; printing is what is left.
        is_output = error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
        message = f"cannot write: {error.strerror}" if is_output else str(error)
        return Diagnostic("error", message, Location("<stdout>" * is_output))
    advice = "this is a fault in ge-mlir; GE_MLIR_TRACEBACK=1 shows where"
    return Diagnostic("error", f"internal error: {error!r}; {advice}")


def _flush_or_drop_output() -> None:
    """Flush stdout and stderr, or else silence them, so that Python does not complain at exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def refuse_model_as_output(parser: argparse.ArgumentParser, output: str, wanted: str) -> None:
    """Refuse an output that is named like a model, so that a slip cannot replace one."""
    suffix = Path(output).suffix.lower()
    if suffix != wanted and suffix in (*MODEL_SUFFIXES, ".gem"):
        parser.error(f"the output '{output}' would not be a {suffix} file; name it {wanted}")


def show(diagnostic: Diagnostic, command: str, sources: Mapping[str, str] | None = None) -> None:
    """Print a diagnostic to stderr, with its line and a caret if the place is in a text."""
    if diagnostic.severity == "warning" and is_strict.get():
        raise StrictFailure(diagnostic)
    where = diagnostic.location
    lines = [str(diagnostic) if where.file else f"{command}: {diagnostic}"]
    text = (sources or {}).get(where.file)
    if where.line and text is None and os.path.isfile(where.file):  # noqa: PTH113
        with suppress(GeError):
            text = read_text(where.file)
    if text is not None and 0 < where.line <= text.count("\n") + 1:
        lines += _quote(text.split("\n", where.line)[where.line - 1], max(where.column - 1, 0))
    print(*lines, sep="\n", file=sys.stderr)


def _quote(line: str, column: int) -> list[str]:
    from unicodedata import east_asian_width

    start = 0 if column < _WIDEST_QUOTE else column - _WIDEST_QUOTE // 2
    indent = "".join(
        "\t" if character == "\t" else "  " if east_asian_width(character) in "WF" else " "
        for character in line[start:column]
    )
    return [line[start : start + _WIDEST_QUOTE], f"{indent}^"]


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, found '{text}'")
    return int(text)


def add_repeated(parser: argparse.ArgumentParser, flag: str, help: str, **options: Any) -> None:
    """Add an option whose values are gathered in a list."""
    parser.add_argument(
        flag, action="append", default=[], help=f"{help}; may be repeated", **options
    )


def add_verify_option(parser: argparse.ArgumentParser) -> None:
    help = "check that each pass, your own among them, keeps the model's results"
    parser.add_argument("--verify-numerics", action="store_true", help=help)


def add_jobs_option(parser: argparse.ArgumentParser, what: str) -> None:
    help = f"{what}; by default, the usable cores"
    parser.add_argument("-j", "--jobs", type=positive_int, metavar="N", help=help)


def add_input_shape_option(parser: argparse.ArgumentParser) -> None:
    help = "fix the shape of an input, and for a torch model its type, as in 1x128xi64"
    add_repeated(parser, "--input-shape", help, type=_named_shape, metavar="NAME=1x3x224x224")


def _named_shape(text: str) -> tuple[str, Sequence[int]]:
    name, equals, shape = text.rpartition("=")
    sizes = shape.replace(",", "x").split("x") if shape else []
    dtype = DType.named(sizes[-1]) if sizes else None
    sizes = sizes[:-1] if dtype else sizes
    if not equals or not name or not all(size.strip().isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"expected NAME=1x3x224x224, found '{text}'")
    return name, TypedShape.of(map(int, sizes), dtype) if dtype else tuple(map(int, sizes))


def add_input_option(parser: argparse.ArgumentParser) -> None:
    help = "an input's value, or FILE.npz for several by name"
    add_repeated(parser, "--input", help, dest="inputs", metavar="NAME=FILE.npy")
