"""The three kinds of pass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum
from inspect import Parameter, getattr_static, signature
from typing import Any, ClassVar

from ge_mlir.cann.errors import definition_place, expect, user_code
from ge_mlir.cann.graph import Graph, Node
from ge_mlir.cann.passes.boundary import SubgraphBoundary, SubgraphInput, SubgraphOutput
from ge_mlir.cann.passes.context import PassContext, activity
from ge_mlir.cann.passes.match_result import MatchResult
from ge_mlir.cann.passes.matcher_config import PatternMatcherConfig, PatternMatcherConfigBuilder
from ge_mlir.cann.passes.pattern import (
    Pattern,
    PatternInputs,
    is_pattern_method,
    pattern_of_expression,
)
from ge_mlir.cann.passes.replacement import SubgraphRewriter

__all__ = [
    "DecomposePass",
    "FusionBasePass",
    "MatchResult",
    "PassContext",
    "PassStage",
    "PatternFusionPass",
    "PatternMatcherConfig",
    "PatternMatcherConfigBuilder",
    "SubgraphBoundary",
    "SubgraphInput",
    "SubgraphOutput",
    "SubgraphRewriter",
]


class PassStage(str, Enum):  # noqa: UP042 (a StrEnum would print differently from GE's)
    """When a pass runs, in the order of the pipeline."""

    BEFORE_INFER_SHAPE = "BeforeInferShape"
    AFTER_INFER_SHAPE = "AfterInferShape"
    AFTER_BUILTIN_FUSION_PASS = "AfterBuiltinFusionPass"
    AFTER_ORIGIN_GRAPH_OPTIMIZE = "AfterOriginGraphOptimize"


class FusionBasePass:
    """A pass that edits the graph as it likes."""

    def run(self, graph: Graph, context: PassContext) -> bool | int | None:
        """Edit the graph, and return None, True or 0. Returning False fails the compilation."""
        raise NotImplementedError(f"{type(self).__name__} defines no run(graph, context)")


class PatternFusionPass(FusionBasePass):
    """A pass that replaces each match of its patterns.

    Its hooks may take `context` as a last parameter. `replacement` may instead take `inputs`
    first, and return the tensors that it computes from them.
    """

    _matcher_config: PatternMatcherConfig | None = None

    def __init__(self, matcher_config: PatternMatcherConfig | None = None) -> None:
        if matcher_config is not None:
            expect(matcher_config, PatternMatcherConfig, "matcher_config")
        self._matcher_config = matcher_config

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _check_hooks(cls, "match_result")
        methods = [name for name, member in vars(cls).items() if is_pattern_method(member)]
        for name in methods:
            _check_count(cls, name, [1], "(self, inputs)")
        if "patterns" in vars(cls):
            if methods:
                raise TypeError(f"{cls.__name__} defines both patterns() and @pattern methods")
            _check_count(cls, "patterns", [0], "(self)")
        elif methods:
            cls.patterns = lambda self: [_expression(self, name) for name in methods]  # type: ignore[method-assign]

    @property
    def matcher_config(self) -> PatternMatcherConfig | None:
        return self._matcher_config

    def patterns(self) -> Iterable[Pattern | Graph] | None:
        raise NotImplementedError(f"{type(self).__name__} has no patterns() and no @pattern method")

    def meet_requirements(self, match_result: MatchResult) -> object:
        return True

    def replacement(self, match_result: MatchResult) -> Graph:
        raise NotImplementedError(f"{type(self).__name__} defines no replacement()")


class DecomposePass(FusionBasePass):
    """A pass that replaces single nodes of the types in `op_types`."""

    op_types: ClassVar[Sequence[str]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _check_hooks(cls, "node")

    def meet_requirements(self, node: Node) -> object:
        return True

    def replacement(self, node: Node) -> Graph:
        """Build the graph that replaces `node`, with an input per distinct source, by port."""
        raise NotImplementedError(f"{type(self).__name__} defines no replacement()")


def _expression(pass_: PatternFusionPass, name: str) -> Pattern:
    inputs, method = PatternInputs(f"{type(pass_).__name__}_{name}_pattern"), getattr(pass_, name)
    if not activity().name:
        return pattern_of_expression(inputs, method(inputs))
    with user_code(activity().say(f"{name}()"), definition_place(method)):
        return pattern_of_expression(inputs, method(inputs))


def hook_parameters(cls: type, hook: str) -> list[str]:
    """The names of the hook's positional parameters after `self`."""
    parameters = signature(getattr(cls, hook)).parameters.values()
    skipped = (Parameter.KEYWORD_ONLY, Parameter.VAR_KEYWORD)
    names = [parameter.name for parameter in parameters if parameter.kind not in skipped]
    return names if isinstance(getattr_static(cls, hook), staticmethod | classmethod) else names[1:]


def takes_inputs(cls: type) -> bool:
    """Whether the pass's `replacement` takes `inputs` and returns tensors, not a graph."""
    is_pattern_pass = issubclass(cls, PatternFusionPass)
    return is_pattern_pass and hook_parameters(cls, "replacement")[:1] == ["inputs"]


def _check_hooks(cls: type, subject: str) -> None:
    if "run" in vars(cls):
        raise TypeError(f"{cls.__name__} must not define run(): its hooks are called for it")
    _check_count(cls, "meet_requirements", [1, 2], f"(self, {subject}[, context])")
    if takes_inputs(cls):
        counts = [1, 2, 3] if hook_parameters(cls, "replacement")[-1] == "context" else [1, 2]
        _check_count(cls, "replacement", counts, "(self, inputs[, match_result][, context])")
    else:
        _check_count(cls, "replacement", [1, 2], f"(self, {subject}[, context])")


def _check_count(cls: type, hook: str, counts: Sequence[int], expected: str) -> None:
    if len(hook_parameters(cls, hook)) not in counts:
        found = signature(getattr(cls, hook))
        raise TypeError(f"expected {cls.__name__}.{hook} to take {expected}, found {found}")
