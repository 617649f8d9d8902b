"""The ports and attributes that an op class declares.

Each is a descriptor: on an op, a port reads as its SSA value and an attribute as a Python value.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache
from operator import index
from typing import Any, Generic, Self, TypeVar, overload

from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseArrayBase,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    f32,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue

from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import COMPUTED_TYPES, DType, DTypes

T = TypeVar("T")
_DTYPE_CODES = {dtype.ge_code for dtype in COMPUTED_TYPES}


class Arity(Enum):
    """How many tensors a port takes; the value is its mark in the op reference."""

    ONE = ""
    OPTIONAL = "?"
    MANY = "*"


class Field(Generic[T]):
    """A descriptor for one port, region or attribute of an op."""

    name: str

    def __set_name__(self, owner: type, name: str) -> None:
        vars(self).setdefault("name", name.removesuffix("_"))  # `else_` declares the port `else`

    def called(self, name: str) -> Self:
        """Give the field its name in GE, where that is not its name in Python."""
        self.name = name
        return self

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: Operation, owner: type) -> T: ...
    def __get__(self, op: Operation | None, owner: type) -> Self | T:
        return self if op is None else self.read(op)

    def read(self, op: Any) -> T:
        """The field's value on `op`, which is a `GeOp`."""
        raise NotImplementedError


@dataclass(eq=False)
class Input(Field[T]):
    """An input port, which takes as many operands as its `arity` says."""

    arity: Arity
    dtypes: DTypes
    structural: bool = False
    """Whether its value shapes the computation (an axis, a permutation) rather than feeding it."""

    def read(self, op: Any) -> T:
        return op.by_port(op.operands)[op.prototype.inputs.index(self)]


@dataclass(eq=False)
class Output(Field[T]):
    arity: Arity

    def read(self, op: Any) -> Any:
        position = op.prototype.outputs.index(self)
        if self.arity is Arity.MANY:
            return tuple(op.results[position:])
        return op.results[position] if position < len(op.results) else None


class Body(Field[Region]):
    """A region of one block."""

    def read(self, op: Any) -> Region:
        return op.regions[op.prototype.bodies.index(self)]


class Bodies(Field[tuple[Region, ...]]):
    """One region or more, each of one block."""

    def read(self, op: Any) -> tuple[Region, ...]:
        return tuple(op.regions)


def operand(dtypes: DTypes = DTypes.ANY, *, structural: bool = False) -> Input[SSAValue]:
    return Input(Arity.ONE, dtypes, structural)


def optional_operand(
    dtypes: DTypes = DTypes.ANY, *, structural: bool = False
) -> Input[SSAValue | None]:
    return Input(Arity.OPTIONAL, dtypes, structural)


def variadic_operand(dtypes: DTypes = DTypes.ANY) -> Input[tuple[SSAValue, ...]]:
    return Input(Arity.MANY, dtypes)


def result() -> Output[SSAValue]:
    return Output(Arity.ONE)


def optional_result() -> Output[SSAValue | None]:
    """A result that an op may leave out, along with all that follow it."""
    return Output(Arity.OPTIONAL)


def variadic_result() -> Output[tuple[SSAValue, ...]]:
    return Output(Arity.MANY)


@dataclass(frozen=True)
class AttrKind(Generic[T]):
    """One of GE's attribute types. `decode` gives None for an attribute of another type."""

    name: str
    description: str
    encode: Callable[[Any], Attribute]
    decode: Callable[[Attribute], T | None]


REQUIRED: Any = object()


@dataclass(eq=False)
class Attr(Field[T]):
    """An attribute of the prototype, stored as a property. One that is absent has its default."""

    kind: AttrKind[Any]
    default: T = REQUIRED
    choices: Sequence[T] = ()
    extension: bool = False
    """Whether GE's own prototype lacks it."""
    stated: bool = False
    """Whether it is stored even at its default, since text without it is of version 1."""

    def __post_init__(self) -> None:
        if self.default is not REQUIRED and self.default is not None:
            self.default = self.decode(self.kind.encode(self.default))

    def read(self, op: Operation) -> T:
        stored = op.properties.get(self.name)
        if stored is not None:
            return self.decode(stored)
        if self.default is REQUIRED:
            raise GeError(f"expected the attribute '{self.name}', found none")
        return self.default

    def decode(self, stored: Attribute) -> T:
        value = self.kind.decode(stored)
        if value is None:
            raise self._refusal(self.kind.description, stored)
        if self.choices and value not in self.choices:
            raise self._refusal(f"one of {', '.join(map(str, self.choices))}", stored)
        return value

    def __set__(self, op: Operation, value: T | None) -> None:
        op.properties.pop(self.name, None)
        if value is None and self.stated:
            value = self.default
        if value is None:
            return
        try:
            stored = value if isinstance(value, Attribute) else self.kind.encode(value)
        except (TypeError, ValueError):
            raise self._refusal(self.kind.description, repr(value)) from None
        if self.stated or not self.is_default(stored):
            op.properties[self.name] = stored

    def is_default(self, stored: Attribute) -> bool:
        has_default = self.default is not REQUIRED and self.default is not None
        return has_default and stored == self.kind.encode(self.default)

    def _refusal(self, expected: str, found: object) -> GeError:
        return GeError(f"expected '{self.name}' to be {expected}, found {found}")


@lru_cache(maxsize=1024)
def _integer(value: int) -> Attribute:
    return IntegerAttr(value, i64)


def _decode_int(stored: Attribute) -> int | None:
    return stored.value.data if isinstance(stored, IntegerAttr) and stored.type != i1 else None


def _encode_dtype(value: int | DType) -> Attribute:
    return _integer(value.ge_code if isinstance(value, DType) else index(value))


def _decode_dtype(stored: Attribute) -> int | None:
    code = _decode_int(stored)
    return code if code in _DTYPE_CODES else None


def _decode_bool(stored: Attribute) -> bool | None:
    is_flag = isinstance(stored, IntegerAttr) and (stored.type == i1 or stored.value.data in (0, 1))
    return bool(stored.value.data) if is_flag and isinstance(stored, IntegerAttr) else None


def _decode_float(stored: Attribute) -> float | None:
    return float(stored.value.data) if isinstance(stored, FloatAttr | IntegerAttr) else None


def _decode_string(stored: Attribute) -> str | None:
    # xDSL's own parser reads any string with an escaped non-ASCII character as bytes.
    if isinstance(stored, BytesAttr):
        return stored.data.decode(errors="replace")
    return stored.data if isinstance(stored, StringAttr) else None


def list_of(item: AttrKind[T], description: str) -> AttrKind[tuple[T, ...]]:
    def decode(stored: Attribute) -> tuple[Any, ...] | None:
        if isinstance(stored, DenseArrayBase):
            is_integer = isinstance(stored.elt_type, IntegerType)
            return tuple(stored.iter_values()) if item is (INT if is_integer else FLOAT) else None
        if not isinstance(stored, ArrayAttr):
            return None
        values = tuple(map(item.decode, stored.data))
        return None if any(value is None for value in values) else values

    def encode(values: Sequence[T]) -> Attribute:
        return ArrayAttr(map(item.encode, values))

    return AttrKind(f"List{item.name}", description, encode, decode)


INT = AttrKind("Int", "an integer", lambda value: _integer(index(value)), _decode_int)
BOOL = AttrKind("Bool", "true or false", lambda value: IntegerAttr(bool(value), i1), _decode_bool)
FLOAT = AttrKind("Float", "a float", lambda value: FloatAttr(float(value), f32), _decode_float)
STRING = AttrKind("String", "a string", StringAttr, _decode_string)
DTYPE = AttrKind("Int", "an element type's number in GE's DataType", _encode_dtype, _decode_dtype)
TYPE = replace(DTYPE, name="Type")
INTS = list_of(INT, "a list of integers")
FLOATS = list_of(FLOAT, "a list of floats")
STRINGS = list_of(STRING, "a list of strings")


def attr(
    kind: AttrKind[T],
    default: T = REQUIRED,
    *,
    choices: Sequence[T] = (),
    extension: bool = False,
    stated: bool = False,
) -> Attr[T]:
    return Attr(kind, default, choices, extension, stated)


def optional_attr(
    kind: AttrKind[T], *, choices: Sequence[T] = (), extension: bool = False
) -> Attr[T | None]:
    return Attr(kind, None, choices, extension)


DICTIONARY: AttrKind[DictionaryAttr] = AttrKind(
    "NamedAttrs",
    "a dictionary",
    DictionaryAttr,
    lambda stored: stored if isinstance(stored, DictionaryAttr) else None,
)
