"""Broadcasts that only the run can decide, as ops of their own.

Afterwards two dimensions that meet are equal, or one is the number 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl.ir import SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.tensors.conditions import Condition
from ge_mlir.tensors.shapes import Shape, integers
from ge_mlir.tensors.symbolic import Dim, broadcast_size, cap_of
from ge_mlir.transforms.sizing.scope import Scope


def broadcast_together(
    scope: Scope, values: Sequence[SSAValue], skipped: int = 0
) -> list[SSAValue]:
    """The values with equal dynamic sizes, on all axes but the last `skipped`.

    The result of a product or a reduction is assumed not to be repeated, so that the op can join
    its kernel. What is added to it must then be as long on the last axis, where vectors run.
    """
    shapes = [ge.dims_of(value) for value in values]
    rank = max(map(len, shapes))
    columns = {
        axis: [shape[axis] if -axis <= len(shape) else 1 for shape in shapes]
        for axis in range(-rank, -skipped)
    }
    leaders = (
        index
        for index, value in enumerate(values)
        if value in scope.anchored and not skipped
        if all(dims[index] != 1 or {*dims} == {1} for dims in columns.values())
    )
    leader = next(leaders, None)
    equal, stretched = ([list(shape) for shape in shapes] for _ in range(2))
    for axis, dims in columns.items():
        sizes = list(dict.fromkeys(dim for dim in dims if dim != 1))
        if len(sizes) < 2:
            continue
        size = _common_size(scope, sizes)
        is_led = (
            leader is not None and not isinstance(size, int) and not isinstance(dims[leader], int)
        )
        size = dims[leader] if leader is not None and is_led else size
        for index, dim in enumerate(dims):
            if dim in (1, size):
                continue
            stretched[index][axis] = size
            is_equal = scope.simplified(dim) == scope.simplified(size)
            if is_equal or (leader is not None and (axis == -1 or values[index] in scope.anchored)):
                scope.require([Condition(dim, "equal", size, is_assumed=True)])
                equal[index][axis] = size
            elif is_led:
                scope.require([Condition(dim, "broadcast to", size, is_assumed=True)])
    return [
        stretch(scope, scope.retyped(value, tuple(same)), tuple(whole))
        for value, same, whole in zip(values, equal, stretched, strict=True)
    ]


def _common_size(scope: Scope, sizes: Sequence[Dim]) -> Dim:
    def meet(a: Dim, b: Dim) -> Dim:
        if cap := cap_of(a, b) or cap_of(b, a):
            a, b = (a, b) if cap_of(a, b) else (b, a)
            scope.require([Condition(a, "equal", b)] * (cap > 1))
            return b
        if a == 1 or b == 1 or a == b:
            return b if a == 1 else a
        both = broadcast_size(a, b)
        a, b = (b, a) if isinstance(a, int) else (a, b)
        scope.require([Condition(a, "broadcast to" if isinstance(b, int) else "broadcast with", b)])
        return both

    return reduce(meet, sizes)


def expanded(scope: Scope, x: SSAValue, shape: Shape) -> SSAValue:
    """`x` broadcast against `shape`, as by `ge.Expand`."""
    own = ge.dims_of(x)
    rank = max(len(own), len(shape))
    pairs = zip((*[1] * rank, *own)[-rank:], (*[1] * rank, *shape)[-rank:], strict=True)
    whole = [_common_size(scope, pair) for pair in pairs] if rank else []
    x = scope.retyped(x, tuple(map(scope.simplified, own)))
    return stretch(scope, x, tuple(map(scope.simplified, whole)))


def stretch(scope: Scope, x: SSAValue, shape: Shape) -> SSAValue:
    """`x` in a shape that it is known to broadcast to."""
    if shape == ge.dims_of(x):
        return x
    type = type_of_spec(scope[x].with_shape(shape))
    scope.insert(op := ge.BroadcastTo.typed([type], x, scope.literal(integers(shape))))
    return op.y
