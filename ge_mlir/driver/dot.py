"""A picture of a fused function, in Graphviz's DOT: one cluster per group, and no constants."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import node_name
from ge_mlir.dialects.ge.signature import input_names, output_names, returned

_ESCAPES = {ord("\\"): "\\\\", ord('"'): '\\"', ord("&"): "&amp;"} | dict.fromkeys(range(32), " ")


def quoted(*lines: str) -> str:
    """Any text as a DOT label that shows just that text."""
    return '"' + "\\n".join(line.translate(_ESCAPES) for line in lines if line) + '"'


def grouped_graph(function: FuncOp, groups: Sequence[ge.FusionGroup]) -> str:
    numbers: dict[Operation, int] = {group: number for number, group in enumerate(groups)}
    nodes = ["node [shape=box, fontname=Helvetica]", "edge [fontname=Helvetica, fontsize=9]"]
    edges: list[str] = []
    sources: dict[SSAValue, str] = {}
    ids = count()

    def add(label: str, operands: Sequence[SSAValue], style: str = "") -> str:
        name = f"n{next(ids)}"
        nodes.append(f"{name} [label={label}{style}]")
        for value in operands:
            if value in sources:
                type = str(value.type).removeprefix("tensor<").removesuffix(">")
                edges.append(f"{sources[value]} -> {name} [label={quoted(type)}]")
        return name

    def pass_on(values: Sequence[SSAValue], origins: Sequence[SSAValue]) -> None:
        pairs = zip(values[::-1], origins[::-1], strict=False)
        sources.update({value: sources[origin] for value, origin in pairs if origin in sources})

    def draw(block: Block) -> Sequence[SSAValue]:
        *ops, terminator = block.ops
        for op in ops:
            if not isinstance(op, ge.Const):
                draw_op(op)
        return terminator.operands

    def draw_op(op: Operation) -> None:
        results: list[SSAValue] = []
        title = f"fusion_group_{numbers[op]}" if op in numbers else op.name
        for region in op.regions:
            nodes.append(f"subgraph cluster_{next(ids)} {{ label={quoted(title)}")
            pass_on(region.block.args, op.operands)
            results += draw(region.block)
            nodes.append("}")
        if isinstance(op, ge.FusionGroup):
            pass_on(op.results, results)
        else:
            name = add(
                quoted(op.name.removeprefix("ge."), node_name(op) or ""), [*op.operands, *results]
            )
            sources.update(dict.fromkeys(op.results, name))

    for argument, name in zip(function.args, input_names(function), strict=True):
        sources[argument] = add(quoted(name), (), ", shape=ellipse")
    draw(function.body.block)
    for value, name in zip(returned(function), output_names(function), strict=True):
        add(quoted(name), [value], ", shape=ellipse")
    return "\n  ".join([f"digraph {quoted(function.sym_name.data)} {{", *nodes, *edges]) + "\n}\n"
