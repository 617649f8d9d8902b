"""The `options` of `torch.compile`, and compiling as they say."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.backends.targets import find_backend
from ge_mlir.driver.compilation import CompilationContext, CompilationResult
from ge_mlir.driver.compiler.stages import compile
from ge_mlir.dynamo.importing import Refusal
from ge_mlir.runtime.program import Program
from ge_mlir.support.errors import GeError, require, suggestion
from ge_mlir.support.files import plugin_paths
from ge_mlir.transforms.rewrite.editing import clone_module

_OPTIONS = ("target", "jobs", "executor", "cache", "dump_dir", "passes", "on_compile", "freeze")
_dump_numbers = count()


@dataclass
class Settings:
    context: CompilationContext
    on_compile: Callable[[CompilationResult], object] | None
    freeze: bool
    """Whether the caller promises that no weight changes, so that none is watched."""
    has_compiled: bool = False

    @staticmethod
    def of(options: Mapping[str, Any]) -> Settings:
        for name in options.keys() - set(_OPTIONS):
            hint = suggestion(name, _OPTIONS) or f"; it has {', '.join(_OPTIONS)}"
            raise GeError(f"the ge_mlir backend has no option '{name}'{hint}")
        others = dict(options)
        on_compile, freeze = others.pop("on_compile", None), others.pop("freeze", False)
        require(isinstance(freeze, bool), "True or False for the option 'freeze'", repr(freeze))
        context = CompilationContext(**others)
        find_backend(context.target)
        if context.passes is None and (paths := plugin_paths()):
            from ge_mlir.cann import RunGePasses, load_plugins

            load_plugins(paths)
            context = replace(context, passes=[RunGePasses.for_compiler()])
        return Settings(context, on_compile, freeze)

    @property
    def packs_all(self) -> bool:
        """Whether every weight is a constant: passes expect that, and a GPU needs its copy."""
        is_plain = self.context.passes is None and self.context.target.startswith("cpu")
        return self.freeze or not is_plain

    def announce(self, left: Sequence[str]) -> None:
        """Tell `on_compile` what stays with torch, if no result of this graph has done that."""
        if self.on_compile is not None and not self.has_compiled:
            self.on_compile(CompilationResult(self.context, ModuleOp([]), left_to_torch=left))

    def compile(self, module: ModuleOp, left: Sequence[str]) -> Program:
        context = self.context
        if any(pass_.name == "run-ge-passes" for pass_ in context.passes or ()):
            from ge_mlir.transforms.legalize.like_torchair import ImportLikeTorchair

            ImportLikeTorchair().run(module := clone_module(module))
        if context.dump_dir is not None:
            context = replace(
                context, dump_dir=Path(context.dump_dir, f"graph_{next(_dump_numbers)}")
            )
        try:
            result = compile(module, context)
        except Exception as error:
            if context.passes is not None:  # the fault of a user's pass is what they want to see
                raise
            raise Refusal.of(error) from error
        result.left_to_torch, self.has_compiled = left, True
        if self.on_compile is not None:
            self.on_compile(result)
        try:
            return result.require_program()
        except GeError as error:
            raise Refusal.of(error) from error
