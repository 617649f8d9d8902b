"""Making the plug-ins' passes available to the command line, by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from xdsl.passes import ModulePass

from ge_mlir.cann.passes import PassContext, get_registered_passes
from ge_mlir.cann.plugins import xdsl_plugins
from ge_mlir.cann.stages import RunGePasses
from ge_mlir.cann.user_passes import FusionPass, named
from ge_mlir.driver.pipeline.registry import OUR_PASSES, PassFactory
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location
from ge_mlir.transforms.optimize.pipeline import Optimize
from ge_mlir.transforms.rewrite.passes import PassGroup, Schedule

T = TypeVar("T")


@dataclass(frozen=True)
class _AllStages(PassGroup):
    """Run the passes of the plug-ins in GE's four stages, and infer shapes between them."""

    name = "run-ge-passes"

    def schedule(self) -> Schedule:
        if not get_registered_passes() and not xdsl_plugins():
            hint = "set ASCEND_GE_PY_PASS_PATH, or give --load-pass-plugin"
            reporting.warn(f"--run-ge-passes has no passes to run; {hint}", Location())
        yield RunGePasses()


@dataclass(frozen=True)
class _Alone(PassGroup):
    """Runs the registered pass of its name, whatever its stage."""

    name = "alone"

    def schedule(self) -> Schedule:
        for descriptor in get_registered_passes():
            if descriptor.pass_name == self.name:
                yield FusionPass.of(descriptor, PassContext())


def _given(value: T) -> Callable[[], T]:
    return lambda: value


def passes_by_name() -> dict[str, PassFactory]:
    classes: list[type[ModulePass]] = [_AllStages]
    classes += [named(_Alone, each.pass_name, each.cls) for each in get_registered_passes()]
    for name, plugin in xdsl_plugins().items():
        if name in OUR_PASSES:
            raise GeError(f"the pass '{name}' has the name of a built-in pass", plugin.place)
        classes.append(plugin.cls)
    return {cls.name: _given(cls) for cls in classes if cls.name not in OUR_PASSES}


def with_plugins(passes: list[ModulePass]) -> list[ModulePass]:
    """Add the plug-ins to a pipeline: around its first `optimize`, unless it runs them itself."""
    plugins = xdsl_plugins()
    has_stages = any(isinstance(pass_, _AllStages) for pass_ in passes)
    result: list[ModulePass] = []
    for pass_ in passes:
        if isinstance(pass_, Optimize) and not has_stages:
            has_stages = True
            result.append(RunGePasses(pass_))
        elif pass_.name in plugins:
            result.append(plugins[pass_.name].guarded(_given(pass_)))
        else:
            result.append(pass_)
    return result
