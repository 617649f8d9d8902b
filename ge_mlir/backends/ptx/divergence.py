"""Finding barriers that only some of a block's threads reach, which hang a GPU or hold nobody."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue, Use

from ge_mlir.dialects import gpu
from ge_mlir.dialects.ge.location import error_at


def controls(op: Operation) -> Sequence[SSAValue]:
    """The operands that say whether, or how often, the body of a branch or a loop runs."""
    return op.operands[: 3 if op.name == "scf.for" else 1]


def refuse_divergent_barriers(kernel: FuncOp) -> None:
    holders = list(dict.fromkeys(_barrier_holders(kernel)))
    varying = _varying_values(kernel) if holders else set()
    for op in holders:
        if not varying.isdisjoint(controls(op)):
            raise error_at(op, "holds a barrier, so it may depend on no thread id")


def _barrier_holders(kernel: FuncOp) -> Iterator[Operation]:
    for op in kernel.walk():
        holder = op.parent_op() if isinstance(op, gpu.Barrier) else None
        while holder is not None and holder is not kernel:
            yield holder
            holder = holder.parent_op()


def _varying_values(kernel: FuncOp) -> set[SSAValue]:
    """The values that may differ among a block's threads. Loads of one address do not."""
    pending: list[SSAValue] = [
        op.results[0]
        for op in kernel.walk()
        if op.name == "gpu.thread_id" and op.properties["dimension"] == gpu.X
    ]
    found: set[SSAValue] = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += [each for use in value.uses for each in _affected(use)]
    return found


def _affected(use: Use) -> Sequence[SSAValue]:
    op, index = use.operation, use.index
    if op.name == "scf.yield":
        op = op.parent_op() or op
    elif op.name == "scf.for":
        index -= len(controls(op))
    else:
        return op.results
    arguments = op.regions[0].block.args
    if index < 0:
        return [*op.results, *arguments]
    return [op.results[index], *arguments[1 + index : 2 + index]]
