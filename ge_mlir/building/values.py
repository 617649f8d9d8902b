"""Symbolic tensors, which rules and definitions compute with. They have torch's arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partialmethod
from typing import Any, TypeAlias

from xdsl.ir import Region, SSAValue

from ge_mlir.building import promotion
from ge_mlir.building.builder import OpBuilder
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.halves import HALVES
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Shape, Spec, normal_axis

Number: TypeAlias = bool | int | float

_ON_BOOLEANS: dict[type[ge.GeOp], type[ge.GeOp]] = {
    ge.Add: ge.LogicalOr,
    ge.Maximum: ge.LogicalOr,
    ge.BitwiseOr: ge.LogicalOr,
    ge.Mul: ge.LogicalAnd,
    ge.Minimum: ge.LogicalAnd,
    ge.BitwiseAnd: ge.LogicalAnd,
    ge.BitwiseXor: ge.LogicalXor,
}
_ORDERINGS = (ge.Less, ge.LessEqual, ge.Greater, ge.GreaterEqual)


@dataclass(frozen=True, eq=False)
class Tracer:
    """A tensor's contents at one time, or a Python number that is known only at run time."""

    builder: OpBuilder
    ssa: SSAValue
    is_number: bool = False
    """Whether its type yields to that of any tensor, as a Python number's does."""

    @property
    def spec(self) -> Spec:
        return self.builder.spec(self.ssa)

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def dims(self) -> Shape:
        if (shape := self.spec.shape) is None:
            raise GeError("expected a tensor of one rank, found one whose rank depends on the data")
        return shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def known(self) -> Any:
        """Its one element as a Python number, if that is a constant; else None."""
        constant = ge.constant_of(self.ssa)
        if constant is None or self.spec.size != 1:
            return None
        array = constant.array()
        return float(array.item()) if self.dtype.is_float else array.item()

    def axis(self, dim: int) -> int:
        """`dim` counted from the front. torch gives a tensor of rank 0 the axes 0 and -1."""
        return normal_axis(dim, self.rank or 1)

    def size(self, dim: int) -> Extent:
        axis = normal_axis(dim, self.rank)
        if isinstance(size := self.dims[axis], int):
            return size
        sizes = op(ge.Shape, self, dtype=DType.I64)
        return replace(op(ge.GatherV2, sizes, axis, 0), is_number=True)

    @property
    def shape(self) -> list[Extent]:
        return [self.size(axis) for axis in range(self.rank)]

    def to(self, dtype: DType | None) -> Tracer:
        if dtype is None or dtype is self.dtype:
            return self
        if dtype in HALVES and self.dtype.size > 2 and self.dtype is not DType.F32:
            return self.to(DType.F32).to(dtype)  # torch rounds twice
        return replace(op(ge.Cast, self, dst_type=dtype), is_number=self.is_number)

    def floated(self) -> Tracer:
        """Integers and booleans as the floats that torch makes of them."""
        if self.dtype.is_float:
            return self
        return self.to(DType.F64 if self.is_number else promotion.default_float())

    def widened(self) -> Tracer:
        """16-bit floats in the 32 bits that torch computes with."""
        return self.to(DType.F32) if self.dtype in HALVES else self

    def constant(self, value: Any, dtype: DType | None = None) -> Tracer:
        """A constant, by default of this value's type."""
        dtype = dtype or self.dtype
        with np.errstate(all="ignore"):
            array = np.asarray(value, np.float32 if dtype in HALVES else None).astype(dtype.numpy)
        return from_array(self.builder, array)

    def __bool__(self) -> bool:
        raise GeError(
            "expected a number that is known at import, found one that depends on the inputs"
        )

    def _binary(self, cls: type[ge.GeOp], other: Operand) -> Tracer:
        return binary(cls, self, other)

    def _reflected(self, cls: type[ge.GeOp], other: Operand) -> Tracer:
        return binary(cls, other, self)

    def __neg__(self) -> Tracer:
        return unary(ge.Neg, self)

    def __invert__(self) -> Tracer:
        return unary(ge.LogicalNot if self.dtype is DType.BOOL else ge.Invert, self)

    def __truediv__(self, other: Operand) -> Tracer:
        return divide(self, other)

    def __rtruediv__(self, other: Operand) -> Tracer:
        return divide(other, self)

    def __floordiv__(self, other: Operand) -> Tracer:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: Operand) -> Tracer:
        return floor_divide(other, self)

    __add__, __radd__ = partialmethod(_binary, ge.Add), partialmethod(_reflected, ge.Add)
    __sub__, __rsub__ = partialmethod(_binary, ge.Sub), partialmethod(_reflected, ge.Sub)
    __mul__, __rmul__ = partialmethod(_binary, ge.Mul), partialmethod(_reflected, ge.Mul)
    __pow__, __rpow__ = partialmethod(_binary, ge.Pow), partialmethod(_reflected, ge.Pow)
    __mod__, __rmod__ = partialmethod(_binary, ge.FloorMod), partialmethod(_reflected, ge.FloorMod)
    __and__ = __rand__ = partialmethod(_binary, ge.BitwiseAnd)
    __or__ = __ror__ = partialmethod(_binary, ge.BitwiseOr)
    __xor__ = __rxor__ = partialmethod(_binary, ge.BitwiseXor)
    __lt__, __le__ = partialmethod(_binary, ge.Less), partialmethod(_binary, ge.LessEqual)
    __gt__, __ge__ = partialmethod(_binary, ge.Greater), partialmethod(_binary, ge.GreaterEqual)


Extent: TypeAlias = Tracer | int
Operand: TypeAlias = Tracer | bool | int | float


def from_array(builder: OpBuilder, array: Array) -> Tracer:
    return Tracer(builder, builder.constant(array))


def lifted(builder: OpBuilder, value: Operand) -> Tracer:
    if isinstance(value, Tracer):
        return value
    if not isinstance(value, Number):
        raise GeError(f"expected a tensor or a real number, found {value!r}")
    array = np.array(value, promotion.number_type(value).numpy)
    return Tracer(builder, builder.constant(array), is_number=True)


def folded(value: Operand) -> Operand:
    """A number as Python's own, if it is known."""
    known = value.known if isinstance(value, Tracer) else None
    return value if known is None else known


def vector(builder: OpBuilder, sizes: Sequence[Extent]) -> Tracer:
    """Integers, of which some may be known only at run time, as one tensor."""
    if not any(isinstance(size, Tracer) for size in sizes):
        return from_array(builder, np.array(sizes, np.int64))
    parts = [
        op(ge.Reshape, size.to(DType.I64), [1])
        if isinstance(size, Tracer)
        else vector(builder, [size])
        for size in sizes
    ]
    return parts[0] if len(parts) == 1 else op(ge.ConcatD, tuple(parts), concat_dim=0)


def ops(cls: type[ge.GeOp], count: int, *operands: Any, **attributes: Any) -> list[Tracer]:
    """The results of a new op. A tuple fills a variadic port, and a list is a vector of sizes."""
    flat = (x for port in operands for x in (port if isinstance(port, tuple) else [port]))
    builder = next(x.builder for x in flat if isinstance(x, Tracer))

    def port(given: Any) -> Any:
        if isinstance(given, Region):
            return given
        if isinstance(given, tuple):
            return [x.ssa for x in given]
        if isinstance(given, list):
            return vector(builder, given).ssa
        return None if given is None else lifted(builder, given).ssa

    results = builder.emit(cls, list(map(port, operands)), count, **attributes)
    return [Tracer(builder, result) for result in results[:count]]


def op(cls: type[ge.GeOp], *operands: Any, **attributes: Any) -> Tracer:
    return ops(cls, 1, *operands, **attributes)[0]


def unary(cls: type[ge.GeOp], x: Tracer, **attributes: Any) -> Tracer:
    return replace(op(cls, x, **attributes), is_number=x.is_number)


def result_type(*operands: Operand) -> DType:
    tiers: tuple[list[DType], ...] = ([], [], [])
    for x in operands:
        if isinstance(x, Tracer):
            tiers[2 if x.is_number else x.spec.rank == 0].append(x.dtype)
        else:
            tiers[2].append(promotion.number_type(x))
    return promotion.promoted(*tiers)


def converted(dtype: DType, *operands: Operand) -> list[Tracer]:
    """The operands in one type. At least one is a `Tracer`."""
    model = next(x for x in operands if isinstance(x, Tracer))
    return [x.to(dtype) if isinstance(x, Tracer) else model.constant(x, dtype) for x in operands]


def promoted(*operands: Operand) -> list[Tracer]:
    return converted(result_type(*operands), *operands)


def binary(cls: type[ge.GeOp], x: Operand, y: Operand, dtype: DType | None = None) -> Tracer:
    dtype = computed = dtype or result_type(x, y)
    if dtype is DType.BOOL:
        cls, computed = _ON_BOOLEANS.get(cls, cls), DType.U8 if cls in _ORDERINGS else dtype
    elif cls in (ge.Mul, ge.RealDiv) and dtype in HALVES:
        # torch scales by the number itself, which 16 bits may not hold.
        x = x.to(dtype) if isinstance(x, Tracer) and not x.is_number else x
        computed = dtype if _fits(x, dtype) and _fits(y, dtype) else DType.F32
    result = op(cls, *converted(computed, x, y))
    is_number = all(not isinstance(each, Tracer) or each.is_number for each in (x, y))
    return replace(result if computed is dtype else result.to(dtype), is_number=is_number)


def _fits(x: Operand, dtype: DType) -> bool:
    if isinstance(x, Tracer) and (x.dtype is dtype or x.spec.rank != 0):
        return True
    number = folded(x)
    with np.errstate(all="ignore"):
        return (
            not isinstance(number, Tracer) and float(np.array(number).astype(dtype.numpy)) == number
        )


def divide(x: Operand, y: Operand) -> Tracer:
    dtype = result_type(x, y)
    if not dtype.is_float:
        has_tensor = any(isinstance(each, Tracer) and not each.is_number for each in (x, y))
        dtype = promotion.default_float() if has_tensor else DType.F64
    return binary(ge.RealDiv, x, y, dtype)


def division_operands(x: Operand, y: Operand) -> list[Tracer]:
    """The operands as torch divides them: 16-bit floats by one number in 32 bits, uncut."""
    a, b = promoted(x, y)
    if a.dtype in HALVES and (not isinstance(y, Tracer) or y.spec.size == 1):
        return converted(DType.F32, a, y)
    return [a, b]


def floor_divide(x: Operand, y: Operand) -> Tracer:
    """`x // y` as in Python, from the exact remainder: 1 / 0.1 rounds to 10, but 1 // 0.1 is 9."""
    if not (dtype := result_type(x, y)).is_float:
        return binary(ge.FloorDiv, x, y)
    a, b = division_operands(x, y)
    rest, plain = binary(ge.Mod, a, b), a / b
    quotient = (a - rest) / b
    quotient = where(~equal(rest, 0) & ((b < 0) ^ (rest < 0)), quotient - 1, quotient)
    whole = op(ge.Floor, quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    result = where(equal(b, 0), plain, where(equal(quotient, 0), plain * 0, whole))
    is_number = all(not isinstance(each, Tracer) or each.is_number for each in (x, y))
    return replace(result.to(dtype), is_number=is_number)


def equal(x: Any, y: Any) -> Any:
    """`x == y`, as a `Tracer` if either is one."""
    return binary(ge.Equal, x, y) if isinstance(x, Tracer) or isinstance(y, Tracer) else x == y


def least(x: Any, y: Any) -> Any:
    return binary(ge.Minimum, x, y) if isinstance(x, Tracer) or isinstance(y, Tracer) else min(x, y)


def greatest(x: Any, y: Any) -> Any:
    return binary(ge.Maximum, x, y) if isinstance(x, Tracer) or isinstance(y, Tracer) else max(x, y)


def where(condition: Tracer, x: Operand, y: Operand) -> Tracer:
    x, y = (lifted(condition.builder, each) for each in (x, y))
    dtype = result_type(x, y)
    if x.is_number and y.is_number and not condition.is_number:
        dtype = promotion.tensor_type(dtype)
    result = op(ge.SelectV2, condition.to(DType.BOOL), x.to(dtype), y.to(dtype))
    return replace(result, is_number=condition.is_number and x.is_number and y.is_number)
