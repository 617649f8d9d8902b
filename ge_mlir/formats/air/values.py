"""Attributes and descriptors, between protobuf messages and Python values."""

from __future__ import annotations

from typing import Any

from xdsl.ir import Attribute

from ge_mlir.dialects.ge.opaque import OpaqueType
from ge_mlir.dialects.ge.types import UNTYPED, is_modelled, spec_of_type, type_of_spec
from ge_mlir.formats.air.schema import FILE_TYPES, LIST_FIELDS, Message
from ge_mlir.graph_view.attributes import TensorValue
from ge_mlir.graph_view.enums import (
    DATA_TYPES,
    DTYPES,
    UNKNOWN_RANK,
    DataType,
    Format,
    layout_name,
)
from ge_mlir.graph_view.unmodelled import UNKNOWN, type_of_data_type
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.shapes import Spec, shape_of_sizes, sizes_of_shape
from ge_mlir.tensors.weights import ComputedBlob, UnavailableBlob

PARENT_INDEX = "_parent_node_index"
OUTPUT_NAME = "_origin_output_tensor_name"
UNFED = "FORMAT_RESERVED"
"""The layout of an optional input that nothing feeds."""

NO_WEIGHTS = "the dump was written without weights"

_FIELDS = {DataType: "dt", bool: "b", int: "i", float: "f", str: "s", TensorValue: "t"}
_FIELDS_OF_KINDS = {"Type": "dt", "Bool": "b", "Int": "i", "Float": "f", "String": "s"}
_FIELDS_OF_KINDS |= {"Tensor": "t", "Bytes": "bt", "NamedAttrs": "na"}
_DATA_TYPES = {each.value: each for each in DataType}
_FORMATS = {each.value: layout_name(each) for each in Format}


def data_type_of(desc: Message) -> DataType:
    require(0 <= desc.dtype < len(FILE_TYPES), "the number of an element type", desc.dtype)
    return FILE_TYPES[desc.dtype]


def read_type(desc: Message, *, scalars: bool) -> Attribute:
    """The type of a descriptor. GE stores "no shape" as `[]`; `scalars` reads that as rank 0."""
    data_type, dims = data_type_of(desc), list(desc.shape.dim)
    if data_type not in DTYPES or UNKNOWN_RANK in dims or not (dims or scalars):
        return type_of_data_type(data_type)
    return type_of_spec(Spec(DTYPES[data_type], shape_of_sizes(dims)))


def inner_type(desc: Message) -> Attribute:
    """The type of a tensor between two nodes. Before inference, each is a float without sizes."""
    is_unset = data_type_of(desc) is DataType.DT_FLOAT and not desc.shape.dim
    return UNKNOWN if is_unset else read_type(desc, scalars=False)


def write_type(desc: Message, type: Attribute) -> None:
    data_type, dims = DataType.DT_FLOAT, []
    if is_modelled(type):
        spec = spec_of_type(type)
        require(not spec.dtype.is_storage, "no storage type in an AIR file", spec)
        data_type = DATA_TYPES[spec.dtype]
        dims = [UNKNOWN_RANK] if spec.shape is None else sizes_of_shape(spec.shape)
    elif type not in (UNTYPED, UNKNOWN):
        name = type.data if isinstance(type, OpaqueType) else ""
        data_type, dims = DataType.__members__.get(name, DataType.DT_UNDEFINED), [UNKNOWN_RANK]
    desc.dtype = FILE_TYPES.index(data_type)
    desc.shape.SetInParent()
    desc.shape.dim[:] = dims


def value_in(owner: Message, key: str, kind: type) -> Any:
    """An attribute of a node or a descriptor, if it has one of this kind."""
    value = read_value(owner.attr[key]) if key in owner.attr else None
    return value if isinstance(value, kind) else None


def formats_of(desc: Message) -> tuple[str | None, str | None]:
    """A descriptor's format and origin format. Their numbers override their names."""
    pairs = (
        (desc.layout, value_in(desc, "format_for_int", int)),
        (value_in(desc, "origin_format", str), value_in(desc, "origin_format_for_int", int)),
    )
    # The higher bits hold a sub-format.
    names = [name if number is None else _FORMATS.get(number & 0xFF) for name, number in pairs]
    format, origin = (None if name in ("", UNFED, "RESERVED") else name for name in names)
    return format, origin


def origin_differs(desc: Message) -> bool:
    """Whether the tensor is stored in another shape or element type than the model gives it."""
    shape, name = value_in(desc, "origin_shape", list), value_in(desc, "origin_data_type", str)
    is_retyped = name in DataType.__members__ and name != "DT_UNDEFINED"
    return bool(shape and shape != list(desc.shape.dim)) or (
        is_retyped and name != data_type_of(desc).name
    )


def read_value(attr: Message) -> Any:
    """An attribute as a Python value; None for a kind that the IR has no form for."""
    match field := attr.WhichOneof("value"):
        case "list_list_int":
            return [list(row.list_i) for row in attr.list_list_int.list_list_i]
        case "list_list_float":
            return [list(row.list_f) for row in attr.list_list_float.list_list_f]
        case "list":
            kind = attr.list.val_type
            if not 0 <= kind < len(LIST_FIELDS) or LIST_FIELDS[kind] not in _FIELDS.values():
                return None  # with no `val_type`, GE skips it too
            items = [_item(LIST_FIELDS[kind], x) for x in getattr(attr.list, LIST_FIELDS[kind])]
            return None if any(item is None for item in items) else items
    return _item(field, getattr(attr, field)) if field in _FIELDS.values() else None


def _item(field: str, stored: Any) -> Any:
    if field == "s":
        try:
            return stored.decode()
        except UnicodeDecodeError:
            return None
    return _tensor(stored) if field == "t" else _DATA_TYPES.get(stored) if field == "dt" else stored


def _tensor(tensor: Message) -> TensorValue | None:
    type, data = read_type(tensor.desc, scalars=True), tensor.data
    if not is_modelled(type) or not (spec := spec_of_type(type)).is_static:
        return None
    if spec.nbytes and not data:
        return TensorValue(spec, UnavailableBlob(spec.nbytes, NO_WEIGHTS))
    require(len(data) == spec.nbytes, f"{spec.nbytes} bytes for {spec}", len(data))
    return TensorValue(spec, ComputedBlob.holding(np.frombuffer(data, np.uint8)))


def write_value(attr: Message, value: Any, kind: str = "", *, weights: bool = True) -> None:
    """Store a value. Its `kind` in a prototype tells what it cannot, as for an empty list."""
    attr.Clear()
    stated = _FIELDS_OF_KINDS.get(kind.replace("List", ""))
    if isinstance(value, TensorValue):
        _write_tensor(attr.t, value, weights)
    elif not isinstance(value, list):
        field = "bt" if stated == "bt" and isinstance(value, str) else _FIELDS[type(value)]
        setattr(attr, field, _stored(value, field))
    elif isinstance(value[0], list) if value else kind.startswith("ListList"):
        if stated == "f" or any(isinstance(item, float) for row in value for item in row):
            attr.list_list_float.SetInParent()
            for row in value:
                attr.list_list_float.list_list_f.add(list_f=row)
        else:
            attr.list_list_int.SetInParent()
            for row in value:
                attr.list_list_int.list_list_i.add(list_i=row)
    else:
        field = _FIELDS[type(value[0])] if value else stated or "i"
        field = "bt" if (stated, field) == ("bt", "s") else field
        attr.list.val_type = LIST_FIELDS.index(field)
        for item in value:
            require(type(item) is type(value[0]), "a list of one kind of value", value)
            if isinstance(item, TensorValue):
                _write_tensor(attr.list.t.add(), item, weights)
            else:
                getattr(attr.list, field).append(_stored(item, field))


def _stored(value: Any, field: str) -> Any:
    if field == "bt" and max(value, default="") <= "\xff":
        return value.encode("latin-1")
    return value.encode() if isinstance(value, str) else int(value) if field == "dt" else value


def _write_tensor(tensor: Message, value: TensorValue, weights: bool) -> None:
    write_type(tensor.desc, type_of_spec(value.spec))
    tensor.desc.layout = "ND"
    if weights:
        tensor.data = b"".join(value.blob.chunks())
