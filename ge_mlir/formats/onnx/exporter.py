"""Exporting a whole module as an ONNX model, whose weights are not read yet."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, OpResult, SSAValue

from ge_mlir.analysis.calls import check_expansion
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge import signature
from ge_mlir.dialects.ge.fields import INTS, STRING
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.types import spec_of_type
from ge_mlir.formats.onnx import attributes, metadata
from ge_mlir.formats.onnx.assertion import with_checks_as_indices
from ge_mlir.formats.onnx.declarations import (
    declare_inner_values,
    drop_conflicting_shapes,
    may_be_disputed,
)
from ge_mlir.formats.onnx.node_writer import NeedsOpset
from ge_mlir.formats.onnx.notes import restore_notes
from ge_mlir.formats.onnx.proto import from_text, nested_graphs, nested_nodes, pb
from ge_mlir.formats.onnx.table import RULES
from ge_mlir.formats.onnx.tensors import proto_of_opaque, proto_of_spec
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import Diagnostic, GeError
from ge_mlir.tensors.shapes import Spec, shape_of_sizes
from ge_mlir.tensors.weights import Blob, UnavailableBlob

T = TypeVar("T")
W = TypeVar("W", bound=Writer)
_MOST_BYTES_IN_SUBGRAPHS = 16 << 20
"""These are held in memory, while the others are copied from file to file."""


@dataclass
class Exported:
    model: pb.ModelProto
    """Without its initializers."""
    initializers: list[tuple[pb.TensorProto, Blob | None]]
    warnings: list[Diagnostic]
    """One for each op that is written with an element type which ONNX's op lacks."""


def at_needed_opset(module: ModuleOp, cls: type[W], write: Callable[[W], T]) -> T:
    """Write at the module's own opset. Without one, at the default or the first that suffices."""
    check_expansion(signature.entry_function(module))
    declared = ge.onnx_opset(module)
    opset = declared or metadata.DEFAULT_OPSET
    while True:
        try:
            return write(cls(RULES.exporter, opset, may_choose=not declared))
        except NeedsOpset as need:
            opset = need.opset


def export_model(module: ModuleOp) -> Exported:
    module = with_checks_as_indices(module)
    return at_needed_opset(module, Writer, partial(_export, module))


def _export(module: ModuleOp, writer: Writer) -> Exported:
    function, model = signature.entry_function(module), metadata.stored_header(module)
    graph = model.graph
    graph.name = graph.name or function.sym_name.data
    try:
        _declare_inputs(function, writer, graph)
        _declare_outputs(function, writer, graph)
    except GeError as error:
        raise error_at(function, f"cannot be written as ONNX: {error.message}") from None
    results = writer.inline(function.body.block, [value.name for value in graph.input])
    for source, name in dict.fromkeys(zip(results, (v.name for v in graph.output), strict=True)):
        if source != name:
            copy = pb.NodeProto(op_type="Identity", input=[source], output=[name])
            writer.verbatim(copy, function.body.block.last_op or function)
    graph.node.extend([*writer.splats, *writer.written])
    restore_notes(module, graph)
    graph.sparse_initializer.extend(writer.sparse_initializers)
    outputs = {value.name for value in graph.output}
    graph.value_info.extend(info for info in writer.value_info if info.name not in outputs)
    if metadata.VALUE_INFO in module.attributes:
        declare_inner_values(module, function, writer.values, graph)
    _import_opsets(model, writer.opset)
    if model.ir_version < 4:  # it demands that every initializer is listed as an input
        listed = {value.name for value in graph.input}
        for tensor in (tensor for tensor, _ in writer.initializers if tensor.name not in listed):
            type = graph.input.add(name=tensor.name).type.tensor_type
            type.elem_type = tensor.data_type
            type.shape.SetInParent()
            type.shape.dim.extend(pb.TensorShapeProto.Dimension(dim_value=n) for n in tensor.dims)
    elif metadata.EXTERNAL_DATA not in module.attributes:
        writer.initializers = _placed_in_subgraphs(graph, writer.initializers)
    if may_be_disputed(function):
        drop_conflicting_shapes(model, writer.initializers, writer.value_names)
    return Exported(model, writer.initializers, list(dict.fromkeys(writer.warnings[::-1])))


def _placed_in_subgraphs(
    root: pb.GraphProto, initializers: list[tuple[pb.TensorProto, Blob | None]]
) -> list[tuple[pb.TensorProto, Blob | None]]:
    """Move each constant that one subgraph alone reads into it, and give the others.

    onnxruntime would pass it in again at every run, and would not pack it ahead.
    """
    readers: dict[str, list[pb.GraphProto]] = {value.name: [root] for value in root.input}
    for graph in nested_graphs(root):
        read = {name for node in graph.node for name in node.input}
        for name in read | {value.name for value in graph.output}:
            readers.setdefault(name, []).append(graph)
    left, room = [], _MOST_BYTES_IN_SUBGRAPHS
    for tensor, blob in initializers:
        home, *others = readers.get(tensor.name, [root])
        if (
            others
            or home is root
            or not blob
            or isinstance(blob, UnavailableBlob)
            or blob.size > room
        ):
            left.append((tensor, blob))
        else:
            room -= blob.size
            home.initializer.append(tensor)
            home.initializer[-1].raw_data = blob.read().tobytes()
    return left


def _declare_inputs(function: FuncOp, writer: Writer, graph: pb.GraphProto) -> None:
    names, attrs = signature.input_names(function), signature.input_attrs(function)
    for name, argument, entries in zip(names, function.args, attrs, strict=True):
        if writer.value_names.fresh(name) != name:
            raise GeError(f"expected one input called '{name}', found a second")
        graph.input.append(_value_info(name, argument, entries, keeps_names=False))
        if constant := signature.default_constant(entries):
            writer.add_initializer(name, constant)
        elif metadata.OPAQUE_DEFAULT in entries:
            attribute, blob = attributes.decode(name, entries[metadata.OPAQUE_DEFAULT])
            attribute.t.name = name
            writer.initializers.append((attribute.t, blob))


def _declare_outputs(function: FuncOp, writer: Writer, graph: pb.GraphProto) -> None:
    names, attrs = signature.output_names(function), signature.output_attrs(function)
    holders: dict[str, SSAValue] = dict(
        zip((v.name for v in graph.input), function.args, strict=True)
    )
    keeps_names = not _is_specialised(function)
    for name, value, entries in zip(names, signature.returned(function), attrs, strict=True):
        graph.output.append(_value_info(name, value, entries, keeps_names))
        if name in holders:
            if holders[name] is not value:
                raise GeError(f"expected one tensor called '{name}', found a second")
            continue
        holders[name] = value
        writer.value_names.fresh(name)
        if isinstance(value, OpResult) and value not in writer.names:
            writer.names[value] = name
            if constant := ge.constant_of(value):
                writer.add_constant(name, constant)


def _is_specialised(function: FuncOp) -> bool:
    """Whether a named dimension of an input has been given a size."""
    inputs = zip(function.args, signature.input_attrs(function), strict=True)
    return any(
        name and isinstance(dim, int)
        for argument, attrs in inputs
        if (names := signature.dim_names(attrs))
        for name, dim in zip(names, spec_of_type(argument.type).shape or (), strict=False)
    )


def _value_info(
    name: str, value: SSAValue, attrs: Mapping[str, Attribute], keeps_names: bool
) -> pb.ValueInfoProto:
    stored = STRING.decode(attrs[metadata.INFO]) if metadata.INFO in attrs else None
    info = from_text(stored, pb.ValueInfoProto()) if stored else pb.ValueInfoProto()
    info.name = name
    if isinstance(value.type, ge.OpaqueType):
        if not info.HasField("type") and value.type.data:
            info.type.CopyFrom(proto_of_opaque(value.type))
        return info
    spec, names = spec_of_type(value.type), signature.dim_names(attrs)
    sizes = INTS.decode(attrs[metadata.SIZES]) if metadata.SIZES in attrs else None
    if sizes is not None:
        declared = Spec(spec.dtype, shape_of_sizes(sizes))
        spec = spec.refined_by(declared) if spec.agrees_with(declared) else spec
    type, notes = proto_of_spec(spec), info.type.tensor_type.shape.dim
    dims = type.tensor_type.shape.dim
    for dim, note in zip(dims, notes if len(notes) == len(dims) else (), strict=False):
        if note.denotation:
            dim.denotation = note.denotation
        if note.dim_param and not dim.HasField("dim_value"):
            dim.dim_param = note.dim_param
    for dim, dim_name in zip(dims, names if len(names) == len(dims) else (), strict=False):
        if dim_name and (keeps_names or not dim.HasField("dim_value")):
            dim.dim_param = dim_name
    info.type.tensor_type.CopyFrom(type.tensor_type)
    return info


def _import_opsets(model: pb.ModelProto, opset: int) -> None:
    imported = {entry.domain: entry for entry in model.opset_import}
    used = {node.domain for node in nested_nodes(model.graph.node)} - {"ai.onnx"}
    for domain in sorted((used | (set() if imported else {""})) - imported.keys()):
        imported[domain] = model.opset_import.add(domain=domain, version=1)
    if "" in imported:
        imported[""].version = opset
