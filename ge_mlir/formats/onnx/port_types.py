"""The element types that ONNX's ops take, and which can stand in for one that they lack.

They are read from a generated table, as importing `onnx` would double the time of a small export.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, repeat
from pathlib import Path

from ge_mlir.tensors.dtypes import DType

TABLE = Path(__file__).with_name("port_types.txt")

Types = tuple[DType | None, ...]
"""One for each input or output of a node. None is absent, unknown or not modelled."""

# These only compare their operands or choose among them, so any type with the same values will do.
_CHOOSING = {
    *("ArgMax", "ArgMin", "Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("Max", "Min", "ReduceMax", "ReduceMin", "Relu", "TopK"),
}
# The low bits of their results depend only on the low bits of their operands.
_WRAPPING = {"Add", "Mul", "Neg", "Sub"}


@dataclass(frozen=True)
class Fit:
    """How to write a node so that ONNX allows it."""

    outputs: Types
    """As they would be if the op took every type."""
    input_carriers: Types
    """The type to convert each input to, if it needs that."""
    output_carriers: Types
    """The type from which to convert each output back, likewise."""
    lacking: DType | None
    """One of the node's types that the op does not take."""
    refused: DType | None
    """One of those that no other can stand in for."""


@dataclass(frozen=True)
class _PortTypes:
    variable: str | None
    """The ports that share it have one type. None where each tensor may have its own."""
    dtypes: frozenset[DType]


@lru_cache(maxsize=1024)
def fit(type: str, opset: int, inputs: Types, stated: Types) -> Fit:
    """Work out the casts that a node needs. `stated` has the output types that attributes give."""
    input_ports, output_ports = _ports(type, opset)
    given = list(zip(inputs, _repeating(input_ports), strict=False))
    bound = {port.variable: dtype for dtype, port in given if dtype and port.variable}
    results = [
        (dtype or bound.get(port.variable or "") or _only(port.dtypes), port)
        for dtype, port in zip(stated, _repeating(output_ports), strict=False)
    ]
    lacking = [(d, port) for d, port in (*given, *results) if d and d not in port.dtypes]
    carriers: dict[str | None, DType | None] = {
        port.variable: _carrier(type, opset, dtype, port)
        for dtype, port in lacking
        if port.variable in bound
    }
    refused = next((dtype for dtype, port in lacking if not carriers.get(port.variable)), None)
    if refused:
        carriers = {}
    return Fit(
        tuple(dtype for dtype, _ in results),
        tuple(carriers.get(port.variable) for _, port in given),
        tuple(carriers.get(port.variable) for _, port in results),
        next((dtype for dtype, _ in lacking), None),
        refused,
    )


def is_known(type: str) -> bool:
    return type in _versions()


def first_opset(type: str) -> int:
    return min(_versions()[type])


def later_opsets(type: str, opset: int) -> list[int]:
    """The opsets after this one in which the op's types change."""
    return [since for since in _versions()[type] if since > opset]


def _carrier(type: str, opset: int, dtype: DType, port: _PortTypes) -> DType | None:
    """A type that the port takes, in which the op gives what it would give in `dtype`."""
    floats, integers = (
        [wide for wide in family if wide.size > dtype.size]
        for family in ((DType.F32, DType.F64), (DType.I32, DType.I64))
    )
    if not dtype.is_float:
        floats = floats if type in _CHOOSING else []
        integers += [DType.I64] if type in _WRAPPING else []
        if type not in _CHOOSING and type.startswith(("Reduce", "Pow", "Einsum")):
            integers.reverse()  # the widest first, since onnxruntime saturates these
    (convertible,), _ = _ports("Cast", opset)
    candidates = floats if dtype.is_float else [*integers, *floats]
    found = next((wide for wide in candidates if wide in port.dtypes), None)
    return found if dtype in convertible.dtypes else None


def _only(dtypes: frozenset[DType]) -> DType | None:
    return next(iter(dtypes)) if len(dtypes) == 1 else None


def _repeating(ports: Sequence[_PortTypes]) -> Iterator[_PortTypes]:
    return chain(ports, repeat(ports[-1]) if ports else ())


@cache
def _versions() -> dict[str, dict[int, list[str]]]:
    versions: dict[str, dict[int, list[str]]] = defaultdict(dict)
    for line in TABLE.read_text("ascii").splitlines():
        if not line.startswith("#"):
            type, since, *words = line.split()
            versions[type][int(since)] = words
    return dict(versions)


def _ports(type: str, opset: int) -> tuple[list[_PortTypes], list[_PortTypes]]:
    versions = _versions()[type]
    words = versions[max((since for since in versions if since <= opset), default=min(versions))]
    allowed: dict[str, frozenset[DType]] = {}

    def port(word: str) -> _PortTypes:
        name, _, listed = word.lstrip("*").partition("=")
        allowed.setdefault(name, frozenset(filter(None, map(DType.named, listed.split(",")))))
        return _PortTypes(None if word.startswith("*") else name, allowed[name])

    arrow = words.index("->")
    return list(map(port, words[:arrow])), list(map(port, words[arrow + 1 :]))
