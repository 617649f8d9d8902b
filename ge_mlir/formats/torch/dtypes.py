"""torch's element types, and its rules for promoting them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any

import torch

from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import COMPUTED_TYPES, DType

TORCH_TYPES = {dtype: getattr(torch, dtype.numpy_name) for dtype in COMPUTED_TYPES}
CODES = dict(zip(COMPUTED_TYPES, (11, 1, 2, 3, 4, 0, 27, 28, 29, 5, 15, 6, 7), strict=True))
"""The number that stands for each type in TorchScript."""

_OURS = {key: dtype for table in (TORCH_TYPES, CODES) for dtype, key in table.items()}


def dtype_of(given: Any) -> DType:
    """Our element type for a `torch.dtype`, or for its number in TorchScript."""
    if given not in _OURS:
        name = f"the type numbered {given}" if isinstance(given, int) else given
        raise GeError(f"expected a boolean, integer or floating-point type, found {name}")
    return _OURS[given]


def default_float() -> DType:
    return dtype_of(torch.get_default_dtype())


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
    try:
        return dtype_of(torch.promote_types(TORCH_TYPES[a], TORCH_TYPES[b]))
    except RuntimeError:
        raise GeError(f"expected types that torch can promote, found {a} and {b}") from None


def promoted(tensors: list[DType], zero_rank: list[DType], numbers: list[DType]) -> DType:
    """A result's type by torch's promotion: a later tier counts only if its category is higher."""
    if not tensors and not zero_rank:
        return joined(numbers)
    tiers = (tensors, zero_rank, list(map(tensor_type, numbers)))
    return max((joined(tier) for tier in tiers if tier), key=category)
