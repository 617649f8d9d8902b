"""The passes that have been registered in this process."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from ge_mlir.cann.errors import expect
from ge_mlir.cann.passes.base import DecomposePass, FusionBasePass, PassStage, PatternFusionPass

__all__ = [
    "PassDescriptor",
    "clear_registered_passes",
    "get_registered_pass_by_descriptor_key",
    "get_registered_pass_dicts",
    "get_registered_passes",
    "register_decompose_pass",
    "register_fusion_pass",
]

ClassT = TypeVar("ClassT", bound=type)


@dataclass(frozen=True)
class PassDescriptor:
    descriptor_key: str
    pass_name: str
    module_name: str
    class_name: str
    stage: PassStage
    kind: str
    cls: type[FusionBasePass]
    op_types: list[str]


_passes: dict[str, PassDescriptor] = {}


def register_fusion_pass(
    *, name: str, stage: PassStage, kind: str | None = None
) -> Callable[[ClassT], ClassT]:
    """A class decorator that registers a `FusionBasePass` or a `PatternFusionPass`."""

    def register(cls: ClassT) -> ClassT:
        _expect_subclass(cls, FusionBasePass)
        deduced = "pattern_fusion" if issubclass(cls, PatternFusionPass) else "fusion_base"
        _register(cls, name, stage, kind or deduced, [])
        return cls

    return register


def register_decompose_pass(
    *, name: str, stage: PassStage, op_types: Iterable[str]
) -> Callable[[ClassT], ClassT]:
    """A class decorator that registers a `DecomposePass`."""
    types = None if isinstance(op_types, str | bytes) else list(op_types)
    if types is None or not all(isinstance(type, str) and type for type in types):
        raise TypeError(f"expected 'op_types' to be a list of op types, found {op_types!r}")
    if not types:
        raise ValueError("expected at least one op type in 'op_types'")

    def register(cls: ClassT) -> ClassT:
        _expect_subclass(cls, DecomposePass)
        _register(cls, name, stage, "decompose", types)
        cls.op_types = list(types)  # type: ignore[attr-defined]
        return cls

    return register


def _expect_subclass(cls: object, base: type) -> None:
    if not isinstance(cls, type) or not issubclass(cls, base):
        raise TypeError(f"expected a subclass of {base.__name__}, found {cls!r}")


def _register(cls: Any, name: str, stage: PassStage, kind: str, op_types: list[str]) -> None:
    expect(name, str, "name")
    if not name or name in _passes:
        raise ValueError(f"the pass name '{name}' is {'already registered' if name else 'empty'}")
    module, key = cls.__module__, f"{cls.__module__}:{cls.__name__}:{name}"
    descriptor = PassDescriptor(
        key, name, module, cls.__name__, PassStage(stage), kind, cls, op_types
    )
    cls.__ge_pass_descriptor__ = _passes[name] = descriptor


def get_registered_passes() -> list[PassDescriptor]:
    """List the passes in the order of registration. They run in the order of their names."""
    return list(_passes.values())


def get_registered_pass_dicts() -> list[dict[str, Any]]:
    return [
        {key: value for key, value in vars(each).items() if key != "cls"}
        | {"stage": each.stage.value, "op_types": list(each.op_types)}
        for each in _passes.values()
    ]


def get_registered_pass_by_descriptor_key(descriptor_key: str) -> PassDescriptor | None:
    return next((each for each in _passes.values() if each.descriptor_key == descriptor_key), None)


def clear_registered_passes() -> None:
    _passes.clear()
