"""Branches, loops, and the nodes that pass through."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Block, Region, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.regions import yielded
from ge_mlir.dialects.ge.types import is_modelled, type_of_spec
from ge_mlir.formats.onnx import attributes
from ge_mlir.formats.onnx.foreign import foreign_node
from ge_mlir.formats.onnx.graphs import import_graph
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.node_writer import NodeInput
from ge_mlir.formats.onnx.ordering import captured_names, defined_names, rename_values
from ge_mlir.formats.onnx.proto import pb, subgraphs
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import SPARSE_INITIALIZER, modelled
from ge_mlir.formats.onnx.tensors import CODES, proto_of_opaque, proto_of_spec
from ge_mlir.formats.onnx.writer import Writer
from ge_mlir.support.errors import counted, require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec, unknown_shape

rules = OnnxRules()

_COUNTER, _FLAG = Spec(DType.I64, ()), Spec(DType.BOOL, ())


def _captures(node: OnnxNode) -> tuple[dict[str, SSAValue], list[SSAValue]]:
    """The outer values that the node's graphs read, and those of them that become arguments."""
    captured = {name: node.scope.lookup(name) for name in captured_names(node.proto)}
    return captured, [value for value in captured.values() if not ge.constant_of(value)]


def import_region(
    node: OnnxNode, graph: pb.GraphProto, inputs: Sequence[Spec], captured: dict[str, SSAValue]
) -> Region:
    expected = f"a graph of {counted(len(inputs), 'input')}"
    require(len(graph.input) == len(inputs), expected, len(graph.input))
    scope = node.scope.child(Block())
    scope.may_not_run = True
    for info, spec in zip(graph.input, inputs, strict=True):
        scope.add_argument(info.name, spec)
    for name, value in captured.items():
        scope.capture(name, value)
    return scope.finish(import_graph(scope, graph))


@rules.imports("If")
def _import_if(node: OnnxNode, cond: SSAValue) -> Sequence[SSAValue]:
    captured, inputs = _captures(node)
    graphs = node.attr("then_branch", pb.GraphProto), node.attr("else_branch", pb.GraphProto)
    regions = [import_region(node, graph, (), captured) for graph in graphs]
    return node.build_all(ge.If, len(graphs[0].output), cond, inputs, *regions)


@rules.imports("Loop")
def _import_loop(
    node: OnnxNode, trips: SSAValue | None = None, cond: SSAValue | None = None, *initial: SSAValue
) -> Sequence[SSAValue]:
    (captured, inputs), graph = _captures(node), node.attr("body", pb.GraphProto)
    initial = node.present(*initial)
    modelled(not any(info.type.tensor_type.shape.dim for info in graph.input[:1]))
    state = [_FLAG if cond is None else node.spec(cond), *map(node.spec, initial)]
    require(
        len(graph.output) >= len(state),
        f"at least {counted(len(state), 'output')}",
        len(graph.output),
    )
    # The body is typed for every iteration: forget each size that it changes, until none does.
    while True:
        state = [per_iteration(spec) for spec in state]
        region = import_region(node, graph, [_COUNTER, *state], captured)
        updated = list(map(Spec.either, state, map(node.spec, yielded(region))))
        if list(map(type_of_spec, updated)) == list(map(type_of_spec, state)):
            break
        state = updated
    operands = trips, cond, [*initial, *inputs], region
    return node.build_all(ge.Loop, len(graph.output) - 1, *operands, carried=len(initial))


def per_iteration(spec: Spec) -> Spec:
    """The spec with only its static sizes: symbols and values may change between iterations."""
    pairs = zip(spec.shape or (), unknown_shape(spec.rank or 0), strict=True)
    return spec.with_shape(spec.shape and [a if isinstance(a, int) else b for a, b in pairs])


def _specs(values: Sequence[SSAValue]) -> list[Spec]:
    return [ge.spec_of(value) for value in values]


def _branch(w: Writer, region: Region, inputs: Sequence[SSAValue]) -> pb.GraphProto:
    return w.graph([], _specs(yielded(region)), lambda _: w.inline(region.block, inputs))


@rules.exports(ge.If)
def _export_if(w: Writer, op: ge.If) -> list[str]:
    then, otherwise = (_branch(w, region, op.input) for region in op.regions)
    cond = w.cast(op.cond, DType.BOOL)
    return w.nodes("If", len(op.results), cond, then_branch=then, else_branch=otherwise)


@rules.exports(ge.Case)
def _export_case(w: Writer, op: ge.Case, first: int = 0) -> list[str]:
    if first == len(op.regions) - 1:
        return w.inline(op.regions[first].block, op.input)
    then = _branch(w, op.regions[first], op.input)
    rest = w.graph([], _specs(op.results), lambda _: _export_case(w, op, first + 1))
    cond = w.node("Equal", op.branch_index, w.number(first, op.branch_index))
    return w.nodes("If", len(op.results), cond, then_branch=then, else_branch=rest)


@rules.exports(ge.PartitionedCall, ge.FusionGroup)
def _export_inlined(w: Writer, op: ge.GeOp) -> list[str]:
    return w.inline(op.regions[0].block, op.operands)


@rules.exports(ge.Loop)
def _export_loop(w: Writer, op: ge.Loop) -> list[str]:
    block, carried = op.body.block, op.carried
    inputs, fixed = _specs(block.args[: 2 + carried]), op.input[carried:]
    body = w.graph(
        inputs, _specs(yielded(op.body)), lambda names: w.inline(block, [*names, *fixed])
    )
    trips = op.trip_count and w.cast(op.trip_count, DType.I64)
    outputs = w.nodes("Loop", len(op.results), trips, op.cond, *op.input[:carried], body=body)
    node = w.written[-1]
    node.input.extend([""] * (2 - len(node.input)))  # Loop takes no fewer than two
    return outputs


def _loop(
    w: Writer,
    op: ge.While | ge.For,
    bounds: Sequence[NodeInput | None],
    step: Callable[[list[str]], Sequence[NodeInput]],
) -> list[str]:
    state = _specs(op.body.block.args[len(op.body.block.args) - len(op.input) :])
    body = w.graph([_COUNTER, _FLAG, *state], [_FLAG, *state], step)
    return w.nodes("Loop", len(state), *bounds, *op.input, body=body)


@rules.exports(ge.While)
def _export_while(w: Writer, op: ge.While) -> list[str]:
    def holds(state: Sequence[NodeInput]) -> str:
        (flag,), spec = w.inline(op.cond.block, state), ge.spec_of(yielded(op.cond)[0])
        flag = flag if spec.dtype is DType.BOOL else w.node("Cast", flag, to=CODES[DType.BOOL])
        return flag if spec.rank == 0 else w.reshape(flag, [])

    def step(names: list[str]) -> list[str]:
        state = w.inline(op.body.block, names[2:])
        return [holds(state), *state]

    return _loop(w, op, [None, holds(op.input)], step)


@rules.exports(ge.For)
def _export_for(w: Writer, op: ge.For) -> list[str]:
    start, limit, delta = (w.scalar(bound, DType.I64) for bound in op.operands[:3])
    rounding = w.node("Sub", delta, w.node("Sign", delta))
    trips = w.node("Div", w.node("Add", w.node("Sub", limit, start), rounding), delta)

    def step(names: list[str]) -> list[str]:
        index = w.node("Add", start, w.node("Mul", names[0], delta))
        index = w.node("Cast", index, to=CODES[w.spec(op.start).dtype])
        return [names[1], *w.inline(op.body.block, [index, *names[2:]])]

    return _loop(w, op, [trips, w.constant(True, DType.BOOL)], step)


@rules.exports(ge.ForeignNode)
def _export_foreign(w: Writer, op: ge.ForeignNode) -> list[str]:
    names = [w.name(operand) for operand in op.operands]
    outputs = [w.name(result) for result in op.results]
    stored = op.attrs.data if op.attrs else {}
    decoded = [attributes.decode(name, value) for name, value in stored.items()]
    if (op.domain, op.type, list(stored), len(outputs)) == ("", "Constant", ["value"], 1):
        attribute, blob = decoded[0]
        attribute.t.name = outputs[0]
        w.initializers.append((attribute.t, blob))
        return outputs
    if (op.domain, op.type, len(stored), len(outputs)) == ("", SPARSE_INITIALIZER, 1, 1):
        w.sparse_initializers.append(tensor := decoded[0][0].sparse_tensor)
        tensor.values.name = outputs[0]
        return outputs
    captures = op.captures
    own = len(names) - len(captures)
    node = foreign_node(op, names[:own], outputs)
    for graph in subgraphs(node):
        _rename(w, graph, dict(zip(captures, names[own:], strict=True)))
    w.verbatim(node, op)
    for name, result in zip(outputs, op.results if op.domain else (), strict=False):
        if is_modelled(result.type):  # nothing else could tell a reader
            w.value_info.append(pb.ValueInfoProto(name=name, type=proto_of_spec(w.spec(result))))
        elif isinstance(result.type, ge.OpaqueType) and result.type.data:
            w.value_info.append(pb.ValueInfoProto(name=name, type=proto_of_opaque(result.type)))
    return outputs


def _rename(w: Writer, graph: pb.GraphProto, outer: dict[str, str]) -> None:
    """Read outer values by their new names, and define none that is taken."""
    names = outer | {
        name: w.value_names.fresh(name) for name in dict.fromkeys(defined_names(graph))
    }
    rename_values(graph, names)
    for node in graph.node:
        for inner in subgraphs(node):
            _rename(w, inner, names)
