"""What the report shows, as data for its scripts. Only `times` differs between two equal runs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any
from zlib import crc32

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.analysis.groups import flops, group_title, groups_in, members
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import location_of, node_name
from ge_mlir.driver.compilation import CompilationResult, CompilationStage, GroupResult
from ge_mlir.driver.pictures import picture
from ge_mlir.driver.pictures.summary import OpCounts
from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.runtime.executable import group_name
from ge_mlir.support.errors import Diagnostic
from ge_mlir.tensors.symbolic import value_at

_LONG = 400
_BULK = re.compile(rf'dense<[^>]{{{_LONG // 2},}}|"(?:[^"\\]|\\.)*+"')
_KEPT = 64


@dataclass(frozen=True)
class _PassRecord:
    name: str
    file: str
    text: int
    counts: OpCounts


class Content:
    """Gathers the report's data. All texts share one table of lines, as most outlive a pass."""

    def __init__(self) -> None:
        self.times: dict[str, Any] = {"passes": [], "stages": {}}
        self._lines: dict[str, int] = {}
        self._texts: dict[str, int] = {}
        self._rows: list[list[int]] = []
        self._steps: list[_PassRecord] = []
        self._model = ""

    def add_pass(self, name: str, file: str, text: str, module: ModuleOp, seconds: float) -> None:
        """Record one pass, with the module's `text` after it."""
        number = self._text(text)
        is_same = bool(self._steps) and self._steps[-1].text == number
        counts = self._steps[-1].counts if is_same else OpCounts.of(module)
        self._steps.append(_PassRecord(name, file, number, counts))
        self.times["passes"].append(round(seconds, 6))
        files = (location_of(op).file for op in module.walk())
        self._model = self._model or PurePath(next(filter(None, files), "")).name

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
        groups = [self._group(number, group) for number, group in found]
        if result is not None:
            self.times["stages"] = {name: round(s, 6) for name, s in result.seconds.items()}
        for entry, (number, group) in zip(groups, found, strict=True):
            files = stages.get(number) or {"IR": print_mlir(group, place_weight=lambda _: None)}
            entry["files"] = {name: self._text(text) for name, text in files.items()}
            if result is not None and result.groups:
                entry |= _outcome(result.groups[number])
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
    def _group(number: int, group: ge.FusionGroup) -> dict[str, Any]:
        return {
            "name": group_name(number),
            "title": group_title(group),
            "kind": picture.group_kind(group),
            "nodes": list(filter(None, map(node_name, members(group)))),
            "types": list(map(picture.type_text, group.results)),
            "flops": value_at(flops(group), group.typical_sizes, 1),
            "status": "fused",
            "kernel": group.kernel,
            "picture": _picture(picture.picture_of_group(group), {}),
        }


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
    }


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
        "kernel": group.kernel,
    }


def _picture(drawn: picture.Picture, positions: Mapping[ge.FusionGroup, int]) -> dict[str, Any]:
    def notes(box: picture.Box) -> Sequence[str]:
        inside = [f"in {drawn.frames[frame]}" for frame in box.frames[-1:]]
        return list(filter(None, (box.name, *inside, *box.constants)))

    boxes = [
        {"title": box.title, "kind": box.kind, "notes": notes(box), "types": box.types}
        | ({} if box.group is None else {"group": positions[box.group]})
        for box in drawn.boxes
    ]
    return {"boxes": boxes, "arrows": drawn.arrows}
