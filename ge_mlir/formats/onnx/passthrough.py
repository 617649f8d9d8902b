"""Importing a node that no op of ours stands for, so that it can leave as it came."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import Attribute, Block, Region, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.formats.onnx import attributes, schemas
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.ordering import captured_names, read_names
from ge_mlir.formats.onnx.proto import nested_nodes, pb, subgraphs
from ge_mlir.formats.onnx.scope import Model, Scope, modelled
from ge_mlir.formats.onnx.tensors import (
    DTYPES,
    opaque_type,
    proto_of_opaque,
    proto_of_spec,
    spec_of_proto,
)
from ge_mlir.tensors.shapes import Spec, unknown_shape
from ge_mlir.transforms.rewrite.editing import forget_discarded_readers
from ge_mlir.transforms.rewrite.patterns import end_with

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_SHAPE_KEEPERS = ("QuantizeLinear", "DequantizeLinear", "RandomUniformLike", "RandomNormalLike")


def import_opaque(node: OnnxNode, inputs: Sequence[SSAValue | None]) -> Sequence[SSAValue | None]:
    """Import the node as a `ge.Opaque`, with the result types that ONNX infers."""
    proto, opsets = node.proto, node.scope.opsets
    schema = schemas.schema_of(proto, opsets)
    inferred = {}
    if schema is not None:
        types = _input_types(node)
        inferred = schemas.output_types(schema, proto, types, opsets)
        if not inferred:  # the shapes do not suit it, but its element types still follow
            types = {name: _without_shapes(type) for name, type in types.items()}
            inferred = schemas.output_types(schema, proto, types, opsets)
        if any(subgraphs(proto)):  # inference repeats what those declare
            inferred = {name: _without_shapes(type) for name, type in inferred.items()}
    results = [_result(node, name, inferred.get(name), inputs) for name in proto.output if name]
    is_pure = schema is not None and not proto.op_type.startswith(_RANDOM)
    return opaque(node, inputs, results, is_pure and not any(subgraphs(proto)))


def is_accepted(node: OnnxNode) -> bool:
    """Whether ONNX's own definition takes the node, as far as the types of its inputs show."""
    opsets = node.scope.opsets
    schema = schemas.schema_of(node.proto, opsets)
    return bool(schema and schemas.output_types(schema, node.proto, _input_types(node), opsets))


def _input_types(node: OnnxNode) -> dict[str, pb.TypeProto]:
    scope = node.scope
    return {name: _proto_type(scope.lookup(name), scope.model) for name in read_names(node.proto)}


def _keep_called_functions(node: OnnxNode) -> None:
    """A node that is written back as it came needs the functions that its subgraphs call."""
    model = node.scope.model
    model.keeps_functions |= any(
        (inner.domain, inner.op_type, inner.overload) in model.functions
        for graph in subgraphs(node.proto)
        for inner in nested_nodes(graph.node)
    )


def opaque(
    node: OnnxNode,
    inputs: Sequence[SSAValue | None],
    results: Sequence[Spec | Attribute],
    pure: bool,
) -> Sequence[SSAValue | None]:
    model, proto = node.scope.model, node.proto
    names = captured_names(proto)
    _keep_called_functions(node)
    op = ge.Opaque.typed(
        [type_of_spec(result) if isinstance(result, Spec) else result for result in results],
        [*(value for value in inputs if value is not None), *map(node.scope.lookup, names)],
        **foreign_attributes(node, inputs),
        captures=names,
        pure=pure and not node.fault,
        fault=node.fault,
    )
    node.ops.append(op)
    pairs = zip(op.results, results, strict=True)
    model.specs.update((value, result) for value, result in pairs if isinstance(result, Spec))
    return by_output(proto, op.results)


def composite(
    node: OnnxNode,
    inputs: Sequence[SSAValue | None],
    define: Callable[..., SSAValue | Sequence[SSAValue | None]],
) -> Sequence[SSAValue | None]:
    """Import the node as a `ge.Composite`. `define` builds its outputs from stand-ins for inputs.

    If it gives None for an output that the node has, the node passes through.
    """
    block = Block(arg_types=[type_of_spec(node.spec(value)) for value in filter(None, inputs)])
    arguments = iter(block.args)
    built = define(*(value and next(arguments) for value in inputs))
    end_with(block, wanted_outputs(node, [built] if isinstance(built, SSAValue) else built))
    forget_discarded_readers(block)
    return defined_by(node, inputs, block)


def wanted_outputs(node: OnnxNode, outputs: Sequence[SSAValue | None]) -> list[SSAValue]:
    wanted = [y for y, name in zip(outputs, node.proto.output, strict=False) if name and y]
    modelled(len(wanted) == sum(map(bool, node.proto.output)))
    return wanted


def defined_by(
    node: OnnxNode, inputs: Sequence[SSAValue | None], block: Block
) -> Sequence[SSAValue | None]:
    """The `ge.Composite` for a block that takes the inputs, and then what subgraphs capture."""
    names, region = captured_names(node.proto), Region(block)
    _keep_called_functions(node)
    operands = [*filter(None, inputs), *map(node.scope.lookup, names)]
    identity = foreign_attributes(node, inputs) | ({"captures": names} if names else {})
    results = node.build_all(ge.Composite, len(yielded(region)), operands, region, **identity)
    return by_output(node.proto, results)


def foreign_attributes(node: OnnxNode, inputs: Sequence[SSAValue | None]) -> dict[str, Any]:
    """The attributes by which a `ge.ForeignNode` remembers the node."""
    proto, tensors = node.proto, node.scope.model.tensors
    entries = {a.name: attributes.encode(a, tensors) for a in proto.attribute}
    return {
        "type": proto.op_type,
        "domain": proto.domain,
        "attrs": DictionaryAttr(entries) if entries else None,
        "absent_inputs": [index for index, value in enumerate(inputs) if value is None],
        "absent_outputs": [index for index, name in enumerate(proto.output) if not name],
    }


def by_output(proto: pb.NodeProto, results: Sequence[SSAValue]) -> list[SSAValue | None]:
    remaining = iter(results)
    return [next(remaining, None) if name else None for name in proto.output]


def _proto_type(value: SSAValue, model: Model) -> pb.TypeProto:
    if isinstance(value.type, ge.OpaqueType):
        type = proto_of_opaque(value.type)
        # Runtimes check the shape of an input only if it is a tensor.
        is_checked = isinstance(value.owner, ge.Opaque) or type.HasField("tensor_type")
        return type if is_checked else _without_shapes(type)
    return proto_of_spec(model.specs[value])


def _without_shapes(type: pb.TypeProto) -> pb.TypeProto:
    copy = pb.TypeProto()
    copy.CopyFrom(type)
    inner = copy
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type", "map_type"):
        inner = inner.map_type.value_type if kind == "map_type" else getattr(inner, kind).elem_type
    if kind in ("tensor_type", "sparse_tensor_type"):
        getattr(inner, kind).ClearField("shape")
    return copy


def _result(
    node: OnnxNode, name: str, inferred: pb.TypeProto | None, inputs: Sequence[SSAValue | None]
) -> Spec | Attribute:
    """The type of an output: its element type, and a rank if inferred. Declared shapes may lie."""
    scope = node.scope
    declared = _without_shapes(scope.declared.get(name, pb.TypeProto()))
    types = [t for t in (inferred, declared) if t and t.WhichOneof("value")]
    specs = [spec for type in types if (spec := spec_of_proto(type))]
    if not specs:
        return opaque_type(types[0]) if types else _implied(scope, name)
    if node.type in _SHAPE_KEEPERS and not node.proto.domain and inputs and inputs[0]:
        source = spec_of_proto(_as_float(_proto_type(inputs[0], scope.model)))
        source = scope.model.specs.get(inputs[0], source)
        if source is not None and source.shape is not None:
            return specs[0].with_shape(source.shape)
    rank = next((spec.rank for spec in specs if spec.rank is not None), None)
    return specs[0].with_shape(None if rank is None else unknown_shape(rank))


def _as_float(type: pb.TypeProto) -> pb.TypeProto:
    type.tensor_type.elem_type = pb.TensorProto.FLOAT
    return type


def _implied(scope: Scope, name: str) -> Spec | Attribute:
    """The element type that the readers of `name` demand, so that they need not be opaque."""
    if "type classes" not in scope.memo:
        scope.memo["type classes"] = schemas.type_classes(scope.nodes, scope.model.opsets)
    for peer in scope.memo["type classes"].get(name, ()):
        value, tensor = scope.values.get(peer), scope.initializers.get(peer)
        if value is not None and value in scope.model.specs:
            return scope.model.specs[value].with_shape(None)
        if peer in scope.declared and (spec := spec_of_proto(scope.declared[peer])):
            return spec.with_shape(None)
        if isinstance(tensor, pb.TensorProto) and tensor.data_type in DTYPES:
            return Spec(DTYPES[tensor.data_type], None)
    return ge.OpaqueType("")
