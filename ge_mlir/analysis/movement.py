"""Where the axes of a tensor go when it is reshaped or transposed."""

from __future__ import annotations

from xdsl.ir import Operation

from ge_mlir.analysis.constants import ints_of
from ge_mlir.dialects import ge
from ge_mlir.support.symbolic import product


def permutation_of(op: object) -> tuple[int, ...] | None:
    """The axes of a Transpose, counted from the front, if `op` is one and they are constant."""
    perm = ints_of(op.perm) if isinstance(op, ge.Transpose) else None
    return None if perm is None else tuple(axis % len(perm) for axis in perm)


def source_axis(op: Operation, axis: int) -> int | None:
    """The axis of its operand that a view or a Transpose turns into `axis`, if there is one."""
    if (perm := permutation_of(op)) is not None:
        return perm[axis]
    before, after = ge.spec_of(op.operands[0]).shape, ge.spec_of(op.results[0]).shape
    if before is None or after is None:
        return None
    wanted = (after[axis], product(after[axis + 1 :]))
    found = [(size, product(before[index + 1 :])) for index, size in enumerate(before)]
    return found.index(wanted) if wanted in found else None
