"""Importing the nodes of a graph or a function: each by its rule, inlined, or passed through."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from inspect import Parameter, signature
from typing import Any

from xdsl.ir import Block, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.formats.onnx import passthrough, schemas
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.ordering import in_order, label, read_names
from ge_mlir.formats.onnx.proto import nested_nodes, opsets_of, pb, subgraphs
from ge_mlir.formats.onnx.scope import OTHERWISE, ImportRule, Scope, Unmodelled, modelled, rule_key
from ge_mlir.formats.onnx.tensors import proto_of_spec
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location, counted, require, suggestion

_LENIENT = ("ArgMax", "ArgMin", "AveragePool", "MaxPool", "PRelu")
"""onnxruntime runs these on operands that ONNX's text rules out, such as a window that overhangs
its input. Such a node passes through, unless ONNX's inference refuses it too."""


def import_graph(scope: Scope, graph: pb.GraphProto) -> list[SSAValue]:
    """Import a graph whose inputs `scope` defines, and return its outputs."""
    inputs = {value.name for value in graph.input if value.name in scope.values}
    tensors: dict[str, Any] = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
    for name in tensors.keys() - inputs:
        scope.values.pop(name, None)
        scope.initializers[name] = tensors[name]
    scope.declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}
    return _import_nodes(scope, graph.node, [value.name for value in graph.output])


def _import_nodes(
    scope: Scope, nodes: Sequence[pb.NodeProto], outputs: Sequence[str]
) -> list[SSAValue]:
    scope.nodes = nodes = list(nodes)
    reads = list(map(read_names, nodes))
    scope.read = {*outputs, *(name for names in reads for name in names)}
    for index in in_order(nodes, reads):
        proto = nodes[index]
        try:
            import_node(scope, proto, scope.prefix + label(proto, index))
        except GeError as error:
            if error.location.node:
                raise
            where = Location(error.location.file, node=scope.prefix + label(proto, index))
            raise GeError(f"{proto.op_type}: {error.message}", where) from None
    return [scope.lookup(name) for name in outputs]


def import_node(scope: Scope, proto: pb.NodeProto, name: str) -> None:
    inputs = [scope.lookup(input) if input else None for input in proto.input]
    while inputs and inputs[-1] is None:
        inputs.pop()
    results: Sequence[SSAValue | None]
    if function := scope.model.functions.get((proto.domain, proto.op_type, proto.overload)):
        results = inline_function(scope, function, proto, inputs, f"{name}/")
    else:
        node = OnnxNode(proto, scope)
        results = _by_rule(node, inputs) or _pass_through(node, inputs)
        scope.place(node.ops, name, proto.name and name)
        _warn_of_typo(scope, proto, name)
    for output, value in zip(proto.output, results, strict=False):
        if output and value is not None:
            is_new = output not in scope.values and output not in scope.initializers
            require(is_new or scope.depth, f"one definition of '{output}'", "a second")
            scope.define(output, value)


def _warn_of_typo(scope: Scope, proto: pb.NodeProto, name: str) -> None:
    """Warn of an unknown op with a name like a known one. It may be a vendor's, so is no error."""
    type, known = proto.op_type, scope.model.importers
    if proto.domain not in ("", "ai.onnx") or type in known:
        return
    from onnx import defs

    if not defs.has(type) and (hint := suggestion(type, known, likeness=0.8)):
        reporting.warn(f"ONNX has no op '{type}'{hint}", Location(scope.model.file, node=name))


def _by_rule(node: OnnxNode, inputs: list[SSAValue | None]) -> Sequence[SSAValue | None]:
    """Import the node by its rule, and return its outputs; nothing if no rule takes it."""
    key = rule_key(node.proto.domain, node.type)
    for rule in filter(None, map(node.scope.model.importers.get, (key, key + OTHERWISE))):
        node.unread = {attribute.name: attribute for attribute in node.proto.attribute}
        if (results := _applied(rule, node, inputs)) or node.fault:
            return results
    return ()


def _applied(
    rule: ImportRule, node: OnnxNode, inputs: list[SSAValue | None]
) -> Sequence[SSAValue | None]:
    try:
        _check_inputs(rule, inputs)
        built = rule(node, *inputs)
        results = [built] if isinstance(built, SSAValue) else built
        modelled(not node.unread and len(results) >= node.needed_outputs)
        return results
    except Unmodelled:
        pass
    except GeError as error:
        is_unusual = node.type in _LENIENT and passthrough.is_accepted(node)
        if not (is_unusual or node.scope.may_not_run):
            raise
        node.fault = "" if is_unusual else error.message
    node.discard()
    return ()


def _check_inputs(rule: ImportRule, inputs: Sequence[SSAValue | None]) -> None:
    required, most = _arity(rule)
    if most is not None:
        require(len(inputs) <= most, f"at most {counted(most, 'input')}", len(inputs))
    for index, name in required.items():
        require(index < len(inputs) and inputs[index] is not None, f"the input '{name}'", "none")


@cache
def _arity(rule: ImportRule) -> tuple[dict[int, str], int | None]:
    """The inputs that a rule needs, and the most that it takes, read from its signature."""
    _, *parameters = signature(rule).parameters.values()
    named = [p for p in parameters if p.kind is not Parameter.VAR_POSITIONAL]
    required = {
        index: p.name
        for index, p in enumerate(named)
        if p.default is Parameter.empty and "None" not in p.annotation
    }
    return required, len(named) if named == parameters else None


def _pass_through(node: OnnxNode, inputs: Sequence[SSAValue | None]) -> Sequence[SSAValue | None]:
    """Import a node as a composite if ONNX defines it by ops that we model, or else as opaque."""
    schema = schemas.schema_of(node.proto, node.scope.opsets)
    if schema is not None and not node.fault and not any(subgraphs(node.proto)):
        try:
            return passthrough.by_output(node.proto, _composite(node, schema, inputs).results)
        except (Unmodelled, GeError):
            node.discard()
    return passthrough.import_opaque(node, inputs)


def _composite(node: OnnxNode, schema: Any, inputs: Sequence[SSAValue | None]) -> ge.GeOp:
    """Build a `ge.Composite` whose region is the function by which ONNX defines the node."""
    proto, outer = node.proto, node.scope
    types = [pb.TypeProto() if v is None else proto_of_spec(node.spec(v)) for v in inputs]
    types += [pb.TypeProto()] * (len(proto.input) - len(types))
    modelled(all(attribute.name in schema.attributes for attribute in proto.attribute))
    function = schemas.definition(schema, proto, types)
    if function is None:
        raise Unmodelled
    scope = outer.child(Block())
    scope.may_not_run = False
    for name, value in zip(function.input, inputs, strict=False):
        if value is not None:
            scope.add_argument(name, node.spec(value))
    given = {a.name: a for a in (*function.attribute_proto, *proto.attribute)}
    body = _bound(function, given, set(function.input) - scope.values.keys())
    scope.opset = opsets_of(function).get("", node.opset)
    wanted = [inner for inner, name in zip(body.output, proto.output, strict=False) if name]
    region = scope.finish(_import_nodes(scope, body.node, wanted))
    modelled(not any(isinstance(op, ge.Opaque) for op in region.walk()))
    present = [value for value in inputs if value is not None]
    identity = passthrough.foreign_attributes(node, inputs)
    node.build_all(ge.Composite, len(wanted), present, region, **identity)
    return node.ops[-1]


def inline_function(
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
    body = _bound(function, attributes, set(function.input) - scope.values.keys())
    return _import_nodes(scope, body.node, body.output[: len(call.output)])


def _bound(
    function: pb.FunctionProto, attributes: Mapping[str, pb.AttributeProto], absent: set[str]
) -> pb.FunctionProto:
    """Copy a function with a call's attributes filled in, and without the absent inputs."""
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
