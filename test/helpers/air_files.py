"""Writing AIR files byte by byte, so that the product's schema is not its own oracle."""

import struct
from pathlib import Path


def varint(value):
    value %= 1 << 64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, *parts):
    if len(parts) == 1 and isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def desc(number, dtype, *dims, layout="ND"):
    return field(number, field(2, dtype), field(3, *(field(1, n) for n in dims)), field(4, layout))


def attr(key, *value):
    return field(10, field(1, key), field(2, *value))


def node(name, type, inputs=(), *rest):
    return field(6, field(1, name), field(2, type), *(field(5, each) for each in inputs), *rest)


def write(*nodes, name="model.air", subgraphs=()):
    Path(name).write_bytes(b"".join([field(7, field(1, "g"), *nodes), *subgraphs, field(99, 1)]))
    return name


FLOAT, INT32, STRING = 1, 7, 13
X = node("x", "Data", [""], attr("index", field(3, 0)), desc(34, FLOAT, 2, 2))
AXIS = node(
    "axis", "Const", (), attr("value", field(12, desc(1, INT32), field(2, struct.pack("<i", 1))))
)


def output(*inputs):
    return node("out", "NetOutput", inputs)


def integer(key, value):
    return attr(key, field(3, value))


def text(key, value):
    return attr(key, field(2, value))


def integers(key, *values):
    return attr(key, field(1, *(field(3, each) for each in values), field(20, 2)))


def names(side, **ports):
    keys = attr(f"_{side}_name_key", field(1, *(field(2, name) for name in ports)))
    return keys + attr(f"_{side}_name_value", field(1, *(field(3, n) for n in ports.values())))


def constant(name, array):
    dtype = {"f": FLOAT, "i": INT32}[array.dtype.kind]
    value = field(12, desc(1, dtype, *array.shape), field(2, array.tobytes()))
    return node(name, "Const", (), attr("value", value), desc(34, dtype, *array.shape))


def graph(name, *nodes):
    return field(7, field(1, name), *nodes)
