"""The ops and attributes with which compiled code knows, and checks, its sizes at run time.

A variable gets its value from the first argument whose type has it as a dimension, from a
`ge.read_sizes`, or from a `ge.let_size`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import traits_def

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.constant import Const
from ge_mlir.dialects.ge.fields import (
    BOOL,
    INT,
    STRING,
    STRINGS,
    AttrKind,
    attr,
    list_of,
    operand,
    result,
)
from ge_mlir.dialects.ge.types import SizesAttr, spec_of_type, type_of_spec
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.conditions import RELATIONS, Condition
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.size_text import parse_size
from ge_mlir.tensors.symbolic import Dim, value_at, variable_name


def _decode_size(stored: Attribute) -> Dim | None:
    return parse_size(stored.data) if isinstance(stored, StringAttr) else INT.decode(stored)


def _decode_bindings(stored: Attribute) -> dict[str, Dim] | None:
    parts = [text.partition("=") for text in STRINGS.decode(stored) or ("",)]
    if not all(name.strip().isidentifier() and equals for name, equals, _ in parts):
        return None
    return {name.strip(): parse_size(value) for name, _, value in parts}


SIZE: AttrKind[Dim] = AttrKind(
    "Size",
    "an integer or a formula",
    lambda size: INT.encode(size) if isinstance(size, int) else StringAttr(repr(size)),
    _decode_size,
)
SIZES = list_of(SIZE, "a list of integers or formulas")
BINDINGS: AttrKind[dict[str, Dim]] = AttrKind(
    "Bindings",
    'a list of strings such as "n = 2*batch"',
    lambda bindings: STRINGS.encode(f"{name} = {size}" for name, size in bindings.items()),
    _decode_bindings,
)

_values: ContextVar[dict[str, int] | None] = ContextVar("sizes", default=None)


@contextmanager
def sizes_in_scope(values: Mapping[str, int] | None = None) -> Iterator[None]:
    """Evaluate ops with these variables, and no others until ops define them."""
    token = _values.set(dict(values or {}))
    try:
        yield
    finally:
        _values.reset(token)


def _scope() -> dict[str, int]:
    values = _values.get()
    return {} if values is None else values


def size_now(size: Dim) -> int:
    try:
        return value_at(size, _scope())
    except KeyError as error:
        raise GeError(f"uses the size {error}, which nothing has defined") from None


def note_sizes(values: Sequence[SSAValue], arrays: Sequence[Array]) -> None:
    """Give the variables in these values' types the sizes that the arrays have."""
    for value, array in zip(values, arrays, strict=True):
        if isinstance(getattr(value.type, "encoding", None), SizesAttr):
            names = map(variable_name, spec_of_type(value.type).shape or ())
            _scope().update((name, n) for name, n in zip(names, array.shape, strict=False) if name)


class Sizes(GeOp):
    """A small tensor of integers, each a formula of the sizes known at run time."""

    name = "ge.sizes"
    kind = FusionKind.INJECTIVE
    extension = True

    y = result()
    values = attr(SIZES)

    def known_values(self) -> tuple[Dim, ...]:
        return self.values

    def infer(self) -> Spec:
        spec = spec_of_type(self.y.type)
        require(spec.is_static and not spec.dtype.is_float, "a static tensor of integers", spec)
        require(len(self.values) == spec.size, f"{spec.size} values", len(self.values))
        return Spec(spec.dtype, spec.shape, self.values)

    def evaluate(self) -> Array:
        return np.array([*map(size_now, self.values)]).reshape(self.infer().static_shape)


def literal_of(spec: Spec) -> Const | Sizes:
    """The op that gives a spec's values: a constant, unless one of them is a formula."""
    if spec.ints is None:
        return Sizes.typed([type_of_spec(spec)], values=spec.values)
    return Const(np.reshape(np.array(spec.ints, object), spec.static_shape), spec.dtype)


class SizeStatement(GeOp):
    """An op that has no result, and defines or checks sizes. It stays outside fusion groups."""

    extension = True
    traits = traits_def()

    @property
    def is_pure(self) -> bool:
        return False

    def infer(self, *operands: Spec) -> list[Spec]:
        return []


class LetSize(SizeStatement):
    """Defines `variable` as the formula `value`."""

    name = "ge.let_size"

    variable = attr(STRING)
    value = attr(SIZE)

    def evaluate(self) -> list[Array]:
        _scope()[self.variable] = size_now(self.value)
        return []


class ReadSizes(SizeStatement):
    """Defines a variable for each element of x, or for each of its dimensions. "" skips one."""

    name = "ge.read_sizes"

    x = operand()
    variables = attr(STRINGS)
    of = attr(STRING, "elements", choices=("elements", "shape"))

    def infer(self, *operands: Spec) -> list[Spec]:
        (x,), count = operands, len(self.variables)
        if self.of == "shape":
            require(x.rank == count, f"a variable for each axis of {x}", count)
        else:
            require(x.dtype is DType.I64 and x.size == count, f"{count} elements of i64", x)
        return []

    def evaluate(self, x: Array) -> list[Array]:
        found = x.shape if self.of == "shape" else x.ravel().tolist()
        _scope().update((name, n) for name, n in zip(self.variables, found, strict=True) if name)
        return []


class RequireSizes(SizeStatement):
    """Requires `left` to have the `relation` to `right`, for the sake of the op `needed_by`.

    If that fails, the inputs do not fit the graph. If it is `assumed` they may, and the program
    takes a slower way.
    """

    name = "ge.require_sizes"

    left = attr(SIZE)
    relation = attr(STRING, choices=tuple(RELATIONS))
    right = attr(SIZE)
    assumed = attr(BOOL, False)
    needed_by = attr(STRING, "")

    @property
    def condition(self) -> Condition:
        return Condition(self.left, self.relation, self.right, self.assumed)

    def evaluate(self) -> list[Array]:
        left, right = size_now(self.left), size_now(self.right)
        expected = f"{self.left} to {self.relation} {self.right}"
        require(RELATIONS[self.relation](left, right), expected, f"{left} and {right}")
        return []
