"""Protobuf's wire format, as far as it takes to keep the weights of a `.onnx` out of memory."""

from __future__ import annotations

from collections.abc import Callable

from ge_mlir.formats.onnx.proto import pb
from ge_mlir.support.errors import GeError
from ge_mlir.tensors.weights import WeightFile

GRAPH, INITIALIZER, RAW_DATA = 7, 5, 9
"""The field numbers that lead from a model to the bytes of a weight."""

OWN_FILE = "\0"
"""The location of external data that lies in the model's own file. No file has this name."""

_LARGE = 4096
_WINDOW = 1 << 16
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_PACKED_FLOATS = (4, 10)  # float_data and double_data are laid out like raw_data
_CHILDREN = {
    "model": {GRAPH: "graph"},
    "graph": {1: "node", INITIALIZER: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}


def field_header(number: int, size: int) -> bytes:
    """The tag and length that precede the `size` bytes of a nested message or a string."""
    return _varint(number << 3 | _DELIMITED) + _varint(size)


def _varint(value: int) -> bytes:
    digits = [value >> shift & 0x7F for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*(digit | 0x80 for digit in digits[:-1]), digits[-1]])


def without_weights(file: WeightFile) -> bytes:
    """The model in `file`, with each large tensor turned into a reference to where it lies."""
    return _strip(_windowed(file), 0, file.size, "model")


def _windowed(file: WeightFile) -> Callable[[int, int], bytes]:
    base, window = 0, bytearray()

    def read(start: int, end: int) -> bytes:
        nonlocal base, window
        if start < base or end > base + len(window):
            base, window = start, bytearray(min(max(end - start, _WINDOW), file.size - start))
            file.read_into(start, memoryview(window))
        return bytes(window[start - base : end - base])

    return read


def _strip(read: Callable[[int, int], bytes], start: int, end: int, kind: str) -> bytes:
    parts, data = [], []
    kept = position = start
    while position < end:
        field = position
        number, body, position = _field(read(field, min(field + 20, end)), field, end)
        if position - body < _LARGE:
            continue
        if child := _CHILDREN[kind].get(number):
            before, inner = read(kept, field), _strip(read, body, position, child)
            parts += [before, field_header(number, len(inner)), inner]
            kept = position
        elif kind == "tensor" and (number == RAW_DATA or number in _PACKED_FLOATS):
            parts.append(read(kept, field))
            data.append({"location": OWN_FILE, "offset": body, "length": position - body})
            kept = position
    if len(data) > 1:  # an array that is stored in pieces is no range of the file
        return read(start, end)
    parts.append(read(kept, end))
    for place in data:
        reference = pb.TensorProto(data_location=pb.TensorProto.EXTERNAL)
        for key, value in place.items():
            reference.external_data.add(key=key, value=str(value))
        parts.append(reference.SerializeToString())
    return b"".join(parts)


def _field(head: bytes, start: int, limit: int) -> tuple[int, int, int]:
    """The number of the field that begins with `head`, and where its contents start and end."""
    tag, used = _read_varint(head, 0, start)
    size = {_FIXED64: 8, _FIXED32: 4}.get(tag & 7, 0)
    if tag & 7 in (_VARINT, _DELIMITED):
        value, used = _read_varint(head, used, start)
        size = value if tag & 7 == _DELIMITED else 0
    elif not size:
        raise GeError(f"expected an ONNX model, found no protobuf field at byte {start}")
    if start + used + size > limit:
        raise _cut_short(start)
    return tag >> 3, start + used, start + used + size


def _read_varint(head: bytes, first: int, start: int) -> tuple[int, int]:
    value = 0
    for index in range(first, len(head)):
        value |= (head[index] & 0x7F) << 7 * (index - first)
        if head[index] < 0x80:
            return value, index + 1
    raise _cut_short(start)


def _cut_short(start: int) -> GeError:
    return GeError(
        f"expected an ONNX model, found a truncated or damaged file: "
        f"the field at byte {start} runs past the end"
    )
