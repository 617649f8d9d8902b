"""The context of a running pass, and the counts of its matches and effects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.ir import Operation

from ge_mlir.cann.errors import GraphError, PassFailure, expect
from ge_mlir.support import reporting
from ge_mlir.support.errors import Location, suggestion


@dataclass
class FusionCount:
    matches: int = 0
    effects: int = 0


FusionCounts: TypeAlias = dict[str, FusionCount]
"""By the name of the pass. One that never matched is not listed."""


class PassContext:
    """The options, pass name and error message. All the passes of a stage share one."""

    def __init__(self, options: Mapping[str, str] | None = None) -> None:
        self._options = dict(options or {})
        self._pass_name = self._error_message = ""
        self._counts: FusionCounts = defaultdict(FusionCount)
        self._pattern_counts: dict[int, FusionCount] = defaultdict(FusionCount)
        """By the position of the pattern in its pass."""

    def get_pass_name(self) -> str:
        return self._pass_name

    def set_pass_name(self, pass_name: str) -> None:
        expect(pass_name, str, "pass_name")
        self._pass_name = pass_name

    def get_error_message(self) -> str:
        return self._error_message

    def set_error_message(self, error_message: str) -> None:
        expect(error_message, str, "error_message")
        self._error_message = error_message

    def get_option_value(self, option_key: str) -> str:
        expect(option_key, str, "option_key")
        if option_key not in self._options:
            hint = suggestion(option_key, self._options)
            raise GraphError(f"there is no option '{option_key}'{hint}")
        return self._options[option_key]


def tally(context: PassContext, *, matches: int = 0, effects: int = 0) -> None:
    count = context._counts[context.get_pass_name()]
    count.matches += matches
    count.effects += effects
    reporting.count("matches", matches)
    reporting.count("effects", effects)


@dataclass
class Activity:
    """The state of the running pass. `SubgraphRewriter.replace` needs it without a context."""

    name: str = ""
    place: Location = field(default_factory=Location)
    repeat_limit: int = 1000
    repeats: int = 0
    """How often the pass has replaced nodes that it made itself."""
    generations: dict[Operation, int] = field(default_factory=dict)
    """For each node that the pass has made, how many of its replacements led to it."""
    failure: PassFailure | None = None
    """A wrong replacement, which fails the pass even if the pass catches the exception."""

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def say(self, message: str) -> str:
        return f"{self.name}: {message}" if self.name else message


_current: ContextVar[Activity | None] = ContextVar("activity", default=None)


def activity() -> Activity:
    return _current.get() or Activity()
