"""Building ops on whole tensors. A size is a formula, which becomes `index` arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    TensorType,
    i64,
)
from xdsl.dialects.linalg.ops import FillOp, TransposeOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ge_mlir.backends.emit.builder import INDEX, KernelBuilder, op_class, value_type
from ge_mlir.backends.emit.indexing import Index, IndexLike
from ge_mlir.backends.emit.memory import computed_as, decoded, encoded, rounded_to
from ge_mlir.backends.emit.values import Val, constant
from ge_mlir.dialects.ge.dense import exact_dense
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.dialects.structured import Reshape
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Shape
from ge_mlir.tensors.symbolic import Dim, product


@dataclass(frozen=True, eq=False)
class Tensor:
    dtype: DType
    shape: Shape
    content: SSAValue | Callable[[], Array]
    """A constant stays an array until an op reads it, so that it can be rearranged for free."""


def held_as(dtype: DType) -> DType:
    """Upstream's tools disagree on elements of under 16 bits, so those are held as bytes."""
    if not dtype.is_storage:
        return dtype
    return DType.U8 if dtype.is_float else computed_as(dtype)


@cache
def tensor_type(dtype: DType, shape: Shape) -> TensorType[Attribute]:
    sizes = [size if isinstance(size, int) else DYNAMIC_INDEX for size in shape]
    return TensorType(value_type(held_as(dtype)), sizes)


def loaded(held: Val, dtype: DType) -> Val:
    """An element as formulas compute on it."""
    if dtype in HALVES:
        return held.apply("arith.extf", dtype=DType.F32)
    return decoded(held, dtype) if dtype.is_storage and dtype.is_float else held


def stored(element: Val, dtype: DType) -> Val:
    """An element as a tensor holds it."""
    element = element.to(computed_as(dtype))
    if dtype in HALVES:
        return element.apply("arith.truncf", dtype=dtype)
    if not dtype.is_storage:
        return element
    return encoded(element, dtype) if dtype.is_float else rounded_to(element, dtype)


def new_builder(block: Block, variables: dict[str, SSAValue]) -> KernelBuilder:
    builder = KernelBuilder(block, {})
    builder.keeps_math, builder.variables = True, variables
    return builder


class TensorBuilder:
    """Appends ops to a block. `outer` builds the block around it, if there is one."""

    def __init__(self, block: Block, outer: TensorBuilder | None = None) -> None:
        variables = dict(outer.builder.variables) if outer else {}
        self.builder: KernelBuilder = new_builder(block, variables)
        self._root: TensorBuilder = outer._root if outer else self
        self._constants: dict[Tensor, SSAValue] = {}

    def ssa(self, x: Tensor) -> SSAValue:
        if isinstance(x.content, SSAValue):
            return x.content
        if x not in (known := self._root._constants):
            array, held = x.content(), held_as(x.dtype).numpy
            array = array.view(held) if x.dtype.is_float else array.astype(held, copy=False)
            type = tensor_type(x.dtype, x.shape)
            op = arith.ConstantOp.create(
                result_types=[type], properties={"value": exact_dense(type, array.tobytes())}
            )
            known[x] = self._root.builder.add(op, depth=0).results[0]
        return known[x]

    def add(self, op: Operation, dtype: DType, shape: Sequence[Dim]) -> Tensor:
        return Tensor(dtype, tuple(shape), self.builder.add(op).results[0])

    def _mixed(self, entries: Sequence[IndexLike]) -> list[Any]:
        """Each entry as a number if it is one, and otherwise as a value."""
        plain = [x.constant if isinstance(x, Index) and not x.terms else x for x in entries]
        return [x if isinstance(x, int) else self.builder.index(x) for x in plain]

    def _split(self, entries: Sequence[IndexLike]) -> tuple[list[SSAValue], list[int]]:
        """The entries as upstream's ops take them: the values, and a list with gaps for those."""
        mixed = self._mixed(entries)
        numbers = [x if isinstance(x, int) else DYNAMIC_INDEX for x in mixed]
        return [x for x in mixed if not isinstance(x, int)], numbers

    # Elements

    def read(
        self, x: Tensor, indices: Sequence[IndexLike], builder: KernelBuilder | None = None
    ) -> Val:
        return loaded(self.extract(x, indices, builder or self.builder), x.dtype)

    def extract(self, x: Tensor, indices: Sequence[IndexLike], builder: KernelBuilder) -> Val:
        operands, held = [self.ssa(x), *map(builder.index, indices)], held_as(x.dtype)
        return Val(builder, builder.pure("tensor.extract", operands, value_type(held)), held)

    def written(self, x: Tensor, indices: Sequence[IndexLike], element: Val) -> Tensor:
        """`x` with one element changed. IREE miscompiles `tensor.insert` in a loop."""
        return self.with_slice(
            x, indices, self._of(stored(element, x.dtype), x.dtype, len(indices))
        )

    def _of(self, held: Val, dtype: DType, rank: int) -> Tensor:
        op = tensor.FromElementsOp(held.ssa, result_type=tensor_type(dtype, (1,) * rank))
        return self.add(op, dtype, (1,) * rank)

    def size(self, x: Tensor, axis: int) -> SSAValue:
        return self.builder.pure("tensor.dim", [self.ssa(x), self.builder.constant(axis)], INDEX)

    # New tensors

    def empty(self, dtype: DType, shape: Sequence[Dim]) -> Tensor:
        op = tensor.EmptyOp(self._split(shape)[0], tensor_type(dtype, tuple(shape)))
        return self.add(op, dtype, shape)

    def _scalar(self, number: float, dtype: DType) -> SSAValue:
        return stored(constant(self.builder, number, computed_as(dtype)), dtype).ssa

    def filled(self, number: float, dtype: DType, shape: Sequence[Dim]) -> Tensor:
        empty = self.ssa(self.empty(dtype, shape))
        return self.add(FillOp([self._scalar(number, dtype)], [empty], [empty.type]), dtype, shape)

    def named(self, name: str, *operands: Tensor, **vectors: Sequence[int]) -> Tensor:
        """A named op of `linalg`. The last operand is what it adds to."""
        cls: Any = op_class(f"linalg.{name}")
        *inputs, output = map(self.ssa, operands)
        op = cls.build(
            operands=[inputs, [output]],
            result_types=[[output.type]],
            properties={
                key: DenseIntOrFPElementsAttr.from_list(TensorType(i64, [len(values)]), values)
                for key, values in vectors.items()
            },
            regions=[cls.get_hidden_region(inputs, [output])],
        )
        return self.add(op, operands[-1].dtype, operands[-1].shape)

    # Moving elements

    def cast(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """`x` under other formulas for the same sizes."""
        if x.shape == (shape := tuple(shape)):
            return x
        if (type := tensor_type(x.dtype, shape)) == tensor_type(x.dtype, x.shape):
            return replace(x, shape=shape)
        return self.add(tensor.CastOp(self.ssa(x), type), x.dtype, shape)

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        shape, content = tuple(x.shape[axis] for axis in order), x.content
        if (moving := [axis for axis in order if x.shape[axis] != 1]) == sorted(moving):
            return self.reshape(x, shape)
        if not isinstance(content, SSAValue):
            return Tensor(x.dtype, shape, lambda: content().transpose(order))
        empty = self.ssa(self.empty(x.dtype, shape))
        op = TransposeOp(content, empty, DenseArrayBase.from_list(i64, order), empty.type)
        return self.add(op, x.dtype, shape)

    def reshape(self, x: Tensor, sizes: Sequence[Dim]) -> Tensor:
        """Collapse each run of axes that changes, and then expand it."""
        shape, content = tuple(sizes), x.content
        if shape == x.shape:
            return x
        if 0 in (*shape, *x.shape):
            return self.empty(x.dtype, shape)
        if not isinstance(content, SSAValue) and product(shape) == product(x.shape):
            return Tensor(x.dtype, shape, lambda: content().reshape(shape))
        if not (shape and x.shape):
            only = self.extract(x, [0] * len(x.shape), self.builder)
            return self.cast(self._of(only, x.dtype, len(shape)), shape)
        before, after = _runs(x.shape, shape)
        if any(sum(not isinstance(shape[axis], int) for axis in run) > 1 for run in after):
            # Upstream cannot lower an axis that expands into several dynamic ones.
            given = tensor.FromElementsOp(*map(self.builder.index, shape))
            type = tensor_type(x.dtype, shape)
            reshape = Reshape(self.ssa(x), self.builder.add(given).results[0], type)
            return self.add(reshape, x.dtype, shape)
        if len(before) < len(x.shape):
            merged = tuple(product(x.shape[axis] for axis in run) for run in before)
            collapse = tensor.CollapseShapeOp.create(
                operands=[self.ssa(x)],
                result_types=[tensor_type(x.dtype, merged)],
                properties={"reassociation": _reassociation(before)},
            )
            x = self.add(collapse, x.dtype, merged)
        x = self.cast(x, [product(shape[axis] for axis in run) for run in after])
        if len(after) < len(shape):
            values, numbers = self._split(shape)
            type, groups = tensor_type(x.dtype, shape), _reassociation(after)
            expand = tensor.ExpandShapeOp(self.ssa(x), values, groups, numbers, type)
            x = self.add(expand, x.dtype, shape)
        return x

    def slice(
        self,
        x: Tensor,
        starts: Sequence[IndexLike],
        shape: Sequence[Dim],
        steps: Sequence[Dim] = (),
    ) -> Tensor:
        if tuple(shape) == x.shape:
            return x
        first, sizes, strides = map(self._mixed, (starts, shape, steps or [1] * len(shape)))
        op = tensor.ExtractSliceOp(
            self.ssa(x), first, sizes, strides, tensor_type(x.dtype, tuple(shape))
        )
        return self.add(op, x.dtype, shape)

    def with_slice(self, x: Tensor, starts: Sequence[IndexLike], part: Tensor) -> Tensor:
        """`x` with `part` written over it."""
        bounds = [*map(self._split, (starts, part.shape, [1] * len(starts)))]
        names = "static_offsets", "static_sizes", "static_strides"
        op = tensor.InsertSliceOp.build(
            operands=[self.ssa(part), self.ssa(x), *(values for values, _ in bounds)],
            result_types=[self.ssa(x).type],
            properties={
                name: DenseArrayBase.from_list(i64, numbers)
                for name, (_, numbers) in zip(names, bounds, strict=True)
            },
        )
        return self.add(op, x.dtype, x.shape)

    def pad(self, x: Tensor, margins: Sequence[tuple[Dim, Dim]], fill: float | Val) -> Tensor:
        shape = tuple(size + a + b for size, (a, b) in zip(x.shape, margins, strict=True))
        if all(margin == (0, 0) for margin in margins):
            return x
        (low, static_low), (high, static_high) = map(self._split, zip(*margins, strict=True))
        value = stored(fill, x.dtype).ssa if isinstance(fill, Val) else self._scalar(fill, x.dtype)
        if 0 in x.shape:
            empty = self.ssa(self.empty(x.dtype, shape))
            return self.add(FillOp([value], [empty], [empty.type]), x.dtype, shape)
        body = Region(Block([tensor.YieldOp(value)], arg_types=[INDEX] * len(shape)))
        type = tensor_type(x.dtype, shape)
        op = tensor.PadOp(self.ssa(x), low, high, body, static_low, static_high, type)
        return self.add(op, x.dtype, shape)

    def concat(self, parts: Sequence[Tensor], axis: int, shape: Sequence[Dim]) -> Tensor:
        parts = [x for x in parts if x.shape[axis] != 0] or parts[:1]
        parts = [self.cast(x, (*shape[:axis], x.shape[axis], *shape[axis + 1 :])) for x in parts]
        if len(parts) == 1:
            return parts[0]
        type = tensor_type(parts[0].dtype, tuple(shape))
        return self.add(tensor.ConcatOp([*map(self.ssa, parts)], axis, type), parts[0].dtype, shape)


def constant_tensor(value: Any, dtype: DType) -> Tensor:
    array = np.asarray(value, dtype.numpy)
    return Tensor(dtype, array.shape, lambda: array)


def _runs(before: Shape, after: Shape) -> tuple[list[range], list[range]]:
    """The axes of two shapes of one size, in as many runs of equal sizes as can be proved."""
    cuts = [(0, 0)]
    for i in range(1, len(before)):
        size = product(before[:i])
        fitting = (j for j in range(cuts[-1][1] + 1, len(after)) if product(after[:j]) == size)
        cuts += [(i, j) for j in [next(fitting, 0)] if j]
    ends = [*cuts[1:], (len(before), len(after))]
    return tuple(  # type: ignore[return-value]
        [range(start[side], end[side]) for start, end in zip(cuts, ends, strict=True)]
        for side in (0, 1)
    )


def _reassociation(runs: Sequence[range]) -> Any:
    return ArrayAttr(ArrayAttr(IntegerAttr(axis, i64) for axis in run) for run in runs)
