"""AIR files that the first release wrote, which follow conventions of their own."""

from __future__ import annotations

from ge_mlir.formats.air.schema import FILE_TYPES, Message
from ge_mlir.formats.air.values import OUTPUT_NAME, PARENT_INDEX

DEFAULT_VALUE = "_ge_mlir_default"
"""On a Data node of such a file: the value of an input that the caller may leave out."""


def is_earlier(model: Message) -> bool:
    """Whether it is such a file. GE never writes an origin shape without saying that it is set."""
    sinks = [node for node in model.graph[0].op if node.type == "NetOutput"]
    return any(
        desc.name and "origin_shape" in desc.attr and "origin_shape_initialized" not in desc.attr
        for node in sinks
        if "_input_name_key" in node.attr and node.attr["_input_name_key"].list.s[:1] == [b"x0"]
        for desc in node.input_desc
    )


def upgrade(model: Message) -> None:
    """Give the file GE's numbers for types, its wiring, and its names for outputs."""
    for graph in model.graph:
        for node in graph.op:
            node.attr.pop(PARENT_INDEX, None)
            for attr in node.attr.values():
                if attr.WhichOneof("value") == "dt" and 0 <= attr.dt < len(FILE_TYPES):
                    attr.dt = int(FILE_TYPES[attr.dt])
            for desc in node.input_desc if node.type == "NetOutput" else ():
                desc.attr[OUTPUT_NAME].s = desc.name.encode()
