"""What GE would lose, refuse or misread in an AIR file, by notes on its source.

It decodes the file by itself, so that our own schema is not its own oracle.
"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PARENT = "_parent_node_index"
PEERS = "_src_out_peer_index_for_ge_txt_load"

# AttrDef's fields.
LIST, STRING, INT, FLOAT, BOOL, TYPE = 1, 2, 3, 4, 5, 15
READ_WITHOUT_KIND = ("_input_name_", "_output_name_", "_ir_", "_opt_input", PEERS)

ATTR_TYPE_OF = [28, 0, 1, 2, 4, 6, 7, 3, 9, 8, 10, 12, 11, *range(13, 28), *range(29, 43)]
"""An element type's number in attributes, by its number in descriptors."""

INDEX_TYPES = (3, 9)
TYPE_ATTRS: dict[str, tuple[str, int, tuple[int, ...]]] = {
    "ArgMaxV2": ("dtype", TYPE, INDEX_TYPES),
    "ArgMin": ("dtype", TYPE, INDEX_TYPES),
    "NonZero": ("dtype", TYPE, INDEX_TYPES),
    "RandomUniform": ("dtype", TYPE, (0, 1, 11, 27)),
    "FileConstant": ("dtype", TYPE, ()),
    "Shape": ("dtype", INT, INDEX_TYPES),
    "Size": ("dtype", INT, INDEX_TYPES),
    "Cast": ("dst_type", INT, ()),
}
"""The attribute that gives an op's result type, its field, and its values if they are limited."""

Value = int | float | str | list[int] | None
_ARG: dict[str, Value] = {"keep_dims": 0, "select_last_index": 0}
_POOL: dict[str, Value] = {"dilations": 1, "global_pooling": 0, "padding_mode": "CALCULATED"}
_MEAN: dict[str, Value] = {**_POOL, "exclusive": None}
LACKING: dict[str, dict[str, Value]] = {
    "ArgMaxV2": _ARG,
    "ArgMin": _ARG,
    "MaxPoolV3": {"dilations": 1},
    "AvgPoolV2": {"dilations": 1},
    "MaxPool3D": _POOL,
    "AvgPool3D": _MEAN,
    "AvgPool1D": {**_MEAN, "divisor_override": 0},
    "Shape": {"start": 0, "end": None},
    "Split": {"uneven": 0},
    "GatherNd": {"batch_dims": 0},
    "Resize": {"antialias": 0, "axes": None, "keep_aspect_ratio_policy": "stretch"},
    "IsInf": {"detect_negative": 1, "detect_positive": 1},
    "SpaceToDepth": {"mode": "DCR"},
    "RandomUniform": {"low": 0, "high": 1, "shape": None},
    "TensorScatterUpdate": {"reduction": "none"},
    "Celu": {"alpha": 1},
}
"""Attributes that GE's ops lack, each with the value that does no harm, if there is one."""

INPUT_COUNTS = {"OneHot": 4, "RandomUniform": 1}
NOT_OPS = {
    *("Conv1D", "Conv1DTranspose", "Hardmax", "LogicalXor", "Loop", "LpNormalization"),
    *("MaxPool1D", "MeanN", "RandomNormal", "RandomNormalLike", "RandomUniformLike"),
    *("ReduceL1", "ReduceL2", "ReduceSumSquare", "OnnxRNN"),
}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return (number - 2**64 if number >= 2**63 else number), at


class Message:
    """The fields of one protobuf message, by number."""

    def __init__(self, data: bytes) -> None:
        self.fields: dict[int, list[int | bytes]] = {}
        at = 0
        while at < len(data):
            tag, at = _varint(data, at)
            item: int | bytes
            if tag & 7 == 0:
                item, at = _varint(data, at)
            else:
                size, at = _varint(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
                item, at = data[at : at + size], at + size
                if len(item) != size:
                    raise IndexError(at)
            self.fields.setdefault(tag >> 3, []).append(item)

    def blobs(self, field: int) -> list[bytes]:
        return [item for item in self.fields.get(field, []) if isinstance(item, bytes)]

    def strings(self, field: int) -> list[str]:
        return [blob.decode(errors="replace") for blob in self.blobs(field)]

    def string(self, field: int) -> str:
        return "".join(self.strings(field)[-1:])

    def messages(self, field: int) -> list[Message]:
        return [Message(blob) for blob in self.blobs(field)]

    def message(self, field: int) -> Message:
        return Message(b"".join(self.blobs(field)))

    def ints(self, field: int) -> list[int]:
        numbers = []
        for item in self.fields.get(field, []):
            at = 0
            while isinstance(item, bytes) and at < len(item):
                number, at = _varint(item, at)
                numbers.append(number)
            if isinstance(item, int):
                numbers.append(item)
        return numbers

    def number(self, field: int) -> int:
        return sum(self.ints(field)[-1:])

    def attrs(self, field: int) -> dict[str, Message]:
        return {entry.string(1): entry.message(2) for entry in self.messages(field)}


def _value(attr: Message) -> Value:
    if LIST in attr.fields:
        return attr.message(LIST).ints(INT)
    if STRING in attr.fields:
        return attr.string(STRING)
    if FLOAT in attr.fields:
        return float(struct.unpack("<f", attr.blobs(FLOAT)[-1])[0])
    return next((attr.number(field) for field in (INT, BOOL, TYPE) if field in attr.fields), None)


@dataclass(frozen=True)
class Node:
    name: str
    type: str
    edges: list[str]
    attrs: dict[str, Message]
    inputs: list[Message]
    outputs: list[Message]
    subgraphs: list[str]

    @staticmethod
    def of(op: Message) -> Node:
        return Node(
            name=op.string(1),
            type=op.string(2),
            edges=op.strings(5),
            attrs=op.attrs(10),
            inputs=op.messages(33),
            outputs=op.messages(34),
            subgraphs=[name for name in op.strings(35) if name],
        )

    @property
    def ports(self) -> list[str]:
        """The edges without the control edges."""
        return [edge for edge in self.edges if not edge.endswith(":-1")]


def _edges(nodes: list[Node]) -> Iterator[str]:
    for name, count in Counter(node.name for node in nodes).items():
        if count > 1:
            yield f"{name}: {count} nodes have this name"
    outputs = {node.name: len(node.outputs) for node in nodes}
    taken: set[tuple[str, int]] = set()
    count = 0
    for node in nodes:
        places = node.attrs[PEERS].message(LIST).ints(INT) if PEERS in node.attrs else []
        if len(places) != len(node.edges):
            places = [-1] * len(node.edges)
        if any(node.ports[len(node.inputs) :]):
            yield f"{node.name}: a connected input has no descriptor"
        for edge, place in zip(node.edges, places, strict=True):
            if not edge:
                continue
            source, _, port = edge.rpartition(":")
            if source not in outputs or int(port) >= outputs[source]:
                yield f"{node.name}: it reads {edge}, which does not exist"
            count += 1
            key = (edge, place if place >= 0 else count)
            if key in taken:
                yield f"{node.name}: the edge from {edge} is lost: peer index {key[1]} is taken"
            taken.add(key)


def _attributes(node: Node) -> Iterator[str]:
    if node.type in NOT_OPS:
        yield f"GE has no op {node.type}"
    if len(node.ports) != INPUT_COUNTS.get(node.type, len(node.ports)):
        yield f"{node.type} takes {INPUT_COUNTS[node.type]} inputs, not {len(node.ports)}"
    for name, harmless in LACKING.get(node.type, {}).items():
        if name in node.attrs and not (name == "alpha" and "alpha1" in node.attrs):
            value = _value(node.attrs[name])
            items = value if isinstance(value, list) else [value]
            if any(item != harmless for item in items):
                yield f"GE's {node.type} has no attribute {name}, and ignores its value {value}"
    for name, attr in node.attrs.items():
        has_no_kind = LIST in attr.fields and not attr.message(LIST).number(20)
        if has_no_kind and not name.startswith(READ_WITHOUT_KIND):
            yield f"the list {name} has no val_type, so it is skipped"
    names = node.attrs.get("_input_name_key", Message(b"")).message(LIST).strings(STRING)
    if "" in node.ports and names == [f"x{port}" for port in range(len(node.ports))]:
        yield "the ports are numbered, not named, so its optional inputs count as absent"


def _type_attribute(node: Node) -> Iterator[str]:
    name, field, allowed = TYPE_ATTRS.get(node.type, ("", 0, ()))
    if not name or name not in node.attrs:
        return
    if field not in node.attrs[name].fields:
        yield f"{name} must be stored as {'dt' if field == TYPE else 'i'}"
        return
    number, result = node.attrs[name].number(field), (node.outputs or [Message(b"")])[0]
    is_unset = result.number(2) == 0 or (result.number(2) == 1 and not result.message(3).ints(1))
    if not is_unset and number != ATTR_TYPE_OF[result.number(2)]:
        yield f"{name} is {number}, but the result's type is {ATTR_TYPE_OF[result.number(2)]}"
    elif allowed and number not in allowed:
        yield f"{name} is {number}, not one of {allowed}"


def _parent_port(op_type: str, index: int) -> int:
    if op_type.endswith(("If", "Case")):
        return index + 1
    return index + 2 if op_type == "For" and index else index


def _wiring(parent: Node, position: int, nodes: list[Node]) -> Iterator[str]:
    sources = [node for node in nodes if node.type == "Data"]
    is_derived = not sources or PARENT not in sources[0].attrs
    for data in sources:
        needed = "index" if is_derived else PARENT
        if needed not in data.attrs:
            yield f"{data.name} has no {needed}"
            continue
        port = number = data.attrs[needed].number(INT)
        if "index" in data.attrs:
            meant = _parent_port(parent.type, data.attrs["index"].number(INT))
            port = meant if is_derived else number
            if port != meant:
                yield f"{data.name} gets input {port} of {parent.name}, not input {meant}"
        if not 0 <= port < len(parent.ports):
            yield f"{data.name} gets input {port}, which {parent.name} lacks"
    if parent.type.endswith("While") and position == 0:
        return
    results = [desc.attrs(5) for node in nodes if node.type == "NetOutput" for desc in node.inputs]
    given = [attrs[PARENT].number(INT) for attrs in results if PARENT in attrs]
    given = list(range(len(results))) if is_derived else sorted(given)
    if given != list(range(len(parent.outputs))):
        yield f"it gives the outputs {given} of {parent.name}, which has {len(parent.outputs)}"


def _model(model: Message) -> Iterator[str]:
    graphs = {g.string(1): [Node.of(op) for op in g.messages(6)] for g in model.messages(7)}
    if not graphs or len(graphs) != len(model.blobs(7)):
        yield "expected one or more graphs, with distinct names"
    uses = Counter(name for nodes in graphs.values() for node in nodes for name in node.subgraphs)
    for name, count in uses.items():
        if name not in graphs or count > 1:
            yield f"{name}: " + ("no such subgraph" if name not in graphs else "it has two parents")
    for name, nodes in graphs.items():
        yield from (f"{name}/{fault}" for fault in _edges(nodes))
        for node in nodes:
            for fault in (*_attributes(node), *_type_attribute(node)):
                yield f"{name}/{node.name}: {fault}"
            for position, inner in enumerate(node.subgraphs):
                if inner in graphs:
                    yield from (f"{inner}: {f}" for f in _wiring(node, position, graphs[inner]))


def problems(path: str | Path) -> list[str]:
    """One line for each broken rule; none if GE would read the file as it is meant."""
    data = Path(path).read_bytes()
    try:
        return list(_model(Message(data)))
    except (IndexError, KeyError, ValueError):
        return ["not a well-formed ModelDef"]
