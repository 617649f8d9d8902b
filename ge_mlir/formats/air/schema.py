"""The messages of `ge.proto` without the fields that hold what GE's compiler has decided."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ge_mlir.graph_view.enums import DataType

Message: TypeAlias = Any

_REORDERED = "UNDEFINED FLOAT FLOAT16 INT8 UINT8 INT16 UINT16 INT32 INT64 UINT32 UINT64 BOOL DOUBLE"
FILE_TYPES = list(dict.fromkeys([*(DataType[f"DT_{n}"] for n in _REORDERED.split()), *DataType]))
"""By their numbers in a descriptor. Attributes use those of the Python enum."""

LIST_FIELDS = ("", "s", "i", "f", "b", "bt", "td", "t", "g", "na", "dt")
"""The field that holds a list's items, by its `val_type`."""

_LIST_KINDS = "NONE STRING INT FLOAT BOOL BYTES TENSOR_DESC TENSOR GRAPH NAMED_ATTRS DATA_TYPE"
_ENUMS = {
    "DataType": [data_type.name for data_type in FILE_TYPES],
    "ListValueType": [f"VT_LIST_{kind}" for kind in _LIST_KINDS.split()],
}

# Each field is "name number type"; a `*` marks a repeated one, and `attrs` the map of attributes.
_MESSAGES = {
    "ModelDef": "name 1 string, version 2 uint32, custom_version 3 string, graph 7 GraphDef*, "
    "attr 11 attrs",
    "GraphDef": "name 1 string, input 4 string*, output 5 string*, op 6 OpDef*, attr 11 attrs",
    "OpDef": "name 1 string, type 2 string, input 5 string*, attr 10 attrs, id 21 int64, "
    "input_desc 33 TensorDescriptor*, output_desc 34 TensorDescriptor*, subgraph_name 35 string*",
    "TensorDescriptor": "name 1 string, dtype 2 DataType, shape 3 ShapeDef, layout 4 string, "
    "attr 5 attrs",
    "ShapeDef": "dim 1 int64*",
    "TensorDef": "desc 1 TensorDescriptor, data 2 bytes",
    "AttrDef": "list 1 ListValue, s 2 bytes, i 3 int64, f 4 float, b 5 bool, bt 7 bytes, "
    "func 10 NamedAttrs, td 11 TensorDescriptor, t 12 TensorDef, g 13 GraphDef, "
    "list_list_int 14 ListListInt, dt 15 int64, list_list_float 16 ListListFloat, "
    "expression 17 bytes",
    "NamedAttrs": "name 1 string, attr 2 attrs",
    "ListValue": "s 2 bytes*, i 3 int64*, f 4 float*, b 5 bool*, bt 7 bytes*, "
    "td 8 TensorDescriptor*, t 9 TensorDef*, g 10 GraphDef*, na 11 NamedAttrs*, dt 12 int64*, "
    "val_type 20 ListValueType",
    "ListListInt": "list_list_i 1 ListInt*",
    "ListInt": "list_i 1 int64*",
    "ListListFloat": "list_list_f 1 ListFloat*",
    "ListFloat": "list_f 1 float*",
}


def _add_field(
    message: Message, name: str, number: str, type: str, enums: Container[str] = ()
) -> None:
    field = message.field.add(name=name, number=int(number))
    if type == "attrs":
        entry = message.nested_type.add(name="AttrEntry")
        entry.options.map_entry = True
        _add_field(entry, "key", "1", "string")
        _add_field(entry, "value", "2", "AttrDef")
        type = f"{message.name}.AttrEntry*"
    field.label = field.LABEL_REPEATED if type.endswith("*") else field.LABEL_OPTIONAL
    type = type.removesuffix("*")
    if type[0].islower():
        field.type = getattr(field, f"TYPE_{type.upper()}")
    else:
        field.type = field.TYPE_ENUM if type in enums else field.TYPE_MESSAGE
        field.type_name = f".ge.proto.{type}"
    if message.oneof_decl:
        field.oneof_index = 0


def message_classes(
    messages: Mapping[str, str], enums: Mapping[str, Sequence[str]], syntax: str = "proto3"
) -> list[Any]:
    """The protobuf class of each message, whose fields are spelt as in `_MESSAGES`."""
    file = descriptor_pb2.FileDescriptorProto(name="ge_ir.proto", package="ge.proto", syntax=syntax)
    for name, members in enums.items():
        enum = file.enum_type.add(name=name)
        for number, member in enumerate(members):
            enum.value.add(name=member, number=number)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        if name == "AttrDef":
            message.oneof_decl.add(name="value")
        for field in fields.split(", "):
            key, place, type = field.split()
            _add_field(message, key, place, type, enums)
    pool = descriptor_pool.DescriptorPool()  # our own, so a real GE in the process is no clash
    pool.Add(file)
    found = (pool.FindMessageTypeByName(f"ge.proto.{name}") for name in messages)
    return list(map(message_factory.GetMessageClass, found))


ModelDef, _, OpDef, *_ = message_classes(_MESSAGES, _ENUMS)
