"""The pass under test: how it is run on a graph, and what is known of it beforehand."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any, ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ge_mlir.cann.alias import as_ge
from ge_mlir.cann.errors import user_code
from ge_mlir.cann.passes import DecomposePass, PassContext, PatternFusionPass
from ge_mlir.cann.passes.applying import Application
from ge_mlir.cann.passes.context import Activity, FusionCount
from ge_mlir.cann.passes.matcher import invalidity
from ge_mlir.cann.passes.registry import PassDescriptor
from ge_mlir.cann.user_passes import FusionPass
from ge_mlir.driver.pipeline.runner import run_pipeline
from ge_mlir.formats.mlir.parser import new_context
from ge_mlir.graph_view.net import Net
from ge_mlir.support.errors import Diagnostic, GeError
from ge_mlir.support.reporting import Reporter
from ge_mlir.testing.building import Taste
from ge_mlir.testing.coverage import Coverage, Endless
from ge_mlir.testing.hints import Hints
from ge_mlir.transforms.rewrite.editing import clone_module

_LIBRARIES = [
    Path(__file__).resolve().parents[1],
    Path(inspect.getfile(ModulePass)).resolve().parent,
]


@dataclass
class Outcome:
    """What a pass did to a copy of a module."""

    module: ModuleOp
    coverage: Coverage
    failure: GeError | None = None
    has_changed: bool = False
    touched: set[Operation] = field(default_factory=set)
    """The ops of the original whose copies the pass has removed or edited."""
    matches: int = 0
    by_pattern: Mapping[int, FusionCount] = field(default_factory=dict)
    signs: set[Hashable] = field(default_factory=set)
    """Whatever tells how far the pass got: its branches, its rules, and why they declined."""


@dataclass
class Subject:
    """A pipeline of xDSL's passes."""

    name: str
    passes: Sequence[ModulePass]
    classes: Sequence[type]
    """Those whose source decides what it does."""

    is_for_ge: ClassVar[bool] = False

    @cached_property
    def files(self) -> list[str]:
        """The user's own source: that of the classes, their bases, and the helpers beside them."""
        homes = [file for cls in self.classes for base in cls.__mro__ if (file := _file_of(base))]
        own = [
            file for file in homes if not any(map(Path(file).resolve().is_relative_to, _LIBRARIES))
        ]
        modules = filter(None, map(inspect.getmodule, self.classes))
        used = filter(
            None, (_file_of(value) for module in modules for value in vars(module).values())
        )
        folders = {Path(file).parent for file in own}
        return list(dict.fromkeys([*own, *(file for file in used if Path(file).parent in folders)]))

    @cached_property
    def taste(self) -> Taste:
        files = self.files or [file for cls in self.classes if (file := _file_of(cls))]
        is_cleanup = self.name.removeprefix("xdsl-") in ("dce", "canonicalize", "optimize")
        return Taste(Hints.of(self.classes, files), self.is_for_ge, is_cleanup)

    @cached_property
    def patterns(self) -> list[tuple[str, Net | str]]:
        """The name of each pattern, and its graph or else why it is invalid."""
        return []

    @property
    def op_types(self) -> Sequence[str]:
        return ()

    @property
    def counts_matches(self) -> bool:
        return False

    def _pipeline(self, context: PassContext) -> Sequence[ModulePass]:
        return self.passes

    def _context(self) -> PassContext:
        return PassContext()

    @cached_property
    def _dialects(self) -> Any:
        return new_context()

    def run(self, module: ModuleOp, *, follows: bool = True) -> Outcome:
        outcome = Outcome(clone_module(module), Coverage(self.files if follows else ()))
        said: list[Diagnostic] = []
        context, before = self._context(), _state_of(outcome.module)
        reporter = Reporter(said.append, wants_remarks=follows and not self.files)
        try:
            with _silence(), reporter.active(), outcome.coverage.following():
                run_pipeline(outcome.module, self._pipeline(context), (), self._dialects)
        except GeError as error:
            outcome.failure = error
        except Endless as error:
            outcome.failure = GeError("the pass does not come to an end", error.args[0])
        except Exception as error:  # one of ge-mlir's own passes, which a pipeline does not guard
            outcome.failure = GeError(f"the pass raised {type(error).__name__}: {error}")
        after = _state_of(outcome.module)
        outcome.has_changed, kept = after != before, set(after)
        outcome.touched = {
            op for op, was in zip(module.walk(), before, strict=True) if was not in kept
        }
        outcome.matches = sum(count.matches for count in context._counts.values())
        outcome.by_pattern = context._pattern_counts
        reasons = ("".join(filter(str.isalpha, each.message)) for each in said if not self.files)
        outcome.signs = {*outcome.coverage.edges, *reporter.counts, *reasons}
        return outcome


@dataclass
class GeSubject(Subject):
    """A pass of GE's API."""

    descriptor: PassDescriptor
    options: Mapping[str, str]

    is_for_ge = True

    @staticmethod
    def of(descriptor: PassDescriptor, options: Mapping[str, str]) -> GeSubject:
        return GeSubject(descriptor.pass_name, (), [descriptor.cls], descriptor, options)

    @cached_property
    def patterns(self) -> list[tuple[str, Net | str]]:
        if not issubclass(self.descriptor.cls, PatternFusionPass):
            return []
        running = Activity(self.name)
        with _silence(), as_ge(), running.active():
            with user_code(running.say("__init__()")):
                application = Application(self.descriptor.cls(), self._context())
            nets = [pattern._graph._net for pattern in application.patterns()]
        return [(net.name, invalidity(net) or net) for net in nets]

    @property
    def op_types(self) -> Sequence[str]:
        cls = self.descriptor.cls
        return cls.op_types if issubclass(cls, DecomposePass) else ()

    @property
    def counts_matches(self) -> bool:
        return issubclass(self.descriptor.cls, PatternFusionPass | DecomposePass)

    @cached_property
    def _pass_class(self) -> Any:
        return type(FusionPass.of(self.descriptor, PassContext()))

    def _pipeline(self, context: PassContext) -> Sequence[ModulePass]:
        return [self._pass_class(self.descriptor, context)]

    def _context(self) -> PassContext:
        return PassContext(self.options)


def _file_of(value: object) -> str | None:
    """The Python file that defines a module, a class or a function, unless Python itself does."""
    is_code = inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value)
    module = inspect.getmodule(value) if is_code else None
    if module is None or module.__name__ in sys.stdlib_module_names:
        return None
    file = getattr(module, "__file__", None) or ""
    return file if file.endswith(".py") and Path(file).is_file() else None


@contextmanager
def _silence() -> Iterator[None]:
    """What a pass prints for each of thousands of graphs is of no use."""
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        yield


def _state_of(module: ModuleOp) -> list[Hashable]:
    """All that a pass could change, without what merely names things."""
    return [
        (op, *op.operands, *op.result_types, *op.properties.items(), *_own_attributes(op))
        for op in module.walk()
    ]


def _own_attributes(op: Any) -> list[Hashable]:
    return [item for item in op.attributes.items() if item[0] != "ge.name"]
