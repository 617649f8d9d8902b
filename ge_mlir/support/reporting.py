"""Remarks, notes, warnings and counts, which passes report to whoever is running them."""

from __future__ import annotations

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from ge_mlir.support.errors import Diagnostic, GeError, Location


def _show_warnings(diagnostic: Diagnostic) -> None:
    if diagnostic.severity == "warning":
        warnings.warn(str(diagnostic), stacklevel=2)
    elif diagnostic.severity == "note":
        print(diagnostic, file=sys.stderr)


@dataclass
class Reporter:
    """Passes each diagnostic to `handler` once, however often a pipeline repeats its passes."""

    handler: Callable[[Diagnostic], None] = _show_warnings
    wants_remarks: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    _seen: set[Diagnostic] = field(default_factory=set)

    def report(self, diagnostic: Diagnostic) -> None:
        if diagnostic not in self._seen and (self.wants_remarks or diagnostic.severity != "remark"):
            self._seen.add(diagnostic)
            self.handler(diagnostic)

    @contextmanager
    def active(self) -> Iterator[Reporter]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)


_current: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


class StrictFailure(BaseException):
    """A warning that stops a command under `--strict`. No handler of errors may mistake it."""

    def __init__(self, warning: Diagnostic) -> None:
        self.diagnostic = replace(
            warning, severity="error", message=f"{warning.message} [--strict]"
        )


def failure_of(error: BaseException) -> Diagnostic:
    """What to record of an exception that ends a run."""
    if isinstance(error, GeError | StrictFailure):
        return error.diagnostic
    if isinstance(error, KeyboardInterrupt):
        return Diagnostic("error", "interrupted")
    return Diagnostic("error", ": ".join(filter(None, (type(error).__name__, str(error)))))


def reporter() -> Reporter:
    return _current.get() or Reporter()


@contextmanager
def recording(found: list[Diagnostic]) -> Iterator[None]:
    """Add to `found` all that the block reports, remarks too. What is shown does not change."""
    outer = reporter()

    def record(diagnostic: Diagnostic) -> None:
        found.append(diagnostic)
        outer.report(diagnostic)

    with Reporter(record, wants_remarks=True, counts=outer.counts).active():
        yield


def remark(message: str, location: Location) -> None:
    reporter().report(Diagnostic("remark", message, location))


def note(message: str, location: Location) -> None:
    """Report a result that the user asked for, which is shown without `--remarks`."""
    reporter().report(Diagnostic("note", message, location))


def warn(message: str, location: Location) -> None:
    reporter().report(Diagnostic("warning", message, location))


def count(what: str, number: int = 1) -> None:
    """Add to a statistic of the running pass."""
    if number:
        reporter().counts[what] += number
