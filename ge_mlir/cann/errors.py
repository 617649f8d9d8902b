"""The API's exceptions and argument checks, and the diagnostics for errors in a user's code."""

from __future__ import annotations

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from ge_mlir.support.errors import GeError, Location

_PACKAGE = Path(__file__).resolve().parents[1]


class GraphError(GeError, RuntimeError):
    """An operation on a graph failed. GE raises RuntimeError for that, and passes catch it."""


class PassFailure(GeError):
    """The failure of a user's pass. Its message names the pass, and is not wrapped again."""


@contextmanager
def as_graph_error() -> Iterator[None]:
    try:
        yield
    except (GraphError, PassFailure):
        raise
    except GeError as error:
        raise GraphError(error.message, error.location) from None


def expect(value: object, kind: Any, name: str) -> None:
    """Raise TypeError unless the argument `name` is a `kind`: a class or a tuple of them."""
    if not isinstance(value, kind):
        kinds = " or ".join(k.__name__ for k in (kind if isinstance(kind, tuple) else [kind]))
        raise TypeError(f"expected '{name}' to be of type {kinds}, found {type(value).__name__}")


def expect_list(values: Any, kind: Any, name: str) -> None:
    expect(values, list, name)
    for index, value in enumerate(values):
        expect(value, kind, f"{name}[{index}]")


class Handle:
    """A base class that forbids copying, since in GE these objects own native memory."""

    def __copy__(self) -> NoReturn:
        raise GraphError(f"a {type(self).__name__} cannot be copied")

    def __deepcopy__(self, memo: object) -> NoReturn:
        self.__copy__()


@contextmanager
def user_code(what: str, default: Location | None = None) -> Iterator[None]:
    """Report an exception as `<what> raised ...`, at the user's own line or else at `default`."""
    try:
        yield
    except (PassFailure, BrokenPipeError):
        raise
    except (Exception, SystemExit) as error:
        raise PassFailure(f"{what} raised {_describe(error)}", _place(error) or default) from error


def _describe(error: BaseException) -> str:
    name, text = type(error).__name__, str(error)
    if isinstance(error, GeError):
        node = f"node '{error.location.node}': " if error.location.node else ""
        name, text = "RuntimeError" if type(error) is GraphError else name, node + error.message
    elif isinstance(error, SyntaxError):
        text = error.msg
    return f"{name}: {text}" if text else name


def _place(error: BaseException) -> Location | None:
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return Location(error.filename, error.lineno, error.offset or 1)
    return _innermost(traceback.extract_tb(error.__traceback__))


def _innermost(frames: traceback.StackSummary) -> Location | None:
    """The location of the last frame in the user's files, or else the first in a package."""
    foreign = [
        frame
        for frame in frames
        if not frame.filename.startswith("<")
        and not Path(frame.filename).resolve().is_relative_to(_PACKAGE)
    ]
    for kinds in (("stdlib", "purelib", "platlib"), ("stdlib",)):
        libraries = [sysconfig.get_path(kind) for kind in kinds]
        own = [f for f in foreign if not any(map(Path(f.filename).is_relative_to, libraries))]
        if own:
            frame = own[-1] if len(kinds) > 1 else own[0]
            return Location(frame.filename, frame.lineno or 0, (frame.colno or 0) + 1)
    return None


def definition_place(function: Any) -> Location:
    """The location where a function is defined, to blame for what it returned."""
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    code = getattr(function, "__code__", None)
    return Location(code.co_filename, code.co_firstlineno, 1) if code else Location()
