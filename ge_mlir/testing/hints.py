"""The numbers, lists and names that a pass's source mentions. Its guard probably asks for them."""

from __future__ import annotations

import ast
import inspect
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from ge_mlir.dialects import ge
from ge_mlir.graph_view.custom import CUSTOM_OPS
from ge_mlir.graph_view.enums import DTYPES
from ge_mlir.tensors.dtypes import COMPUTED_TYPES, DType

_LONGEST_LIST = 12
_LARGEST_FAMILY = 12
_FUNCTIONS = {"sqrt": math.sqrt, "log": math.log, "exp": math.exp}


@dataclass
class Hints:
    """Each dict is an ordered set."""

    numbers: dict[float, None] = field(default_factory=dict)
    lists: dict[tuple[float, ...], None] = field(default_factory=dict)
    words: dict[str, None] = field(default_factory=dict)

    @staticmethod
    def of(classes: Collection[type], files: Collection[str]) -> Hints:
        """From the classes, and from whatever they use by name at the top level of these files."""
        hints, definitions = Hints(), defaultdict(list)
        for statement in (s for file in files for s in ast.parse(Path(file).read_bytes()).body):
            for name in _defined_by(statement):
                definitions[name].append(statement)
        scopes = [vars(each) for cls in classes for each in (cls, inspect.getmodule(cls)) if each]
        waiting = [cls.__name__ for cls in classes]
        for name in waiting:
            for scope in scopes:
                hints.add(scope.get(name) if not name.startswith("__") else None)
            for node in (node for each in definitions.pop(name, ()) for node in ast.walk(each)):
                hints.add(_value(node))
                if isinstance(node, ast.Attribute | ast.Name):
                    hints.add(word := node.attr if isinstance(node, ast.Attribute) else node.id)
                    waiting.append(word)
        return hints

    def add(self, value: Any, depth: int = 0) -> None:
        if isinstance(value, str | Enum):
            self.words[value.name if isinstance(value, Enum) else value] = None
        elif _is_number(value):
            self.numbers[value] = None
        elif isinstance(value, list | tuple) and len(value) <= _LONGEST_LIST and depth < 3:
            if value and all(map(_is_number, value)):
                self.lists[tuple(value)] = None
            for item in value:
                self.add(item, depth + 1)

    def integers(self, low: int, high: int) -> list[int]:
        return [int(n) for n in self.numbers if isinstance(n, int) and low <= n <= high]

    def integer_lists(self) -> list[tuple[Any, ...]]:
        return [items for items in self.lists if all(isinstance(n, int) for n in items)]

    def dtypes(self) -> list[DType]:
        named = (dtype for code, dtype in DTYPES.items() if code.name in self.words)
        own = (dtype for dtype in COMPUTED_TYPES if dtype.name in self.words)
        return [dtype for dtype in (*named, *own) if dtype in COMPUTED_TYPES]

    def ops(self) -> list[type[ge.GeOp]]:
        """The ops that are named, themselves or by a narrow family such as `ge.ConcatLike`."""
        return list(dict.fromkeys(cls for word in self.words for cls in _ops_called(word)))


def _defined_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [node.id for node in names if isinstance(node.ctx, ast.Store)]


def _ops_called(word: str) -> Iterator[Any]:
    named = CUSTOM_OPS.get(word) or (word in ge.__all__ and getattr(ge, word))
    if isinstance(named, type) and issubclass(named, ge.GeOp):
        family = [cls for cls in ge.GE.operations if issubclass(cls, named)]
        members = [named] if "name" in vars(named) else family * (len(family) <= _LARGEST_FAMILY)
        unwanted = ge.Const, ge.ForeignNode, ge.Random, ge.Check
        yield from (cls for cls in members if not (issubclass(cls, unwanted) or cls.name.islower()))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**63


def _value(node: ast.AST) -> Any:
    """The value of a literal, or of arithmetic on literals such as `math.sqrt(2 / math.pi)`."""
    try:
        match node:
            case ast.Constant():
                return node.value
            case ast.List() | ast.Tuple():
                return [*map(_value, node.elts)]
            case ast.Attribute(attr="pi"):
                return math.pi
            case ast.UnaryOp(op=ast.USub()):
                return -_number(node.operand)
            case ast.BinOp(op=ast.Div()):
                return _number(node.left) / _number(node.right)
            case ast.BinOp(op=ast.Pow()):
                return math.pow(_number(node.left), _number(node.right))
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name), args=[argument]):
                return _FUNCTIONS[name](_number(argument))
    except (ArithmeticError, KeyError, ValueError):
        pass
    return None


def _number(node: ast.AST) -> float:
    if not _is_number(value := _value(node)):
        raise ValueError(node)
    return value
