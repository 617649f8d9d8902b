"""`ge.runtime`: the descriptors that the shape rule of a custom op is given."""

from __future__ import annotations

from collections.abc import Sequence

from ge_mlir.cann.errors import GraphError, expect
from ge_mlir.cann.graph import DataType
from ge_mlir.cann.graph import Shape as Sizes

__all__ = ["Shape", "StorageShape", "Tensor", "TensorDesc"]


class Shape:
    """Sizes, where -1 is an unknown one and `[-2]` an unknown rank."""

    def __init__(self, dims: Sequence[int] | None = None) -> None:
        self.dims = list(Sizes(dims))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape) and self.dims == other.dims

    def __repr__(self) -> str:
        return f"Shape({self.dims})"


class StorageShape:
    """The shape that the model gives a tensor, and that in which it is stored."""

    def __init__(
        self,
        origin_shape: Shape | Sequence[int] | None = None,
        storage_shape: Shape | Sequence[int] | None = None,
    ) -> None:
        given = origin_shape, origin_shape if storage_shape is None else storage_shape
        self.origin_shape, self.storage_shape = (
            Shape(each.dims if isinstance(each, Shape) else each) for each in given
        )

    def __repr__(self) -> str:
        return f"StorageShape({self.origin_shape.dims}, {self.storage_shape.dims})"


class TensorDesc:
    """A shape and an element type. No shape is a scalar."""

    def __init__(
        self,
        shape: StorageShape | Sequence[int] | None = None,
        data_type: DataType = DataType.DT_FLOAT,
    ) -> None:
        self.shape, self.data_type = shape, data_type

    @property
    def shape(self) -> StorageShape:
        return self._shape

    @shape.setter
    def shape(self, shape: StorageShape | Sequence[int] | None) -> None:
        if isinstance(shape, StorageShape):
            self._shape = StorageShape(shape.origin_shape, shape.storage_shape)
        else:
            self._shape = StorageShape(shape)

    @property
    def data_type(self) -> DataType:
        return self._data_type

    @data_type.setter
    def data_type(self, data_type: DataType) -> None:
        expect(data_type, DataType, "data_type")
        self._data_type = data_type

    def __repr__(self) -> str:
        return f"TensorDesc({self.shape.origin_shape.dims}, {self.data_type.name})"


class Tensor:
    """A tensor in an NPU's memory. It serves in annotations: no kernel is given one here."""

    def __init__(self, *_: object) -> None:
        raise GraphError("a ge.runtime.Tensor exists only while an Ascend kernel is launched")
