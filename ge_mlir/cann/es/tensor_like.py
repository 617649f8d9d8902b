"""Numbers and nested lists, which become constants where a tensor is expected."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from ge_mlir.tensors.dtypes import DType

if TYPE_CHECKING:
    from ge_mlir.cann.es.tensor_holder import TensorHolder

__all__ = ["TensorLike"]

TensorLike: TypeAlias = "TensorHolder | int | float | list[Any]"


def flatten(literal: Any) -> tuple[list[Any], list[int], DType]:
    """A literal's elements, shape and dtype: float32 if any is a float, and otherwise int64."""
    items, shape = [literal], []
    while any(isinstance(item, list) for item in items):
        if not all(isinstance(item, list) and len(item) == len(items[0]) for item in items):
            raise ValueError(f"expected a list whose rows have one length, found {literal}")
        shape.append(len(items[0]))
        items = [item for row in items for item in row]
    for item in items:
        if not isinstance(item, int | float):
            found = type(item).__name__
            raise TypeError(
                f"expected a TensorHolder, a number or a list of numbers, found {found}"
            )
    return items, shape, DType.F32 if any(isinstance(i, float) for i in items) else DType.I64
