"""Runs every `.mlir` and `.test` file here, and the examples that link to this file."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import lit.formats

config = globals()["config"]
root = Path(__file__).resolve().parents[2]

config.name = config.name if config.name != "<unnamed>" else "ge-mlir"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_exec_root = (
    os.environ.get("LIT_OUTPUT", str(root / "build" / "lit")) + f"/{config.name}"
)

upstream = ["/usr/lib/llvm-22/bin"]
search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"], *upstream])
config.environment["PATH"] = search_path
config.environment["GE_MLIR_TRACEBACK"] = "1"
config.environment["ORT_DISABLE_TELEMETRY"] = "1"
config.environment["GE_MLIR_CACHE_DIR"] = f"{config.test_exec_root}/cache"

if mlir_opt := shutil.which("mlir-opt-22") or shutil.which("mlir-opt", path=search_path):
    config.available_features.add("mlir-opt")

config.substitutions += [
    ("%python", sys.executable),
    ("%mlir-opt", mlir_opt or "mlir-opt"),
    ("%root", str(root)),
    # Both printed forms must parse back to the same module.
    (
        "%roundtrip",
        "ge-opt %s -o %t.first.mlir && ge-opt %t.first.mlir --mlir-print-op-generic "
        "| ge-opt -o %t.second.mlir && diff %t.first.mlir %t.second.mlir",
    ),
]
