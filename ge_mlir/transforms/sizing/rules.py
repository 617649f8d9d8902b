"""What binding must do for an op besides applying its shape rule.

A rule may change the op's operands, state what its kernel needs, or give a value to replace it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.analysis.groups import broadcasts_plainly, is_pointwise
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.sizes import literal_of
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.dialects.ge.window import reorder, spatial_axes
from ge_mlir.support.errors import require
from ge_mlir.tensors.conditions import Condition
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec, integers
from ge_mlir.tensors.symbolic import (
    Dim,
    fixed,
    is_positive,
    is_size,
    product,
    smaller,
    variables_in,
)
from ge_mlir.transforms.rewrite.shaping import cast_like, ints, reshaped
from ge_mlir.transforms.sizing.broadcasting import broadcast_together, expanded
from ge_mlir.transforms.sizing.resizing import resize
from ge_mlir.transforms.sizing.scope import Scope

_HAVE_IDENTITIES = ("Sum", "Max", "Min", "Prod", "L1", "L2", "SumSquare")


def apply_rule(scope: Scope, op: ge.GeOp) -> SSAValue | None:
    if is_pointwise(op) and broadcasts_plainly(op) and not isinstance(op, ge.PRelu):
        op.operands = broadcast_together(scope, op.operands)
        return None
    rule = next((_RULES[cls] for cls in type(op).__mro__ if cls in _RULES), None)
    return rule and rule(scope, op)


def _assume_elements(scope: Scope, dims: Iterable[Dim]) -> None:
    dynamic = (dim for dim in dims if not isinstance(dim, int))
    if scope.for_kernels:
        scope.require(Condition(dim, "be at least", 1, is_assumed=True) for dim in dynamic)


def _matmul(scope: Scope, op: ge.MatrixProduct) -> None:
    op.operands = [*broadcast_together(scope, op.operands[:2], skipped=2), *op.operands[2:]]


def _rotary(scope: Scope, op: ge.RotaryPositionEmbedding) -> None:
    op.operands = broadcast_together(scope, op.operands)


def _prelu(scope: Scope, op: ge.PRelu) -> None:
    """Which axis a vector of weights lies along depends on its length."""
    x, weight = ge.dims_of(op.x), ge.dims_of(op.weight)
    if (
        not op.per_channel
        and len(weight) == 1
        and len(x) > 2
        and weight[0] != 1
        and not isinstance(weight[0] * x[-1], int)
    ):
        is_per_channel = weight[0] == x[1]
        relation = "differ from" if is_per_channel and x[1] != x[-1] else "equal"
        scope.require([Condition(x[-1], relation, weight[0], is_assumed=True)])
        if relation != "equal":
            op.operands[1] = scope.add(reshaped(op.weight, (*weight, *[1] * (len(x) - 2))))


def _expand(scope: Scope, op: ge.Expand) -> SSAValue | None:
    shape = scope[op.shape].values
    if shape is None or (scope[op.x].is_static and scope[op.shape].ints is not None):
        return None
    scope.require(Condition(size, "be at least", 0) for size in shape)
    if isinstance(op, ge.BroadcastTo):
        pairs = zip(ge.dims_of(op.x)[::-1], shape[::-1], strict=False)
        scope.require(Condition(own, "broadcast to", size) for own, size in pairs)
    return expanded(scope, op.x, shape)


def _reshape(scope: Scope, op: ge.Reshape) -> SSAValue | None:
    """Resolve a shape that was read from the data, in which any entry may be 0 or -1."""
    entries, own = scope[op.shape].values or (), ge.dims_of(op.x)
    is_read = any(name.startswith("_") for name in variables_in(*entries))
    if not is_read or all(map(is_size, entries)) or (op.axis, op.num_axes) != (0, -1):
        return None
    scope.require(Condition(entry, "be at least", -1) for entry in entries)
    wild = [scope.let(-smaller(entry, 0), is_dimension=True) for entry in entries]
    scope.require([Condition(1, "be at least", sum(wild))])
    sizes = []
    for axis, (entry, is_wild) in enumerate(zip(entries, wild, strict=True)):
        size = entry + 2 * is_wild
        if not op.allowzero and axis < len(own):
            size += own[axis] * (1 - is_positive(size))
        elif not op.allowzero:
            scope.require([Condition(entry, "differ from", 0)])
        sizes.append(scope.let(size, is_dimension=True))
    rest = scope.let(product(own) // product(sizes), is_dimension=True)
    pairs = zip(sizes, wild, strict=True)
    shape = [scope.let(size + is_wild * (rest - 1), is_dimension=True) for size, is_wild in pairs]
    scope.require([Condition(product(shape), "equal", product(own))])
    type = type_of_spec(scope[op.x].with_shape(shape))
    scope.insert(new := ge.Reshape.typed([type], op.x, scope.literal(integers(shape)), allowzero=1))
    return new.y


def _squeeze(scope: Scope, op: ge.Squeeze | ge.SqueezeV3) -> SSAValue | None:
    """Without axes, it drops those of size 1, and a program's ranks are fixed."""
    shape = ge.dims_of(op.x)
    axes = op.axis if isinstance(op, ge.Squeeze) else op.axes and scope[op.axes].size
    if axes or scope[op.x].is_static:
        return None
    scope.require(Condition(d, "differ from", 1, is_assumed=True) for d in shape if d != 1)
    return scope.add(reshaped(op.x, [dim for dim in shape if dim != 1]))


def _range(scope: Scope, op: ge.Range) -> SSAValue | None:
    """Count a range of floats in float64, as its reference does."""
    if not scope[op.y].dtype.is_float:
        return None
    start, limit, delta = (ge.Cast(reshaped(x, ()), dst_type=DType.F64).y for x in op.operands)
    steps = ge.Div(ge.Sub(limit, start), delta).y
    count = ge.Adds(ge.Floor(steps), value=1).y if op.is_closed else ge.Ceil(steps).y
    is_finite = ge.Less(ge.Abs(steps), ge.Const(2.0**62)).y
    count = ge.SelectV2(is_finite, ge.Maximum(count, ge.Const(0.0)), ge.Const(-1.0)).results[0]
    (length,) = scope.read(scope.add(ge.Cast(count, dst_type=DType.I64).y))
    scope.require([Condition(length, "be at least", 0, is_assumed=True)])
    ends = (literal_of(Spec(DType.I64, (), (end,))) for end in (0, length, 1))
    numbers = ge.Cast(
        scope.add(ge.Range(*(scope.add(end.y) for end in ends)).y), dst_type=DType.F64
    )
    return scope.add(cast_like(ge.Add(start, ge.Mul(numbers, delta)).y, op.y))


def _nonzero(scope: Scope, op: ge.NonZero) -> SSAValue | None:
    """Count the elements first, so that a kernel can list them."""
    shape = ge.dims_of(op.x)
    if not shape or 0 in shape:
        return None
    mask = (
        op.x if scope[op.x].dtype is DType.BOOL else scope.add(ge.Cast(op.x, dst_type=DType.BOOL).y)
    )
    total = ge.ReduceSum(ge.Cast(mask, dst_type=DType.I64), ints(range(len(shape)))).y
    (count,) = scope.read(scope.add(total), is_signed=False)
    type = type_of_spec(Spec(DType.I64, (len(shape), count)))
    scope.insert(new := ge.NonZero.typed([type], mask, transpose=True))
    rows = new.y if op.transpose else ge.Transpose(new, ints([1, 0])).y
    return scope.add(cast_like(rows, op.y))


def _window(scope: Scope, op: Any) -> SSAValue | None:
    shape = ge.dims_of(op.x)
    require(len(shape) == len(op.layout), f"'x' to have rank {len(op.layout)}", scope[op.x])
    axes = spatial_axes(op.layout)
    _assume_elements(scope, reorder(shape, op.layout, axes))
    if not (isinstance(op, ge.Pool) and op.is_global) or scope[op.x].is_static:
        return None
    if getattr(op, "fixed_divisor", None):
        return None
    reduction = ge.ReduceMax if isinstance(op, ge.MaxPoolLike) else ge.ReduceMean
    return scope.add(reduction(op.x, ints([*map(op.layout.index, axes)]), keep_dims=True).y)


def _adaptive_pool(scope: Scope, op: ge.AdaptiveAvgPool2d) -> None:
    lengths = ge.dims_of(op.x)[-2:]
    _assume_elements(scope, lengths)
    for length, size in zip(lengths, op.output_size, strict=False):
        if not isinstance(length, int):
            scope.require([Condition(length % size, "equal", 0, is_assumed=True)])


def _reduce(scope: Scope, op: ge.Reduce) -> None:
    is_float_mean = op.combiner == "Mean" and scope[op.x].dtype.is_float
    if op.combiner not in _HAVE_IDENTITIES and not is_float_mean:
        _assume_elements(scope, (ge.dims_of(op.x)[axis] for axis in op.reduced_axes or ()))


def _position_of_extreme(scope: Scope, op: ge.ArgExtreme) -> None:
    scope.infer(op)
    _assume_elements(scope, (ge.dims_of(op.x)[axis] for axis in scope[op.dimension].ints or ()))


def _pad(scope: Scope, op: ge.PadLike) -> SSAValue | None:
    if scope[op.paddings].values is None:
        return None
    scope.infer(op)
    axes = list(zip(ge.dims_of(op.x), op.margins, strict=True))
    if op.pad_mode != "constant":
        padded = ((dim, pair) for dim, pair in axes if pair != (0, 0))
        _assume_elements(scope, (dim + smaller(a, 0) + smaller(b, 0) for dim, (a, b) in padded))
        return None
    empty = [
        axis for axis, (dim, pair) in enumerate(axes) if pair != (0, 0) and not is_size(dim - 1)
    ]
    if not any(name in scope.read_names for axis in empty for name in variables_in(axes[axis][0])):
        _assume_elements(scope, (axes[axis][0] for axis in empty))
        return None
    # Data often selects nothing, and a Pad's kernel needs an element to read. A concat does not.
    x = op.x
    fill = ge.Const(0, scope[x].dtype).y if op.fill is None else op.fill
    for axis, (_, pair) in enumerate(axes):
        scope.require(Condition(amount, "be at least", 0, is_assumed=True) for amount in pair)
        shape = ge.dims_of(x)
        before, after = (
            [ge.Fill(ints((*shape[:axis], amount, *shape[axis + 1 :])), fill).y] if amount else []
            for amount in pair
        )
        x = scope.add(ge.ConcatD([*before, x, *after], concat_dim=axis).y) if any(pair) else x
    return x


def _gather(scope: Scope, op: Any) -> None:
    """An index can be in range only if its axis has an element."""
    result, shape = scope.infer(op)[0], ge.dims_of(op.x)
    if not result.is_sized:
        return
    if isinstance(op, ge.GatherNd):
        indexed = shape[op.batch_dims :][: fixed(ge.dims_of(op.indices)[-1])]
    else:
        indexed = (shape[op.dim if isinstance(op, ge.GatherElements) else op.gather_axis],)
    dynamic = (dim for dim in indexed if not isinstance(dim, int))
    scope.require(Condition(dim, "be at least", smaller(result.size, 1)) for dim in dynamic)


def _scatter(scope: Scope, op: ge.ScatterLike) -> None:
    """As for a gather. Data without elements gives the kernel no work, so it cannot tell."""
    size = ge.spec_of(op.data).size
    scope.require([Condition(size, "be at least", smaller(ge.spec_of(op.updates).size, 1))])


_RULES: dict[type, Callable[[Scope, Any], SSAValue | None]] = {
    ge.MatrixProduct: _matmul,
    ge.RotaryPositionEmbedding: _rotary,
    ge.PRelu: _prelu,
    ge.Expand: _expand,
    ge.Reshape: _reshape,
    **dict.fromkeys((ge.Squeeze, ge.SqueezeV3), _squeeze),
    ge.Range: _range,
    ge.NonZero: _nonzero,
    **dict.fromkeys((ge.Convolution, ge.Pool, ge.ConvTransposeLike), _window),
    ge.AdaptiveAvgPool2d: _adaptive_pool,
    ge.ResizeLike: resize,
    ge.Reduce: _reduce,
    ge.ArgExtreme: _position_of_extreme,
    ge.PadLike: _pad,
    ge.ScatterLike: _scatter,
    **dict.fromkeys((ge.GatherLike, ge.GatherElements, ge.GatherNd), _gather),
}
