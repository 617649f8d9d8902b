"""Importing a whole ONNX model as a module."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Region, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import INT, INTS, STRINGS
from ge_mlir.dialects.ge.location import NAME, file_location
from ge_mlir.dialects.ge.origin import OPSET
from ge_mlir.dialects.ge.signature import DEFAULT, DIMS, default_attr, packed_attrs
from ge_mlir.dialects.ge.types import spec_of_type, type_of_spec
from ge_mlir.formats.onnx import attributes, metadata
from ge_mlir.formats.onnx.declarations import note_even_sums
from ge_mlir.formats.onnx.graphs import import_graph
from ge_mlir.formats.onnx.notes import store_notes
from ge_mlir.formats.onnx.proto import nested_nodes, opsets_of, pb, to_text
from ge_mlir.formats.onnx.scope import Model, Scope
from ge_mlir.formats.onnx.table import RULES
from ge_mlir.formats.onnx.tensors import (
    DTYPES,
    TensorReader,
    is_dim_name,
    opaque_type,
    spec_of_proto,
)
from ge_mlir.formats.onnx.value_names import store_value_names
from ge_mlir.support.errors import require
from ge_mlir.support.inlined_size import InlinedSizes
from ge_mlir.tensors.shapes import Spec, sizes_of_shape


def import_model(
    proto: pb.ModelProto, file: str, tensors: TensorReader, concat_d: bool = False
) -> ModuleOp:
    require(proto.HasField("graph"), "an ONNX model", "one without a graph")
    graph, opsets = proto.graph, opsets_of(proto)
    require(opsets, "an ONNX model that imports an opset", "none")
    for owner in (proto, *proto.functions):
        for domain, version in opsets_of(owner).items():
            require(0 <= version < 1 << 31, f"an opset version for '{domain}'", version)
    functions = {(f.domain, f.name, f.overload): f for f in proto.functions}
    if functions:
        InlinedSizes({key: _callees(f) for key, f in functions.items()}).check(_callees(graph))
    model = Model(file, tensors, RULES.importers, opsets, functions, concat_d)
    scope = Scope(model, Block(), opsets.get("", metadata.DEFAULT_OPSET))
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    # Before IR version 4 every initializer had to be an input, and none was meant as one.
    inputs = [v for v in graph.input if proto.ir_version >= 4 or v.name not in initializers]
    input_attrs = [_add_input(scope, value, initializers.get(value.name)) for value in inputs]
    results = import_graph(scope, graph)
    output_attrs = [
        _output_attrs(info, value, model) for info, value in zip(graph.output, results, strict=True)
    ]
    terminator = ReturnOp(*results)
    scope.block.add_op(terminator)
    function = FuncOp(
        "main",
        (scope.block.arg_types, terminator.operand_types),
        Region(scope.block),
        arg_attrs=packed_attrs(input_attrs),
        res_attrs=packed_attrs(output_attrs),
    )
    _erase_leftovers(function)
    module = ModuleOp([function])
    module.location = function.location = terminator.location = file_location(file)
    module.attributes[OPSET] = INT.encode(model.opsets.get("", scope.opset))
    header = metadata.header_of(proto, model.opsets, model.keeps_functions, tensors)
    module.attributes[metadata.HEADER] = StringAttr(to_text(header))
    store_notes(graph, module)
    store_value_names(model.value_names, graph, module)
    note_even_sums(graph, module)
    if tensors.has_side_files:
        module.attributes[metadata.EXTERNAL_DATA] = UnitAttr()
    return module


def _callees(owner: pb.GraphProto | pb.FunctionProto) -> list[tuple[str, str, str]]:
    return [(node.domain, node.op_type, node.overload) for node in nested_nodes(owner.node)]


def _add_input(
    scope: Scope, info: pb.ValueInfoProto, default: pb.TensorProto | None
) -> dict[str, Attribute]:
    require(info.name not in scope.values, f"one input called '{info.name}'", "a second")
    model, attrs = scope.model, _common_attrs(info)
    if (spec := spec_of_proto(info.type)) is None:
        type = opaque_type(info.type)
        scope.define(info.name, scope.block.insert_arg(type, len(scope.block.args)))
    else:
        # By way of its type, so that dimensions which only share a name are not one symbol.
        scope.add_argument(info.name, spec_of_type(type_of_spec(spec)))
    if default is not None and default.data_type in DTYPES:
        constant = model.constant(default)
        fits = spec is not None and spec.agrees_with(constant.spec)
        require(fits, f"the initializer of the input '{info.name}' to be {spec}", constant.spec)
        attrs[DEFAULT] = default_attr(constant)
    elif default is not None:
        stored = attributes.encode(attributes.make("", default), model.tensors)
        attrs[metadata.OPAQUE_DEFAULT] = stored
    return attrs


def _output_attrs(info: pb.ValueInfoProto, value: SSAValue, model: Model) -> dict[str, Attribute]:
    attrs, declared, found = _common_attrs(info), spec_of_proto(info.type), model.specs.get(value)
    if declared is None or found is None:
        if info.HasField("type") and found is None:
            attrs[metadata.INFO] = StringAttr(to_text(info))
        return attrs
    expected = f"the output '{info.name}' to hold {declared.dtype}"
    require(declared.dtype is found.dtype, expected, found)
    if declared.shape is not None and _sizes(found.refined_by(declared)) != _sizes(found):
        attrs[metadata.SIZES] = INTS.encode(_sizes(declared))
    if found.rank not in (None, declared.rank):
        attrs.pop(DIMS, None)
        attrs.pop(metadata.SIZES, None)
    return attrs


def _sizes(spec: Spec) -> list[int] | None:
    return None if spec.shape is None else sizes_of_shape(spec.shape)


def _common_attrs(info: pb.ValueInfoProto) -> dict[str, Attribute]:
    attrs: dict[str, Attribute] = {NAME: StringAttr(info.name)}
    dims = info.type.tensor_type.shape.dim
    names = [dim.dim_param if is_dim_name(dim.dim_param) else "" for dim in dims]
    if any(names) and spec_of_proto(info.type):
        attrs[DIMS] = STRINGS.encode(names)
    has_notes = info.doc_string or info.metadata_props or info.type.denotation
    if has_notes or any(d.denotation or d.dim_param != n for d, n in zip(dims, names, strict=True)):
        attrs[metadata.INFO] = StringAttr(to_text(info))
    return attrs


def _erase_leftovers(function: FuncOp) -> None:
    """Erase what rules made unnecessary: sequences that they saw through, and constants."""
    for op in list(function.walk(reverse=True)):
        is_sequence = isinstance(op, ge.Opaque) and op.pure and op.type == "SplitToSequence"
        if (is_sequence or isinstance(op, ge.Const)) and not op.results[0].first_use:
            op.detach()
            op.erase()
