"""Saying why ops cannot be compiled: each cause once, and without what only follows from one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.driver.compilation import CompilationResult
from ge_mlir.graph_view.ports import GE_DOMAIN, stock_classes
from ge_mlir.support.errors import Diagnostic, GeError
from ge_mlir.transforms.rewrite.defining import is_ranked

_LACKS = "and has no element formula, kernel or reference"


def refuse_opaque_ops(root: Operation) -> None:
    for problem in grouped(error.diagnostic for error in opaque_errors(root)):
        raise GeError(problem.message, problem.location)


def opaque_errors(root: Operation) -> Iterator[GeError]:
    """An error for each op under `root` that has neither a kernel nor a NumPy reference.

    One that lacks only the type or the rank of another's result is left out.
    """
    unknown: set[SSAValue] = set()
    for op in root.walk():
        follows = not unknown.isdisjoint(op.operands)
        if isinstance(op, ge.Opaque) and not (follows and _is_known(op)):
            yield error_at(op, f"cannot be compiled: {_cause(op)}")
        elif not isinstance(op, ge.GeOp | ge.Yield) and op is not root and op.name != "func.return":
            yield error_at(op, f"cannot be compiled: it is not an op of the ge dialect, {_LACKS}")
        elif isinstance(op, ge.Foreign) and not op.has_reference:
            if not op.has_kernel:
                yield error_at(
                    op, f"cannot be compiled: it is not an op of the ge dialect, {_LACKS}"
                )
            elif isinstance(root, ge.FusionGroup):  # only a group without a kernel is asked
                needs = "the size of its result, which a shape rule gives, and no empty tensor"
                yield error_at(op, f"cannot be compiled: its kernel needs {needs}")
        if follows or isinstance(op, ge.Opaque):
            unknown.update(y for y in op.results if not is_ranked(y))


def _is_known(op: ge.Opaque) -> bool:
    if op.domain == GE_DOMAIN:
        return op.type in stock_classes()
    from ge_mlir.formats.onnx.resolving import has_rule

    return has_rule(op)


def _is_port(value: SSAValue) -> bool:
    owner = value.owner
    is_input = isinstance(owner, Block) and isinstance(owner.parent_op(), FuncOp)
    return is_input or any(isinstance(use.operation, ReturnOp) for use in value.uses)


def _cause(op: ge.Opaque) -> str:
    name = f"'{op.full_type}'"
    if op.fault:
        return f"{name} fails: {op.fault}"
    if op.domain == GE_DOMAIN:
        form = " in this form" * _is_known(op)
        return (
            f"{name} is not modelled{form}; a plug-in can define it with custom_op or decomposition"
        )
    if not _is_known(op):
        return f"{name} is not modelled; export without it, or define it by a function in the model"
    if odd := [x for x in (*op.operands, *op.results) if not is_modelled(x.type)]:
        if not any(kind in str(odd[0].type) for kind in ("sequence_type", "optional_type")):
            return (
                f"{name} works on strings or another type that is not modelled; export without it"
            )
        if any(map(_is_port, odd)):
            return f"{name} has a sequence that is an input or an output; pass tensors instead"
        return f"{name} works on a sequence whose items have no one known rank; give them one"
    if not all(map(is_ranked, op.operands)):
        return f"{name} needs the ranks of its inputs; give the model's with --input-shape"
    return f"{name} is not modelled with these attributes and types; see the manual's page on ONNX"


def grouped(problems: Iterable[Diagnostic]) -> list[Diagnostic]:
    """The first of each severity and message, which says how many places share it."""
    alike: dict[tuple[str, str], dict[Diagnostic, None]] = {}
    for problem in problems:
        alike.setdefault((problem.severity, problem.message), {})[problem] = None
    return [_counting(next(iter(each)), len(each)) for each in alike.values()]


def problems_of(result: CompilationResult) -> list[Diagnostic]:
    """Why groups have failed. Ops that are not modelled come first, whichever groups hold them."""
    if not (failed := [group for group in result.groups if group.error]):
        return []
    graph = entry_function(result.module, result.context.entry) if _holds_opaque(result) else None
    unmodelled = [error.diagnostic for error in opaque_errors(graph)] if graph else []
    others = [g for g in failed if not (unmodelled and "cannot be compiled" in (g.message or ""))]
    counts = Counter(group.message for group in others)
    firsts = {group.message: group.error.diagnostic for group in others[::-1] if group.error}
    return grouped(unmodelled) + [_counting(firsts[cause], n) for cause, n in counts.items()]


def _holds_opaque(result: CompilationResult) -> bool:
    return any(isinstance(op, ge.Opaque) for op in result.module.walk())


def _counting(first: Diagnostic, count: int) -> Diagnostic:
    return replace(first, message=first.message + f" (the first of {count})" * (count > 1))
