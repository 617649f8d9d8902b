"""Reading a TorchScript graph as torch prints it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch

from ge_mlir.formats.torch.dtypes import TORCH_TYPES
from ge_mlir.formats.torch.schemas import Schema, parse_schema
from ge_mlir.formats.torch.script_graph import (
    Method,
    Parameter,
    ScriptGraph,
    ScriptNode,
    WrappedNumber,
    distinctly_named,
)
from ge_mlir.support.errors import GeError, Location
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec

_TENSOR_TYPES = {
    torch.TensorType.get().with_dtype(type).with_sizes([]).str().removesuffix("()"): dtype
    for dtype, type in TORCH_TYPES.items()
}
"""By the name that torch prints, such as `Float`."""
_SHAPED_TENSOR = re.compile(rf"\b({'|'.join(_TENSOR_TYPES)})\([^()]*\)")
_STRING = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(rf"{_STRING}|[][(){{}},#]|[^][(){{}},#\"]+")
_NODE = re.compile(
    r"(?:(%.*?) |)= (\^?[\w:.]+)(?:\[(.*)\])?(?:\(\))?\(([^()]*)\)(?:, scope: .*)?", re.S
)
_HEADER = re.compile(r"(graph|block\d+)\((.*)\):", re.S)
_ENDING = re.compile(r"(?:return|->) \((.*)\)", re.S)
_SOURCE = re.compile(r"(.+):(\d{1,9}):(\d{1,9})")
_SAVE = "save the module by torch.jit.save, and give the .pt file"


def read_method(text: str, file: str) -> Method:
    return _GraphTextReader(text, file).method()


def _statements(text: str, file: str) -> Iterator[tuple[str, Location, Location]]:
    """Each statement, where it is, and the line of Python that its comment names."""
    statement, depth, first = "", 0, 0
    for number, line in enumerate(text.split("\n"), 1):
        first, comment = first if statement else number, ""
        for token in _TOKEN.finditer(line):
            if token[0] == "#":
                comment = line[token.end() :].strip()
                break
            depth += (token[0] in "([{") - (token[0] in ")]}")
            statement += token[0]
        statement = statement.strip() and statement + " "
        if statement and depth <= 0:
            place, source = Location(file, first, 1), _SOURCE.fullmatch(comment)
            named = source and Location(source[1], int(source[2]), int(source[3]) + 1)
            yield statement.strip(), place, named or place
            statement, depth = "", 0
    if statement:
        raise GeError(
            "expected a closing bracket, found the end of the file", Location(file, first, 1)
        )


def _items(text: str) -> list[str]:
    """The parts between the commas that are in no brackets."""
    items, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def _spec(type: str) -> Spec | None:
    """The `Spec` of a type such as `Float(2, 3, strides=[3, 1])`, if it gives every size."""
    match = re.fullmatch(r"(\w+)\((.*)\)", type)
    if match is None or match[1] not in _TENSOR_TYPES:
        return None
    sizes = [item for item in _items(match[2]) if "=" not in item]
    is_whole = all(size.isdecimal() and len(size) < 20 for size in sizes)
    return Spec(_TENSOR_TYPES[match[1]], tuple(map(int, sizes))) if is_whole else None


def _is_tensor(type: str) -> bool:
    return type == "Tensor" or type.partition("(")[0] in _TENSOR_TYPES


def _may_be_cut(number: str) -> bool:
    """Whether a float uses all the digits that torch prints, or has more before its point."""
    return "e+" in number or len(re.sub(r"e.*|\D", "", number).lstrip("0")) >= 6


@cache
def _find_schema(kind: str, types: tuple[str, ...]) -> Schema | None:
    """The overload that torch picks for arguments of these types."""
    plain = (_SHAPED_TENSOR.sub("Tensor", type) for type in types)
    arguments = ", ".join(f"%a{index} : {type}" for index, type in enumerate(plain))
    try:
        graph = torch._C.parse_ir(f"graph({arguments}):\n  return ()")
        text = graph.insertNode(graph.create(kind, list(graph.inputs()), 1)).schema()
    except (RuntimeError, ValueError, IndexError):
        return None
    return None if text == "(no schema)" else parse_schema(text)


class _GraphTextReader:
    def __init__(self, text: str, file: str) -> None:
        self._pending = list(_statements(text, file))[::-1]
        self._place = Location(file, 1, 1)
        self._types: dict[str, str] = {}
        self._functions: dict[str, str] = {}

    def _error(self, message: str) -> GeError:
        return GeError(message, self._place)

    def _take(self, expected: str) -> tuple[str, Location]:
        if not self._pending:
            raise self._error(f"expected {expected}, found the end of the file")
        statement, self._place, source = self._pending.pop()
        return statement, source

    def method(self) -> Method:
        graph = self._block("graph")
        if self._pending:
            raise self._error(f"expected the end of the file, found '{self._take('')[0]}'")
        types = [self._types[str(name)] for name in graph.inputs]
        parameters = [
            Parameter(
                re.sub(r"\.\d+$", "", str(name)[1:]),
                "Tensor" if _is_tensor(type) else type,
                _spec(type),
            )
            for name, type in zip(graph.inputs, types, strict=True)
        ]
        has_self = bool(types) and types[0].startswith("__torch__")
        return Method("main", distinctly_named(parameters[has_self:]), graph, has_self=has_self)

    def _block(self, keyword: str) -> ScriptGraph:
        statement, _ = self._take(f"'{keyword}(...):'")
        if not (header := _HEADER.fullmatch(statement)) or not header[1].startswith(keyword):
            raise self._error(f"expected '{keyword}(...):', found '{statement[:60]}'")
        outer = dict(self._types)
        inputs = self._define(header[2])
        nodes: list[ScriptNode] = []
        while True:
            statement, source = self._take("the graph's results")
            if ending := _ENDING.fullmatch(statement):
                graph = ScriptGraph(inputs, nodes, self._uses(ending[1]))
                self._types = self._types if keyword == "graph" else outer
                return graph
            nodes.append(self._node(statement, source))

    def _define(self, text: str) -> list[Any]:
        names = []
        for item in _items(text):
            name, colon, type = map(str.strip, item.partition(":"))
            if not name.startswith("%") or not colon:
                raise self._error(f"expected '%name : type', found '{item}'")
            self._types[name] = type
            names.append(name)
        return names

    def _uses(self, text: str) -> list[Any]:
        for name in _items(text):
            if name not in self._types:
                raise self._error(f"the value '{name}' is not defined")
        return _items(text)

    def _node(self, statement: str, source: Location) -> ScriptNode:
        if not (match := _NODE.fullmatch(statement)):
            raise self._error(
                f"expected a node such as '%y : Tensor = aten::relu(%x)', found '{statement[:60]}'"
            )
        kind, inputs = match[2], self._uses(match[4])
        attributes = dict(item.partition("=")[::2] for item in _items(match[3] or ""))
        schema = _find_schema(kind, tuple(self._types[name] for name in inputs))
        blocks = []
        while self._pending and self._pending[-1][0].startswith("block"):
            blocks.append(self._block("block"))
        outputs = self._define(match[1] or "")
        types = [self._types[name] for name in outputs]
        node = ScriptNode(
            kind,
            inputs,
            outputs,
            source,
            schema,
            None,
            blocks,
            any("Tensor" in t or _is_tensor(t) for t in types),
        )
        self._check_form(node)
        try:
            self._add_detail(node, attributes, types)
        except (ValueError, SyntaxError, KeyError, IndexError):
            raise self._error(f"cannot read the attributes '{match[3] or ''}' of {kind}") from None
        return node

    def _check_form(self, node: ScriptNode) -> None:
        inputs, outputs = len(node.inputs), len(node.outputs)
        blocks = [(len(block.inputs), len(block.outputs)) for block in node.blocks]
        fits = {
            "prim::If": inputs == 1 and blocks == [(0, outputs)] * 2,
            "prim::Loop": inputs == outputs + 2 and blocks == [(outputs + 1,) * 2],
            "prim::Constant": (inputs, outputs) == (0, 1),
        }
        if not fits.get(node.kind, True):
            raise self._error(f"the inputs, blocks and results of this {node.kind} do not agree")

    def _add_detail(self, node: ScriptNode, attributes: dict[str, str], types: list[str]) -> None:
        if node.kind.startswith("^"):
            node.kind, node.detail = "prim::PythonOp", node.kind[1:]
        elif node.kind == "prim::CallFunction":
            raise self._error(
                f"the text does not hold the function '{self._functions[str(node.inputs[0])]}'; "
                "print the graph's inlined_graph, which holds the functions that it calls"
            )
        elif node.kind == "prim::GetAttr" and types[0].startswith("__torch__"):
            node.kind = "prim::unchecked_cast"  # a submodule, of which as little is known
        elif node.kind == "prim::isinstance":
            node.detail = _items(attributes["types"][1:-1])
        elif node.kind == "prim::ConstantChunk":
            node.detail = int(attributes["chunks"]), int(attributes["dim"])
        elif "name" in attributes:
            node.detail = ast.literal_eval(attributes["name"])
            self._functions.update(dict.fromkeys(map(str, node.outputs), node.detail))
        elif node.kind == "prim::Constant" and "value" in attributes:
            node.detail = self._value(attributes["value"].strip(), types[0])

    def _value(self, text: str, type: str) -> Any:
        if _is_tensor(type):
            return self._tensor(text, type)
        if type.endswith("[]"):
            inner = re.sub(r"^annotate\(.*?, (\[.*\])\)$", r"\1", text)[1:-1]
            return [self._value(item, type[:-2]) for item in _items(inner)]
        if type in ("int", "float", "bool"):
            number = float(text) if type == "float" else int(ast.literal_eval(text))
            return bool(number) if type == "bool" else number
        return ast.literal_eval(text)

    def _tensor(self, text: str, type: str) -> Any:
        spec = _spec(type)
        if not re.fullmatch(r"\{[^{}]*\}", text) or spec is None or spec.size != 1:
            raise self._error(
                f"the graph holds weights, which its text does not give whole; {_SAVE}"
            )
        digits = text[1:-1]
        number = float(digits) if spec.dtype.is_float else int(digits)
        if spec.dtype.is_float and _may_be_cut(digits):
            raise self._error(f"torch has printed only 6 digits of the constant {digits}; {_SAVE}")
        value = torch.full(spec.static_shape, number, dtype=TORCH_TYPES[spec.dtype])
        is_number = spec.rank == 0 and spec.dtype in (DType.I64, DType.F64)
        return WrappedNumber(value) if is_number else value
