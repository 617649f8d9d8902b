"""`dense<...>` literals that keep every bit.

xDSL prints some floats as hexadecimal bit patterns and reads those back as integers, so -inf
returns as 4.29e9. It also prints [0.0, -0.0] as a splat. This module replaces both directions.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, TypeAlias, TypeGuard

from xdsl.dialects.builtin import BytesAttr, DenseArrayBase, DenseIntOrFPElementsAttr, ShapedType
from xdsl.ir import Attribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind

from ge_mlir.dialects.ge.types import dtype_of, is_modelled
from ge_mlir.support.lazy import np
from ge_mlir.tensors.dtypes import DType, largest_float
from ge_mlir.tensors.shapes import ceil_div, shape_text
from ge_mlir.tensors.weights import Blob, ComputedBlob, RepeatedBlob

_MAX_LISTED_ELEMENTS = 100
_MAX_EXPANDED_BYTES = 1 << 20
_MAX_FOREIGN_ELEMENTS = 1 << 24
"""xDSL reads the literals of types that we do not model, and expands their splats."""
_TO_ZERO_OR_ONE = bytes([0] + [1] * 255)


Dense: TypeAlias = DenseIntOrFPElementsAttr[Any]


@dataclass(frozen=True)
class _LargeSplat:
    """Stands in for the `BytesAttr` of a splat, whose bytes exist only while someone reads them."""

    blob: RepeatedBlob

    @property
    def data(self) -> bytes:
        return self.blob.element * (self.blob.size // len(self.blob.element))

    def verify(self) -> None:
        """Accept the attribute; xDSL calls this on every one."""


def exact_dense(type: Any, data: bytes) -> Dense:
    """The builtin dense attribute, with a printer that loses nothing under any xDSL driver."""
    dtype = dtype_of(type.get_element_type())
    if dtype is DType.BOOL:
        data = data.translate(_TO_ZERO_OR_ONE)
    if dtype and len(data) > _MAX_EXPANDED_BYTES and _is_splat(data, dtype):
        return _holding(type, _LargeSplat(RepeatedBlob(data[: dtype.size], len(data))))
    return _holding(type, BytesAttr(data))


def _splat(type: ShapedType, element: bytes) -> Dense:
    count = type.element_count()
    if count * len(element) <= _MAX_EXPANDED_BYTES:
        return exact_dense(type, element * count)
    element = exact_dense(type, element).data.data
    return _holding(type, _LargeSplat(RepeatedBlob(element, count * len(element))))


def _holding(type: Any, data: BytesAttr | _LargeSplat) -> Dense:
    dense: Dense = object.__new__(DenseIntOrFPElementsAttr)
    # xDSL's class is final, so the instance carries the printer.
    printer = MethodType(_print_literal, dense)
    vars(dense).update(type=type, data=data, print_without_type=printer)
    return dense


def _is_splat(data: bytes, dtype: DType) -> bool:
    return data.startswith(memoryview(data)[dtype.size :])


def is_large_splat(dense: Dense) -> bool:
    """Whether it is a splat that `dense.data.data` expands at each use, unlike `dense_blob`."""
    return isinstance(vars(dense)["data"], _LargeSplat)


def made_exact(dense: Dense) -> Dense:
    return dense if is_large_splat(dense) else exact_dense(dense.type, dense.data.data)


def dense_blob(dense: Dense) -> Blob:
    if is_large_splat(dense):
        return vars(dense)["data"].blob
    data = dense.data.data
    return ComputedBlob(lambda: np.frombuffer(data, np.uint8), len(data))


def is_dense(attribute: Attribute | None) -> TypeGuard[Dense]:
    """Whether it is a dense tensor of an element type that ops compute on."""
    return isinstance(attribute, DenseIntOrFPElementsAttr) and is_modelled(attribute.type)


def _print_literal(dense: Dense, printer: Printer) -> None:
    printer.print_string(literal(dense, bit_patterns=False))


def literal(dense: Dense, *, bit_patterns: bool) -> str:
    """The `dense<...>` text. -inf is 0xFF800000 with `bit_patterns`, else as xDSL reads it."""
    dtype = dtype_of(dense.get_element_type())
    assert dtype is not None
    data = vars(dense)["data"].blob.element if is_large_splat(dense) else dense.data.data
    if not data:
        return "dense<>"
    size = dtype.size
    if is_splat := _is_splat(data, dtype):
        data = data[:size]
    # Upstream packs the hexadecimal form of booleans into bits, and xDSL does not.
    if len(data) <= _MAX_LISTED_ELEMENTS * size or dtype is DType.BOOL:
        texts = [_element_text(data[i : i + size], dtype) for i in range(0, len(data), size)]
        if bit_patterns or not any(text.startswith("0x") for text in texts):
            return f"dense<{_nested(texts, () if is_splat else dense.get_shape())}>"
    return f'dense<"0x{data.hex().upper()}">'


def _nested(texts: list[str], shape: Sequence[int]) -> str:
    for size in reversed(shape):
        texts = [f"[{', '.join(texts[i : i + size])}]" for i in range(0, len(texts), size)]
    return texts[0]


def _element_text(data: bytes, dtype: DType) -> str:
    if dtype is DType.BOOL:
        return "true" if data[0] else "false"
    if dtype.is_storage:
        data = bytes([data[0] & (1 << dtype.bits) - 1])
        value = np.frombuffer(data, dtype.numpy).item()
    else:
        code, padded = ("f", b"\0\0" + data) if dtype is DType.BF16 else (dtype.struct_code, data)
        (value,) = struct.unpack(f"<{code}", padded)
    if not dtype.is_float:
        return str(value)
    if not math.isfinite(value):
        return f"0x{data[::-1].hex().upper()}"
    candidates = (f"{value:.{digits}e}" for digits in range(6, 17))
    return next(text for text in candidates if _float_bytes(float(text), dtype) == data)


def _float_bytes(value: float, dtype: DType) -> bytes | None:
    """Encode a float as a `dtype`; None if it is too large for that."""
    if dtype.is_storage:
        fits = abs(value) <= largest_float(dtype)
        return np.array(value).astype(dtype.numpy).tobytes() if fits else None
    try:
        if dtype is not DType.BF16:
            return struct.pack(f"<{dtype.struct_code}", value)
        (bits,) = struct.unpack("<I", struct.pack("<f", value))
    except OverflowError:
        return None
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return None if rounded & 0x7FFF == 0x7F80 else struct.pack("<H", rounded)


def parse_dense(parser: AttrParser) -> Attribute:
    """Parse `<literal> : type`, which follows the keyword `dense`."""
    start = parser.pos
    parser.parse_punctuation("<")
    # The type decides how the literal is read, so look at it first.
    close = parser.lexer.input.content.find(">", start)
    if close < 0:
        parser.raise_error("expected '>' to close the dense literal", start)
    parser._resume_from(close + 1)
    parser.parse_punctuation(":", " and a type after the dense literal")
    type = parser._parse_dense_literal_type()
    end = parser.pos
    parser._resume_from(start)
    dtype = dtype_of(type.get_element_type())
    if dtype is None:
        if type.element_count() > _MAX_FOREIGN_ELEMENTS:
            parser.raise_error(f"expected at most 2^24 elements of this type, found {type}", start)
        return parser.parse_dense_int_or_fp_elements_attr(None)
    parser.parse_punctuation("<")
    data = _parse_contents(parser, type, dtype)
    parser.parse_punctuation(">", " to close the dense literal")
    parser._resume_from(end)
    return _splat(type, data) if len(data) == dtype.size else exact_dense(type, data)


def parse_dense_array(parser: AttrParser) -> DenseArrayBase[Any] | None:
    """`<f32: 0xFF800000, 1.0>`, whose bit patterns xDSL cannot read. None for integers."""
    start = parser.pos
    parser.parse_punctuation("<", " in dense array")
    type: Any = parser.parse_optional_type()
    dtype = dtype_of(type)
    if dtype is None or not dtype.is_float or not parser.parse_optional_punctuation(":"):
        parser._resume_from(start)
        return None
    items = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, lambda: _parse_element(parser, dtype)
    )
    parser.parse_punctuation(">", " in dense array")
    return DenseArrayBase(type, BytesAttr(b"".join(items)))


def _parse_contents(parser: AttrParser, type: ShapedType, dtype: DType) -> bytes:
    """The bytes of all the elements, or of one that stands for them all."""
    start, count = parser.pos, type.element_count()
    if parser._current_token.kind is MLIRTokenKind.GREATER:
        data = b""
    elif (digits := parser.parse_optional_str_literal()) is not None:
        try:
            data = bytes.fromhex(digits[2:] if digits[:2] in ("0x", "0X") else "?")
        except ValueError:
            parser.raise_error("expected '0x' and pairs of hexadecimal digits", start)
        if dtype is DType.BOOL and count > 1 and len(data) == ceil_div(count, 8):
            data = bytes(data[i // 8] >> i % 8 & 1 for i in range(count))
    else:
        data, shape = _parse_nested(parser, dtype)
        if shape and shape != type.get_shape() and (data or count):
            expected = shape_text(type.get_shape())
            parser.raise_error(f"expected a literal of shape {expected}, found {[*shape]}", start)
    if len(data) not in (dtype.size, count * dtype.size):
        parser.raise_error(f"expected {count * dtype.size} bytes of data, found {len(data)}", start)
    return data


def _parse_nested(parser: AttrParser, dtype: DType) -> tuple[bytes, tuple[int, ...]]:
    start = parser.pos
    rows = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: _parse_nested(parser, dtype)
    )
    if rows is None:
        return _parse_element(parser, dtype), ()
    shapes = {shape for _, shape in rows} or {()}
    if len(shapes) > 1:
        found = " and ".join(map(shape_text, sorted(shapes)))
        parser.raise_error(f"expected rows of one shape, found {found}", start)
    return b"".join(data for data, _ in rows), (len(rows), *shapes.pop())


def _parse_element(parser: AttrParser, dtype: DType) -> bytes:
    start = parser.pos
    is_negative = parser.parse_optional_punctuation("-") is not None
    token = parser._consume_token()
    text, data = token.text, None
    if token.kind is MLIRTokenKind.INTEGER_LIT and (not dtype.is_float or text[:2] in ("0x", "0X")):
        value = token.kind.get_int_value(token.span) * (-1 if is_negative else 1)
        bits = 1 if dtype is DType.BOOL else dtype.bits
        lowest = 0 if dtype.is_unsigned or dtype.is_float else -(1 << bits - 1)
        if lowest <= value < 1 << bits:
            data = (value % (1 << bits)).to_bytes(dtype.size, "little")
    elif token.kind in (MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.FLOAT_LIT) and dtype.is_float:
        if math.isfinite(float(text)):
            data = _float_bytes(-float(text) if is_negative else float(text), dtype)
    elif text in ("true", "false") and dtype is DType.BOOL and not is_negative:
        data = bytes([text == "true"])
    if data is None:
        parser.raise_error(
            f"expected a value of type {dtype}, found '{'-' * is_negative}{text}'", start
        )
    return data
