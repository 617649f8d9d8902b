"""The values that `get_attr` gives and `set_attr` takes."""

from __future__ import annotations

from typing import Any

from ge_mlir.cann.errors import GraphError
from ge_mlir.cann.graph.tensor import Tensor, tensor_of, value_of
from ge_mlir.cann.graph.types import DataType
from ge_mlir.graph_view.attributes import TensorValue

_SCALARS = (DataType, bool, int, float, str)


def given_value(value: Any) -> Any:
    """Check a value from `set_attr`, and convert it for `graph_view.attributes`."""
    if isinstance(value, Tensor):
        return value_of(value)
    items = value if isinstance(value, list) else [value]
    kinds = {next((kind for kind in _SCALARS if isinstance(item, kind)), None) for item in items}
    if len(kinds) != 1 or None in kinds:
        raise ValueError(
            "expected a str, float, bool, int, DataType or Tensor, or a list of one of the first "
            f"five that is not empty, found {value!r}"
        )
    return list(map(int, value)) if kinds == {DataType} and isinstance(value, list) else value


def returned_value(value: Any, name: str, owner: str) -> Any:
    if value is None:
        raise GraphError(f"{owner} has no attribute '{name}' that can be read")
    if isinstance(value, list) and any(isinstance(item, list | TensorValue) for item in value):
        raise GraphError(f"the attribute '{name}' of {owner} is of a kind that cannot be read")
    return tensor_of(value) if isinstance(value, TensorValue) else value
