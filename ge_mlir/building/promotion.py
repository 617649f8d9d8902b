"""Which element type an op on mixed operands has. The rules are torch's."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from functools import reduce

from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType

DEFAULT_FLOAT = ContextVar("default_float", default=DType.F32)


def default_float() -> DType:
    return DEFAULT_FLOAT.get()


def category(dtype: DType) -> int:
    """A type's rank in promotion: booleans are below integers, and those below floats."""
    return 2 if dtype.is_float else int(dtype.is_integer)


def number_type(number: bool | int | float) -> DType:
    return {bool: DType.BOOL, int: DType.I64, float: DType.F64}[type(number)]


def tensor_type(number: DType) -> DType:
    """The type of a tensor that is made from a Python number."""
    return default_float() if number.is_float else number


def joined(dtypes: Iterable[DType]) -> DType:
    return reduce(_join, dtypes)


def _join(a: DType, b: DType) -> DType:
    if a is b or category(a) != category(b):
        return max(a, b, key=category)
    is_plain = all(each.size == 1 or not each.is_unsigned for each in (a, b))
    require(is_plain, "types that torch can promote", f"{a} and {b}")
    if a.size == b.size:
        return DType.F32 if a.is_float else DType.I16
    return max(a, b, key=lambda each: each.size)


def promoted(tensors: list[DType], zero_rank: list[DType], numbers: list[DType]) -> DType:
    """A result's type by torch's promotion: a later tier counts only if its category is higher."""
    if not tensors and not zero_rank:
        return joined(numbers)
    tiers = (tensors, zero_rank, list(map(tensor_type, numbers)))
    return max((joined(tier) for tier in tiers if tier), key=category)
