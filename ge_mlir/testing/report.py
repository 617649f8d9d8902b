"""What a search has found, and its words for that."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from textwrap import indent

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.support.errors import Location, counted
from ge_mlir.support.lazy import Array

_MOST_LINES_SHOWN = 24
_MOST_ELEMENTS_SHOWN = 16


def _shown(array: Array) -> str:
    return f"[{', '.join(map(_shown, array))}]" if array.ndim else str(array)


@dataclass
class Fault:
    """One way in which a pass goes wrong, and a small graph that shows it."""

    kind: str
    """Such as "a changed result" or "an exception"."""
    detail: str
    conditions: list[str]
    """What sets the graph apart from like ones on which the pass is right."""
    place: Location
    """In the pass's source, if it is known."""
    module: ModuleOp
    inputs: list[Array]
    path: Path | None = None
    """The lit test that was written."""

    @property
    def summary(self) -> str:
        return self.kind + f", only when {' and '.join(self.conditions)}" * bool(self.conditions)

    def __str__(self) -> str:
        where = f"{self.place.file}:{self.place.line}: " if self.place.line else ""
        text = [line[2:] for line in print_mlir(self.module).splitlines()[1:-1]]
        graph = text if len(text) <= _MOST_LINES_SHOWN else []
        if graph and sum(x.size for x in self.inputs) <= _MOST_ELEMENTS_SHOWN:
            graph.append(f"inputs: {'; '.join(map(_shown, self.inputs)) or 'none'}")
        test = [f"test: {self.path}"] if self.path else []
        return "\n".join(
            [self.summary, indent("\n".join([where + self.detail, *graph, *test]), "  ")]
        )


@dataclass
class PassReport:
    """The result of the search for one pass."""

    name: str
    graphs: int = 0
    matched: int = 0
    rewritten: int = 0
    checked: int = 0
    """Of the rewritten graphs, those that could be judged."""
    faults: list[Fault] = field(default_factory=list)
    unreached: list[str] = field(default_factory=list)
    """The patterns, lines and kinds of graph on which the search says nothing."""
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether the pass fired, could be checked, and was never wrong."""
        return self.checked > 0 and not self.faults

    def __str__(self) -> str:
        if self.faults:
            verdict = counted(len(self.faults), "fault")
        elif not self.rewritten:
            verdict = "the pass never fired"
        else:
            verdict = "no fault found" if self.checked else "no rewrite could be checked"
        counts = (
            f"{counted(self.graphs, 'graph')}, {self.matched} matched, {self.rewritten} rewritten"
        )
        lines = [f"{self.name}: {counts}; {verdict}"]
        lines += [f"  {note}" for note in self.notes]
        lines += [f"  never reached: {each}" for each in self.unreached]
        lines += [f"{self.name}: fault {n}: {fault}" for n, fault in enumerate(self.faults, 1)]
        return "\n".join(lines)
