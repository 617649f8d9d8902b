"""The element types that ops compute on."""

from __future__ import annotations

from enum import Enum
from functools import cache
from typing import Any

from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import np


class DType(Enum):
    """An element type. `str()` gives its name in MLIR."""

    BOOL = ("i1", "bool", 1, "B")
    I8 = ("i8", "int8", 1, "b")
    I16 = ("i16", "int16", 2, "h")
    I32 = ("i32", "int32", 4, "i")
    I64 = ("i64", "int64", 8, "q")
    U8 = ("ui8", "uint8", 1, "B")
    U16 = ("ui16", "uint16", 2, "H")
    U32 = ("ui32", "uint32", 4, "I")
    U64 = ("ui64", "uint64", 8, "Q")
    F16 = ("f16", "float16", 2, "e")
    BF16 = ("bf16", "bfloat16", 2, "H")
    F32 = ("f32", "float32", 4, "f")
    F64 = ("f64", "float64", 8, "d")
    # Storage types, which hold only quantised values. In an array, each element takes a byte.
    I4 = ("i4", "int4", 1, "", 4)
    U4 = ("ui4", "uint4", 1, "", 4)
    I2 = ("i2", "int2", 1, "", 2)
    U2 = ("ui2", "uint2", 1, "", 2)
    F8E4M3 = ("f8E4M3FN", "float8_e4m3fn", 1, "")
    F8E5M2 = ("f8E5M2", "float8_e5m2", 1, "")
    F4E2M1 = ("f4E2M1FN", "float4_e2m1fn", 1, "", 4)

    def __init__(
        self, mlir_name: str, numpy_name: str, size: int, struct_code: str, bits: int = 0
    ) -> None:
        self.mlir_name = mlir_name
        self.numpy_name = numpy_name
        self.size = size
        self.struct_code = struct_code
        self._bits = bits
        self.is_storage = not struct_code
        self.is_float = "float" in numpy_name
        self.is_integer = "int" in numpy_name
        self.is_unsigned = numpy_name.startswith("uint")

    def __str__(self) -> str:
        return self.mlir_name

    @property
    def bits(self) -> int:
        return self._bits or 8 * self.size

    @property
    def numpy(self) -> np.dtype[Any]:
        if self is DType.BF16 or self.is_storage:
            import ml_dtypes  # slow to import, and only these types need it

            return np.dtype(getattr(ml_dtypes, self.numpy_name))
        return np.dtype(self.numpy_name)

    @staticmethod
    @cache
    def from_numpy(dtype: np.dtype[Any]) -> DType:
        for candidate in DType:
            if candidate.numpy_name == dtype.name:
                return candidate
        raise GeError(f"expected a boolean, integer or floating-point array, found {dtype}")

    @property
    def ge_code(self) -> int:
        """Its value in GE's `DataType`."""
        if self.is_storage:
            raise GeError(f"expected a type that ops compute on, found the storage type {self}")
        return _GE_CODES[self]

    @staticmethod
    def of_ge_code(code: int) -> DType:
        return _BY_GE_CODE[code]

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value of an integer or boolean type."""
        bits = 1 if self is DType.BOOL else self.bits
        least = 0 if self.is_unsigned or self is DType.BOOL else -(1 << bits - 1)
        return least, least + (1 << bits) - 1

    def holds(self, value: int) -> bool:
        least, greatest = self.bounds
        return least <= value <= greatest

    @staticmethod
    def integer(bits: int, *, is_unsigned: bool) -> DType:
        return _BY_MLIR_NAME[f"{'u' * is_unsigned}i{bits}"]

    @staticmethod
    def named(mlir_name: str) -> DType | None:
        return _BY_MLIR_NAME.get(mlir_name)


COMPUTED_TYPES = tuple(dtype for dtype in DType if not dtype.is_storage)
_BY_MLIR_NAME = {dtype.mlir_name: dtype for dtype in DType}
_GE_CODES = dict(zip(COMPUTED_TYPES, (12, 2, 6, 3, 9, 4, 7, 8, 10, 1, 27, 0, 11), strict=True))
_BY_GE_CODE = {code: dtype for dtype, code in _GE_CODES.items()}


def largest_float(dtype: DType) -> float:
    """The largest finite value of a floating-point storage type."""
    return {DType.F8E4M3: 448.0, DType.F8E5M2: 57344.0, DType.F4E2M1: 6.0}[dtype]


class DTypes(Enum):
    """A family of element types that a port accepts."""

    ANY = ("any element type", frozenset(COMPUTED_TYPES))
    NUMBER = ("a numeric type", frozenset(COMPUTED_TYPES) - {DType.BOOL})
    FLOAT = ("a floating-point type", frozenset(d for d in COMPUTED_TYPES if d.is_float))
    INTEGER = ("an integer type", frozenset(d for d in COMPUTED_TYPES if d.is_integer))
    INDEX = ("i32 or i64", frozenset({DType.I32, DType.I64}))
    BOOL = ("i1", frozenset({DType.BOOL}))
    BYTE = ("i8 or ui8", frozenset({DType.I8, DType.U8}))
    SCALE = ("f16, bf16 or f32", frozenset({DType.F16, DType.BF16, DType.F32}))
    QUANTIZED = (
        "a storage type, or integers of up to 16 bits",
        frozenset(d for d in DType if d.is_storage or (d.is_integer and d.size <= 2)),
    )
    STORED = ("any element type or storage type", frozenset(DType))

    def __init__(self, description: str, members: frozenset[DType]) -> None:
        self.description = description
        self.members = members
