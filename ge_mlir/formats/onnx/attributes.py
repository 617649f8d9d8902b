"""The attributes of an opaque op: plain ones as MLIR's own, and the rest as protobuf text."""

from __future__ import annotations

from math import isfinite
from typing import Any

from xdsl.dialects.builtin import DictionaryAttr, StringAttr
from xdsl.ir import Attribute

from ge_mlir.dialects.ge import WeightAttr
from ge_mlir.dialects.ge.fields import FLOAT, FLOATS, INT, INTS, STRING, STRINGS, AttrKind
from ge_mlir.formats.onnx.proto import from_text, pb, to_text
from ge_mlir.formats.onnx.tensors import TensorReader, drop_data, tensors_in
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import np
from ge_mlir.tensors.weights import Blob, ComputedBlob

_A = pb.AttributeProto
_PLAIN: dict[int, tuple[str, AttrKind[Any]]] = {
    _A.INT: ("i", INT),
    _A.FLOAT: ("f", FLOAT),
    _A.STRING: ("s", STRING),
    _A.INTS: ("ints", INTS),
    _A.FLOATS: ("floats", FLOATS),
    _A.STRINGS: ("strings", STRINGS),
}
_MAX_TEXT_BYTES = 256
_MAX_TEXT_MESSAGE = 1 << 16


def encode(attribute: pb.AttributeProto, tensors: TensorReader) -> Attribute:
    """Convert an attribute to MLIR: plain, or `{proto = "..."}` with large tensors under `data`.

    A large message, such as a graph with weights of its own, is `{serialized = #ge.weight<...>}`.
    """
    if attribute.type in _PLAIN:
        field, kind = _PLAIN[attribute.type]
        is_list = attribute.type >= _A.FLOATS
        items = list(getattr(attribute, field)) if is_list else [getattr(attribute, field)]
        if items and all(map(_is_plain, items)):
            items = [item.decode() if isinstance(item, bytes) else item for item in items]
            return kind.encode(items if is_list else items[0])
    copy = pb.AttributeProto()
    copy.CopyFrom(attribute)
    copy.ClearField("name")
    entries: dict[str, Attribute] = {}
    if (blob := tensors.raw(copy.t)) is not None and blob.size > _MAX_TEXT_BYTES:
        entries["data"] = WeightAttr(blob)
        drop_data(copy.t)
    for tensor in tensors_in(copy):
        tensors.embed(tensor)
    if not entries and copy.ByteSize() > _MAX_TEXT_MESSAGE:
        message = np.frombuffer(copy.SerializeToString(deterministic=True), np.uint8)
        return DictionaryAttr({"serialized": WeightAttr(ComputedBlob.holding(message))})
    return DictionaryAttr({"proto": StringAttr(to_text(copy)), **entries})


def _is_plain(item: int | float | bytes) -> bool:
    return (
        item.isascii() and item.decode().isprintable()
        if isinstance(item, bytes)
        else isfinite(item)
    )


def decode(name: str, stored: Attribute) -> tuple[pb.AttributeProto, Blob | None]:
    """Convert an attribute back to ONNX; also gives its tensor's bytes if they are kept apart."""
    if isinstance(stored, DictionaryAttr) and stored.data.keys() & {"proto", "serialized"}:
        message, data = stored.data.get("serialized"), stored.data.get("data")
        if isinstance(message, WeightAttr):
            attribute = pb.AttributeProto.FromString(message.data.read().tobytes())
        else:
            text = STRING.decode(stored.data.get("proto", stored))
            attribute = from_text(text or "", pb.AttributeProto())
        attribute.name = name
        return attribute, data.data if isinstance(data, WeightAttr) else None
    for _, kind in _PLAIN.values():
        if (value := kind.decode(stored)) is not None:
            return make(name, value), None
    raise GeError(f"expected '{name}' to be an attribute that ONNX has, found {stored}")


def make(name: str, value: Any) -> pb.AttributeProto:
    """The attribute for a Python value. An empty list is one of integers."""
    if isinstance(value, pb.GraphProto):
        return _A(name=name, type=_A.GRAPH, g=value)
    if isinstance(value, pb.TensorProto):
        return _A(name=name, type=_A.TENSOR, t=value)
    is_list = isinstance(value, list | tuple)
    items = [
        item.encode() if isinstance(item, str) else item if isinstance(item, float) else int(item)
        for item in (value if is_list else [value])
    ]
    single, plural = {
        int: (_A.INT, _A.INTS),
        float: (_A.FLOAT, _A.FLOATS),
        bytes: (_A.STRING, _A.STRINGS),
    }[type(items[0]) if items else int]
    code = plural if is_list else single
    fields: dict[str, Any] = {_PLAIN[code][0]: items if is_list else items[0]}
    return _A(name=name, type=code, **fields)
