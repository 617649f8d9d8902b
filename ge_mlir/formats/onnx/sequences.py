"""Rules that turn sequences and optionals into tensors, for evaluating and compiling.

A file keeps such nodes as they came, so only `--resolve-opaque` applies these rules. An optional is
a sequence of one item or none. A result that is a sequence is a stand-in, which `Model.sequences`
maps to its tensors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from xdsl.ir import Block, SSAValue

from ge_mlir.building import sequences
from ge_mlir.building.arrays import arange, concat, number, scalar, stack
from ge_mlir.building.builder import OpBuilder
from ge_mlir.building.sequences import Packed
from ge_mlir.building.values import Tracer, from_array, least, lifted
from ge_mlir.dialects import ge
from ge_mlir.formats.onnx import attributes, control, schemas
from ge_mlir.formats.onnx.graphs import import_graph, inline_function
from ge_mlir.formats.onnx.movement import keeps_split_axis, static_pieces
from ge_mlir.formats.onnx.node import OnnxNode
from ge_mlir.formats.onnx.ordering import captured_names
from ge_mlir.formats.onnx.proto import pb, subgraphs
from ge_mlir.formats.onnx.rules import OnnxRules
from ge_mlir.formats.onnx.scope import Unmodelled, modelled
from ge_mlir.formats.onnx.tensors import CODES, DTYPES, proto_of_spec, spec_of_proto
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

rules = OnnxRules()

_OWN_DOMAIN = "ge-mlir"


class _Held(NamedTuple):
    dtype: DType
    rank: int | None
    """None if there is no item to tell it, or they differ."""
    values: Sequence[SSAValue]
    """The items, or if it `is_packed`, the parts of a `Packed`."""
    is_packed: bool


class _Work:
    """Builds a node's ops with `Tracer`s."""

    def __init__(self, node: OnnxNode) -> None:
        self.node, self.builder = node, OpBuilder()

    def tensor(self, value: SSAValue) -> Tracer:
        self.node.rank(value)
        return Tracer(self.builder, self.builder.outer(value, self.node.spec(value)))

    def held(self, sequence: SSAValue) -> _Held:
        modelled(isinstance(held := self.node.scope.model.sequences.get(sequence), _Held))
        return held  # type: ignore[return-value]

    def items(self, sequence: SSAValue, position: SSAValue | None = None) -> list[Tracer] | None:
        """The items, if they and the position are known."""
        held = self.held(sequence)
        is_known = not held.is_packed and (position is None or self.node.spec(position).ints)
        return [*map(self.tensor, held.values)] if is_known else None

    def packed(self, sequence: SSAValue, rank: int | None = None) -> Packed:
        """`rank` is for a sequence that is empty."""
        dtype, own, values, is_packed = self.held(sequence)
        if values:
            modelled(own is not None)
            return (Packed._make if is_packed else Packed.of)([*map(self.tensor, values)])
        modelled(rank is not None)
        empties = np.zeros(0, dtype.numpy), np.zeros((0, rank or 0), np.int64)
        return Packed(*(from_array(self.builder, each) for each in empties))

    def sequence(self, dtype: DType, content: Sequence[Tracer]) -> SSAValue:
        """The stand-in for a list of items, or a `Packed`."""
        ranks = {content.rank} if isinstance(content, Packed) else {x.rank for x in content}
        rank, values = ranks.pop() if len(ranks) == 1 else None, [x.ssa for x in content]
        stand_in = ge.Opaque.typed([ge.OpaqueType("")], [], type=self.node.type, pure=True)
        self.builder.add(stand_in)
        held = _Held(dtype, rank, values, isinstance(content, Packed))
        self.node.scope.model.sequences[stand_in.results[0]] = held
        return stand_in.results[0]


@contextmanager
def _working(node: OnnxNode) -> Iterator[_Work]:
    yield (work := _Work(node))
    for op in list(work.builder.root.ops):
        assert isinstance(op, ge.GeOp)
        node.ops.append(work.builder.root.detach_op(op))  # type: ignore[arg-type]
        if not isinstance(op, ge.Opaque):
            node.scope.model.specs.update((y, work.builder.spec(y)) for y in op.results)


def _index(node: OnnxNode, position: SSAValue, length: int, *, may_be_end: bool = False) -> int:
    (index,) = node.known(position)
    require(-length <= index < length + may_be_end, f"a position in a sequence of {length}", index)
    return index + length * (index < 0)


@rules.imports("SequenceEmpty")
def _empty(node: OnnxNode) -> SSAValue:
    modelled(dtype := DTYPES.get(node.attr("dtype", 1)))
    with _working(node) as work:
        return work.sequence(dtype, [])  # type: ignore[arg-type]


@rules.imports("SequenceConstruct", "Optional")
def _construct(node: OnnxNode, *inputs: SSAValue) -> SSAValue:
    stated = spec_of_proto(node.unread.pop("type", pb.AttributeProto()).tp)
    spec = node.spec(inputs[0]) if inputs else stated
    if spec is None:
        raise Unmodelled
    with _working(node) as work:
        return work.sequence(spec.dtype, [*map(work.tensor, inputs)])


@rules.imports("SequenceLength", "OptionalHasElement")
def _length(node: OnnxNode, input: SSAValue | None = None) -> SSAValue:
    with _working(node) as work:
        if input is None or input in node.scope.model.specs:
            length: Any = int(input is not None)
        else:
            items = work.items(input)
            length = work.packed(input).shapes.size(0) if items is None else len(items)
        count = lifted(work.builder, length)
        return (count if node.type == "SequenceLength" else count > 0).ssa


@rules.imports("SequenceAt")
def _at(node: OnnxNode, sequence: SSAValue, position: SSAValue) -> SSAValue:
    with _working(node) as work:
        if (items := work.items(sequence, position)) is not None:
            return items[_index(node, position, len(items))].ssa
        packed = work.packed(sequence)
        return packed.at(packed.position(work.tensor(position))).ssa


@rules.imports("OptionalGetElement")
def _element(node: OnnxNode, input: SSAValue) -> SSAValue:
    return input if input in node.scope.model.specs else _at(node, input, node.ints(0))


@rules.imports("SequenceInsert")
def _insert(
    node: OnnxNode, sequence: SSAValue, tensor: SSAValue, position: SSAValue | None = None
) -> SSAValue:
    with _working(node) as work:
        new = work.tensor(tensor)
        if (items := work.items(sequence, position)) is not None:
            end = len(items)
            items.insert(_index(node, position, end, may_be_end=True) if position else end, new)
            return work.sequence(new.dtype, items)
        modelled((packed := work.packed(sequence, new.rank)).rank == new.rank)
        if position is None:
            return work.sequence(new.dtype, sequences.joined(packed, Packed.of([new])))
        at = packed.position(work.tensor(position), may_be_end=True)
        return work.sequence(new.dtype, packed.spliced(at, at, Packed.of([new])))


@rules.imports("SequenceErase")
def _erase(node: OnnxNode, sequence: SSAValue, position: SSAValue | None = None) -> SSAValue:
    position = position or node.ints(-1)
    with _working(node) as work:
        if (items := work.items(sequence, position)) is not None:
            del items[_index(node, position, len(items))]
            return work.sequence(work.held(sequence).dtype, items)
        packed = work.packed(sequence)
        at = packed.position(work.tensor(position))
        return work.sequence(packed.data.dtype, packed.spliced(at, at + 1))


@rules.imports("ConcatFromSequence")
def _concatenate(node: OnnxNode, sequence: SSAValue) -> SSAValue:
    axis, is_new_axis = node.attr("axis", int), bool(node.attr("new_axis", 0))
    with _working(node) as work:
        if (items := work.items(sequence)) is None:
            return work.packed(sequence).concatenated(axis, is_new_axis=is_new_axis).ssa
        require(items, "a sequence of 1 tensor or more", "an empty one")
        return (stack if is_new_axis else concat)(items, axis).ssa


@rules.imports("SplitToSequence")
def _split(node: OnnxNode, input: SSAValue, split: SSAValue | None = None) -> SSAValue:
    axis, keeps_axis = node.attr("axis", 0), keeps_split_axis(node, split)
    with suppress(Unmodelled), _working(node) as work:
        pieces = static_pieces(node, input, split, axis, keeps_axis)
        return work.sequence(node.spec(input).dtype, [*map(work.tensor, pieces)])
    with _working(node) as work:
        x = work.tensor(input)
        lengths = number(x, 1) if split is None else work.tensor(split).to(DType.I64)
        if not lengths.rank:
            size, each = x.size(axis), scalar(lengths)
            lengths = least(size - arange(x, (size + each - 1) // each) * each, each)
        return work.sequence(
            x.dtype, sequences.split(x, axis, lengths, keeps_axis=bool(keeps_axis))
        )


@rules.imports_otherwise("Identity")
def _same(node: OnnxNode, input: SSAValue) -> SSAValue:
    _Work(node).held(input)
    return input


@rules.imports("SequenceMap")
def _map(node: OnnxNode, *inputs: SSAValue) -> Sequence[SSAValue]:
    """By ONNX's own definition, which is a Loop."""

    def type_of(x: SSAValue) -> pb.TypeProto:
        if x in node.scope.model.specs:
            return proto_of_spec(node.spec(x))
        item = proto_of_spec(Spec(_Work(node).held(x).dtype, None))
        return pb.TypeProto(sequence_type=pb.TypeProto.Sequence(elem_type=item))

    node.ignore("body")
    schema = schemas.schema_of(node.proto, node.scope.opsets)
    function = schemas.definition(schema, node.proto, [*map(type_of, inputs)])
    if function is None:
        raise Unmodelled
    names = captured_names(node.proto)
    function.input.extend(names)
    scope = node.scope.child(Block())
    results = inline_function(
        scope, function, node.proto, [*inputs, *map(node.scope.lookup, names)], ""
    )
    node.ops += [scope.block.detach_op(op) for op in list(scope.block.ops)]  # type: ignore[misc]
    return results


# A sequence goes into a subgraph, and comes out of one, as the two tensors of a `Packed`.


@rules.imports(f"{_OWN_DOMAIN}.Pack")
def _pack(node: OnnxNode, data: SSAValue, shapes: SSAValue) -> SSAValue:
    with _working(node) as work:
        return work.sequence(node.spec(data).dtype, Packed(work.tensor(data), work.tensor(shapes)))


@rules.imports(f"{_OWN_DOMAIN}.Unpack")
def _unpack(node: OnnxNode, sequence: SSAValue) -> list[SSAValue]:
    return _parts(node, sequence, node.attr("rank", int))


def _parts(node: OnnxNode, sequence: SSAValue, rank: int | None) -> list[SSAValue]:
    with _working(node) as work:
        modelled((packed := work.packed(sequence, rank)).rank == rank)
        return [part.ssa for part in packed]


def _part_names(name: str, role: str) -> list[str]:
    return [f"{name}/{role}/data", f"{name}/{role}/shapes"]


def _ranks_given(
    node: OnnxNode, graph: pb.GraphProto, inputs: Sequence[SSAValue | Spec]
) -> dict[int, int | None]:
    """Which outputs of the graph are sequences, and their ranks, found by a trial import."""
    scope, held = node.scope.child(Block()), node.scope.model.sequences
    scope.may_not_run = True
    outer = [(name, node.scope.lookup(name)) for name in captured_names(node.proto)]
    for name, x in (*outer, *zip((info.name for info in graph.input), inputs, strict=True)):
        if isinstance(x, Spec) or x not in held:
            scope.add_argument(name, x if isinstance(x, Spec) else node.spec(x))
        else:
            scope.values[name] = x
    outputs = import_graph(scope, graph)
    for op in scope.block.walk():
        op.operands = []  # or it would count as a reader of what it was given
    return {index: held[y].rank for index, y in enumerate(outputs) if y in held}


def _unpack_outputs(graph: pb.GraphProto, ranks: dict[int, int | None]) -> None:
    names = [info.name for info in graph.output]
    del graph.output[:]
    for index, name in enumerate(names):
        parts = _part_names(name, f"out{index}") if index in ranks else [name]
        graph.output.extend(pb.ValueInfoProto(name=part) for part in parts)
        if index in ranks:
            modelled(ranks[index] is not None)
            rank = attributes.make("rank", ranks[index])
            graph.node.add(
                op_type="Unpack", domain=_OWN_DOMAIN, input=[name], output=parts, attribute=[rank]
            )


def _on_tensors(
    node: OnnxNode,
    proto: pb.NodeProto,
    inputs: Sequence[SSAValue | None],
    ranks: dict[int, int | None],
) -> list[SSAValue]:
    """Import a copy of the node whose graphs give tensors, and make sequences of its results."""
    scope, held = node.scope, node.scope.model.sequences
    for name in captured_names(proto):
        if (value := scope.lookup(name)) in held and not held[value].values:  # it has no rank yet
            empty = [attributes.make("dtype", CODES[held[value].dtype])]
            for graph in subgraphs(proto):
                graph.node.insert(
                    0, pb.NodeProto(op_type="SequenceEmpty", output=[name], attribute=empty)
                )
        elif value in held:
            parts = _part_names(name, "outer")
            scope.values.update(zip(parts, _parts(node, value, held[value].rank), strict=True))
            for graph in subgraphs(proto):
                graph.node.insert(
                    0, pb.NodeProto(op_type="Pack", domain=_OWN_DOMAIN, input=parts, output=[name])
                )
    inner = OnnxNode(proto, scope)
    inner.ops = node.ops
    results: Any = iter(control.rules.importers[node.type](inner, *inputs))  # type: ignore[arg-type]
    node.ignore(*list(node.unread))
    return [
        _pack(node, y, next(results)) if index in ranks else y for index, y in enumerate(results)
    ]


def _copy(node: OnnxNode) -> pb.NodeProto:
    return pb.NodeProto.FromString(node.proto.SerializeToString())


@rules.imports_otherwise("If")
def _if(node: OnnxNode, cond: SSAValue) -> list[SSAValue]:
    proto, ranks = _copy(node), dict[int, int | None]()
    for graph in subgraphs(proto):
        found = _ranks_given(node, graph, ())
        ranks |= {index: rank for index, rank in found.items() if ranks.get(index) is None}
    for graph in subgraphs(proto):
        _unpack_outputs(graph, ranks)
    return _on_tensors(node, proto, [cond], ranks)


@rules.imports_otherwise("Loop")
def _loop(
    node: OnnxNode, trips: SSAValue | None = None, cond: SSAValue | None = None, *initial: SSAValue
) -> list[SSAValue]:
    proto, held = _copy(node), node.scope.model.sequences
    (graph,), state = subgraphs(proto), list[SSAValue]()
    modelled(len(graph.input) == 2 + len(initial))
    found = _ranks_given(node, graph, [Spec(DType.I64, ()), Spec(DType.BOOL, ()), *initial])
    infos, ranks = list(graph.input)[2:], dict[int, int | None]()
    names = [info.name for info in infos]
    declared = [spec_of_proto(info.type.sequence_type.elem_type) for info in infos]
    del graph.input[2:]
    for index, (name, x) in enumerate(zip(names, initial, strict=True)):
        parts = _part_names(name, "in") if x in held else [name]
        graph.input.extend(pb.ValueInfoProto(name=part) for part in parts)
        if x in held:
            stated = declared[index]
            known = held[x].rank, found.get(index + 1), stated.rank if stated else None
            ranks[index] = next((rank for rank in known if rank is not None), None)
            graph.node.insert(
                0, pb.NodeProto(op_type="Pack", domain=_OWN_DOMAIN, input=parts, output=[name])
            )
        state += _parts(node, x, ranks[index]) if x in held else [x]
    _unpack_outputs(graph, {index + 1: rank for index, rank in ranks.items()})
    return _on_tensors(node, proto, [trips, cond, *state], ranks)
