"""How to draw the ops of a decoder: rotary positions, and updates of a cache."""

from __future__ import annotations

from typing import Any

import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.testing.graphs.maker import Maker, Tensor, fits
from ge_mlir.testing.graphs.motifs import motif
from ge_mlir.testing.graphs.recipes import recipe


def _heads_and_tables(g: Maker) -> tuple[Tensor, ...]:
    x = g.some(DTypes.FLOAT, 1, 4)
    if not x.shape[-1] or x.shape[-1] % 2:
        x = g.tensor([*x.shape[:-1], g.pick([2, 6, 16, 40])], x.dtype, 0)
    return x, *(g.tensor(g.narrower(x.shape), x.dtype) for _ in range(2))


@recipe(ge.RotaryPositionEmbedding)
def _rotary(g: Maker, cls: Any) -> list[Tensor]:
    return g.results(cls, *_heads_and_tables(g), mode=g.number(0, 1))


@motif
def _rotary_formula(g: Maker) -> list[Tensor]:
    x, cos, sin = _heads_and_tables(g)
    half, axis = x.shape[-1] // 2, g.ints([-1])
    first, second = (
        g.op(ge.StridedSliceV2, x, g.ints([start]), g.ints([start + half]), axis)
        for start in (0, half)
    )
    turned = g.op(ge.ConcatD, [g.op(ge.Neg, second), first], concat_dim=-1)
    return [g.op(ge.Add, g.op(ge.Mul, x, cos), g.op(ge.Mul, sin, turned))]


@recipe(ge.CacheUpdate)
def _cache_update(g: Maker, cls: Any) -> list[Tensor]:
    cache = g.some(DTypes.NUMBER, 2, 4)
    axis, shape = g.number(1, cache.rank - 1), list(cache.shape)
    length = shape[axis]
    fits(length or cls is ge.AppendToCache)
    shape[axis] = g.number(1, max(length, 1))
    update, mode = g.tensor(shape, cache.dtype, 0.2), g.pick(["linear", "circular"])
    is_inside = cls is ge.TensorScatter and mode == "linear"
    last = length - shape[axis] if is_inside else length + 2
    starts = g.given(np.array(g.numbers(shape[0], 0, last), np.int64), 0.3)
    if cls is ge.TensorScatter:
        return g.results(cls, cache, update, starts, axis=axis, mode=mode)
    total = g.const(g.number(0, length + shape[axis]), DType.I64)
    return g.results(cls, cache, update, starts, total, axis=axis)
