"""The dumps that `DUMP_GE_GRAPH` and its companions ask for."""

from __future__ import annotations

import os
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ge_mlir.cann.graph.dumps import DumpFormat, write_dumps
from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.graph_view.net import Net
from ge_mlir.support.errors import require
from ge_mlir.transforms.rewrite.passes import GePass

_FORMATS = {"ge_proto": DumpFormat.kTxt, "onnx": DumpFormat.kOnnx, "readable": DumpFormat.kReadable}
_LEVELS = {"1": "", "2": "", "3": "Build", "4": "PreRunBegin"}
"""The name fragment that each level stands for. We have only the stages of GE's short list."""


@dataclass(frozen=True)
class DumpGraph(GePass):
    """Write the graph in GE's formats."""

    name = "dump-ge-graph"

    suffix: str
    formats: tuple[DumpFormat, ...]
    weights: bool

    def run(self, module: ModuleOp) -> bool:
        net = Net.of_function(entry_function(module))
        write_dumps(net, self.formats, self.suffix, weights=self.weights)
        return False


def wants_dumps() -> bool:
    setting = os.environ.get("DUMP_GE_GRAPH", "").strip()
    require(setting in ("", "0", "1", "2", "3"), "DUMP_GE_GRAPH to be 1, 2 or 3", f"'{setting}'")
    return setting not in ("", "0")


def dump_passes(stage: str) -> list[ModulePass]:
    """The pass that dumps this stage, if the environment asks for it."""
    level = os.environ.get("DUMP_GRAPH_LEVEL", "").strip() or "2"
    if not wants_dumps() or not any(part in stage for part in _LEVELS.get(level, level).split("|")):
        return []
    listed = os.environ.get("DUMP_GRAPH_FORMAT") or "ge_proto|onnx"
    names = [n.strip().lower() for n in listed.split("|")]
    for name in names:
        require(name in _FORMATS, f"DUMP_GRAPH_FORMAT to list {', '.join(_FORMATS)}", f"'{name}'")
    weights = os.environ["DUMP_GE_GRAPH"].strip() == "1"
    return [DumpGraph(stage, tuple(_FORMATS[name] for name in names), weights)]
