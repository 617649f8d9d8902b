"""Finding a pattern in a graph by GE's rules, with a reason for every near miss.

The work for one root does not depend on the size of the graph.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from ge_mlir.cann.passes.matcher_config import PatternMatcherConfig
from ge_mlir.cann.passes.pattern import Pattern
from ge_mlir.cann.passes.site import Refusal, Site, described, outside_reader
from ge_mlir.dialects.ge import Const, ForeignNode
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.graph_view.attributes import get_attribute
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.ports import (
    input_names,
    input_slots,
    is_cut,
    node_type,
    proto_of,
)
from ge_mlir.graph_view.readable import value_text
from ge_mlir.support.errors import counted


class Miss(Exception):
    """Why a root does not match."""


@dataclass(frozen=True)
class Match:
    pattern: Pattern
    net: Net
    nodes: dict[Operation, Operation] = field(default_factory=dict)
    """The real node for each of the pattern's, outputs first."""
    inputs: dict[SSAValue, SSAValue] = field(default_factory=dict)
    outputs: tuple[SSAValue, ...] = ()

    def site(self) -> Site:
        arguments = self.pattern._graph._net.block.args
        for argument in arguments:
            if argument not in self.inputs:
                raise Refusal(f"no output of the pattern reads its input {argument.index}")
        exits = [self.net.producer(value)[0] for value in self.outputs]
        nodes = dict.fromkeys([*exits, *self.nodes.values()])
        return Site(self.net, [self.inputs[each] for each in arguments], self.outputs, nodes)


def invalidity(pattern: Net) -> str | None:
    """Why GE would take the pattern for invalid, and match nothing."""
    if pattern.output not in pattern or not pattern.output.operands:
        return "it has no output"
    if any(isinstance(value, BlockArgument) for value in pattern.output.operands):
        return "one of its outputs is an input"
    for op in pattern.nodes():
        if op.regions:
            return f"{described(pattern, op)} has a subgraph"
        if pattern.control_inputs(op):
            return f"{described(pattern, op)} has a control edge"
        if any(map(is_cut, op.operands)):
            return f"{described(pattern, op)} has an unconnected input"
        for port in (*proto.inputs, *proto.outputs) if (proto := proto_of(op)) else ():
            if port.arity is Arity.MANY:
                return f"{node_type(op)} has the dynamic port '{port.name}'"
    return None


def kind_of(op: Operation) -> str:
    """The node type to match by, which is Const for both kinds of constant."""
    return "Const" if isinstance(op, Const) else node_type(op)


class Matcher:
    """Looks for one valid pattern in one graph, which may change between two matches."""

    def __init__(self, pattern: Pattern, net: Net, config: PatternMatcherConfig) -> None:
        self._pattern, self._net, self._config = pattern, net, config
        self._shape = pattern._graph._net
        self._outputs = [v for v in self._shape.output.operands if isinstance(v, OpResult)]
        self.root_kind = kind_of(self._outputs[0].op)
        self._roots = deque(op for op in net.nodes() if kind_of(op) == self.root_kind)
        self._widest = max(len(op.operands) for op in self._shape.block.ops)
        self._candidates: dict[tuple[Operation | None, str], deque[Operation]] = {}
        """By producer and kind; under None, all of that kind. An entry may be out of date."""

    def roots(self) -> Iterator[Operation]:
        """Yield once each node at which a match could end. New nodes join the queue."""
        while self._roots:
            if (root := self._roots.popleft()) in self._net:
                yield root

    def notice(self, new_ops: Iterable[Operation], rewired: Iterable[Operation]) -> None:
        """Update the roots and the cached candidates after a replacement."""
        new_ops = list(new_ops)
        self._roots += [op for op in new_ops if kind_of(op) == self.root_kind]
        for op in (*new_ops, *rewired) if self._candidates else ():
            could_match = len(op.operands) <= self._widest
            for source in (None, *self._net.sources(op)) if could_match else ():
                if (known := self._candidates.get((source, kind_of(op)))) is not None:
                    known.append(op)

    def match(self, root: Operation) -> Match:
        """Match the pattern with its first output at `root`, or raise a `Miss`."""
        return self._complete(self._extend(Match(self._pattern, self._net), root))

    def _complete(self, match: Match) -> Match:
        """Find the outputs that are still missing, by backtracking."""
        if len(match.outputs) == len(self._outputs):
            if reason := outside_reader(
                self._net, dict.fromkeys(match.nodes.values()), match.outputs
            ):
                raise Miss(reason)
            return match
        wanted = self._outputs[len(match.outputs)].op
        first_miss = None
        for op in self._candidates_for(wanted, match):
            if wanted in match.nodes or op not in match.nodes.values():
                try:
                    return self._complete(self._extend(match, op))
                except Miss as miss:
                    first_miss = first_miss or miss
        missing = f"there is no {kind_of(wanted)} for output {len(match.outputs)} of the pattern"
        raise first_miss or Miss(missing)

    def _candidates_for(self, wanted: Operation, match: Match) -> Iterator[Operation]:
        """The nodes that could be `wanted`: those downstream of what is bound, if anything is."""
        if wanted in match.nodes:
            yield match.nodes[wanted]
            return
        sources: Iterable[Operation | None] = [None]
        for value in wanted.operands:
            if value in match.inputs:
                sources = [self._net.producer(match.inputs[value])[0]]
                break
            if isinstance(value, OpResult) and self._touches(value.op, match):
                sources = self._candidates_for(value.op, match)
                break
        for source in sources:
            yield from self._readers(source, kind_of(wanted))

    def _touches(self, op: Operation, match: Match) -> bool:
        return op in match.nodes or any(
            self._touches(value.op, match) if isinstance(value, OpResult) else value in match.inputs
            for value in op.operands
        )

    def _readers(self, source: Operation | None, kind: str) -> Iterator[Operation]:
        net = self._net
        if (known := self._candidates.get((source, kind))) is None:
            ops = net.nodes() if source is None else list(net.successors(source))[::-1]
            ops = sorted((op for op in ops if kind_of(op) == kind), key=net.rank.__getitem__)
            known = self._candidates[source, kind] = deque(dict.fromkeys(ops))
        while known and known[0] not in net:
            known.popleft()
        return (op for op in known if op in net)

    def _extend(self, before: Match, op: Operation) -> Match:
        """Bind the next output of the pattern to `op`, and all that it reads."""
        wanted = self._outputs[len(before.outputs)]
        value = self._net.result(op, wanted.index)
        if value is None:
            raise Miss(f"{described(self._net, op)} has no output {wanted.index}")
        match = replace(
            before,
            nodes=dict(before.nodes),
            inputs=dict(before.inputs),
            outputs=(*before.outputs, value),
        )
        pending: deque[tuple[SSAValue, SSAValue, Operation | None, int]] = deque()
        pending.append((wanted, value, None, 0))
        while pending:
            expected, found, reader, port = pending.popleft()
            if reason := self._edge_fault(match, expected, found):
                where = "" if reader is None else f"input {port} of {described(self._net, reader)} "
                raise Miss(f"{where or 'the output '}{reason}")
            if not isinstance(expected, OpResult):
                match.inputs[expected] = found
            elif expected.op not in match.nodes:
                real = match.nodes[expected.op] = self._net.producer(found)[0]
                for port, pair in enumerate(self._paired_inputs(expected.op, real)):
                    if pair[0] is not None and pair[1] is not None:
                        pending.append((pair[0], pair[1], real, port))
        return match

    def _edge_fault(self, match: Match, expected: SSAValue, found: SSAValue) -> str | None:
        net = self._net
        real, port = net.producer(found)
        if not isinstance(expected, OpResult):
            bound = match.inputs.get(expected, found)
            if bound is found:
                return None
            first, first_port = net.producer(bound)
            note = " (GE compares only the node, and would match)" if first is real else ""
            return (
                f"is '{net.name_of(real)}':{port}, but the pattern uses the same input "
                f"that is '{net.name_of(first)}':{first_port} elsewhere{note}"
            )
        if kind_of(real) != kind_of(expected.op):
            return f"comes from {described(net, real)}, but the pattern has {kind_of(expected.op)}"
        if (other := match.nodes.get(expected.op, real)) is not real:
            return (
                f"comes from {described(net, real)}, but the pattern needs '{net.name_of(other)}'"
            )
        if port != expected.index:
            return f"is output {port} of {described(net, real)}, not output {expected.index}"
        return None

    def _paired_inputs(self, wanted: Operation, real: Operation) -> list[tuple[Any, Any]]:
        """Compare two nodes of one kind, and give their operands port by port."""
        node = described(self._net, real)
        if len(wanted.operands) != len(real.operands):
            found = counted(len(real.operands), "connected input")
            raise Miss(f"{node} has {found}, but the pattern's has {len(wanted.operands)}")
        if isinstance(wanted, Const) and isinstance(real, Const):
            if self._config.is_enable_const_value_match() and not _same_constant(wanted, real):
                values = [value_text(get_attribute(op, "value")) for op in (real, wanted)]
                raise Miss(f"{node} holds {values[0]}, but the pattern's holds {values[1]}")
        elif self._config.is_enable_ir_attr_match():
            for name in proto.attrs if (proto := proto_of(wanted)) else ():
                found_value, value = get_attribute(real, name), get_attribute(wanted, name)
                if found_value != value:
                    texts = value_text(found_value), value_text(value)
                    raise Miss(f"{node} has {name} = {texts[0]}, but the pattern has {texts[1]}")
        names = _connected_names(wanted), _connected_names(real)
        if isinstance(real, ForeignNode) and all(names):  # an absent input may have had no port
            if names[0] != names[1]:
                listed = [", ".join(each) for each in names]
                raise Miss(f"{node} has the inputs {listed[1]}, but the pattern's has {listed[0]}")
            return list(zip(wanted.operands, real.operands, strict=True))
        pairs = list(zip(input_slots(wanted), input_slots(real), strict=False))
        for port, (expected, given) in enumerate(pairs):
            if (expected is None) != (given is None):
                raise Miss(f"{node} and the pattern differ in whether input {port} is connected")
        return pairs


def _connected_names(op: Operation) -> list[str]:
    return [
        name for name, x in zip(input_names(op), input_slots(op), strict=False) if x is not None
    ]


def _same_constant(a: Const, b: Const) -> bool:
    return a.spec == b.spec and a.blob.read().tobytes() == b.blob.read().tobytes()
