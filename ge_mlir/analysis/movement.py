"""Where the axes of a tensor go when it is reshaped or transposed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeGuard

from xdsl.ir import Operation

from ge_mlir.analysis.shapes import Specs
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.slicing import Cut
from ge_mlir.tensors.shapes import Shape, Spec
from ge_mlir.tensors.symbolic import product


def permutation_of(op: object) -> tuple[int, ...] | None:
    """The axes of a Transpose, counted from the front, if `op` is one and they are constant."""
    return op.permutation if isinstance(op, ge.TransposeLike) else None


def cuts_of(op: ge.SliceLike, specs: Specs) -> list[Cut] | None:
    """What a slice takes on each axis, if it neither adds nor drops one."""
    x, *others = op.by_port([specs[operand] for operand in op.operands])
    found = None if x.rank is None else op.cuts(x.rank, *others)
    cuts = [cut for cut in found or () if cut is not None and not cut.drops_axis]
    return cuts if found is not None and len(cuts) == len(found) else None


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


def is_view(op: object) -> TypeGuard[ge.View | ge.Transpose]:
    """Whether `op` changes only the shape, as a Transpose does if it moves only axes of size 1."""
    if isinstance(op, ge.View):
        return not isinstance(op, ge.Identity)
    if not isinstance(op, ge.Transpose) or (perm := permutation_of(op)) is None:
        return False
    shape = ge.spec_of(op.x).dims(len(perm), "x")
    moved = [axis for axis in perm if shape[axis] != 1]
    return moved == sorted(moved)


def reshape_target(source: Spec, result: Spec, had_wildcard: bool = False) -> list[int] | None:
    """A constant shape operand with which Reshape turns `source` into `result`, or None.

    -1 is undefined beside a size of 0, so it joins a dynamic size only if the graph `had_wildcard`.
    """
    if result.shape is None:
        return None
    before = source.shape or ()
    target = []
    for axis, size in enumerate(result.shape):
        if isinstance(size, int) and size:
            target.append(size)
        elif axis < len(before) and before[axis] == size:
            target.append(0)
        else:
            target.append(-1)
    is_ambiguous = target.count(-1) > 1 or (-1 in target and 0 in target and not had_wildcard)
    return None if is_ambiguous else target


def inserted_axes(source: Shape, result: Shape) -> list[int] | None:
    """The axes of size 1 whose insertion turns `source` into `result`, or None."""
    remaining, axes = list(source), []
    for axis, size in enumerate(result):
        if remaining[:1] == [size]:
            del remaining[0]
        elif size == 1:
            axes.append(axis)
        else:
            return None
    return None if remaining else axes


def permutation_through(
    source: Shape, merged: Shape, perm: Sequence[int], result: Shape
) -> list[int] | None:
    """The permutation that equals reshape(transpose(reshape(x, merged), perm)), or None."""
    axes = [axis for axis, size in enumerate(source) if size != 1]
    groups: list[list[int]] = []
    for size in merged:
        counts = (n for n in range(len(axes) + 1) if product(source[a] for a in axes[:n]) == size)
        if (count := next(counts, None)) is None:
            return None
        groups.append(axes[:count])
        del axes[:count]
    order = [axis for index in perm for axis in groups[index]]
    if axes or len(result) != len(source):
        return None
    if [source[axis] for axis in order] != [size for size in result if size != 1]:
        return None
    units = [axis for axis, size in enumerate(source) if size == 1]
    return [(units if size == 1 else order).pop(0) for size in result]
