"""Reading a bound size back from the text that it prints as, such as `4*batch*((h + 1) // 2)`."""

from __future__ import annotations

import ast
import keyword
import operator
import re
from collections.abc import Callable, Container
from functools import lru_cache, reduce

from ge_mlir.support.errors import GeError
from ge_mlir.tensors.symbolic import FUNCTIONS, Dim, terms_of, variable

_MOST_TERMS = 256
_OPERATORS: dict[type, Callable[[Dim, Dim], Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: FUNCTIONS["//"],
}


@lru_cache(maxsize=4096)
def parse_size(text: str) -> Dim:
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        expected = "a size made of names, integers, +, -, *, //, min, max and broadcast"
        raise GeError(f"expected {expected}, found '{text[:80]}'") from None


def _value(node: ast.expr) -> Dim:
    match node:
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            return number
        case ast.Name(id=name) if name.isascii():
            return variable(name)
        case ast.UnaryOp(op=ast.USub()):
            return -_value(node.operand)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            value = _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
            if len(terms_of(value)) <= _MOST_TERMS:
                return value
        case ast.Call(func=ast.Name(id=name), args=[_, _, *_], keywords=[]) if name in FUNCTIONS:
            return reduce(FUNCTIONS[name], map(_value, node.args))
    raise ValueError(node)


def size_name(wanted: str, taken: Container[str], *, is_signed: bool = False) -> str:
    """The nearest thing to `wanted` that can name a variable, and is not taken."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")[:32]
    if not stem[:1].isalpha() or keyword.iskeyword(stem) or stem in FUNCTIONS:
        stem = f"n{stem}"
    name = stem = "_" * is_signed + stem
    number = 1
    while name in taken:
        name, number = f"{stem}_{number}", number + 1
    return name
