"""AIR files that the first release wrote, which follow conventions of their own."""

from __future__ import annotations

from ge_mlir.formats.air.schema import FILE_TYPES, Message
from ge_mlir.formats.air.values import OUTPUT_NAME, PARENT_INDEX

DEFAULT_VALUE = "_ge_mlir_default"
"""On a Data node of such a file: the value of an input that the caller may leave out."""

_NEVER_WRITTEN = ("origin_shape_initialized", "origin_data_type", "format_for_int", PARENT_INDEX)


def is_earlier(model: Message) -> bool:
    """Whether it is such a file, by several habits of that writer which GE does not have."""
    nodes = [node for graph in model.graph for node in graph.op]
    described = [desc for node in nodes for desc in (*node.input_desc, *node.output_desc)]
    root = model.graph[0]
    sources = [f"{node.name}:0" for node in root.op if node.type == "Data"]
    names = [desc.name for node in root.op if node.type == "NetOutput" for desc in node.input_desc]
    return (
        bool(names and all(names))
        and list(root.input) == sources
        and all(node.id == number for number, node in enumerate(root.op))
        and all(
            "origin_shape" in desc.attr
            for node in root.op
            for desc in node.input_desc
            if desc.layout
        )
        and not any(key in desc.attr for desc in described for key in _NEVER_WRITTEN)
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
