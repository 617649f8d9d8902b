"""Expanding ops into the parts that kernels compute. Unlike `--decompose`, it needs only ranks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.building.arrays import (
    along,
    arange,
    merge,
    moveaxis,
    reduced,
    reshape,
    scalar,
    take,
    take_along,
    transpose,
    unsqueeze,
)
from ge_mlir.building.recurrent import recurrent_layer
from ge_mlir.building.regions import Results
from ge_mlir.building.values import Tracer, equal, op, ops, where
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.transforms.rewrite.defining import is_ranked, replace_by
from ge_mlir.transforms.rewrite.passes import PatternPass


def _top_k(top: ge.TopKV2, x: Tracer, k: Tracer) -> Results:
    indices = op(ge.TopIndices, x, k, dim=top.dim, largest=top.largest)
    return take_along(x, indices, top.dim), indices.to(DType.of_ge_code(top.indices_dtype))


def _one_hot(hot: ge.OneHot | ge.OnnxOneHot, x: Tracer, depth: Tracer, *values: Tracer) -> Tracer:
    size, x = scalar(take(merge(depth), 0)).to(DType.I64), x.to(DType.I64)
    if isinstance(hot, ge.OnnxOneHot):
        on, off = (take(merge(values[0]), n) for n in (1, 0))
        x = where(x < 0, x + size, x)
    else:
        on, off = (take(merge(value), 0) for value in values)
    is_hot = equal(unsqueeze(x, hot.axis), along(arange(x, size), hot.axis, x.rank + 1))
    return where(is_hot, on, off)


def _scatter(scatter: ge.ScatterLike, data: Tracer, indices: Tracer, updates: Tracer) -> Tracer:
    if updates.spec.size == 0:
        return data
    settings: dict[str, Any] = dict(scatter.properties)
    return op(type(scatter), data.widened(), indices, updates.widened(), **settings).to(data.dtype)


def _first_maximum(hard: ge.Hardmax | ge.HardMax, x: Tracer) -> Tracer:
    if x.spec.size == 0:  # an empty axis has no maximum
        return x
    axes = sorted(map(x.axis, hard.axes if isinstance(hard, ge.Hardmax) else [hard.axis]))
    order = [*(axis for axis in range(x.rank) if axis not in axes), *axes]
    rows = merge(moved := transpose(x, *order), -len(axes))
    best = op(ge.ArgMaxV2, rows, rows.rank - 1, keep_dims=True)
    hot = reshape(equal(best, arange(x, rows.size(-1))).to(x.dtype), moved.shape)
    return transpose(hot, *map(order.index, range(x.rank)))


def _normalized(norm: ge.LpNormalization, x: Tracer) -> Tracer:
    size = reduced(ge.ReduceL1 if norm.p == 1 else ge.ReduceL2, x.widened(), norm.axis, keeps=True)
    return where(equal(size, 0), 0, x / size).to(x.dtype)


def _triangle(trilu: ge.Trilu, x: Tracer, k: Tracer) -> Tracer:
    diagonal, limit = arange(x, x.size(-1)) - unsqueeze(arange(x, x.size(-2)), 1), scalar(k)
    return where(diagonal >= limit if trilu.upper else diagonal <= limit, x, x.constant(0))


def _has_diagonal(term: str) -> bool:
    return len(set(term)) < len(term)


def _without_diagonals(einsum: ge.Einsum, *operands: Tracer) -> Tracer:
    """Gather each diagonal first, so that no label comes twice in an operand."""
    (terms, result), plain = einsum.terms, []
    for term, x in zip(terms, operands, strict=True):
        while _has_diagonal(term):
            label = next(label for label in term if term.count(label) > 1)
            for _ in range(2):
                at = term.index(label)
                x = moveaxis(x, at - len(term) * ("." in term[:at]), -1)
                term = term[:at] + term[at + 1 :] + "?"
            x = take(merge(x, -2), arange(x, x.size(-1)) * (x.size(-1) + 1), -1)
            term = term[:-2] + label
        plain.append((term, x))
    equation = f"{','.join(term for term, _ in plain)}->{result}".replace(".", "...")
    return op(ge.Einsum, tuple(x for _, x in plain), equation=equation, N=len(plain))


def _with_statistics(norm: ge.LayerNormLike, *operands: Tracer | None) -> Results:
    """The norm by itself, and its other results from their formulas."""
    x = reduce(Tracer.__add__, (each.widened() for each in norm._by_role(operands).addends))
    axes = range(x.axis(norm.first_axis or 0), x.rank)
    mean = reduced(ge.ReduceMean, x, *axes, keeps=True)
    squares = op(ge.Square, x - mean if norm.centres else x)
    variance = reduced(ge.ReduceMean, squares, *axes, keeps=True)
    named = {"x": x, "mean": mean, "variance": variance}
    named["rstd"] = op(ge.Rsqrt, variance + norm.variance_epsilon)
    named["y"] = op(
        type(norm), *operands, **{name: getattr(norm, name) for name in norm.prototype.attrs}
    )
    pairs = zip(norm.prototype.outputs, norm.results, strict=False)
    return tuple(named[port.name].to(ge.spec_of(y).dtype) for port, y in pairs)


def _of_nothing(reduction: ge.GeOp, x: Tracer, *others: Tracer | None) -> Results:
    """The op on an empty constant, which folds."""
    empty, count = x.constant(np.empty(x.spec.static_shape)), len(reduction.results)
    return ops(type(reduction), count, empty, *others, **dict[str, Any](reduction.properties))


def _expansion(each: ge.GeOp) -> Callable[..., Results] | None:
    if isinstance(each, ge.ScatterLike):  # 16-bit sums would be rounded at every update
        updates = ge.spec_of(each.updates)
        rounds = updates.dtype in HALVES and each.reduction in ("add", "mul")
        return _scatter if rounds or updates.size == 0 else None
    if isinstance(each, ge.Reduce) and (spec := ge.spec_of(each.x)).is_static and not spec.size:
        return None if ge.constant_of(each.x) else _of_nothing
    if isinstance(each, ge.Trilu):
        return _triangle if each.k and ge.spec_of(each.k).ints is None else None
    if isinstance(each, ge.Einsum):
        return _without_diagonals if any(map(_has_diagonal, each.terms[0])) else None
    if isinstance(each, ge.LayerNormLike) and each.first_axis is not None:
        return _with_statistics if any(y.first_use for y in each.results[1:]) else None
    kinds: dict[Any, Callable[..., Results]] = {
        ge.RecurrentLayer: recurrent_layer,
        ge.TopKV2: _top_k,
        ge.Hardmax | ge.HardMax: _first_maximum,
        ge.LpNormalization: _normalized,
        ge.OneHot | ge.OnnxOneHot: _one_hot,
    }
    return next((expand for kind, expand in kinds.items() if isinstance(each, kind)), None)


class Expand(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        if (expand := _expansion(op)) and all(map(is_ranked, op.operands)):
            operands = op.operands if isinstance(op, ge.Einsum) else op.by_port(op.operands)
            replace_by(rewriter, op, operands, partial(expand, op))


@dataclass(frozen=True)
class ExpandOps(PatternPass):
    """Expand ops such as recurrent layers, TopK and OneHot into ops that have kernels."""

    name = "expand-ops"

    def patterns(self) -> list[RewritePattern]:
        return [Expand()]
