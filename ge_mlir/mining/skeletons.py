"""The source of a GE pass that finds a segment, and leaves its rewriting to the reader.

Text from a model gets into the source only through `ascii`, as a literal.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import Any
from zlib import crc32

from xdsl.ir import Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.fields import Arity
from ge_mlir.graph_view.ports import input_slots, node_type, python_name
from ge_mlir.mining.outline import Segment

_HEADER = '''\
"""Finds pattern {rank}, and changes nothing yet. To try it, on this or any model:

ge-opt pattern_{rank}.mlir --load-pass-plugin pattern_{rank}.py --run-ge-passes --verify-numerics
"""

'''

_PATTERN_PASS = '''\
from ge.es.all import {types}
from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass


@register_fusion_pass(name="Pattern{rank}", stage=PassStage.AFTER_INFER_SHAPE)
class Pattern{rank}(PatternFusionPass):
    # The attributes are those of pattern_{rank}.mlir. By default, the matcher ignores them.
    @pattern
    def mined(self, inputs):
{body}

    def meet_requirements(self, match_result):
        """Once there is a replacement, return True for the matches that it suits."""
        print("Pattern{rank} matches", [node.name for node in match_result.get_matched_nodes()])
        return False

    def replacement(self, inputs, match_result):
        raise NotImplementedError("compute the pattern's outputs from the same inputs")
'''

_SEARCHING_PASS = '''\
from ge.passes import FusionBasePass, PassStage, register_fusion_pass

# The pass searches by itself, as GE's matcher cannot: {reason}.
# A node is its type and what its ports read: (node, output) or the number of an input.
NODES = [
{body}
]


@register_fusion_pass(name="Pattern{rank}", stage=PassStage.AFTER_INFER_SHAPE)
class Pattern{rank}(FusionBasePass):
    def run(self, graph, context):
        by_type = {{}}
        for node in graph.get_direct_nodes():
            by_type.setdefault(node.type, []).append(node)
        for last in by_type.get(NODES[-1][0], []):
            if match := complete(len(NODES) - 1, {{len(NODES) - 1: last}}, {{}}, by_type):
                nodes, inputs = match
                # To rewrite it, give SubgraphRewriter.replace a SubgraphBoundary and a graph.
                print("Pattern{rank} matches", [node.name for _, node in sorted(nodes.items())])


def complete(index, nodes, inputs, by_type):
    """Bind the nodes from `index` down to 0; give them all, and the tensors that enter them."""
    if index < 0:
        return nodes, inputs
    kind, ports = NODES[index]
    for node in [nodes[index]] if index in nodes else by_type.get(kind, []):
        bound, entering = {{**nodes, index: node}}, dict(inputs)
        fits = node.type == kind and is_wired(node, ports, bound, entering)
        if fits and len({{each.name for each in bound.values()}}) == len(bound):
            if match := complete(index - 1, bound, entering, by_type):
                return match
    return None


def is_wired(node, ports, nodes, inputs):
    if node.get_inputs_size() != len(ports):
        return False
    for port, source in ports.items():
        try:
            producer, output = node.get_in_data_nodes_and_port_indexes(port)
        except RuntimeError:  # an optional input is not connected
            return False
        if isinstance(source, tuple):
            expected, expected_output = nodes.setdefault(source[0], producer), source[1]
        else:
            expected, expected_output = inputs.setdefault(source, (producer, output))
        if (producer.name, output) != (expected.name, expected_output):
            return False
    return True
'''


def skeleton_pass(
    rank: int, segment: Segment, outputs: Sequence[SSAValue], computed: Container[Operation]
) -> str:
    """Generate a pass that matches `segment`. Ops outside `computed` count as weights."""
    inputs = _Inputs(computed)
    if reason := next(filter(None, map(_obstacle, segment.ops)), None):
        body = _node_table(segment, inputs)
        text = _SEARCHING_PASS.format(rank=rank, reason=reason, body=body)
    else:
        types = ", ".join(sorted(set(map(node_type, segment.ops))))
        body = _pattern_body(segment, outputs, inputs)
        text = _PATTERN_PASS.format(rank=rank, types=types, body=body)
    text = _HEADER.format(rank=rank) + text
    return _checksum_line(text.encode()) + text


def is_edited(source: bytes) -> bool:
    """Whether `source` differs from what `skeleton_pass` generated, by its checksum."""
    first, newline, rest = source.partition(b"\n")
    return first + newline != _checksum_line(rest).encode()


def _checksum_line(source: bytes) -> str:
    return f"# Written by ge-mine, which tells an edited file by this sum: {crc32(source):08x}\n"


def _obstacle(op: Operation) -> str | None:
    if not isinstance(op, ge.GeOp) or op.extension:
        return "an op is not GE's own"
    if op.regions:
        return f"{node_type(op)} has a subgraph"
    arities = [port.arity for port in op.prototype.inputs]
    if Arity.MANY in (*arities, op.prototype.outputs[-1].arity):
        return f"{node_type(op)} has a dynamic port"
    return None


class _Inputs:
    """Numbers a pattern's inputs. Each use of a weight is a new one: not all models share it."""

    def __init__(self, computed: Container[Operation]) -> None:
        self._computed = computed
        self._numbers: dict[object, int] = {}

    def number(self, value: SSAValue) -> int:
        is_weight = isinstance(value.owner, Operation) and value.owner not in self._computed
        return self._numbers.setdefault(object() if is_weight else value, len(self._numbers))


def _node_table(segment: Segment, inputs: _Inputs) -> str:
    sources: dict[SSAValue, tuple[int, int]] = {
        result: (index, result.index)
        for index, op in enumerate(segment.ops)
        for result in op.results
    }
    rows = []
    for op in segment.ops:
        slots = {port: value for port, value in enumerate(input_slots(op)) if value is not None}
        ports = {port: sources.get(value) or inputs.number(value) for port, value in slots.items()}
        rows.append(f"    ({_literal(node_type(op))}, {ports}),")
    return "\n".join(rows)


def _pattern_body(segment: Segment, outputs: Sequence[SSAValue], inputs: _Inputs) -> str:
    names: dict[SSAValue, str] = {}
    lines = []
    for index, op in enumerate(segment.ops):
        assert isinstance(op, ge.GeOp)
        arguments = [
            "None" if value is None else names.get(value) or f"inputs[{inputs.number(value)}]"
            for value in input_slots(op)
        ]
        while arguments and arguments[-1] == "None":
            arguments.pop()
        arguments += [
            f"{python_name('attr', name)}={_literal(field.read(op))}"
            for name, field in op.prototype.attrs.items()
            if name in op.properties and not field.extension
        ]
        variable, ports = f"{node_type(op).lower()}_{index}", op.prototype.outputs
        lines += _call(f"{variable} = {node_type(op)}", arguments)
        for result, port in zip(op.results, ports, strict=False):
            member = f".{python_name('out', port.name)}" if len(ports) > 1 else ""
            names[result] = variable + member
    lines.append(f"return {', '.join(names[value] for value in outputs)}")
    return "\n".join(f"        {line}" for line in lines)


def _call(head: str, arguments: Sequence[str]) -> list[str]:
    line = f"{head}({', '.join(arguments)})"
    return [line] if len(line) <= 92 else [f"{head}(", *(f"    {x}," for x in arguments), ")"]


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float({str(value)!a})"
    return ascii(value)
