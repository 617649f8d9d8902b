"""`ge.Const`, and the attribute by which it refers to weights."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from typing import Any, Self

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from ge_mlir.dialects.ge import syntax
from ge_mlir.dialects.ge.base import GeOp
from ge_mlir.dialects.ge.dense import (
    Dense,
    dense_blob,
    exact_dense,
    is_dense,
    is_large_splat,
    literal,
    made_exact,
    parse_dense,
)
from ge_mlir.dialects.ge.fields import AttrKind, attr, result
from ge_mlir.dialects.ge.location import location_of
from ge_mlir.dialects.ge.types import spec_of_type, type_of_spec
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import MAX_TRACKED_VALUES, Spec
from ge_mlir.tensors.weights import Blob, ComputedBlob, FileBlob, UnavailableBlob

MAX_INLINE_ELEMENTS = MAX_TRACKED_VALUES
"""Constants that we make are printed in the IR up to this size, and are weights beyond it."""


@irdl_attr_definition
class WeightAttr(Data[Blob]):
    """`#ge.weight<"file", offset = 64, size = 400>`: bytes that the IR names and does not hold.

    Weights that exist only in memory print as `#ge.weight<unsaved, size = 400>`.
    """

    name = "ge.weight"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Blob:
        def parse_number(key: str) -> int:
            parser.parse_punctuation(",")
            parser.parse_keyword(key)
            parser.parse_punctuation("=")
            return parser.parse_integer(allow_boolean=False, allow_negative=False)

        with parser.in_angle_brackets():
            if parser.parse_optional_keyword("unsaved"):
                reason = "these weights were not saved with the IR; write it with -o FILE.mlir"
                return UnavailableBlob(parse_number("size"), reason)
            start = parser.pos
            file = parser.parse_str_literal(" or 'unsaved'")
            offset, size = parse_number("offset"), parse_number("size")
        # Our own parser knows where the text came from; any other keeps the reference as it is.
        find: Callable[[str, int, int], Blob] | None = getattr(parser, "find_weight", None)
        if find is None:
            reason = f"the weights in '{file}' were not opened; read the IR with ge_mlir.load"
            return UnavailableBlob(size, reason, (file, offset))
        try:
            return find(file, offset, size)
        except GeError as error:
            parser.raise_error(error.message, start)

    def print_parameter(self, printer: Printer) -> None:
        place: Callable[[Blob], tuple[str, int] | None] = getattr(printer, "place_weight", place_of)
        with printer.in_angle_brackets():
            if (reference := place(self.data)) is None:
                printer.print_string("unsaved")
            else:
                printer.print_string_literal(reference[0])
                printer.print_string(f", offset = {reference[1]}")
            printer.print_string(f", size = {self.data.size}")


def place_of(blob: Blob) -> tuple[str, int] | None:
    """The file and offset where `blob` is now."""
    if isinstance(blob, FileBlob):
        return str(Path(blob.file.path).absolute()), blob.offset
    return blob.reference if isinstance(blob, UnavailableBlob) else None


TENSOR: AttrKind[Dense | WeightAttr] = AttrKind(
    "Tensor",
    "a dense literal or a #ge.weight",
    lambda value: value,
    lambda stored: stored if is_dense(stored) or isinstance(stored, WeightAttr) else None,
)


def blob_of(value: Dense | WeightAttr) -> Blob:
    return value.data if isinstance(value, WeightAttr) else dense_blob(value)


class Const(GeOp):
    """A constant tensor, given as a literal or as a reference to weights."""

    name = "ge.Const"

    y = result()
    value = attr(TENSOR)

    def __init__(self, value: Any, dtype: DType | None = None, *, inline: bool = False) -> None:
        """A constant that holds a copy of `value`: an array, a number or nested lists."""
        array = np.array(value, None if dtype is None else dtype.numpy, order="C")
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        type = type_of_spec(Spec(DType.from_numpy(array.dtype), array.shape))
        stored: Attribute
        if inline or array.size <= MAX_INLINE_ELEMENTS:
            stored = exact_dense(type, array.tobytes())
        else:
            stored = WeightAttr(ComputedBlob.holding(array))
        self._assemble((), {"value": stored}, [type])

    @classmethod
    def of_blob(cls, spec: Spec, blob: Blob, *, inline: bool = False) -> Self:
        """A constant on bytes that are read now only if they are few."""
        type = type_of_spec(spec)
        if inline or prod(spec.static_shape) <= MAX_INLINE_ELEMENTS:
            return cls.typed([type], value=exact_dense(type, blob.read().tobytes()))
        return cls.typed([type], value=WeightAttr(blob))

    @classmethod
    def of_ints(cls, values: int | Sequence[int], dtype: DType = DType.I64) -> Self:
        """A scalar or a vector of integers, made without NumPy."""
        flat, shape = ([values], ()) if isinstance(values, int) else (values, (len(values),))
        type = type_of_spec(Spec(dtype, shape))
        data = struct.pack(f"<{len(flat)}{dtype.struct_code}", *flat)
        return cls.typed([type], value=exact_dense(type, data))

    def __post_init__(self) -> None:
        value = self.properties.get("value")
        if is_dense(value):
            self.properties["value"] = made_exact(value)

    @property
    def spec(self) -> Spec:
        return spec_of_type(self.y.type)

    @property
    def is_inline(self) -> bool:
        return is_dense(self.value) and not is_large_splat(self.value)

    @property
    def blob(self) -> Blob:
        return blob_of(self.value)

    def array(self) -> Array:
        """The value, read-only. Weights are read anew at every call."""
        try:
            array = self.blob.array(self.spec)
        except GeError as error:
            raise (
                error if error.location.file else GeError(error.message, location_of(self))
            ) from None
        array.flags.writeable = False
        return array

    def known_values(self) -> tuple[int, ...] | None:
        spec, value = self.spec, self.properties.get("value")
        if spec.dtype.is_float or spec.dtype.is_storage:
            return None
        if not is_dense(value) or is_large_splat(value):
            return None
        count = len(value.data.data) // spec.dtype.size
        if count > MAX_TRACKED_VALUES:
            return None
        return struct.unpack(f"<{count}{spec.dtype.struct_code}", value.data.data)

    def infer(self) -> Spec:
        value, spec = self.value, self.spec
        if is_dense(value) and value.type is not self.y.type and value.type != self.y.type:
            raise GeError(f"expected the result type {value.type}, found {self.y.type}")
        if (found := self.blob.size) != spec.nbytes:
            raise GeError(f"expected {spec.nbytes} bytes for {spec}, found {found}")
        return Spec(spec.dtype, spec.shape, self.known_values())

    def evaluate(self) -> Array:
        return self.array()

    def run(self, operands: Sequence[Array]) -> list[Array]:
        return [self.array()]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if parser._current_token.text == "(":
            return super().parse(parser)
        start = parser.pos
        if parser.parse_optional_keyword("dense"):
            value = parse_dense(parser)
        else:
            value = parser.expect(parser.parse_optional_attribute, "expected the constant's value")
        if isinstance(value, DenseIntOrFPElementsAttr):
            type: Attribute = value.type
        elif isinstance(value, WeightAttr):
            parser.parse_punctuation(":", " and the constant's type")
            type = parser.parse_type()
        else:
            parser.raise_error(f"expected {TENSOR.description}, found {value}", start)
        attributes = parser.parse_optional_attr_dict()
        return cls.create(result_types=[type], properties={"value": value}, attributes=attributes)

    def print(self, printer: Printer) -> None:
        value = self.value
        printer.print_string(" ")
        if is_dense(value):
            printer.print_string(literal(value, bit_patterns=True))
        else:
            printer.print_attribute(value)
        printer.print_string(" : ")
        printer.print_attribute(self.y.type)
        syntax.print_entries(printer, self.attributes)


class Constant(Const):
    """The same as Const."""

    name = "ge.Constant"


def constant_of(value: SSAValue | None) -> Const | None:
    """The constant that defines `value`, if one does."""
    owner = None if value is None else value.owner
    return owner if isinstance(owner, Const) else None
