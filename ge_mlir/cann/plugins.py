"""Loading plug-ins, and finding the plain xDSL passes and patterns in them."""

from __future__ import annotations

import ast
import inspect
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from ge_mlir.cann.custom_op import clear_registered_op_impls
from ge_mlir.cann.errors import definition_place
from ge_mlir.cann.passes import PassStage, bootstrap, clear_registered_passes
from ge_mlir.cann.user_passes import PlainPass, named
from ge_mlir.graph_view.custom import forget_custom_ops
from ge_mlir.graph_view.protos.library import REGISTERED, SHAPE_RULES
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.files import PathArg
from ge_mlir.transforms.rewrite.passes import PatternPass


def load_plugins(paths: PathArg | Iterable[PathArg] | None = None) -> None:
    """Forget all passes and custom ops, and load those in these files and folders.

    By default they are those of `ASCEND_GE_PY_PASS_PATH`.
    """
    clear_registered_passes()
    forget_custom_ops()
    clear_registered_op_impls()
    REGISTERED.clear()
    SHAPE_RULES.clear()
    bootstrap.unload_all()
    bootstrap.load_pass_plugins([paths] if isinstance(paths, str | os.PathLike) else paths)


@dataclass(frozen=True)
class XdslPlugin:
    """A `ModulePass` of a plug-in, or a `RewritePattern` made into one."""

    cls: type[ModulePass]
    stage: PassStage | None
    """None if it runs only where it is named."""
    place: Location
    source: type
    """The class as its file defines it."""
    stands_alone: bool
    """Whether it needs no arguments, and is no part of another class."""

    def guarded(self, make: Callable[[], ModulePass] | None = None) -> ModulePass:
        return named(PlainPass, self.cls.name, self.cls)(make or self.cls, self.place)


def xdsl_plugins() -> dict[str, XdslPlugin]:
    """The plug-ins' xDSL passes by name. The pattern `FoldDoubleNeg` is `fold-double-neg`."""
    found: dict[str, XdslPlugin] = {}
    for module in filter(None, bootstrap.loaded.values()):
        for cls in dict.fromkeys(_own_classes(module)):
            plugin = plugin_of(cls)
            if plugin and found.setdefault(plugin.cls.name, plugin) is not plugin:
                raise GeError(f"two plug-ins hold a pass called '{plugin.cls.name}'", plugin.place)
    return found


def _own_classes(module: ModuleType) -> Iterator[type]:
    for member in vars(module).values():
        if isinstance(member, type) and member.__module__.partition(".")[0] == module.__name__:
            yield member


def plugin_of(cls: type) -> XdslPlugin | None:
    if inspect.isabstract(cls) or cls.__name__.startswith("_"):
        return None
    if issubclass(cls, RewritePattern):
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()
        pass_ = named(PatternPass, name, cls)
        pass_.patterns = lambda self: [cls()]  # type: ignore[method-assign]
    elif issubclass(cls, ModulePass) and isinstance(getattr(cls, "name", None), str):
        pass_ = cls  # type: ignore[assignment]
    else:
        return None
    source = inspect.getfile(cls)
    places = (definition_place(member) for member in vars(cls).values())
    place = next((place for place in places if place.file == source), Location(source))
    stage = getattr(cls, "stage", PassStage.AFTER_INFER_SHAPE)
    stands_alone = not _needs_arguments(cls) and cls.__name__ not in _used_by_classes(source)
    stage = stage if stands_alone and isinstance(stage, PassStage) else None
    return XdslPlugin(pass_, stage, place, cls, stands_alone)


def _needs_arguments(cls: type) -> bool:
    try:
        inspect.signature(cls).bind()
    except TypeError:
        return True
    return False


def _used_by_classes(source: str) -> set[str]:
    """The names that the file's classes use: their bases, and the patterns that passes apply."""
    classes = (
        n for n in ast.walk(ast.parse(Path(source).read_bytes())) if isinstance(n, ast.ClassDef)
    )
    return {
        node.id
        for cls in classes
        for node in ast.walk(cls)
        if isinstance(node, ast.Name) and node.id != cls.name
    }
