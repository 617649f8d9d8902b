"""Finding the keys, at either end, that a mask hides from a whole band of queries.

A mask is data, so the kernel looks at it: it takes the least and the greatest possible product
through the ops before the softmax. Leaving such keys out changes no result, provided that the
operands are small enough for those bounds to hold, and so hold no NaN that would have spread.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ge_mlir.backends.cpu.attention_parts import AttentionParts
from ge_mlir.backends.cpu.loops import spans, vector_loops
from ge_mlir.backends.emit.indexing import Index, IndexLike, Indices, probe
from ge_mlir.backends.emit.mathlib import maximum, minimum
from ge_mlir.backends.emit.memory import StridedView
from ge_mlir.backends.emit.values import Val, constant, fold, index_value, select
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.dialects import ge
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, at_least, is_positive

_FEWEST_KEYS = 160
"""With fewer, looking costs about as much as it can save."""
_MOST_KEYS, _MOST_DEPTH = 2**30, 1000
_LARGEST_OPERAND, _LARGEST_PRODUCT = 1e12, 1e27
_HIDDEN, _VISIBLE = -1e30, -1e29
"""A score below the first has a share of exactly 0, beside one above the second."""
_MONOTONE = (
    ge.Add | ge.Sub | ge.Mul | ge.Adds | ge.Muls | ge.Tanh | ge.Minimum | ge.Maximum | ge.View
)


class HiddenKeys:
    def __init__(self, parts: AttentionParts) -> None:
        self.parts, self.builder = parts, parts.elements.builder
        self.zero = constant(self.builder, 0, DType.I32)
        self.is_long = is_positive(parts.tokens - (_FEWEST_KEYS - 1)) * is_positive(
            _MOST_KEYS - parts.tokens
        )
        self.is_wild, self.has_wild_query, self.ends = (
            parts.scratch(DType.I32, [size]).memory for size in (1, 1, 2)
        )
        self.is_wild.store(0, self.zero)

    @staticmethod
    def of(parts: AttentionParts) -> HiddenKeys | None:
        """None unless there may be many keys, and what happens to a score has a mask's form."""
        if at_least(_FEWEST_KEYS - 1, parts.tokens) or not at_least(_MOST_DEPTH, parts.depth):
            return None
        ops = _monotone_path(parts.scoring.y, parts.softmax.x)
        has_mask = any(
            (ge.dims_of(x) or (1,))[-1] != 1 and x.owner not in (*ops, parts.scoring)
            for op in ops
            for x in op.operands
        )
        return (
            HiddenKeys(parts)
            if has_mask and parts.dtype is parts.share_dtype is DType.F32
            else None
        )

    def watched(self, value: Val, *, is_query: bool = False) -> Val:
        """Note it if an element of an operand is too large, or is not a number."""
        is_wild = ~(abs(value) < _LARGEST_OPERAND)
        with self.builder.when(is_wild.across(Val.__or__).ssa):
            (self.has_wild_query if is_query else self.is_wild).store(0, self.zero.like(1))
        return value

    def needed(
        self, band: StridedView, batch: Indices, first: Index, count: IndexLike, turn: Index
    ) -> tuple[Index, Dim]:
        """The first key that a band needs, and their number. `turn` is 0 for its first head."""
        parts, builder, tokens = self.parts, self.builder, self.parts.tokens
        self.has_wild_query.store(0, self.zero)
        rows = Index.of(count) * self.is_long
        for row in builder.loop(rows, "row"):
            for span in spans(builder, parts.depth, parts.target.lanes(DType.F32)):
                self.watched(band[row, span], is_query=True)
        is_shared = parts.sharing > 1 and parts.is_same_for(parts.sharing, self._reach)
        for _ in builder.loop(1 - turn.clamp(0, 1) if is_shared else 1, "new"):
            ends = fold(
                builder,
                rows,
                [self.zero + _MOST_KEYS, self.zero],
                lambda row, now: self._widened(now, batch, first + row),
                "row",
            )
            for number, end in enumerate(ends):
                self.ends.store(number, end)
        start, stop = (self.ends.load(number).to(DType.I64) for number in (0, 1))
        is_wild = (self.is_wild.load(0) | self.has_wild_query.load(0)).ne(0)
        takes_all = is_wild | stop.eq(0) | (stop > tokens)
        start, stop = select(takes_all, 0, start), select(takes_all, tokens, stop)
        return start.as_index(tokens), builder.new_size((stop - start).as_index(tokens + 1))

    def _reach(self, elements: Elements, batch: Indices, row: Index, keys: Index) -> Val:
        """1 more than the number of a visible key, 0 for a hidden one, and else more than any."""
        parts, builder = self.parts, elements.builder
        bound = constant(builder, _LARGEST_PRODUCT, DType.F32)
        a, b = (
            parts.score(batch, row, keys, end, elements)
            for end in (bound, bound.like(-_LARGEST_PRODUCT))
        )
        is_ignored = parts.weight(batch, row, keys, bound.like(0), elements).eq(0)
        number = index_value(builder, keys + 1, DType.I32)
        reach = select((a > _VISIBLE) & (b > _VISIBLE), number, _MOST_KEYS)
        return select((a <= _HIDDEN) & (b <= _HIDDEN) & is_ignored, 0, reach)

    def _widened(self, ends: Sequence[Val], batch: Indices, row: Index) -> list[Val]:
        """The start and the stop of the needed keys, with those of one more row."""
        parts, (start, stop), own = self.parts, ends, self.zero
        for count, span_at in vector_loops(parts.tokens, parts.target.lanes(DType.F32))[:1]:

            def step(at: Index, now: list[Val], span_at: Any = span_at) -> list[Val]:
                reach = self._reach(parts.elements, batch, row, span_at(at))
                number = (reach - 1).bits_as(DType.U32)  # the largest of all for a hidden key
                return [minimum(now[0], number), maximum(now[1], reach)]

            lanes = span_at(probe(count)).lanes
            initial = [start.bits_as(DType.U32).splat(lanes), own.splat(lanes)]
            least, most = fold(self.builder, count, initial, step, "key")
            start, own = least.across(minimum).bits_as(DType.I32), most.across(maximum)
        # A row with no visible key gives every key a share.
        return [start, maximum(stop, select(own.eq(0), _MOST_KEYS, own))]


def _monotone_path(start: SSAValue, end: SSAValue) -> list[Any]:
    """The ops from `start` to `end`, if each only rises or only falls with it. Otherwise none."""
    ops: list[Any] = []
    while start is not end:
        if not start.has_one_use():
            return []
        op, port = next((use.operation, use.index) for use in start.uses)
        is_monotone = (
            isinstance(op, _MONOTONE)
            or (isinstance(op, ge.Div | ge.RealDiv | ge.MaskedFill) and port == 0)
            or (isinstance(op, ge.SelectV2) and port > 0)
            or (isinstance(op, ge.Cast) and op.target.is_float)
        )
        if not is_monotone:
            return []
        ops.append(op)
        start = op.results[0]
    return ops
