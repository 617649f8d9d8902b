"""The one exception that users see, and the places that messages point at."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike, fspath


@dataclass(frozen=True)
class Location:
    """A position in a text file (line and column count from 1), a node of a model, or both."""

    file: str = ""
    line: int = 0
    column: int = 0
    node: str = ""

    @staticmethod
    def of_file(path: str | PathLike[str]) -> Location:
        return Location(fspath(path))


@dataclass(frozen=True)
class Diagnostic:
    """An error, warning, note or remark."""

    severity: str
    message: str
    location: Location = Location()

    def __str__(self) -> str:
        where = self.location
        position = f"{where.file}:{where.line}:{where.column}" if where.line else where.file
        node = f"node '{where.node}'" if where.node else ""
        return ": ".join(filter(None, (position, self.severity, node, self.message)))


class GeError(Exception):
    """Anything wrong with what a user gave us: a file, a graph, an input or an option."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location or Location()

    @property
    def diagnostic(self) -> Diagnostic:
        return Diagnostic("error", self.message, self.location)

    def __str__(self) -> str:
        return self.message if self.location == Location() else str(self.diagnostic)


@contextmanager
def errors_in(path: str | PathLike[str]) -> Iterator[None]:
    """Blame `path` for any error that names no file of its own."""
    try:
        yield
    except GeError as error:
        if not error.location.file:
            error.location = Location(fspath(path), node=error.location.node)
        raise
    except (MemoryError, RecursionError) as error:
        raise GeError(exhaustion(error), Location.of_file(path)) from None


@contextmanager
def memory_errors() -> Iterator[None]:
    """Turn running out of memory into a `GeError`, for work that has no file to blame."""
    try:
        yield
    except MemoryError as error:
        raise GeError(exhaustion(error)) from None


def exhaustion(error: MemoryError | RecursionError) -> str:
    """The message for an input that needs more memory, or more stack, than there is."""
    if isinstance(error, RecursionError):
        return "the input is nested too deeply"
    return ": ".join(filter(None, ("out of memory", str(error).replace("Unable", "unable"))))


def require(condition: object, expected: object, found: object) -> None:
    """Raise "expected ..., found ..." as a `GeError`, unless `condition` holds."""
    if not condition:
        raise GeError(f"expected {expected}, found {found}")


def suggestion(name: str, known: Iterable[str], likeness: float = 0.7) -> str:
    """The tail of a message about an unknown `name`: the nearest known one, if any is near."""
    from difflib import get_close_matches

    if len(name.lstrip("-")) == 3:
        likeness = min(likeness, 0.66)  # one letter of three
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=likeness)
    return f"; did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
