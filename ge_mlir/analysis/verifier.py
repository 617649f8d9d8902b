"""The verifier. Unlike xDSL's, it gives locations and checks that definitions dominate uses."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Block, ErasedSSAValue, Operation, Region, SSAValue
from xdsl.irdl.dominance import DominanceInfo
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import DiagnosticException

from ge_mlir.analysis.calls import is_sound_call
from ge_mlir.dialects.ge import GeOp
from ge_mlir.dialects.ge.foreign import proxy_for
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.support.errors import GeError


def verify(op: Operation) -> None:
    """Raise a `GeError` for the first fault in `op` or anything inside it."""
    for error in verification_errors(op):
        raise error


def verification_errors(root: Operation) -> Iterator[GeError]:
    """The faults in and under `root`, in the order of the text and at most one per op."""
    return _op_errors(root, set(root.operands))


def _op_errors(op: Operation, visible: set[SSAValue]) -> Iterator[GeError]:
    fault = _undefined_operand(op, visible)
    is_sound_inside = True
    if op.regions:
        is_isolated = op.has_trait(IsolatedFromAbove, value_if_unregistered=False)
        for region in op.regions:
            for error in _region_errors(region, set() if is_isolated else visible):
                is_sound_inside = False
                yield error
    if fault is None and is_sound_inside:
        fault = _own_fault(op) or _missing_terminator(op)
    if fault is not None:
        yield error_at(op, fault)


def _region_errors(region: Region, visible: set[SSAValue]) -> Iterator[GeError]:
    blocks = list(region.blocks)
    dominance = DominanceInfo(region) if len(blocks) > 1 else None
    for block in blocks:
        added: list[SSAValue] = list(block.args)
        for other in blocks:
            if dominance is not None and dominance.strictly_dominates(other, block):
                added += _values_of(other)
        visible.update(added)
        for op in block.ops:
            yield from _op_errors(op, visible)
            visible.update(op.results)
            added += op.results
        visible.difference_update(added)


def _values_of(block: Block) -> list[SSAValue]:
    return [*block.args, *(result for op in block.ops for result in op.results)]


def _undefined_operand(op: Operation, visible: set[SSAValue]) -> str | None:
    if visible.issuperset(op.operands):
        return None
    index, value = next(pair for pair in enumerate(op.operands) if pair[1] not in visible)
    if isinstance(value, ErasedSSAValue):
        return f"operand #{index} has been erased"
    owner = value.owner
    home = owner if isinstance(owner, Block) else owner.parent
    outer = op.parent_op()
    while outer is not None and home is not None and not outer.is_ancestor(home):
        if outer.has_trait(IsolatedFromAbove, value_if_unregistered=False):
            return f"operand #{index} is defined outside the '{outer.name}' that holds this use"
        outer = outer.parent_op()
    return f"operand #{index} does not dominate this use"


def _own_fault(op: Operation) -> str | None:
    try:
        if isinstance(op, GeOp):
            op.check()
        elif not is_sound_call(op):  # xDSL would search the whole module for each callee
            op.verify_()
            if (ours := proxy_for(op)) is not None:
                ours.check()
    except GeError as error:
        return error.message
    except DiagnosticException as error:
        return " ".join(str(error).split())
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        if isinstance(op, GeOp):
            raise
        return f"is not valid ({error!r})"  # xDSL's verifiers trust their ops in places
    return None


def _missing_terminator(op: Operation) -> str | None:
    if not op.regions or isinstance(op, UnregisteredOp) or op.has_trait(NoTerminator):
        return None
    for region in op.regions:
        for block in region.blocks:
            last = block.last_op
            if last is None or not last.has_trait(IsTerminator):
                found = "an empty block" if last is None else f"'{last.name}'"
                return f"expected each block to end in a terminator, found {found}"
    return None
