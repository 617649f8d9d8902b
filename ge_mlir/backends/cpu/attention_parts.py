"""What the schedules for attention share: its operands, its heads and its softmax."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ge_mlir.backends.cpu.rows import CpuRow
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import ZERO, Index, Indices
from ge_mlir.backends.emit.memory import StridedView
from ge_mlir.backends.emit.values import Val
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.products import matmul_parts
from ge_mlir.backends.fused.rules.reductions import softmax_of
from ge_mlir.tensors.shapes import Shape, round_up
from ge_mlir.tensors.symbolic import Dim, content

_SKEW = 16
"""Elements between rows of scores, so that they do not compete for one cache set."""


class AttentionParts:
    """The heads are the last axis of the batch. Each `sharing` of them form a group."""

    def __init__(self, elements: Elements, anchors: Sequence[Any], target: Target) -> None:
        self.elements, self.target, self.scratch = elements, target, elements.kernel.frame.scratch
        self.scoring, self.softmax, self.mixing = anchors
        self.queries, self.keys, _ = matmul_parts(elements, self.scoring, flatten=False)
        shares, self.values, self.finish = matmul_parts(elements, self.mixing, flatten=False)
        self.dtype, self.share_dtype = self.queries.dtype, shares.dtype
        (self.rows,), self.depth = self.queries.lengths, self.queries.channels
        self.tokens, self.width = self.keys.columns, self.values.columns
        heads = content(self.queries.batch[-1]) if self.queries.batch else 1
        self.sharing = next(
            count
            for count in range(heads, 0, -1)
            if count == 1 or (not heads % count and self._share_keys(count))
        )

    @property
    def groups(self) -> Shape:
        batch = self.queries.batch
        return (*batch[:-1], batch[-1] // self.sharing) if batch else ()

    def batch(self, group: Indices, head: Index) -> Indices:
        return (*group[:-1], group[-1] * self.sharing + head) if group else ()

    def is_same_for(
        self, count: int, read: Callable[[Elements, Indices, Index, Index], Val]
    ) -> bool:
        """Whether each `count` heads in a row read one value, given a batch and two more indices.

        The builder gives equal expressions one SSA value, so a trial shows it for any spelling.
        """
        trial, (*outer, heads) = self.elements.trial(), self.queries.batch
        is_same = False
        for *at, group, head, a, b in trial.builder.loops([*outer, heads // count, count, 2, 2]):
            batches = ((*at, group * count + each) for each in (ZERO, head))
            first, other = (read(trial, batch, a, b) for batch in batches)
            is_same = first.ssa is other.ssa
        return is_same

    def _share_keys(self, count: int) -> bool:
        return all(
            self.is_same_for(count, lambda trial, at, k, n, x=x: x.read(trial, at, (k,), n))  # type: ignore[misc]
            for x in (self.keys, self.values)
        )

    def scores(self, rows: int) -> StridedView:
        return self.scratch(self.share_dtype, [rows, round_up(self.tokens, _SKEW) + _SKEW])

    def score(
        self, batch: Indices, row: Index, keys: Index, sums: Val, elements: Elements | None = None
    ) -> Val:
        """What the softmax gets for these dot products."""
        follow = (elements or self.elements).follow
        return follow(self.scoring.y, (*batch, row, keys), sums, self.softmax.x)[1]

    def weight(
        self, batch: Indices, row: Index, keys: Index, share: Val, elements: Elements | None = None
    ) -> Val:
        """What the values are multiplied by, for these results of the softmax."""
        follow = (elements or self.elements).follow
        return follow(self.softmax.y, (*batch, row, keys), share, self.mixing.x1)[1]

    def normalise(
        self, batch: Indices, row: Index, scores: StridedView, line: Index, start: Index, count: Dim
    ) -> None:
        """Turn the scores of `count` keys, in one line of `scores`, into their weights."""
        keys = CpuRow(
            self.elements,
            self.share_dtype,
            lambda at: scores[line, at[-1]],
            lambda _, span: (*batch, row, start + span),
            (),
            count,
            self.target.lanes(self.share_dtype),
            room=self.tokens,
        )
        share = softmax_of(keys)
        for spot in keys.spots():
            at = spot.indices[-1]
            scores[line, at] = self.weight(batch, row, at, share(spot))
