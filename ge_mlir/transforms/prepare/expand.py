"""Expanding ops into the parts that kernels compute. Unlike `--decompose`, it needs only ranks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ge_mlir.building.arrays import along, arange, merge, scalar, take, take_along, unsqueeze
from ge_mlir.building.recurrent import recurrent_layer
from ge_mlir.building.regions import Results
from ge_mlir.building.values import Tracer, equal, op, where
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import HALVES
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


def _expansion(each: ge.GeOp) -> Callable[..., Results] | None:
    if isinstance(each, ge.ScatterLike):  # 16-bit sums would be rounded at every update
        updates = ge.spec_of(each.updates)
        rounds = updates.dtype in HALVES and each.reduction in ("add", "mul")
        return _scatter if rounds or updates.size == 0 else None
    kinds: dict[Any, Callable[..., Results]] = {
        ge.RecurrentLayer: recurrent_layer,
        ge.TopKV2: _top_k,
        ge.OneHot | ge.OnnxOneHot: _one_hot,
    }
    return next((expand for kind, expand in kinds.items() if isinstance(each, kind)), None)


class Expand(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ge.GeOp, rewriter: PatternRewriter) -> None:
        if (expand := _expansion(op)) and all(map(is_ranked, op.operands)):
            replace_by(rewriter, op, op.by_port(op.operands), partial(expand, op))


@dataclass(frozen=True)
class ExpandOps(PatternPass):
    """Expand recurrent layers, TopK and OneHot into ops that have kernels."""

    name = "expand-ops"

    def patterns(self) -> list[RewritePattern]:
        return [Expand()]
