"""ge-mlir: a graph compiler for GE, the Graph Engine of CANN, on xDSL.

Each name is imported on first use, so that running a compiled program needs no xDSL.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ge_mlir.support.errors import GeError
from ge_mlir.support.version import VERSION as __version__

if TYPE_CHECKING:
    from ge_mlir.analysis.verifier import verify
    from ge_mlir.driver.api import (
        evaluate,
        from_torch,
        load,
        optimize,
        parse,
        run_passes,
        save,
        to_mlir,
        to_onnx,
    )
    from ge_mlir.driver.compilation import (
        CompilationContext,
        CompilationResult,
        CompilationStage,
        CompilationStatus,
        GroupResult,
    )
    from ge_mlir.driver.compiler.stages import compile
    from ge_mlir.driver.numerics.check import NumericsReport
    from ge_mlir.driver.programs import load_program
    from ge_mlir.runtime.program import Program
    from ge_mlir.runtime.session import Session
    from ge_mlir.serving.options import (
        ExecutionMode,
        GraphOptimizationLevel,
        RunOptions,
        SessionOptions,
        get_available_providers,
        get_device,
        set_default_logger_severity,
    )
    from ge_mlir.serving.session import InferenceSession

__all__ = [
    "CompilationContext",
    "CompilationResult",
    "CompilationStage",
    "CompilationStatus",
    "ExecutionMode",
    "GeError",
    "GraphOptimizationLevel",
    "GroupResult",
    "InferenceSession",
    "NumericsReport",
    "Program",
    "RunOptions",
    "Session",
    "SessionOptions",
    "__version__",
    "compile",
    "evaluate",
    "from_torch",
    "get_available_providers",
    "get_device",
    "load",
    "load_program",
    "optimize",
    "parse",
    "run_passes",
    "save",
    "set_default_logger_severity",
    "to_mlir",
    "to_onnx",
    "verify",
]

_HOMES = {
    **{name: "driver.compilation" for name in __all__ if name.startswith(("Compilation", "Group"))},
    **{name: "serving.options" for name in __all__ if name.endswith(("Options", "Mode", "Level"))},
    **{name: "serving.options" for name in __all__ if name.startswith(("get_", "set_"))},
    "InferenceSession": "serving.session",
    "NumericsReport": "driver.numerics.check",
    "Program": "runtime.program",
    "Session": "runtime.session",
    "compile": "driver.compiler.stages",
    "evaluate": "driver.api",
    "load_program": "driver.programs",
    "verify": "analysis.verifier",
}
"""The module of each name that is not in `driver.api`."""


def _find(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'driver.api')}"), name)


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name
    __getattr__ = _find


def __dir__() -> list[str]:
    return __all__
