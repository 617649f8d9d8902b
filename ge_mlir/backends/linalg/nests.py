"""`linalg.generic` ops, from the formulas that our own kernels use.

A formula is traced once into a block that is thrown away. Each generic then copies the ops that its
element needs, and takes as an operand each tensor that those read along its own loops.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import GenericOp, IndexOp, YieldOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from ge_mlir.backends.emit.builder import INDEX, value_type
from ge_mlir.backends.emit.indexing import ZERO, Index, IndexLike, IndexVariable, broadcast_indices
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import Val, constant
from ge_mlir.backends.linalg.tensors import Tensor, TensorBuilder, loaded, new_builder, stored
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, product

Combine = Callable[[Val, Val], Val]


class Nest:
    """A loop for each axis of `shape`, which are at `indices`."""

    def __init__(self, out: TensorBuilder, shape: Sequence[Dim]) -> None:
        self._out, self.shape = out, tuple(shape)
        self._trace = Block(arg_types=[INDEX] * len(shape))
        self.builder = new_builder(self._trace, out.builder.variables)
        self.indices = tuple(
            Index.of(IndexVariable(counter, 0, (size or 2) - 1))
            for counter, size in zip(self._trace.args, shape, strict=True)
        )
        self._operands: dict[SSAValue, tuple[SSAValue, list[int | None]]] = {}
        """For an element read along the loops: its tensor, and the loop of each longer axis."""

    def read(self, x: Tensor, indices: Sequence[IndexLike] | None = None) -> Val:
        """The element of `x` at these indices, or else the one that is broadcast to ours."""
        if not isinstance(x.content, SSAValue) and product(x.shape) == 1:
            return constant(self.builder, x.content().item(), computed_as(x.dtype))
        at = broadcast_indices(self.indices, x.shape) if indices is None else indices
        element, axes = (
            self._out.extract(x, at, self.builder),
            [*zip(map(Index.of, at), x.shape, strict=True)],
        )
        own = {pair: loop for loop, pair in enumerate(zip(self.indices, self.shape, strict=True))}
        loops = {**own, (ZERO, 1): None}
        if all(axis in loops for axis in axes):
            self._operands[element.ssa] = self._out.ssa(x), [loops[axis] for axis in axes]
        return loaded(element, x.dtype)

    def tensor(
        self, element: Val, dtype: DType | None = None, without: Collection[int] = ()
    ) -> Tensor:
        """The tensor that has this element at each position. It lacks the axes in `without`."""
        dtype, kept = dtype or element.dtype, self._others(without)
        empty = self._out.empty(dtype, [self.shape[axis] for axis in kept])
        return self._generic(stored(element, dtype).ssa, empty, kept, kept, None)

    def reduce(self, term: Val, axes: Collection[int], combine: Combine, identity: float) -> Val:
        """All terms along these axes, combined."""
        kept, dtype = self._others(axes), term.dtype
        start = self._out.filled(identity, dtype, [self.shape[axis] for axis in kept])
        total = self._trace.insert_arg(value_type(dtype), len(self._trace.args))
        combined = combine(Val(self.builder, total, dtype), term)
        loops = [axis for axis, size in enumerate(self.shape) if axis in kept or size != 1]
        result = self._generic(combined.ssa, start, loops, kept, total)
        return self.read(result, [self.indices[axis] for axis in kept])

    def _others(self, axes: Collection[int]) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in axes]

    def _needed(self, value: SSAValue) -> Iterator[Operation]:
        """The traced ops that lead to `value`, from the last."""
        wanted = {value}
        for op in reversed(self._trace.ops):
            if not wanted.isdisjoint(op.results):
                yield op
                if op.results[0] not in self._operands:
                    wanted.update(x for inner in op.walk() for x in inner.operands)

    def _generic(
        self,
        value: SSAValue,
        start: Tensor,
        loops: list[int],
        kept: list[int],
        total: SSAValue | None,
    ) -> Tensor:
        def indexing(axes: Sequence[int | None]) -> AffineMapAttr:
            # An axis of size 1 follows the loop that it lines up with, if that has one turn.
            lined_up = [None] * len(axes) + [n if self.shape[n] == 1 else None for n in loops]
            units = [None if n in axes else n for n in lined_up[len(loops) :]]
            chosen = (unit if n is None else n for n, unit in zip(axes, units, strict=True))
            results = (
                AffineExpr.constant(0) if n is None else AffineExpr.dimension(loops.index(n))
                for n in chosen
            )
            return AffineMapAttr(AffineMap(len(loops), 0, tuple(results)))

        ops = [*self._needed(value)][::-1]
        reads = [op.results[0] for op in ops if op.results[0] in self._operands]
        output = self._out.ssa(start)
        body = Block(arg_types=[*(x.type for x in reads), value.type])
        copies: dict[Any, SSAValue] = dict(zip([*reads, total], body.args, strict=True))
        counters = [IndexOp(number) for number in range(len(loops))]
        copies |= {self._trace.args[n]: op.result for n, op in zip(loops, counters, strict=True)}
        computing = [op.clone(copies) for op in ops if op.results[0] not in self._operands]
        body.add_ops([*(op for op in counters if op.result.first_use), *computing])
        body.add_op(YieldOp(copies[value]))
        kinds = IteratorTypeAttr.reduction(), IteratorTypeAttr.parallel()
        generic = GenericOp(
            [self._operands[x][0] for x in reads],
            [output],
            Region(body),
            [*(indexing(self._operands[x][1]) for x in reads), indexing(kept)],
            [kinds[axis in kept] for axis in loops],
            [output.type],
        )
        return self._out.add(generic, start.dtype, start.shape)


def mapped(
    out: TensorBuilder, formula: Callable[..., Val], dtype: DType, shape: Sequence[Dim], *xs: Tensor
) -> Tensor:
    """Apply a formula to tensors that broadcast to `shape`."""
    nest = Nest(out, shape)
    return nest.tensor(formula(*map(nest.read, xs)), dtype)


def converted(
    out: TensorBuilder, x: Tensor, dtype: DType, shape: Sequence[Dim] | None = None
) -> Tensor:
    """`x` with another element type, and broadcast to `shape`."""
    shape = x.shape if shape is None else tuple(shape)
    return x if (x.dtype, x.shape) == (dtype, shape) else mapped(out, lambda x: x, dtype, shape, x)
