"""What ONNX's own definitions say of an op that we do not model.

Only such an op imports the `onnx` package. Of its inference we take element types and ranks, and
never sizes: those are wrong for some ops, and a wrong size would be folded into the graph.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ge_mlir.formats.onnx.proto import pb


def schema_of(node: pb.NodeProto, opsets: Mapping[str, int]) -> Any:
    """ONNX's schema for the node; None for an op that ONNX does not define."""
    domain = "" if node.domain == "ai.onnx" else node.domain
    if domain not in opsets or not (domain == "" or domain.startswith("ai.onnx")):
        return None
    from onnx import defs

    try:
        return defs.get_schema(node.op_type, opsets[domain], domain)
    except defs.SchemaError:
        return None


def output_types(
    schema: Any,
    node: pb.NodeProto,
    types: dict[str, pb.TypeProto],
    opsets: Mapping[str, int],
    constants: dict[str, pb.TensorProto] | None = None,
) -> dict[str, pb.TypeProto]:
    from onnx import checker, shape_inference

    imports = [pb.OperatorSetIdProto(domain=domain, version=v) for domain, v in opsets.items()]
    try:
        return shape_inference.infer_node_outputs(
            schema, node, types, constants, opset_imports=imports
        )
    except (shape_inference.InferenceError, checker.ValidationError, ValueError, RuntimeError):
        return {}


def definition(
    schema: Any, node: pb.NodeProto, types: Sequence[pb.TypeProto]
) -> pb.FunctionProto | None:
    """The function by which ONNX defines the node, with the defaults of its attributes.

    It is never exported, so it may be written for a later opset than the model's.
    """
    fixed, by_context = (
        schema.function_opset_versions,
        schema.context_dependent_function_opset_versions,
    )
    data = b""
    try:
        if fixed:
            data = schema.get_function_with_opset_version(max(fixed))
        elif by_context:
            data = schema.get_context_dependent_function_with_opset_version(
                max(by_context), node.SerializeToString(), [t.SerializeToString() for t in types]
            )
    except (ValueError, RuntimeError):
        return None
    function = pb.FunctionProto.FromString(data)
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function if function.node else None


def type_classes(nodes: Sequence[pb.NodeProto], opsets: Mapping[str, int]) -> dict[str, set[str]]:
    """For each name, the names that the standard ops among `nodes` force to have its type."""
    classes: dict[str, set[str]] = {}
    for node in nodes:
        if (schema := schema_of(node, opsets)) is None:
            continue
        by_variable = defaultdict(list)
        for names, ports in ((node.input, schema.inputs), (node.output, schema.outputs)):
            for index, name in enumerate(names if ports else ()):
                port = ports[min(index, len(ports) - 1)]
                if name and port.is_homogeneous:
                    by_variable[port.type_str].append(name)
        for names in by_variable.values():
            groups = [classes.setdefault(name, {name}) for name in names]
            largest = max(groups, key=len)
            for group in groups:
                if group is not largest:
                    largest |= group
                    classes.update(dict.fromkeys(group, largest))
    return classes
