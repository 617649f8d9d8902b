"""Attributes and descriptors, between protobuf messages and Python values."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Attribute

from ge_mlir.dialects.ge.opaque import OpaqueType
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled, spec_of_type, type_of_spec
from ge_mlir.formats.air.schema import FILE_TYPES, LIST_FIELDS, Message
from ge_mlir.graph_view.attributes import TensorValue
from ge_mlir.graph_view.enums import DATA_TYPES, DTYPES, UNKNOWN_RANK, DataType
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.shapes import Spec, shape_of_sizes, sizes_of_shape
from ge_mlir.tensors.weights import ComputedBlob, UnavailableBlob

RESIDUE = "ge.air_residue"
"""On an opaque node: its subgraphs, and the attributes that the IR has no form for, in hex."""

_FIELDS = {DataType: "dt", bool: "b", int: "i", float: "f", str: "s", TensorValue: "t"}

DEFAULT_VALUE = "_ge_mlir_default"
"""On a Data node: the value of an input that the caller may leave out."""


def data_type_of(number: int) -> DataType:
    require(0 <= number < len(FILE_TYPES), "the number of an element type", number)
    return FILE_TYPES[number]


def read_type(desc: Message, *, scalars: bool) -> Attribute:
    """The type of a descriptor. GE stores "no shape" as `[]`; `scalars` reads that as rank 0."""
    data_type, dims = data_type_of(desc.dtype), list(desc.shape.dim)
    if data_type not in DTYPES:
        return OpaqueType("" if data_type is DataType.DT_UNDEFINED else data_type.name)
    if UNKNOWN_RANK in dims or not (dims or scalars):
        return type_of_spec(Spec(DTYPES[data_type], None))
    return type_of_spec(Spec(DTYPES[data_type], shape_of_sizes(dims)))


def write_type(desc: Message, type: Attribute) -> None:
    data_type, dims = DataType.DT_FLOAT, []
    if is_modelled(type):
        spec = spec_of_type(type)
        require(not spec.dtype.is_storage, "no storage type in an AIR file", spec)
        data_type = DATA_TYPES[spec.dtype]
        dims = [UNKNOWN_RANK] if spec.shape is None else sizes_of_shape(spec.shape)
    elif type != UNTYPED:
        name = type.data if isinstance(type, OpaqueType) else ""
        data_type, dims = DataType.__members__.get(name, DataType.DT_UNDEFINED), [UNKNOWN_RANK]
    desc.dtype = FILE_TYPES.index(data_type)
    desc.shape.SetInParent()
    desc.shape.dim.extend(dims)


def read_value(attr: Message) -> Any:
    """An attribute as a Python value; None for a kind that the IR has no form for."""
    match field := attr.WhichOneof("value"):
        case None | "bt":
            return None
        case "list_list_int":
            return [list(row.list_i) for row in attr.list_list_int.list_list_i]
        case "list_list_float":
            return [list(row.list_f) for row in attr.list_list_float.list_list_f]
        case "list":
            filled = [each for each in _FIELDS.values() if getattr(attr.list, each)]
            if not filled:
                is_known = attr.list.val_type in map(LIST_FIELDS.index, ("", *_FIELDS.values()))
                return [] if is_known else None
            items = [_item(filled[0], item) for item in getattr(attr.list, filled[0])]
            return None if any(item is None for item in items) else items
    return _item(field, getattr(attr, field))


def _item(field: str, stored: Any) -> Any:
    if field == "s":
        try:
            return stored.decode()
        except UnicodeDecodeError:
            return None
    return _tensor(stored) if field == "t" else data_type_of(stored) if field == "dt" else stored


def _tensor(tensor: Message) -> TensorValue | None:
    type, data = read_type(tensor.desc, scalars=True), tensor.data
    if not is_modelled(type) or not (spec := spec_of_type(type)).is_static:
        return None
    if spec.nbytes and not data:
        return TensorValue(
            spec, UnavailableBlob(spec.nbytes, "the dump was written without weights")
        )
    require(len(data) == spec.nbytes, f"{spec.nbytes} bytes for {spec}", len(data))
    return TensorValue(spec, ComputedBlob.holding(np.frombuffer(data, np.uint8)))


def write_value(attr: Message, value: Any, *, weights: bool = True) -> None:
    if not isinstance(value, list):
        field = _FIELDS[type(value)]
        if isinstance(value, TensorValue):
            _write_tensor(attr.t, value, weights)
        else:
            setattr(attr, field, _stored(value))
    elif value and isinstance(value[0], list):
        is_float = any(isinstance(item, float) for row in value for item in row)
        for row in value:
            if is_float:
                attr.list_list_float.list_list_f.add(list_f=row)
            else:
                attr.list_list_int.list_list_i.add(list_i=row)
    else:
        field = _FIELDS[type(value[0])] if value else "i"
        attr.list.val_type = LIST_FIELDS.index(field)
        for item in value:
            require(type(item) is type(value[0]), "a list of one kind of value", value)
            if isinstance(item, TensorValue):
                _write_tensor(attr.list.t.add(), item, weights)
            else:
                getattr(attr.list, field).append(_stored(item))


def _stored(value: Any) -> Any:
    if isinstance(value, DataType):
        return FILE_TYPES.index(value)
    return value.encode() if isinstance(value, str) else value


def _write_tensor(tensor: Message, value: TensorValue, weights: bool) -> None:
    write_type(tensor.desc, type_of_spec(value.spec))
    tensor.desc.layout = "ND"
    if weights:
        tensor.data = b"".join(value.blob.chunks())
