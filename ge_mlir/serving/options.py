"""onnxruntime's options and providers. What cannot be honoured is refused by its name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NoReturn

from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, require

CPU_PROVIDER = "CPUExecutionProvider"
_EFFECTS = (
    "enable_profiling",
    "optimized_model_filepath",
    "terminate",
    "only_execute_path_to_fetches",
)
"""The options that ask for more than results. The others only tune onnxruntime."""
_TUNING_ENTRIES = (
    "allow_spinning",
    "force_spinning_stop",
    "disable_prepacking",
    "dynamic_block_base",
    "use_env_allocators",
    "use_device_allocator_for_initializers",
    "use_ort_model_bytes_directly",
)


class GraphOptimizationLevel(IntEnum):
    """Accepted for onnxruntime's sake. Every level gives the same program."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Accepted for onnxruntime's sake. Steps always run in turn, each on all the threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class UnsupportedError(GeError, AttributeError):
    """For a part of onnxruntime's interface. `hasattr` gives False for it."""


def refuse(owner: object, name: str) -> NoReturn:
    raise UnsupportedError(f"{type(owner).__name__}.{name} is not supported by ge_mlir")


class _Options:
    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        refuse(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__slots__:
            refuse(self, name)
        super().__setattr__(name, value)


@dataclass(slots=True)
class SessionOptions(_Options):
    """onnxruntime's options for a session. Of them, only `intra_op_num_threads` has an effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: Any = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: Any = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def add_session_config_entry(self, key: str, value: str) -> None:
        if not key.endswith(_TUNING_ENTRIES):
            raise GeError(f"the session entry '{key}' is not supported by ge_mlir")


@dataclass(slots=True)
class RunOptions(_Options):
    """onnxruntime's options for a run. None has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    terminate: bool = False
    only_execute_path_to_fetches: bool = False


def check_options(options: Any) -> None:
    """They may be ours or onnxruntime's own."""
    for name in _EFFECTS:
        if options is not None and getattr(options, name, None):
            raise GeError(f"the option '{name}' is not supported by ge_mlir")


def check_providers(providers: Sequence[Any] | None, settings: Sequence[Any] | None) -> None:
    """A list is in order of preference, so it can be honoured if it has the CPU."""
    require(not isinstance(providers, str), "a list of providers", repr(providers))
    names = [each if isinstance(each, str) else each[0] for each in providers or [CPU_PROVIDER]]
    others = ", ".join(f"'{name}'" for name in names if name != CPU_PROVIDER)
    require(
        CPU_PROVIDER in names, f"the provider '{CPU_PROVIDER}', as ge_mlir has no other", others
    )
    own = [each[1] for each in providers or () if each[0] == CPU_PROVIDER]
    own += [each for name, each in zip(names, settings or (), strict=False) if name == CPU_PROVIDER]
    for key in sorted(
        {key for each in own for key in each} - {"arena_extend_strategy", "use_arena"}
    ):
        raise GeError(f"the provider option '{key}' is not supported by ge_mlir")
    if names[0] != CPU_PROVIDER:
        reporting.warn(
            f"ge_mlir has no provider {others}, so the model runs on the CPU", Location()
        )


def get_available_providers() -> list[str]:
    """The providers that `InferenceSession` takes."""
    return [CPU_PROVIDER]


def get_device() -> str:
    """The kind of device that `InferenceSession` runs on."""
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Accepted for onnxruntime's sake. ge_mlir keeps no log."""
