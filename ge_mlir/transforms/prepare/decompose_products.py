"""Decomposing GEMM and Einsum into plain matrix products."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.tensors.symbolic import product
from ge_mlir.transforms.rewrite.shaping import cast_like, ints, reshaped, transposed


def gemm(op: ge.GEMM) -> SSAValue | None:
    dtypes = {ge.spec_of(value).dtype for value in (op.a, op.b, op.c, op.y)}
    if len(dtypes) > 1 or not dtypes.pop().is_float:
        return None
    alpha, beta = (cast_like(reshaped(factor, ()), op.y) for factor in (op.alpha, op.beta))
    plain = ge.MatMulV2(op.a, op.b, transpose_x1=op.transpose_a, transpose_x2=op.transpose_b)
    return ge.Add(ge.Mul(plain, alpha), ge.Mul(op.c, beta)).y


class _Labelled(NamedTuple):
    value: SSAValue
    labels: list[Hashable]

    def arranged(self, *groups: Sequence[Hashable]) -> SSAValue:
        """Transpose and reshape the value so that it has one axis per group of labels."""
        sizes = dict(zip(self.labels, ge.dims_of(self.value), strict=True))
        order = [self.labels.index(label) for group in groups for label in group]
        return reshaped(
            transposed(self.value, order),
            [product(sizes[label] for label in group) for group in groups],
        )

    def summed(self, kept: set[Hashable]) -> _Labelled:
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        value = ge.ReduceSum(self.value, ints(axes)).y if axes else self.value
        return _Labelled(value, [label for label in self.labels if label in kept])


def einsum(op: ge.Einsum, read: Callable[[SSAValue], SSAValue]) -> SSAValue | None:
    """Decompose into matmuls of `read(operand)`, from the left. None if it takes a diagonal."""
    terms, result = op.terms
    wanted = _labels(result, len(ge.dims_of(op.y)))
    named = [
        list(zip(_labels(term, len(ge.dims_of(x))), ge.dims_of(x), strict=True))
        for term, x in zip(terms, op.x, strict=True)
    ]
    if any(len(dict(axes)) < len(axes) for axes in named):
        return None
    # Without the axes of size 1, which may broadcast, equal labels have equal sizes.
    named = [[(label, size) for label, size in axes if size != 1] for axes in named]
    sizes = dict(pair for axes in named for pair in axes)
    operands = [
        _Labelled(reshaped(read(x), [size for _, size in axes]), [label for label, _ in axes])
        for x, axes in zip(op.x, named, strict=True)
    ]
    left, *waiting = operands
    while waiting:
        right = waiting.pop(0)
        later = {*wanted, *(label for other in waiting for label in other.labels)}
        left, right = left.summed(later | {*right.labels}), right.summed(later | {*left.labels})
        shared = [label for label in left.labels if label in right.labels]
        batch, depth = (
            [label for label in shared if (label in later) == side] for side in (True, False)
        )
        rows, columns = (
            [label for label in x.labels if label not in shared] for x in (left, right)
        )
        joined = ge.BatchMatMulV2(
            left.arranged(batch, rows, depth), right.arranged(batch, depth, columns)
        )
        labels = [*batch, *rows, *columns]
        left = _Labelled(reshaped(joined.y, [sizes[label] for label in labels]), labels)
    left = left.summed({*wanted})
    return left.arranged(*([label] if label in left.labels else [] for label in wanted))


def _labels(term: str, rank: int) -> list[Hashable]:
    """A label for each axis. Those under an ellipsis count from its end, as they broadcast."""
    before, dots, after = term.partition(".")
    return [*before, *(range(len(term) - 1 - rank, 0) if dots else ()), *after]
