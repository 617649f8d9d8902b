"""The C++ expressions in a prototype: the types of ports, and the defaults of attributes."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ge_mlir.graph_view.enums import UNKNOWN_DIM, UNKNOWN_RANK, DataType
from ge_mlir.graph_view.protos.proto import Types

_FAMILIES = {"IndexNumberType": {DataType.DT_INT32, DataType.DT_INT64}}
"""The members of GE's other families are not confirmed, so each of those allows any type."""

_WRAPPERS = ("ge", "TensorType", "ListTensorType")
_NAMED_LISTS = {"UNKNOWN_SHAPE": [UNKNOWN_DIM], "UNKNOWN_RANK": [UNKNOWN_RANK]}
_INTEGER = re.compile(r"([+-]?)(0[xX][\da-fA-F]{1,16}|0[0-7]{0,22}|[1-9]\d{0,19})[uUlL]{0,3}")
_FLOAT = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)[fFlL]?")
_LARGEST_FLOAT = 3.4028235e38


def types_of(tokens: Sequence[str]) -> Types:
    """Read a port's types. Anything that is not understood allows them all."""
    if len(tokens) == 1 and tokens[0].startswith('"'):
        return Types(symbol=tokens[0].strip('"'))
    members: set[DataType] | None = set()
    for name in (token for token in tokens if token.isidentifier() and token not in _WRAPPERS):
        known = {DataType[name]} if name in DataType.__members__ else _FAMILIES.get(name)
        members = None if members is None or known is None else members | known
    return Types(frozenset(members) if members else None, may_differ="ListTensorType" in tokens)


def default_of(tokens: Sequence[str], kind: str) -> Any:
    """Read a default as a value of this kind; None if only a C++ compiler could."""
    tokens = [token for token in tokens if token not in ("ge", "::", "DataType")]
    if kind.startswith("List"):
        return _list(tokens, kind.removeprefix("List"))
    if kind in ("String", "Bytes"):
        return _string(tokens)
    text = "".join(tokens).strip("(){}")
    value = _number(text)
    if value is None or kind not in ("Int", "Float", "Bool", "Type"):
        return None
    if kind == "Float":
        return float(value) if abs(value) <= _LARGEST_FLOAT else None
    if kind == "Type":
        return DataType(int(value)) if value in list(DataType) else None
    return bool(value) if kind == "Bool" else int(value) if -(2**63) <= value < 2**63 else None


def _number(text: str) -> float | None:
    above, slash, below = text.partition("/")
    if slash and "/" not in below:
        a, b = _number(above), _number(below)
        if a is None or not b:
            return None
        return int(a / b) if isinstance(a, int) and isinstance(b, int) else a / b
    if match := _INTEGER.fullmatch(text):
        base = 16 if match[2][:2].lower() == "0x" else 8 if match[2][0] == "0" else 10
        return int(match[1] + match[2], base)
    if match := _FLOAT.fullmatch(text):
        return float(match[1])
    return {"true": 1, "false": 0}.get(text, DataType.__members__.get(text))


def _string(tokens: Sequence[str]) -> str | None:
    parts = [token for token in tokens if token not in ("(", ")", "{", "}", "std", "string")]
    if all(part.startswith('"') for part in parts):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            text = "".join(ast.literal_eval(part) for part in parts)  # C's escapes are Python's
            return text.encode().decode()
    return None


def _list(tokens: Sequence[str], kind: str) -> list[Any] | None:
    if len(tokens) == 1 and kind == "Int":
        return _NAMED_LISTS.get(tokens[0])
    if not tokens or (tokens[0], tokens[-1]) != ("{", "}"):
        return None
    items = [default_of(item, kind) for item in _items(tokens[1:-1])]
    return None if any(item is None for item in items) else items


def _items(tokens: Sequence[str]) -> Iterator[Sequence[str]]:
    start = depth = 0
    for at, token in enumerate([*tokens, ","]):
        depth += (token in ("{", "(")) - (token in ("}", ")"))
        if token == "," and not depth:
            if at > start:
                yield tokens[start:at]
            start = at + 1
