"""A tensor with its elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from numbers import Real
from pathlib import Path
from typing import Any, Self

from ge_mlir.cann.errors import GraphError, Handle, as_graph_error, expect
from ge_mlir.cann.graph.tensor_desc import Shape, TensorDesc, dtype_for
from ge_mlir.cann.graph.types import DataType, Format, Placement
from ge_mlir.graph_view.attributes import TensorValue
from ge_mlir.graph_view.enums import DATA_TYPES
from ge_mlir.support.errors import counted
from ge_mlir.support.files import file_errors
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.weights import Blob, ComputedBlob


class Tensor(Handle):
    """A tensor, from the flat list `data`, the raw elements in `file_path`, or else zeros."""

    def __init__(
        self,
        data: list[Any] | None = None,
        file_path: str | None = None,
        data_type: DataType = DataType.DT_FLOAT,
        format: Format = Format.FORMAT_ND,
        shape: Sequence[int] | None = None,
        placement: Placement = Placement.PLACEMENT_HOST,
    ) -> None:
        expect(placement, Placement, "placement")
        self._desc = TensorDesc(shape, format, data_type)
        self._placement = placement
        dtype = dtype_for(data_type)
        if data is not None and file_path is not None:
            raise GraphError("expected either 'data' or 'file_path', found both")
        if self.shape.is_unknown_shape():
            raise GraphError(f"expected a known shape, found {self.shape}")
        if file_path is not None:
            elements = _read_elements(file_path, dtype)
        elif data is None:
            elements = np.zeros(prod(self.shape), dtype.numpy)
        elif dtype in (DType.F64, DType.BF16):
            raise GraphError(f"a Tensor of {data_type.name} cannot be made from a list")
        else:
            elements = pack(data, dtype)
        if shape is None and elements.size != 1:
            self._desc.set_shape([elements.size]).set_origin_shape([elements.size])
        if elements.size != prod(self.shape):
            expected = counted(prod(self.shape), "element")
            raise GraphError(f"expected {expected} for shape {self.shape}, found {elements.size}")
        self._blob: Blob = ComputedBlob.holding(elements)

    def get_data(self) -> Any:
        """The exact elements, as nested lists or, at rank 0, a number."""
        array = array_of(self)
        is_bf16 = self.data_type is DataType.DT_BF16
        return (array.astype(np.float32) if is_bf16 else array).tolist()

    def get_data_type(self) -> DataType:
        return self._desc.get_data_type()

    def set_data_type(self, data_type: DataType) -> Self:
        """Reinterpret the bytes as another element type, without converting them."""
        self._desc.set_data_type(data_type)
        return self

    def get_format(self) -> Format:
        return self._desc.get_format()

    def set_format(self, format: Format) -> Self:
        self._desc.set_format(format)
        return self

    def get_shape(self) -> Shape:
        return self._desc.get_shape()

    def get_placement(self) -> Placement:
        return self._placement

    def get_tensor_desc(self) -> TensorDesc:
        return TensorDesc(self.shape, self.format, self.data_type)

    def to_host(self) -> Self:
        self._placement = Placement.PLACEMENT_HOST
        return self

    def to_device(self) -> Self:
        self._placement = Placement.PLACEMENT_DEVICE
        return self

    data = property(get_data)
    data_type = property(get_data_type)
    format = property(get_format)
    shape = property(get_shape)
    placement = property(get_placement)

    def __repr__(self) -> str:
        return f"Tensor({self.data_type.name}, {self.format.name}, shape={self.shape})"

    def __str__(self) -> str:
        return f"{repr(self)[:-1]}, data={self.data})"


def pack(values: list[Any], dtype: DType) -> Array:
    """Convert a flat list of numbers to an array. Floats are cut to integers, which must fit."""
    expect(values, list, "data")
    for kind in set(map(type, values)):
        if not issubclass(kind, Real | np.bool_):
            raise TypeError(f"expected a flat list of numbers, found a {kind.__name__} in it")
    try:
        with np.errstate(over="ignore"):
            array = np.array(values, dtype.numpy)
    except (OverflowError, ValueError) as error:
        raise ValueError(f"expected values that {dtype.numpy_name} holds: {error}") from None
    return array


def _read_elements(file_path: str, dtype: DType) -> Array:
    expect(file_path, str, "file_path")
    with as_graph_error(), file_errors(file_path, "read the file"):
        data = Path(file_path).read_bytes()
    if len(data) % dtype.size:
        raise GraphError(f"expected whole {dtype.numpy_name} elements in '{file_path}'")
    return np.frombuffer(data, dtype.numpy)


def value_of(tensor: Tensor) -> TensorValue:
    spec = Spec(dtype_for(tensor.data_type), tuple(tensor.shape))
    if spec.nbytes != tensor._blob.size:
        raise GraphError(f"expected {spec.nbytes} bytes for {spec}, found {tensor._blob.size}")
    return TensorValue(spec, tensor._blob)


def array_of(tensor: Tensor) -> Array:
    value = value_of(tensor)
    with as_graph_error():
        return value.blob.array(value.spec).reshape(tensor.shape)


def tensor_of(value: TensorValue) -> Tensor:
    tensor = Tensor.__new__(Tensor)
    tensor._desc = TensorDesc(value.spec.static_shape, data_type=DATA_TYPES[value.spec.dtype])
    tensor._placement, tensor._blob = Placement.PLACEMENT_HOST, value.blob
    return tensor


def holding(array: Array) -> Tensor:
    spec = Spec(DType.from_numpy(array.dtype), array.shape)
    return tensor_of(TensorValue(spec, ComputedBlob.holding(array)))
