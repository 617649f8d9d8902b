"""Tensor descriptors: the shape, format and element type at a port."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Self

from xdsl.ir import Attribute

from ge_mlir.cann.errors import GraphError, Handle, expect
from ge_mlir.cann.graph.types import DataType, Format
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled, spec_of_type, type_of_spec
from ge_mlir.graph_view.enums import DATA_TYPES, DTYPES, UNKNOWN_DIM, UNKNOWN_RANK
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec, shape_of_sizes, sizes_of_shape


class Shape(list[int]):
    """Sizes, where -1 is an unknown one and `[-2]` an unknown rank."""

    def __init__(self, dims: Sequence[int] | None = None) -> None:
        if dims is not None:
            expect(dims, (list, tuple), "shape")
            for dim in dims:
                expect(dim, int, "a dimension")
        super().__init__(dims or ())

    def is_unknown_shape(self) -> bool:
        return any(dim < 0 for dim in self)

    def get_shape_size(self) -> int:
        """The number of elements, but as in GE 0 for a scalar; -1 if it is not known."""
        return -1 if self.is_unknown_shape() else prod(self) if self else 0


class TensorDesc(Handle):
    """A shape, a format and an element type. Its setters can be chained."""

    def __init__(
        self,
        shape: Sequence[int] | None = None,
        format: Format = Format.FORMAT_ND,
        data_type: DataType = DataType.DT_FLOAT,
    ) -> None:
        self.set_shape(shape).set_format(format).set_data_type(data_type)
        self.set_origin_shape(shape).set_origin_format(Format.FORMAT_ND)

    def get_shape(self) -> Shape:
        return Shape(self._shape)

    def set_shape(self, shape: Sequence[int] | None) -> Self:
        self._shape = Shape(shape)
        return self

    def get_origin_shape(self) -> Shape:
        return Shape(self._origin_shape)

    def set_origin_shape(self, shape: Sequence[int] | None) -> Self:
        self._origin_shape = Shape(shape)
        return self

    def get_format(self) -> Format:
        return self._format

    def set_format(self, format: Format) -> Self:
        expect(format, Format, "format")
        self._format = format
        return self

    def get_origin_format(self) -> Format:
        return self._origin_format

    def set_origin_format(self, format: Format) -> Self:
        expect(format, Format, "format")
        self._origin_format = format
        return self

    def get_data_type(self) -> DataType:
        return self._data_type

    def set_data_type(self, data_type: DataType) -> Self:
        expect(data_type, DataType, "data_type")
        self._data_type = data_type
        return self

    shape = property(get_shape)
    origin_shape = property(get_origin_shape)
    format = property(get_format)
    origin_format = property(get_origin_format)
    data_type = property(get_data_type)

    def __repr__(self) -> str:
        return (
            f"TensorDesc(shape={self._shape}, format={self._format.name}, "
            f"data_type={self._data_type.name})"
        )


def dtype_for(data_type: DataType) -> DType:
    expect(data_type, DataType, "data_type")
    if data_type not in DTYPES:
        raise GraphError(f"expected a boolean, integer or float type, found {data_type.name}")
    return DTYPES[data_type]


def type_for(data_type: DataType, shape: Sequence[int] | None) -> Attribute:
    """The IR's type for a descriptor; no shape is an unknown rank."""
    dtype = dtype_for(data_type)
    if shape is None or list(shape) == [UNKNOWN_RANK]:
        return type_of_spec(Spec(dtype, None))
    if min(shape, default=0) < UNKNOWN_DIM:
        raise GraphError(f"expected sizes of -1 or more, found {list(shape)}")
    return type_of_spec(Spec(dtype, shape_of_sizes(shape)))


def describe_type(type: Attribute) -> TensorDesc:
    """The descriptor for an IR type. As in GE, an untyped tensor reads as a float scalar."""
    if type == UNTYPED:
        return TensorDesc()
    if not is_modelled(type):
        return TensorDesc([UNKNOWN_RANK], data_type=DataType.DT_UNDEFINED)
    spec = spec_of_type(type)
    shape = [UNKNOWN_RANK] if spec.shape is None else sizes_of_shape(spec.shape)
    return TensorDesc(shape, data_type=DATA_TYPES[spec.dtype])
