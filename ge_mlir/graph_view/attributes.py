"""A node's attributes as Python values: those of its prototype, and any others."""

from __future__ import annotations

from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    i1,
)
from xdsl.ir import Attribute, Operation

from ge_mlir.dialects.ge import Const, ConvLike, GeOp, OpaqueType
from ge_mlir.dialects.ge.base import set_type
from ge_mlir.dialects.ge.constant import blob_of
from ge_mlir.dialects.ge.dense import exact_dense, is_dense
from ge_mlir.dialects.ge.fields import BOOL, FLOAT, INT, REQUIRED, STRING, TYPE, Arity, Attr
from ge_mlir.dialects.ge.opaque import ForeignNode
from ge_mlir.dialects.ge.types import ELEMENT_TYPES, dtype_of, spec_of_type, type_of_spec
from ge_mlir.graph_view.enums import DATA_TYPES, DTYPES, DataType
from ge_mlir.graph_view.layouts import STATED_FORMAT
from ge_mlir.graph_view.ports import GE_DOMAIN, Data, has_prototype, proto_of, slot_ports
from ge_mlir.graph_view.protos.proto import AttrProto
from ge_mlir.graph_view.protos.proto import TensorValue as TensorValue
from ge_mlir.support.errors import GeError, require

_PADDINGS = {"SAME": "SAME_UPPER", "VALID": "VALID", "EXPLICIT": None, "": None}
"""A convolution's `padding`, which is in no prototype, and the `auto_pad` that it stands for."""


def encode(value: Any) -> Attribute:
    """Convert a bool, int, float, str, DataType, TensorValue or list of them to an attribute."""
    if isinstance(value, DataType):
        return ELEMENT_TYPES[DTYPES[value]] if value in DTYPES else OpaqueType(value.name)
    if isinstance(value, TensorValue):
        return exact_dense(type_of_spec(value.spec), value.blob.read().tobytes())
    if isinstance(value, list | tuple):
        return ArrayAttr(map(encode, value))
    if isinstance(value, Integral) and not isinstance(value, bool):
        require(-(2**63) <= int(value) < 2**63, "an integer of 64 bits", value)
        return INT.encode(int(value))
    for python_type, kind in ((bool, BOOL), (Real, FLOAT), (str, STRING)):
        if isinstance(value, python_type):
            return kind.encode(value)
    raise TypeError(f"expected the value of an attribute, found {type(value).__name__}")


def decode(stored: Attribute) -> Any:
    """The inverse of `encode`; None for a kind of attribute that GE lacks."""
    if isinstance(stored, IntegerAttr):
        return bool(stored.value.data) if stored.type == i1 else stored.value.data
    if isinstance(stored, FloatAttr):
        return stored.value.data
    if is_dense(stored):
        return TensorValue(spec_of_type(stored.type), blob_of(stored))
    if isinstance(stored, DenseArrayBase):
        return list(stored.iter_values())
    if isinstance(stored, ArrayAttr):
        items = [decode(item) for item in stored.data]
        return None if any(item is None for item in items) else items
    if isinstance(stored, OpaqueType):
        return DataType.__members__.get(stored.data)
    dtype = dtype_of(stored)
    return STRING.decode(stored) if dtype is None else DATA_TYPES[dtype]


def prototype_fields(op: Operation) -> dict[str, Attr[Any]]:
    return op.prototype.attrs if isinstance(op, GeOp) and has_prototype(op) else {}


def get_attribute(op: Operation, name: str) -> Any:
    """Read a node's attribute, with the prototype's default filled in; None if it has none."""
    field = prototype_fields(op).get(name)
    if field is None or not isinstance(op, GeOp):
        if isinstance(op, Data) and name == "index":
            return op.argument.index
        stored = stored_attributes(op).get(name)
        value = None if stored is None else decode(stored)
        if isinstance(op, ConvLike) and name == "padding" and value is not None:
            return _padding_of(op, value)
        if (declared := _declared(op, name)) is None:
            return value
        with suppress(GeError):
            return declared.default if stored is None else declared.checked(value)
        return value
    if isinstance(op, Const):
        return TensorValue(op.spec, op.blob)
    if name == "data_format" and STATED_FORMAT in op.attributes:
        return decode(op.attributes[STATED_FORMAT])
    if name not in op.properties and field.default in (None, REQUIRED):
        return sum(port.arity is Arity.MANY for port in slot_ports(op)) if name == "N" else None
    value = field.read(op)
    if isinstance(value, Attribute):
        return decode(value)
    if field.kind is TYPE:
        return DataType(value)
    return list(value) if isinstance(value, tuple) else value


def _declared(op: Operation, name: str) -> AttrProto | None:
    """What the prototype of an opaque node's type, if it is known, says of an attribute."""
    proto = proto_of(op) if isinstance(op, ForeignNode) else None
    return proto.attrs.get(name) if proto else None


def _padding_of(op: ConvLike, given: object) -> object:
    """A pass may since have changed how the op pads, and `padding` must follow."""
    if isinstance(given, str) and _PADDINGS.get(given) is None and op.padding == "NOTSET":
        return given
    return {"SAME_UPPER": "SAME", "VALID": "VALID"}.get(op.padding, "EXPLICIT")


def attributes_of(op: Operation) -> dict[str, Any]:
    """Every attribute that the node has, those of a modelled op's prototype first."""
    others = [name for name in stored_attributes(op) if not name.startswith(("ge.", "onnx."))]
    names = [*(["index"] if isinstance(op, Data) else prototype_fields(op)), *others]
    values = {name: get_attribute(op, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def stored_attributes(op: Operation) -> dict[str, Attribute]:
    """The attributes that are not in the prototype of a modelled op."""
    if isinstance(op, ForeignNode) and op.attrs is not None:
        return op.attributes | dict(op.attrs.data)
    return op.attributes if isinstance(op, GeOp) else op.attributes | op.properties


def set_attribute(op: Operation, name: str, value: Any) -> None:
    """Set a node's attribute. Any name is accepted; the prototype's are checked for kind."""
    field = prototype_fields(op).get(name)
    if isinstance(op, Const) and field is not None:
        require(isinstance(value, TensorValue), "'value' to be a Tensor", repr(value))
        op.properties[name] = Const.of_blob(value.spec, value.blob).value
        set_type(op.y, type_of_spec(value.spec))
    elif field is not None:
        field.__set__(op, field_value(field, value))
    elif isinstance(op, ConvLike) and name == "padding":
        is_known = isinstance(value, str) and value in _PADDINGS
        require(is_known, "'padding' to be SAME, VALID or EXPLICIT", repr(value))
        if _PADDINGS[value] or get_attribute(op, name) in ("SAME", "VALID"):
            op.auto_pad = _PADDINGS[value] or "NOTSET"
        op.attributes[name] = encode(value)
    elif isinstance(op, ForeignNode) and (op.domain == GE_DOMAIN or name in _own_names(op)):
        op.attrs = DictionaryAttr({**(op.attrs.data if op.attrs else {}), name: encode(value)})
    elif isinstance(op, Data) and name == "index":
        require(value == op.argument.index, "the index of an input to stay as it is", value)
    elif name in op.properties or (isinstance(op, GeOp) and name in op.prototype.attrs):
        raise GeError(f"the attribute '{name}' of '{op.name}' cannot be set")
    else:
        op.attributes[name] = encode(value)


def _own_names(op: ForeignNode) -> list[str]:
    return list(op.attrs.data) if op.attrs else []


def field_value(field: Attr[Any], value: Any) -> Any:
    """Convert `value` to the form that the dialect holds, checking the attribute's kind."""
    if isinstance(value, list | tuple):
        value = [int(item) if isinstance(item, DataType) else item for item in value]
    is_number = isinstance(value, DataType) or (isinstance(value, bool) and field.kind is INT)
    return field.decode(encode(int(value) if is_number else value))
