"""What the report shows, as data for its scripts. Only `times` differs between two equal runs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal, NamedTuple
from zlib import crc32

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.analysis.groups import flops, group_title, groups_in, members
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.driver.compilation import CompilationResult, CompilationStage, GroupResult
from ge_mlir.driver.pictures import picture
from ge_mlir.driver.pictures.summary import OpCounts
from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.runtime.executable import group_name
from ge_mlir.support.errors import Diagnostic, Location
from ge_mlir.tensors.symbolic import value_at

_LONG = 400
_BULK = re.compile(rf'dense<[^>]{{{_LONG // 2},}}|"(?:[^"\\]|\\.)*+"')
_KEPT = 64


class Finding(NamedTuple):
    """What the check of numerics found after one pass."""

    verdict: Literal["agrees", "partly checked", "unchecked", "differs"]
    text: str


@dataclass
class _PassRecord:
    name: str
    file: str | None
    """None for a pass that did not finish, whose `text` is the one that it was given."""
    text: int
    counts: OpCounts
    remarks: Sequence[Diagnostic]
    finding: Finding | None = None
    error: str | None = None


class Content:
    """Gathers the report's data. All texts share one table of lines, as most outlive a pass."""

    def __init__(self) -> None:
        self.times: dict[str, Any] = {"passes": [], "stages": {}}
        self._lines: dict[str, int] = {}
        self._texts: dict[str, int] = {}
        self._rows: list[list[int]] = []
        self._steps: list[_PassRecord] = []
        self._model = ""

    @property
    def has_failed_pass(self) -> bool:
        return bool(self._steps) and self._steps[-1].error is not None

    def add_pass(
        self,
        name: str,
        file: str,
        text: str,
        module: ModuleOp,
        seconds: float,
        remarks: Sequence[Diagnostic],
    ) -> None:
        """Record one pass, with the module's `text` after it."""
        number = self._text(text)
        is_same = bool(self._steps) and self._steps[-1].text == number
        counts = self._steps[-1].counts if is_same else OpCounts.of(module)
        self._steps.append(_PassRecord(name, file, number, counts, remarks))
        self.times["passes"].append(round(seconds, 6))
        files = (location_of(op).file for op in module.walk())
        self._model = self._model or PurePath(next(filter(None, files), "")).name

    def add_failed_pass(
        self, name: str, error: Diagnostic, seconds: float, remarks: Sequence[Diagnostic]
    ) -> None:
        last = self._steps[-1]
        self._steps.append(
            _PassRecord(name, None, last.text, last.counts, remarks, error=str(error))
        )
        self.times["passes"].append(round(seconds, 6))

    def add_finding(self, finding: Finding, error: Diagnostic | None) -> None:
        """Record the check of the last pass, and the error with which the check stops the run."""
        self._steps[-1].finding = finding
        self._steps[-1].error = None if error is None else str(error)

    def data(
        self,
        module: ModuleOp | None,
        result: CompilationResult | None,
        stages: Mapping[int, Mapping[str, str]],
        error: Diagnostic | None,
    ) -> dict[str, Any]:
        """All that the page shows. `stages` gives the dumped files of each group."""
        graphs = [] if module is None else picture.drawn_functions(module)
        if result is not None and result.groups:
            graphs = graphs[:1]  # the others are the program's NumPy steps
        found = [
            (number, group)
            for function in graphs
            for block in function.body.blocks
            for number, group in enumerate(groups_in(block))
        ]
        outcomes = dict(enumerate(result.groups)) if result is not None else {}
        groups = [self._group(number, group, outcomes.get(number)) for number, group in found]
        if result is not None:
            self.times["stages"] = {name: round(s, 6) for name, s in result.seconds.items()}
        for entry, (number, group) in zip(groups, found, strict=True):
            files = stages.get(number) or {"IR": print_mlir(group, place_weight=lambda _: None)}
            entry["files"] = {name: self._text(text) for name, text in files.items()}
        positions = {group: position for position, (_, group) in enumerate(found)}
        return {
            "model": self._model,
            "compilation": None if result is None else _compilation(result),
            "error": None if error is None else str(error),
            "colours": picture.COLOURS,
            "passes": list(map(_pass, self._steps, [None, *self._steps])),
            "graph": _picture(picture.picture_of(graphs, opens_groups=False), positions),
            "groups": groups,
            "texts": self._rows,
            "lines": [_BULK.sub(_elided, x) if len(x) > _LONG // 2 else x for x in self._lines],
        }

    def _text(self, text: str) -> int:
        if text not in self._texts:
            lines, table = text.removesuffix("\n").split("\n"), self._lines
            self._texts[text] = len(self._rows)
            self._rows.append([table.setdefault(line, len(table)) for line in lines])
        return self._texts[text]

    @staticmethod
    def _group(number: int, group: ge.FusionGroup, outcome: GroupResult | None) -> dict[str, Any]:
        ops = (op for member in members(group) for op in member.walk())
        nodes = (location_of(op).node for op in ops if not isinstance(op, ge.Const | ge.Yield))
        failure = outcome.location if outcome is not None and outcome.error else None
        return {
            "name": group_name(number),
            "title": group_title(group),
            "kind": picture.group_kind(group),
            "nodes": list(dict.fromkeys(filter(None, nodes))),
            "types": list(map(picture.type_text, group.results)),
            "flops": value_at(flops(group), group.typical_sizes, 1),
            "status": "fused",
            "kernel": group.kernel,
            "picture": _picture(picture.picture_of_group(group), {}, failure),
        } | ({} if outcome is None else _outcome(outcome))


def _elided(match: re.Match[str]) -> str:
    """Shorten a long literal to its start and a checksum, by which the diff still sees a change."""
    text = match[0]
    is_string = text.startswith('"')
    if is_string and len(text) <= _LONG:
        return text
    note = f"… {len(text) - _KEPT} more characters, crc {crc32(text.encode()):08x}"
    return text[:_KEPT].rstrip("\\") + note + '"' * is_string


def _pass(step: _PassRecord, previous: _PassRecord | None) -> dict[str, Any]:
    ops = step.counts.ops
    change = Counter(ops)
    change.subtract(ops if previous is None else previous.counts.ops)
    return {
        "name": step.name,
        "file": step.file,
        "text": step.text,
        "ops": ops.total() - ops["fusion_group"],
        "constantBytes": step.counts.constant_bytes,
        "change": sorted(([name, n] for name, n in change.items() if n), key=lambda x: x[::-1]),
        "remarks": _remarks(step.remarks),
        "check": None if step.finding is None else step.finding._asdict(),
        "error": step.error,
    }


def _remarks(diagnostics: Sequence[Diagnostic]) -> list[dict[str, Any]]:
    """Each message once, with the nodes or the lines that it is about."""
    places: dict[tuple[str, str], list[str]] = {}
    for each in diagnostics:
        where = each.location
        place = where.node or (f"line {where.line}" if where.line else "")
        places.setdefault((each.severity, each.message), []).append(place)
    return [
        {"severity": severity, "message": message, "places": list(filter(None, found))}
        for (severity, message), found in places.items()
    ]


def _compilation(result: CompilationResult) -> dict[str, Any]:
    stage, target = result.context.last_stage, result.context.target
    return {
        "target": getattr(target, "name", target),
        "stoppedAfter": None if stage is CompilationStage.PROGRAM else stage.value,
    }


def _outcome(group: GroupResult) -> dict[str, Any]:
    by_numpy = group.kernel is None and group.error is None
    return {
        "status": "by NumPy" if by_numpy else group.status.value,
        "error": None if group.error is None else str(group.error),
        "failedNode": None if group.error is None else group.location.node,
        "kernel": group.kernel,
    }


def _picture(
    drawn: picture.Picture, positions: Mapping[ge.FusionGroup, int], failure: Location | None = None
) -> dict[str, Any]:
    """`failure` is the place that an error names. The boxes that come from there are marked."""

    def has_failed(box: picture.Box) -> bool:
        is_one_place = failure is not None and bool(failure.node or failure.line)
        return is_one_place and box.op is not None and location_of(box.op) == failure

    def notes(box: picture.Box) -> Sequence[str]:
        inside = [f"in {drawn.frames[frame]}" for frame in box.frames[-1:]]
        # Errors call a node that has no name by its location's.
        name = box.name if box.op is None else location_of(box.op).node
        return list(filter(None, (name, *inside, *box.constants)))

    boxes = [
        {"title": box.title, "kind": box.kind, "notes": notes(box), "types": box.types}
        | ({} if box.group is None else {"group": positions[box.group]})
        | ({"failed": True} if has_failed(box) else {})
        for box in drawn.boxes
    ]
    return {"boxes": boxes, "arrows": drawn.arrows}
