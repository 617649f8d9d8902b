"""Compiling as GE's drivers do: with its options, its dumps and its report of fusions."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ge_mlir.cann.errors import expect
from ge_mlir.cann.graph.dumps import dump_folder
from ge_mlir.cann.model_edges import EditEdges
from ge_mlir.cann.passes.context import FusionCounts
from ge_mlir.cann.stage_dumps import dump_passes, wants_dumps
from ge_mlir.cann.stages import RunGePasses
from ge_mlir.cann.switches import Switches
from ge_mlir.support.files import make_folder, write_text
from ge_mlir.transforms.optimize.pipeline import Optimize

if TYPE_CHECKING:
    from ge_mlir.runtime.program import Program

SWITCH_FILE, SWITCHES = "ge.fusionSwitchFile", "ge.optimizationSwitch"


def checked_options(options: Mapping[str, str] | None, name: str) -> dict[str, str]:
    expect({} if options is None else options, dict, name)
    for key, value in (options or {}).items():
        expect(key, str, f"each key of {name}")
        expect(value, str, f"{name}[{key!r}]")
    return dict(options or {})


def stages_for(options: Mapping[str, str]) -> RunGePasses:
    switches = Switches.read(options.get(SWITCH_FILE), options.get(SWITCHES, ""))
    return RunGePasses(Optimize(goal="compile"), options, switches, dump_passes)


def build(
    module: ModuleOp, stages: RunGePasses, edges: EditEdges | None = None, **options: Any
) -> Program:
    """Compile the module for the host, with `stages` as its passes. Raises a `GeError`."""
    from ge_mlir.driver.compiler.stages import compile

    passes: list[ModulePass] = [stages]
    if edges is not None and edges.is_needed:
        passes += [edges, Optimize(goal="compile")]
    dump_dir = dump_folder(own=True) if wants_dumps() else None
    return compile(module, passes=passes, dump_dir=dump_dir, **options).require_program()


def write_fusion_result(counts: Mapping[tuple[int, int], FusionCounts]) -> None:
    """Write `fusion_result.json` from the counts of each session and graph."""
    report = {
        f"session_and_graph_id_{session}_{graph}": {
            "graph_fusion": {
                name: {"effect_times": str(count.effects), "match_times": str(count.matches)}
                for name, count in sorted(passes.items())
            }
        }
        for (session, graph), passes in counts.items()
    }
    work = os.environ.get("ASCEND_WORK_PATH")
    folder = Path(work, "FE", str(os.getpid())) if work else Path()
    make_folder(folder)
    write_text(
        folder / "fusion_result.json", json.dumps(report, indent=4, ensure_ascii=False) + "\n"
    )
