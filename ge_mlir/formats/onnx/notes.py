"""The doc strings and `metadata_props` of nodes, which return to the nodes that keep their names.

Exporters put a stack trace on every node. So the notes are packed into one attribute of the module,
where they neither crowd the printed ops nor make equal ops differ.
"""

from __future__ import annotations

from collections import Counter

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.formats.onnx.proto import nested_nodes, pb
from ge_mlir.formats.packed import packed, unpacked

NODE_NOTES = "onnx.node_notes"
"""On the module: a GraphProto of nodes with only their notes, compressed, in base 64."""


def store_notes(graph: pb.GraphProto, module: ModuleOp) -> None:
    nodes, notes = list(nested_nodes(graph.node)), pb.GraphProto()
    uses = Counter(map(_key, nodes))
    for node in nodes:
        if _has_notes(node) and uses[_key(node)] == 1:
            _copy_notes(node, notes.node.add(name=_key(node)))
    if notes.node:
        module.attributes[NODE_NOTES] = packed(notes.SerializeToString(deterministic=True))


def restore_notes(module: ModuleOp, graph: pb.GraphProto) -> None:
    if NODE_NOTES not in module.attributes:
        return
    notes = {n.name: n for n in unpacked(module, NODE_NOTES, pb.GraphProto.FromString).node}
    for node in nested_nodes(graph.node):
        if _key(node) in notes and not _has_notes(node):
            _copy_notes(notes[_key(node)], node)


def _key(node: pb.NodeProto) -> str:
    return node.name or f"{node.op_type} -> {list(node.output)}"


def _has_notes(node: pb.NodeProto) -> bool:
    return bool(node.doc_string or node.metadata_props)


def _copy_notes(source: pb.NodeProto, target: pb.NodeProto) -> None:
    if source.doc_string:
        target.doc_string = source.doc_string
    target.metadata_props.extend(source.metadata_props)
