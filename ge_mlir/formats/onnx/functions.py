"""ONNX functions: those that a model defines, and those by which ONNX defines its own ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from ge_mlir.formats.onnx.proto import nested_nodes, pb
from ge_mlir.support.errors import counted, require

if TYPE_CHECKING:
    from ge_mlir.formats.onnx.scope import Scope


def opsets_of(proto: pb.ModelProto | pb.FunctionProto) -> dict[str, int]:
    return {"" if o.domain == "ai.onnx" else o.domain: o.version for o in proto.opset_import}


def inline(
    caller: Scope,
    function: pb.FunctionProto,
    call: pb.NodeProto,
    inputs: Sequence[SSAValue | None],
    prefix: str,
) -> list[SSAValue]:
    """Import the function's body in place of the call."""
    most = len(function.input)
    require(len(inputs) <= most, f"at most {counted(most, 'input')}", len(inputs))
    opsets = opsets_of(function)
    for domain, version in opsets.items():
        caller.model.opsets.setdefault(domain, version)
    scope = caller.child(caller.block, opsets.get(""))
    scope.prefix = prefix
    scope.values = {n: v for n, v in zip(function.input, inputs, strict=False) if v is not None}
    scope.declared = {value.name: value.type for value in function.value_info}
    for inner, outer in zip(function.output, call.output, strict=False):
        if outer in caller.declared:
            scope.declared.setdefault(inner, caller.declared[outer])
    attributes = {a.name: a for a in (*function.attribute_proto, *call.attribute)}
    body = bound(function, attributes, set(function.input) - scope.values.keys())
    return scope.import_nodes(body.node, body.output[: len(call.output)])


def bound(
    function: pb.FunctionProto, attributes: Mapping[str, pb.AttributeProto], absent: set[str]
) -> pb.FunctionProto:
    """A copy with a call's attributes in place of references, and without the absent inputs."""
    body = pb.FunctionProto()
    body.CopyFrom(function)
    for node in list(nested_nodes(body.node)):
        if absent:
            node.input[:] = ["" if name in absent else name for name in node.input]
        for index, attribute in reversed(list(enumerate(node.attribute))):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in attributes:
                attribute.CopyFrom(attributes[reference])
                attribute.name = name
            elif reference:
                del node.attribute[index]
    return body
