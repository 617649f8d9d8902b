"""The parts of a node that the IR has no form for. They travel with it, and are written back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from google.protobuf.message import DecodeError
from xdsl.ir import Operation

from ge_mlir.dialects.ge.fields import STRING
from ge_mlir.formats.air.schema import Message, ModelDef, OpDef
from ge_mlir.formats.air.values import (
    OUTPUT_NAME,
    PARENT_INDEX,
    origin_differs,
    read_value,
    write_value,
)
from ge_mlir.graph_view.attributes import TensorValue
from ge_mlir.support.errors import GeError, require
from ge_mlir.tensors.weights import UnavailableBlob

RESIDUE = "ge.air_residue"
"""On a node: a `ModelDef` in hex. Its first graph holds the node, and the rest its subgraphs."""

GRAPH_RESIDUE = "ge.air_graph_residue"
"""On a terminator: a `ModelDef` in hex, with attributes of the model, the graph and its Data."""

STALE = ("_src_out_peer_index_for_ge_txt_load", "input_layout_info", "output_layout_info")
"""Attributes that are never written. With a stale peer index, GE would drop an edge."""

PORT_NAMES = tuple(
    f"_{side}_name_{part}" for side in ("input", "output") for part in ("key", "value")
)
PORT_NAMES += ("_opt_input",)

PROTOTYPE = tuple(
    f"_ir_{side}s_{part}" for side in ("input", "output") for part in ("key", "value")
)
PROTOTYPE += ("_ir_attr_names",)

_BOOKKEEPING = frozenset(
    {
        *(*STALE, *PORT_NAMES, *PROTOTYPE, PARENT_INDEX, OUTPUT_NAME, "is_input_const"),
        *("origin_format", "origin_shape", "origin_data_type", "origin_shape_initialized"),
        *("format_for_int", "origin_format_for_int", "_is_unfed_optional"),
    }
)
"""Attributes that only repeat what the IR says in other ways."""


def readable(attrs: Message) -> Iterator[tuple[str, Any]]:
    """The attributes that the IR holds as its own."""
    for key in sorted(attrs):
        value = None if key in _BOOKKEEPING else read_value(attrs[key])
        items = value if isinstance(value, list) else [value]
        is_whole = not any(isinstance(getattr(x, "blob", None), UnavailableBlob) for x in items)
        if value is not None and is_whole and not key.startswith(("ge.", "onnx.")):
            yield key, value


def _survives(attr: Message, value: Any) -> bool:
    if isinstance(value, TensorValue):
        return attr.t.desc.layout in ("", "ND")
    again = OpDef().attr[""]
    write_value(again, value)
    return bool(again == attr)


def keep_residue(
    op: Operation,
    node: Message,
    *,
    is_modelled: bool,
    skipped: Iterable[str] = (),
    subgraphs: Sequence[Message] = (),
) -> None:
    """Store on `op` what `readable` and the types leave of `node`, but the `skipped` attributes."""
    residue = ModelDef()
    rest, dropped = residue.graph.add().op.add(), {*STALE, PARENT_INDEX, *skipped}
    held = dict(readable({key: node.attr[key] for key in node.attr if key not in dropped}))
    for key in node.attr:
        attr = node.attr[key]
        if key in _BOOKKEEPING:
            is_kept = key in PROTOTYPE or not is_modelled
        else:  # GE skips an attribute with no value, and a list with no kind
            is_kept = attr.WhichOneof("value") not in (None, "list") or attr.list.val_type
            is_kept = is_kept and not (key in held and _survives(attr, held[key]))
        if is_kept and key not in dropped:
            rest.attr[key].CopyFrom(attr)
    if not is_modelled or any(map(origin_differs, (*node.input_desc, *node.output_desc))):
        rest.input_desc.extend(node.input_desc)
        rest.output_desc.extend(node.output_desc)
    if not is_modelled:
        rest.subgraph_name.extend(node.subgraph_name)
        residue.graph.extend(subgraphs)
    for inner in (each for graph in residue.graph[1:] for each in graph.op):
        inner.attr.pop(STALE[0], None)
    if rest.ByteSize():
        rest.type = node.type
        store_residue(op, residue)


def keep_graph_residue(terminator: Operation, graph: Message, model: Message | None) -> None:
    """Store the attributes that have no op to hold them: the model's, or those of a subgraph."""
    residue = ModelDef()
    rest, held = residue.graph.add(), {key for key, _ in readable(graph.attr) if model}
    owners = [(graph, rest, held), *([(model, residue, set[str]())] if model else [])]
    for node in (node for node in graph.op if node.type == "Data" and not model):
        if node.attr.keys() - _BOOKKEEPING - {"index"}:
            owners.append((node, rest.op.add(name=node.name), {*_BOOKKEEPING, "index"}))
    for source, target, skipped in owners:
        for key in source.attr.keys() - skipped:
            target.attr[key].CopyFrom(source.attr[key])
    if residue.attr or rest.ByteSize():
        store_residue(terminator, residue, GRAPH_RESIDUE)


def restore_graph_residue(terminator: Operation, graph: Message, model: Message) -> None:
    if GRAPH_RESIDUE in terminator.attributes:
        residue, nodes = _stored(terminator, GRAPH_RESIDUE), {node.name: node for node in graph.op}
        pairs: list[Any] = [
            (node, nodes.get(node.name)) for rest in residue.graph for node in rest.op
        ]
        pairs = [(source, target) for source, target in pairs if target is not None]
        for source, target in (
            *pairs,
            (residue, model),
            *((rest, graph) for rest in residue.graph),
        ):
            for key in source.attr.keys() - target.attr.keys():
                target.attr[key].CopyFrom(source.attr[key])


def store_residue(op: Operation, residue: Message, key: str = RESIDUE) -> None:
    op.attributes[key] = STRING.encode(residue.SerializeToString(deterministic=True).hex())


def residue_of(op: Operation) -> tuple[Message, Sequence[Message]]:
    """The rest of the node, which may be empty, and the subgraphs that only it knows."""
    if RESIDUE not in op.attributes:
        return OpDef(), ()
    holder, *subgraphs = _stored(op, RESIDUE).graph or [None]
    require(holder and holder.op, f"a node in the attribute '{RESIDUE}'", "none")
    return holder.op[0], subgraphs


def _stored(op: Operation, key: str) -> Message:
    try:
        return ModelDef.FromString(bytes.fromhex(STRING.decode(op.attributes[key]) or ""))
    except (DecodeError, ValueError):
        raise GeError(f"the attribute '{key}' is damaged") from None
