"""Which ops would fall back to NumPy on a target, or fail, found without making a kernel.

The answers come from the compiler's own passes and fusion, and from the exporter's own rules.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ge_mlir.analysis.groups import groups_in, is_sized, is_static, members
from ge_mlir.backends.backend import Backend
from ge_mlir.backends.targets import find_backend
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at, location_of
from ge_mlir.dialects.ge.signature import entry_function, input_names, input_specs
from ge_mlir.driver.compilation import CompilationResult
from ge_mlir.driver.compiler.refusals import grouped, opaque_errors
from ge_mlir.driver.compiler.stage_passes import port_errors
from ge_mlir.driver.compiler.stages import compile
from ge_mlir.driver.pipeline.runner import run_pipeline
from ge_mlir.graph_view.custom import without_custom_ops
from ge_mlir.support.errors import Diagnostic, GeError, counted
from ge_mlir.support.reporting import Reporter
from ge_mlir.transforms.optimize.pipeline import Optimize
from ge_mlir.transforms.prepare.flatten_control import FlattenControlFlow
from ge_mlir.transforms.rewrite.editing import clone_module

ONNX = "onnx"
_TRIAL_SIZES = (32, 1, 224)
"""For dynamic dimensions: a batch or a length, what broadcasts, and an image."""


@dataclass(frozen=True)
class TargetReport:
    target: str
    problems: list[Diagnostic]
    """An error for each op that would fail, and a warning for each other that falls back.

    An op whose only trouble is that of an earlier one is not among them.
    """
    caveat: str = ""
    """What the check could not cover."""
    is_whole: bool = True
    """Whether fallbacks could be looked for."""

    @property
    def causes(self) -> list[Diagnostic]:
        return grouped(self.problems)

    def __str__(self) -> str:
        failing = sum(problem.severity == "error" for problem in self.problems)
        others = len(self.problems) - failing
        is_export = self.target == ONNX
        parts = [f"{counted(failing, 'op')} would fail"] * bool(failing)
        if others:
            parts.append(f"{counted(others, 'op')} would run by NumPy")
        if not parts and self.is_whole:
            parts.append("every op can be written" if is_export else "every op would be native")
        found = ", and ".join(parts) or "no op would fail"
        return f"{self.target}: {found}{f'; {self.caveat}' if self.caveat else ''}"


def check_target(module: ModuleOp, target: str) -> TargetReport:
    """Find the ops that would fail or fall back on `target`, which may be `onnx`."""
    for op in module.ops:
        if isinstance(op, ge.Program):
            raise error_at(op, "is compiled already; check the graph that it came from")
    if target == ONNX:
        from ge_mlir.formats.onnx.checking import export_problems

        return TargetReport(target, _distinct(export_problems(without_custom_ops(module))))
    function = entry_function(module)
    if all(map(is_static, function.args)):
        return TargetReport(target, _problems(module, target, {}))
    refusals = _refusals(module)
    if unusable := [error.diagnostic for error in port_errors(function)]:
        return TargetReport(target, refusals or unusable)
    if find_backend(target).takes_sizes and not refusals:
        with suppress(GeError), Reporter(lambda _: None).active():
            result = compile(module, stage="fusion", target=target, cache=False)
            if all(map(is_sized, entry_function(result.module).args)):
                return TargetReport(target, _problems_in(result))
    for shapes in _trial_shapes(function):
        with suppress(GeError):  # the graph does not take these sizes
            listed = ", ".join(
                f"{name}={'x'.join(map(str, dims))}" for name, dims in shapes.items()
            )
            caveat = f"checked for {listed}, as no --input-shape was given"
            problems = _distinct([*refusals, *_problems(module, target, shapes)])
            return TargetReport(target, problems, caveat)
    caveat = "which would run by NumPy is unknown until --input-shape fixes the inputs"
    return TargetReport(target, refusals, caveat, is_whole=False)


def _refusals(module: ModuleOp) -> list[Diagnostic]:
    """The errors of a compile with dynamic inputs, which a trial size might fold away."""
    from ge_mlir.formats.onnx.resolving import ResolveOpaque

    passes = [Optimize(goal="compile"), ResolveOpaque(), FlattenControlFlow()]
    run_pipeline(copy := clone_module(module), passes)
    return _distinct(error.diagnostic for error in opaque_errors(entry_function(copy)))


def _trial_shapes(function: FuncOp) -> Iterator[dict[str, list[int]]]:
    specs = dict(zip(input_names(function), input_specs(function), strict=True))
    for size in _TRIAL_SIZES if all(spec.shape is not None for spec in specs.values()) else ():
        yield {
            name: [dim if isinstance(dim, int) else size for dim in spec.shape or ()]
            for name, spec in specs.items()
            if not spec.is_static
        }


def _problems(module: ModuleOp, target: str, shapes: dict[str, list[int]]) -> list[Diagnostic]:
    result = compile(module, stage="fusion", target=target, input_shapes=shapes, cache=False)
    return _problems_in(result)


def _problems_in(result: CompilationResult) -> list[Diagnostic]:
    groups = groups_in(entry_function(result.module).body.block)
    backend = find_backend(result.context.target)
    return _distinct(
        problem
        for group, outcome in zip(groups, result.groups, strict=True)
        if outcome.kernel is None
        for problem in _problems_of(group, backend)
    )


def _problems_of(group: ge.FusionGroup, backend: Backend) -> Iterator[Diagnostic]:
    yield from (error.diagnostic for error in opaque_errors(group))
    ops = [op for op in members(group) if isinstance(op, ge.GeOp) and not isinstance(op, ge.Opaque)]
    for op in group.body.walk():
        is_plain = not isinstance(op, ge.Const | ge.Sizes | ge.Opaque)
        if is_plain and getattr(type(op), "evaluate", None) is ge.GeOp.evaluate:
            yield error_at(op, "would fail to run: it has no kernel and no reference").diagnostic
    is_mixed = not all(map(backend.has_kernel, members(group)))
    for op in ops:
        reason = backend.why_no_kernel(op) if is_mixed else "its group has no schedule"
        is_cause = all(map(is_sized, op.operands)) and type(op).evaluate is not ge.GeOp.evaluate
        if reason and is_cause and not any(isinstance(x, ge.Opaque) for x in op.walk()):
            others = "" if all(map(is_sized, op.results)) else ", with all that depends on it"
            message = f"'{op.name}' op would run by NumPy{others}: {reason}"
            yield Diagnostic("warning", message, location_of(op))


def _distinct(problems: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Each problem once, since a pass may have decomposed one op of the model into several."""
    return list(dict.fromkeys(problems))
