"""Decomposing ops that have no kernel of their own into ops that do. Sizes must be known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any

from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.analysis.groups import data_operands, is_sized, measured_names
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.dialects.ge.normalization import channel_axis
from ge_mlir.dialects.ge.slicing import Stretch
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.prepare.decompose_products import einsum, gemm
from ge_mlir.transforms.prepare.decompose_transposed import transposed_convolution
from ge_mlir.transforms.prepare.widen_halves import widen_halves
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import loose_ops, replace
from ge_mlir.transforms.rewrite.shaping import (
    along,
    cast_like,
    ints,
    reshaped,
    sliced_along,
    transposed,
)

Decomposition = Callable[[Any], SSAValue | Sequence[SSAValue] | None]
"""Builds the values that replace the op's results, or its first alone; None leaves the op."""


def _mean(x: SSAValue, axes: Sequence[int]) -> SSAValue:
    return ge.ReduceMean(x, ints(axes), keep_dims=True).y


def _standardised(x: SSAValue, axes: Sequence[int], epsilon: float) -> list[SSAValue]:
    """x with a mean of 0 and a variance of 1, and then the mean and the variance that it had."""
    # Two subtractions, so that each fuses into its reader and neither is stored.
    mean = _mean(x, axes)
    variance = _mean(ge.Square(ge.Sub(x, mean)).y, axes)
    return [ge.Mul(ge.Sub(x, mean), ge.Rsqrt(ge.Adds(variance, value=epsilon))).y, mean, variance]


def _as_results(op: ge.GeOp, values: Sequence[SSAValue]) -> list[SSAValue]:
    """The values in the shapes and types of the op's results, as far as those are read."""
    count = 1 + max((y.index for y in op.results if y.first_use), default=0)
    pairs = zip(values, op.results[:count], strict=False)
    return [cast_like(reshaped(x, ge.dims_of(y)), y) for x, y in pairs]


def _widened(x: SSAValue) -> SSAValue:
    return ge.Cast(x, dst_type=DType.F32).y if ge.spec_of(x).dtype in HALVES else x


def _batch_norm(op: ge.BatchNormLike) -> list[SSAValue]:
    x, rank = _widened(op.x), len(ge.dims_of(op.x))
    axis = channel_axis(op.data_format, rank)
    scale, offset, *statistics = (
        along(cast_like(v, x), axis, rank) for v in op.operands[1 : 3 if op.trains else 5]
    )
    if op.trains:
        x, *statistics = _standardised(
            x, [other for other in range(rank) if other != axis], op.epsilon
        )
    else:
        mean, variance = statistics
        x, scale = ge.Sub(x, mean).y, ge.Mul(scale, ge.Rsqrt(ge.Adds(variance, value=op.epsilon))).y
    spare = [ge.ZerosLike(statistics[0]).y] if len(op.results) > 5 else []
    return _as_results(op, [ge.Add(ge.Mul(x, scale), offset).y, *statistics, *statistics, *spare])


def _group_norm(op: ge.GroupNorm | ge.InstanceNorm) -> list[SSAValue]:
    x, shape = _widened(op.x), ge.dims_of(op.x)
    axis = channel_axis(op.layout, len(shape))
    groups, epsilon = (
        (op.num_groups, op.eps) if isinstance(op, ge.GroupNorm) else (shape[axis], op.epsilon)
    )
    split = (*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])
    axes = [other for other in range(1, len(split)) if other != axis]
    unit, *statistics = _standardised(reshaped(x, split), axes, epsilon)
    gamma, beta = (along(cast_like(v, x), axis, len(shape)) for v in (op.gamma, op.beta))
    return _as_results(op, [ge.Add(ge.Mul(reshaped(unit, shape), gamma), beta).y, *statistics])


def _split(op: ge.SplitLike) -> list[SSAValue] | None:
    axis, given = op.split_axis, [x for x in op.operands if x is not op.source]
    if axis is None or any(ge.spec_of(x).elements() != ge.spec_of(x).values for x in given):
        return None
    sizes = [1 if op.drops_axis else ge.dims_of(piece)[axis] for piece in op.results]
    return [
        reshaped(sliced_along(op.source, axis, Stretch(stop - size, size)), ge.dims_of(piece))
        for piece, size, stop in zip(op.results, sizes, accumulate(sizes), strict=True)
    ]


def _pack(op: ge.Pack) -> SSAValue:
    shape = list(ge.dims_of(op.y))
    shape[op.axis] = 1
    return ge.ConcatD([reshaped(x, shape) for x in op.x], concat_dim=op.axis).y


def _block_shuffle(op: ge.BlockShuffle) -> SSAValue:
    split, order, _ = op.steps(ge.dims_of(op.x))
    return reshaped(transposed(reshaped(op.x, split), order), ge.dims_of(op.y))


def gathered_resize(op: Any) -> SSAValue | None:
    """A resize as gathers and weighted sums, if it is known how each axis is resampled."""
    samplings, is_float = op.samplings(), ge.spec_of(op.x).dtype.is_float
    if samplings is None or (
        not is_float and any(weights is not None for *_, weights in samplings)
    ):
        return None
    x = _widened(op.x)
    dtype, rank = ge.spec_of(x).dtype, ge.spec_of(x).rank or 0
    for axis, positions, weights in samplings:
        taps = [
            ge.GatherV2(x, ge.Const(row, DType.I64), ge.Const.of_ints(axis)).y for row in positions
        ]
        if weights is not None:
            pairs = zip(taps, weights, strict=True)
            taps = [ge.Mul(tap, along(ge.Const(row, dtype).y, axis, rank)).y for tap, row in pairs]
        x = reduce(lambda a, b: ge.Add(a, b).y, taps)
    return cast_like(x, op.x)


def _adaptive_pool(op: ge.AdaptiveAvgPool2d) -> SSAValue | None:
    *outer, height, width = ge.dims_of(op.x)
    rows, columns = ge.dims_of(op.y)[-2:]
    if any(isinstance(rest, int) and rest for rest in (height % rows, width % columns)):
        return None
    windows = reshaped(op.x, (*outer, rows, height // rows, columns, width // columns))
    return reshaped(_mean(windows, (-3, -1)), ge.dims_of(op.y))


def _small_power(op: ge.Pow) -> SSAValue | None:
    exponent = ge.constant_of(op.x2)
    if exponent is None or exponent.spec.size != 1 or ge.dims_of(op.x1) != ge.dims_of(op.y):
        return None
    count = exponent.array().item()
    if count not in (2, 3, 4):
        return None
    square = ge.Square(op.x1).y
    return square if count == 2 else ge.Mul(square, op.x1 if count == 3 else square).y


def _log_of_sum(op: ge.Log) -> SSAValue | None:
    """log(sum(x)) -> ReduceLogSum(x), which keeps digits that a rounded sum near 1 would lose."""
    total = op.x.owner
    if not (isinstance(total, ge.ReduceSum) and op.is_plain and op.x.has_one_use()):
        return None
    flags = {"keep_dims": total.keep_dims, "noop_with_empty_axes": total.noop_with_empty_axes}
    return ge.ReduceLogSum(total.x, total.axes, **flags).y


def _einsum(op: ge.Einsum) -> SSAValue | None:
    """Decompose an Einsum. Only a plain pair stays in 16 bits; others would round midway."""
    terms, result = op.terms
    labels = "".join((*terms, result))
    is_plain = len(terms) < 3 and all(labels.count(label) > 1 for label in labels)
    y = einsum(op, (lambda x: x) if is_plain else _widened)
    return y and cast_like(y, op.y)


def _prelu(op: ge.PRelu) -> SSAValue | None:
    shape = op.aligned_weight.shape or ()
    return None if op.is_aligned else op.with_operands(op.x, reshaped(op.weight, shape)).y


def _select(op: ge.Select) -> SSAValue:
    shape = (*ge.dims_of(op.condition), *[1] * len(ge.dims_of(op.y)))[: len(ge.dims_of(op.y))]
    return ge.SelectV2(reshaped(op.condition, shape), op.x1, op.x2).results[0]


_DECOMPOSITIONS: dict[type, Decomposition] = {
    ge.BatchNormLike: _batch_norm,
    ge.GroupNormLike: _group_norm,
    ge.BiasAdd: lambda op: ge.Add(op.x, along(op.bias, op.axis, len(ge.dims_of(op.x)))).y,
    ge.GlobalAveragePool: lambda op: _mean(op.x, range(2, len(ge.dims_of(op.x)))),
    ge.AdaptiveAvgPool2d: _adaptive_pool,
    ge.SplitLike: _split,
    ge.Pack: _pack,
    ge.BlockShuffle: _block_shuffle,
    ge.Resize: gathered_resize,
    ge.ResizeNearestNeighborV2: gathered_resize,
    ge.Pow: _small_power,
    ge.Log: _log_of_sum,
    ge.PRelu: _prelu,
    ge.Select: _select,
    ge.GEMM: gemm,
    ge.Einsum: _einsum,
    ge.ConvTransposeLike: transposed_convolution,
}


class DecomposeOps(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        decompose = next(
            (_DECOMPOSITIONS[cls] for cls in type(op).__mro__ if cls in _DECOMPOSITIONS), None
        )
        if decompose is None or not all(map(is_sized, (*op.operands, *op.results))):
            return
        if any(map(measured_names, op.results)):
            return
        if not isinstance(op, ge.SplitLike) and not _can_be_replaced(op):
            return
        if (results := decompose(op)) is not None:
            results = [results] if isinstance(results, SSAValue) else results
            new_ops, is_from_onnx = loose_ops(results), ge.onnx_opset(op) is not None
            replace(rewriter, op, results=results)
            if not is_from_onnx:
                widen_halves(new_ops)  # one op rounds once; a model from ONNX is widened whole


def _can_be_replaced(op: ge.GeOp) -> bool:
    is_empty = any(ge.spec_of(value).size == 0 for value in (*data_operands(op), op.results[0]))
    is_norm = isinstance(op, ge.BatchNormLike | ge.GroupNormLike)
    return not is_empty and (is_norm or not any(result.first_use for result in op.results[1:]))


@dataclass(frozen=True)
class Decompose(PatternPass):
    """Decompose ops that have no kernel, such as Einsum, Resize and Split, into ops that do."""

    name = "decompose"

    def patterns(self) -> list[RewritePattern]:
        return [DecomposeOps()]
