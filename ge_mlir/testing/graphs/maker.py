"""Building a random graph. Each op is run as it is added, so the graph is known to work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.ir import Block, Region, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import fields, signature
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.driver.numerics.changes import ancestors
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.dtypes import COMPUTED_TYPES, DType, DTypes
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import unknown_size
from ge_mlir.testing.graphs.case import Case, module_of
from ge_mlir.testing.graphs.undefined import is_undefined, may_fail

T = TypeVar("T")

MAX_ELEMENTS = 20_000
SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17, 33)
SPECIAL_FLOATS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -20.0, 100.0)


class Unfit(Exception):
    """A recipe drew something that its op does not take."""


def fits(condition: object) -> None:
    if not condition:
        raise Unfit


class Tensor(NamedTuple):
    value: SSAValue
    array: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def rank(self) -> int:
        return self.array.ndim

    @property
    def dtype(self) -> DType:
        return DType.from_numpy(self.array.dtype)


class Maker:
    most_elements = MAX_ELEMENTS

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.block = rng, Block()
        self.pool: list[Tensor] = []
        self.inputs: Any = []
        """The array of each input; None within a region."""
        self.dim_names: list[list[str]] = []
        self.dtype = DType.F32 if self.chance(0.5) else self.pick(COMPUTED_TYPES)
        self.has_specials, self.has_empties = self.chance(0.35), self.chance(0.12)
        self.is_dynamic = self.chance(0.15)

    # Drawing

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def pick(self, choices: Iterable[T]) -> T:
        listed = list(choices)
        fits(listed)
        return listed[self.rng.integers(len(listed))]

    def number(self, low: int, high: int) -> int:
        fits(low <= high)
        return int(self.rng.integers(low, high + 1))

    def numbers(self, count: int, low: int, high: int) -> list[int]:
        return [self.number(low, high) for _ in range(count)]

    def choice(self, cls: Any, name: str) -> Any:
        return self.pick(cls.prototype.attrs[name].choices)

    def filter_layout(self, cls: Any, layout: str) -> str:
        orders = cls.prototype.attrs["filter_format"].choices
        return self.pick(order for order in orders if len(order) == len(layout))

    def size(self) -> int:
        return 0 if self.has_empties and self.chance(0.2) else self.pick(SIZES)

    def shape(self, rank: int) -> list[int]:
        while prod(shape := [self.size() for _ in range(rank)]) > 1500:
            pass
        return shape

    def axis(self, rank: int) -> int:
        return self.number(-rank, rank - 1)

    def axes(self, rank: int, least: int = 0) -> list[int]:
        chosen = self.rng.permutation(rank)[: self.number(least, rank)].tolist()
        return [axis - rank * self.chance(0.3) for axis in chosen]

    def any_dtype(self, family: DTypes = DTypes.ANY) -> DType:
        if self.dtype in family.members and self.chance(0.9):
            return self.dtype
        if DType.F32 in family.members and self.chance(0.5):
            return DType.F32
        return self.pick(dtype for dtype in DType if dtype in family.members)

    def values(self, shape: Sequence[int], dtype: DType, is_plain: bool = False) -> Array:
        rng, is_special = self.rng, self.has_specials and not is_plain and self.chance(0.7)
        if dtype is DType.BOOL:
            return np.asarray(rng.random(shape) < 0.5)
        array: Array
        specials: Sequence[float]
        if dtype.is_float:
            array, specials = rng.standard_normal(shape) * self.pick([1, 1, 3]), SPECIAL_FLOATS
            array = np.round(array * 2) / 2 if self.chance(0.15) else array
            array = abs(array) if self.chance(0.15) else array
            array = self.awkward(array) if not is_plain and self.chance(0.08) else array
        else:
            limits = np.iinfo(dtype.numpy)
            array = rng.integers(max(limits.min, -9), 10, shape)
            array = np.where(array == 0, 1, array) if self.chance(0.6) else array
            specials = limits.min, limits.max, limits.max // 2 + 1, max(limits.min, -1)
        array = np.array(array).astype(dtype.numpy)
        for _ in range(self.number(1, 4) if is_special and array.size else 0):
            array.flat[rng.integers(array.size)] = self.pick(specials)
        return array

    def awkward(self, array: Array) -> Array:
        """With constant rows, or with one outlier."""
        if not array.ndim or not array.size:
            return array
        if self.chance(0.5):
            return np.broadcast_to(array[..., :1], array.shape)
        return self.with_outlier(array, self.pick([-90, 300, -9999]))

    def with_outlier(self, array: Array, outlier: float) -> Array:
        array = np.array(array)
        array.flat[self.rng.integers(array.size)] = outlier
        return array

    # Tensors

    def input(self, array: Array) -> Tensor:
        dims = [unknown_size() if self.is_dynamic and self.chance(0.4) else n for n in array.shape]
        type = type_of_spec(Spec(DType.from_numpy(array.dtype), tuple(dims)))
        self.inputs.append(array)
        self.dim_names.append([f"n{n}" if self.chance(0.5) else "" for n in array.shape])
        return Tensor(self.block.insert_arg(type, len(self.block.args)), array)

    def const(self, value: Any, dtype: DType | None = None) -> Tensor:
        op = (ge.Constant if self.chance(0.05) else ge.Const)(value, dtype)
        self.block.add_op(op)
        return Tensor(op.y, op.array())

    def given(self, array: Array, constant: float = 0.5) -> Tensor:
        """A constant or a new input. A region has no inputs of its own."""
        return (
            self.const(array) if self.inputs is None or self.chance(constant) else self.input(array)
        )

    def ints(self, values: Any, dtype: DType | None = None) -> Tensor:
        dtype = dtype or self.pick([DType.I32, DType.I64])
        fits(all(map(dtype.holds, np.ravel(values).tolist())))
        return self.given(np.array(values, dtype.numpy), 0.98)

    def tensor(self, shape: Sequence[int], dtype: DType, constant: float = 0.5) -> Tensor:
        twins = [x for x in self.pool if (x.shape, x.dtype) == (tuple(shape), dtype)]
        if twins and self.chance(0.5):
            return self.pick(twins)
        fits(prod(shape) <= MAX_ELEMENTS)
        return self.given(self.values(shape, dtype), constant)

    def weights(self, shape: Sequence[int], dtype: DType) -> Tensor:
        fits(prod(shape) <= MAX_ELEMENTS)
        return self.given(self.values(shape, dtype, is_plain=self.chance(0.8)), 0.8)

    def narrower(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to this one."""
        return [n if self.chance(0.6) else 1 for n in shape[self.number(0, len(shape)) :]]

    def partner(self, x: Tensor, dtype: DType | None = None) -> Tensor:
        """A tensor that broadcasts with x, and may widen it."""
        shape = x.shape if self.chance(0.4) else self.narrower(x.shape)
        if self.chance(0.15):
            shape = [self.size() if n == 1 else n for n in (1, *x.shape)[self.chance(0.6) :]]
        if self.chance(0.1):
            return self.const(np.full(shape, self.pick([0, 1, 1, 2, 3])), dtype or x.dtype)
        return self.tensor(shape, dtype or x.dtype)

    def some(self, family: DTypes = DTypes.ANY, least: int = 0, most: int = 5) -> Tensor:
        """The latest result if it can serve, so that ops form chains; else another tensor."""
        if self.pool and self.chance(0.9):
            x = self.pool[-1] if self.chance(0.8) else self.pick(self.pool)
            if x.dtype not in family.members:
                x = self.op(ge.Cast, x, dst_type=self.any_dtype(family))
            if not least <= x.rank <= most:
                x = self.reshaped(x, self.factors(x.array.size, self.number(least, most)))
            return x
        shape = self.shape(self.number(least, max(least, min(most, self.pick([2, 3, 4, 5])))))
        self.pool.append(self.given(self.values(shape, self.any_dtype(family)), 0.08))
        return self.pool[-1]

    def factors(self, size: int, rank: int) -> list[int]:
        shape = []
        for _ in range(rank - 1):
            shape.append(self.pick(n for n in range(1, 34) if size % n == 0 and (size or n < 4)))
            size //= shape[-1]
        return self.rng.permutation([*shape, size][:rank]).tolist()

    def reshaped(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return self.op(ge.Reshape, x, list(shape), allowzero=int(0 in shape))

    # Ops

    def op(self, cls: Any, *operands: Any, **attributes: Any) -> Tensor:
        """Plain integers, and lists of them, become constants."""
        return self.results(cls, *operands, **attributes)[0]

    def results(self, cls: Any, *operands: Any, **attributes: Any) -> list[Tensor]:
        operands = tuple(map(self._operand, operands))
        flat = [x for o in operands for x in (o if isinstance(o, list) else [o])]
        arrays = [x.array for x in flat if isinstance(x, Tensor)]
        try:
            op = cls(*map(_values, operands), **attributes)
            specs = op.infer_results([Spec.of_array(array) for array in arrays])
            fits(all(not spec.is_static or spec.size <= self.most_elements for spec in specs))
            fits(not is_undefined(op, arrays))
        except GeError:
            raise Unfit from None
        try:
            computed = op.run(arrays)
        except GeError:
            fits(not may_fail(op, arrays))
            raise
        self.block.add_op(op)
        return [*map(Tensor, op.results, computed)]

    def varied(self, cls: Any, *operands: Any, **attributes: Any) -> list[Tensor]:
        """The op, with a draw for some flags, choices and numbers that are not given."""
        for name, field in cls.prototype.attrs.items():
            if name not in attributes and (field.default is fields.REQUIRED or self.chance(0.4)):
                attributes |= self._attribute(name, field)
        if cls.prototype.outputs[-1].arity is fields.Arity.OPTIONAL and self.chance(0.3):
            attributes["num_results"] = self.number(1, len(cls.prototype.outputs))
        return self.results(cls, *operands, **attributes)

    def _attribute(self, name: str, field: fields.Attr[Any]) -> dict[str, Any]:
        if field.choices:
            return {name: self.pick(field.choices)}
        if name.startswith("eps"):
            return {name: self.pick([1e-5, 1e-3, 0.1])}
        if field.kind is fields.FLOAT:
            return {name: self.pick([0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, -0.5, -1.0])}
        return {name: self.chance(0.5)} if field.kind is fields.BOOL else {}

    def _operand(self, operand: Any) -> Any:
        if operand is None or isinstance(operand, Tensor | Region):
            return operand
        is_variadic = isinstance(operand, list) and operand and isinstance(operand[0], Tensor)
        return operand if is_variadic else self.ints(operand)

    def region(self, arguments: Sequence[Tensor], fill: Callable[..., Sequence[Tensor]]) -> Region:
        """`fill` is given the region's own tensors for `arguments`, and returns what to yield."""
        outer = self.block, self.pool, self.inputs
        self.block = Block(arg_types=[x.value.type for x in arguments])
        self.pool = [Tensor(a, x.array) for a, x in zip(self.block.args, arguments, strict=True)]
        self.inputs = None
        try:
            self.block.add_op(ge.Yield(*(x.value for x in fill(*self.pool))))
            return Region(self.block)
        finally:
            self.block, self.pool, self.inputs = outer

    def case(self, results: Sequence[Any], opset: int | None) -> Case:
        """The graph that computes `results`, without what failed recipes left behind."""
        live = ancestors([x.value for x in results])
        for op in reversed(list(self.block.ops)):
            if live.isdisjoint(op.results):
                op.detach()
                op.erase(safe_erase=False)
        values = (*live, *self.block.args)
        if opset and any(ge.spec_of(value).dtype is DType.BF16 for value in values):
            opset = max(opset, 13)  # ONNX had no bfloat16 before
        case = Case(module_of(self.block, [x.value for x in results], opset), self.inputs)
        if self.is_dynamic:
            attrs = [{signature.DIMS: fields.STRINGS.encode(names)} for names in self.dim_names]
            signature.entry_function(case.module).arg_attrs = signature.packed_attrs(attrs)
        return case


def _values(operand: Any) -> Any:
    if isinstance(operand, list):
        return [x.value for x in operand]
    return operand.value if isinstance(operand, Tensor) else operand
