"""The `options` of `torch.compile`, and compiling as they say."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.driver.compilation import CompilationContext, CompilationResult
from ge_mlir.driver.compiler.stages import compile
from ge_mlir.runtime.program import Program
from ge_mlir.support.errors import GeError, require, suggestion
from ge_mlir.support.files import plugin_paths
from ge_mlir.transforms.rewrite.editing import clone_module

_OPTIONS = ("target", "jobs", "executor", "cache", "dump_dir", "passes", "on_compile", "freeze")
_dump_numbers = count()


@dataclass(frozen=True)
class Settings:
    context: CompilationContext
    on_compile: Callable[[CompilationResult], object] | None
    freeze: bool
    """Whether the caller promises that no weight changes, so that none is watched."""

    @staticmethod
    def of(options: Mapping[str, Any]) -> Settings:
        for name in options.keys() - set(_OPTIONS):
            hint = suggestion(name, _OPTIONS) or f"; it has {', '.join(_OPTIONS)}"
            raise GeError(f"the ge_mlir backend has no option '{name}'{hint}")
        others = dict(options)
        on_compile, freeze = others.pop("on_compile", None), others.pop("freeze", False)
        require(isinstance(freeze, bool), "True or False for the option 'freeze'", repr(freeze))
        return Settings(CompilationContext(**others), on_compile, freeze)

    def compile(self, module: ModuleOp) -> Program:
        context = self.context
        if context.passes is None and (paths := plugin_paths()):
            from ge_mlir.cann import RunGePasses, load_plugins

            load_plugins(paths)
            context = replace(context, passes=[RunGePasses.for_compiler()])
        if any(pass_.name == "run-ge-passes" for pass_ in context.passes or ()):
            from ge_mlir.transforms.legalize.like_torchair import ImportLikeTorchair

            ImportLikeTorchair().run(module := clone_module(module))
        if context.dump_dir is not None:
            context = replace(
                context, dump_dir=Path(context.dump_dir, f"graph_{next(_dump_numbers)}")
            )
        result = compile(module, context)
        if self.on_compile is not None:
            self.on_compile(result)
        return result.require_program()
