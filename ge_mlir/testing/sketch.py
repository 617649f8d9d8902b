"""A graph as a plan that is easy to edit, and in which anything may be left open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from xdsl.ir import Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.graph_view.net import Net
from ge_mlir.support.lazy import Array
from ge_mlir.testing.graphs.case import Case


@dataclass(eq=False)
class Leaf:
    """An input or a constant."""

    array: Array | None = None
    is_constant: bool | None = None
    dynamic: tuple[bool, ...] = ()
    """For the last axes, whether the type hides their sizes."""
    is_pinned: bool = False
    """Whether it must stay as it is. Otherwise it gives way if its op does not take it."""


class Result(NamedTuple):
    node: Node
    number: int = 0


Source: TypeAlias = Leaf | Result


@dataclass(eq=False)
class Node:
    cls: Any
    ports: list[list[Source]] | None
    """What each input port reads. With None, it reads `feeds` and whatever else is drawn."""
    attributes: dict[str, Any] = field(default_factory=dict)
    results: int | None = None
    feeds: Sequence[Source] = ()
    loyalty: float = 1
    """The chance that each attribute and leaf is tried as it is, before one is drawn."""
    pinned: set[str] = field(default_factory=set)
    template: Any = None
    """The op that it came from."""
    arrays: Sequence[Array] = ()
    """The results that it had there."""
    is_unread: bool = False
    """Whether it stays in the graph although nothing reads it."""

    def operands(self) -> Iterator[tuple[Any, list[Source], int]]:
        """For each operand, its port, and the list and the place that hold its source."""
        for port, sources in zip(self.cls.prototype.inputs, self.ports or (), strict=False):
            yield from ((port, sources, index) for index in range(len(sources)))

    @property
    def sources(self) -> list[Source]:
        return [sources[index] for _, sources, index in self.operands()]

    @property
    def is_fixed(self) -> bool:
        """Whether it can only be copied, since no recipe draws it."""
        return self.template is not None and bool(
            self.template.regions or self.cls in (ge.Opaque, ge.Foreign)
        )


@dataclass
class Sketch:
    nodes: list[Node]
    outputs: list[Source]
    opset: int | None = None

    @staticmethod
    def of_case(case: Case) -> Sketch:
        sources: dict[SSAValue, Source] = {
            argument: Leaf(
                x, False, tuple(not isinstance(n, int) for n in ge.spec_of(argument).shape or ())
            )
            for argument, x in zip(case.block.args, case.inputs, strict=True)
        }
        sketch = _sketch(list(case.block.ops), sources)
        results = {op: arrays for op, _, arrays in case.steps}
        for node in sketch.nodes:
            node.arrays, node.results = results.get(node.template, ()), len(node.template.results)
            node.is_unread = not any(y.uses for y in node.template.results)
        sketch.opset = ge.onnx_opset(case.module)
        return sketch

    @staticmethod
    def of_pattern(net: Net) -> Sketch:
        ops = [op for op in net.nodes() if op.parent is net.block and op is not net.output]
        sketch = _sketch([*ops, net.output], {argument: Leaf() for argument in net.block.args})
        for node in sketch.nodes:
            read = [y.index + 1 for y in node.template.results if y.uses]
            node.results = max([node.cls.prototype.required_outputs, *read])
        return sketch

    @property
    def leaves(self) -> list[Leaf]:
        sources = (*(x for node in self.nodes for x in node.sources), *self.outputs)
        return list(dict.fromkeys(x for x in sources if isinstance(x, Leaf)))

    def replace(self, old: Source, new: Source, *, after: Node | None = None) -> None:
        """Make the readers of `old` read `new`; with `after`, only those that follow that node."""
        for node in self.nodes[self.nodes.index(after) + 1 if after else 0 :]:
            for _, sources, index in node.operands():
                sources[index] = new if sources[index] == old else sources[index]
        self.outputs = [new if each == old else each for each in self.outputs]


def array_of(source: Source) -> Array | None:
    """What the source held in the case that the sketch came from."""
    if isinstance(source, Leaf):
        return source.array
    arrays = source.node.arrays
    return arrays[source.number] if source.number < len(arrays) else None


def _sketch(ops: Sequence[Operation], sources: dict[SSAValue, Source]) -> Sketch:
    nodes = []
    for op in ops[:-1]:
        if not isinstance(op, ge.GeOp):  # another dialect's, which can only be copied
            nodes.append(node := Node(ge.Foreign, [[sources[x] for x in op.operands]], template=op))
            sources.update((y, Result(node, y.index)) for y in op.results)
            continue
        if isinstance(op, ge.Const):
            sources[op.y] = Leaf(op.array(), True)
            continue
        given = op.by_port([sources[x] for x in op.operands])
        ports = [
            list(each) if port.arity is Arity.MANY else [] if each is None else [each]
            for port, each in zip(op.prototype.inputs, given, strict=True)
        ]
        fields = op.prototype.attrs
        stated = {name: fields[name].read(op) for name in op.properties if name in fields}
        nodes.append(node := Node(type(op), ports, stated, template=op))
        sources.update((y, Result(node, y.index)) for y in op.results)
    return Sketch(nodes, [sources[x] for x in ops[-1].operands])
