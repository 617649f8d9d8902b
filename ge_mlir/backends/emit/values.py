"""Scalars and vectors in a kernel, with Python's operators. A scalar stands for any lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from xdsl.dialects.builtin import DenseArrayBase, VectorType, i64
from xdsl.ir import Attribute, SSAValue

from ge_mlir.backends.emit.builder import INDEX, KernelBuilder, Properties, predicate, value_type
from ge_mlir.backends.emit.indexing import ZERO, Index, IndexLike, IndexVariable, PerLane
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.symbolic import Dim, Sym

ValOrNumber: TypeAlias = "Val | Sym | float"


@dataclass(frozen=True, eq=False)
class Val:
    """A scalar or a vector in a kernel, with its element type. Its operators emit ops."""

    builder: KernelBuilder
    ssa: SSAValue
    dtype: DType
    lanes: int = 1

    def like(self, number: ValOrNumber) -> Val:
        return number if isinstance(number, Val) else constant(self.builder, number, self.dtype)

    def splat(self, lanes: int) -> Val:
        if lanes == self.lanes:
            return self
        assert self.lanes == 1, f"{self.lanes} lanes cannot become {lanes}"
        return self._derive("vector.broadcast", [self.ssa], self.dtype, lanes)

    def apply(
        self,
        name: str,
        *others: ValOrNumber,
        dtype: DType | None = None,
        properties: Properties | None = None,
    ) -> Val:
        """The op `name` on this value and others, lane by lane."""
        operands = [self, *map(self.like, others)]
        if function := self.builder.library.get(name):
            return function(*operands)
        lanes = max(operand.lanes for operand in operands)
        values = [operand.splat(lanes).ssa for operand in operands]
        return self._derive(name, values, dtype or self.dtype, lanes, properties)

    def _derive(
        self,
        name: str,
        operands: Sequence[SSAValue],
        dtype: DType,
        lanes: int,
        properties: Properties | None = None,
    ) -> Val:
        value = self.builder.pure(name, operands, value_type(dtype, lanes), properties)
        return Val(self.builder, value, dtype, lanes)

    def by_type(self, floating: str, signed: str, unsigned: str | None = None) -> str:
        if self.dtype.is_float:
            return floating
        return (unsigned or signed) if self.is_unsigned else signed

    @property
    def is_unsigned(self) -> bool:
        return self.dtype.is_unsigned or self.dtype is DType.BOOL

    # Arithmetic

    def __add__(self, other: ValOrNumber) -> Val:
        return self.apply(self.by_type("arith.addf", "arith.addi"), other)

    def __sub__(self, other: ValOrNumber) -> Val:
        return self.apply(self.by_type("arith.subf", "arith.subi"), other)

    def __mul__(self, other: ValOrNumber) -> Val:
        return self.apply(self.by_type("arith.mulf", "arith.muli"), other)

    def __truediv__(self, other: ValOrNumber) -> Val:
        """Divide floats, or integers whose divisor is neither 0 nor -1."""
        return self.apply(self.by_type("arith.divf", "arith.divsi", "arith.divui"), other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Val:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Val:
        return self.like(other) / self

    def __neg__(self) -> Val:
        return self.apply("arith.negf") if self.dtype.is_float else 0 - self

    def __abs__(self) -> Val:
        return self if self.is_unsigned else self.apply(self.by_type("math.absf", "math.absi"))

    def fma(self, factor: ValOrNumber, term: ValOrNumber) -> Val:
        """self * factor + term, in one instruction where there is one."""
        return self.apply("math.fma", factor, term) if self.dtype.is_float else self * factor + term

    # Bits and truth values

    def __and__(self, other: ValOrNumber) -> Val:
        return self.apply("arith.andi", other)

    def __or__(self, other: ValOrNumber) -> Val:
        return self.apply("arith.ori", other)

    def __xor__(self, other: ValOrNumber) -> Val:
        return self.apply("arith.xori", other)

    def __invert__(self) -> Val:
        return self ^ -1

    def __lshift__(self, other: ValOrNumber) -> Val:
        return self.apply("arith.shli", other)

    def __rshift__(self, other: ValOrNumber) -> Val:
        return self.apply("arith.shrui" if self.is_unsigned else "arith.shrsi", other)

    # Comparisons. Only `ne` holds for a NaN.

    def _compare(self, other: ValOrNumber, *relations: str) -> Val:
        name = self.by_type("arith.cmpf", "arith.cmpi")
        properties = predicate(name, self.by_type(*relations))
        return self.apply(name, other, dtype=DType.BOOL, properties=properties)

    def __lt__(self, other: ValOrNumber) -> Val:
        return self._compare(other, "olt", "slt", "ult")

    def __le__(self, other: ValOrNumber) -> Val:
        return self._compare(other, "ole", "sle", "ule")

    def __gt__(self, other: ValOrNumber) -> Val:
        return self._compare(other, "ogt", "sgt", "ugt")

    def __ge__(self, other: ValOrNumber) -> Val:
        return self._compare(other, "oge", "sge", "uge")

    def eq(self, other: ValOrNumber) -> Val:
        return self._compare(other, "oeq", "eq")

    def ne(self, other: ValOrNumber) -> Val:
        return self._compare(other, "une", "ne")

    def is_nan(self) -> Val:
        return self._compare(self, "uno", "ne")

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known yet; use select")

    # Conversions

    def bits_as(self, dtype: DType) -> Val:
        if value_type(dtype) == value_type(self.dtype):
            return Val(self.builder, self.ssa, dtype, self.lanes)
        return self.apply("arith.bitcast", dtype=dtype)

    def regrouped(self, dtype: DType) -> Val:
        """The bits of this vector as more or fewer integers of another size, the lowest first."""
        lanes, builder = self.lanes * self.dtype.size // dtype.size, self.builder
        if dtype.size == self.dtype.size:
            return self.bits_as(dtype)
        if lanes > 1:
            return self._derive("vector.bitcast", [self.ssa], dtype, lanes)
        vector = builder.pure("vector.bitcast", [self.ssa], _vector_of_one(dtype))
        return self._derive("vector.extract", [vector], dtype, 1, _position(0))

    def to(self, dtype: DType) -> Val:
        """Convert as C does, between any types but the 16-bit floats."""
        source = self.dtype
        if dtype is source:
            return self
        if dtype is DType.BOOL:
            return self.ne(0)
        if source.is_float and dtype.is_float:
            name = "arith.extf" if dtype.size > source.size else "arith.truncf"
        elif source.is_float:
            # Through a wide signed type, so that a value out of range wraps as NumPy's does.
            wide = DType.I64 if dtype.size == 8 or dtype is DType.U32 else DType.I32
            signed = self.apply("arith.fptosi", dtype=wide).to(dtype)
            if dtype is not DType.U64:
                return signed
            return select(self < 0, signed, self.apply("arith.fptoui", dtype=dtype))
        elif dtype.is_float:
            name = "arith.uitofp" if self.is_unsigned else "arith.sitofp"
        elif source is DType.BOOL or dtype.size > source.size:
            name = "arith.extui" if self.is_unsigned else "arith.extsi"
        elif dtype.size < source.size:
            name = "arith.trunci"
        else:
            return self.bits_as(dtype)
        return self.apply(name, dtype=dtype)

    # Lanes

    def lane(self, number: int) -> Val:
        if self.lanes == 1:
            return self
        return self._derive("vector.extract", [self.ssa], self.dtype, 1, _position(number))

    def across(self, combine: Callable[[Val, Val], Val]) -> Val:
        """All lanes combined into one scalar."""
        half = self.lanes // 2
        if not half:
            return self
        total = combine(self.part(0, half), self.part(half, half)).across(combine)
        return combine(total, self.lane(self.lanes - 1)) if self.lanes % 2 else total

    def part(self, start: int, count: int) -> Val:
        if count == self.lanes:
            return self
        if count == 1:
            return self.lane(start)
        return self.shuffled(self, range(start, start + count))

    def shuffled(self, other: Val, lanes: Sequence[int]) -> Val:
        """These lanes of this vector and another, laid end to end."""
        mask = {"mask": DenseArrayBase.from_list(i64, lanes)}
        return self._derive("vector.shuffle", [self.ssa, other.ssa], self.dtype, len(lanes), mask)

    def as_index(self, size: Dim) -> Index:
        """An integer value, which must lie in [0, size), as an index."""
        each = [
            Index.of(
                IndexVariable(self.builder.pure("arith.index_cast", [lane.ssa], INDEX), 0, size - 1)
            )
            for lane in map(self.to(DType.I64).lane, range(self.lanes))
        ]
        return each[0] if self.lanes == 1 else Index.of(PerLane(tuple(each)))


@cache
def _vector_of_one(dtype: DType) -> Attribute:
    return VectorType(value_type(dtype), [1])


@cache
def _position(number: int) -> Properties:
    return {"static_position": DenseArrayBase.from_list(i64, [number])}


def constant(builder: KernelBuilder, number: float | Sym, dtype: DType) -> Val:
    if isinstance(number, Sym):
        return index_value(builder, number).to(dtype)
    if dtype.is_float:
        number = float(number)
    else:
        bits = 1 if dtype is DType.BOOL else 8 * dtype.size
        number = (int(number) + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return Val(builder, builder.constant(number, value_type(dtype)), dtype)


def select(condition: Val, then: ValOrNumber, otherwise: ValOrNumber) -> Val:
    model = then if isinstance(then, Val) else otherwise
    assert isinstance(model, Val)
    return condition.apply(
        "arith.select", model.like(then), model.like(otherwise), dtype=model.dtype
    )


def from_lanes(scalars: Sequence[Val]) -> Val:
    first = scalars[0]
    vector = first.splat(len(scalars))
    for number, scalar in enumerate(scalars):
        if scalar.ssa is not first.ssa:
            operands = [scalar.ssa, vector.ssa]
            vector = vector._derive(
                "vector.insert", operands, first.dtype, vector.lanes, _position(number)
            )
    return vector


def index_value(builder: KernelBuilder, index: IndexLike, dtype: DType = DType.I64) -> Val:
    """An index as an integer value."""
    index = Index.of(index)
    if index.lanes > 1:
        first = index.at_lane(0)
        offsets = [
            index_value(builder, index.at_lane(n) - first, dtype) for n in range(index.lanes)
        ]
        return index_value(builder, first, dtype) + from_lanes(offsets)
    if not index.terms and isinstance(index.constant, int):
        return constant(builder, index.constant, dtype)
    return Val(
        builder, builder.pure("arith.index_cast", [builder.index(index)], value_type(dtype)), dtype
    )


def fold(
    builder: KernelBuilder,
    stop: IndexLike,
    initial: Sequence[Val],
    body: Callable[[Index, list[Val]], Sequence[Val]],
    name: str = "k",
    start: Index = ZERO,
    step: int = 1,
) -> list[Val]:
    """`KernelBuilder.fold` on values that know their types. Each keeps its lanes."""

    def wrap(values: Sequence[SSAValue]) -> list[Val]:
        return [
            Val(builder, v, old.dtype, old.lanes) for v, old in zip(values, initial, strict=True)
        ]

    def turn(index: Index, values: Sequence[SSAValue]) -> list[SSAValue]:
        results = body(index, wrap(values))
        return [new.splat(old.lanes).ssa for new, old in zip(results, initial, strict=True)]

    return wrap(builder.fold(stop, [value.ssa for value in initial], turn, name, start, step))


def fold_nest(
    builder: KernelBuilder,
    shape: Sequence[Dim],
    initial: Sequence[Val],
    body: Callable[[tuple[Index, ...], list[Val]], Sequence[Val]],
) -> list[Val]:
    """`fold` over every position in a shape."""
    if not shape:
        return list(body((), list(initial)))

    def step(outer: Index, values: list[Val]) -> list[Val]:
        return fold_nest(builder, shape[1:], values, lambda inner, now: body((outer, *inner), now))

    return fold(builder, shape[0], initial, step)
