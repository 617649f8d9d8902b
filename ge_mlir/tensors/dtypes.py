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

    def __init__(self, mlir_name: str, numpy_name: str, size: int, struct_code: str) -> None:
        self.mlir_name = mlir_name
        self.numpy_name = numpy_name
        self.size = size
        self.struct_code = struct_code
        self.is_float = "float" in numpy_name
        self.is_integer = "int" in numpy_name
        self.is_unsigned = numpy_name.startswith("uint")

    def __str__(self) -> str:
        return self.mlir_name

    @property
    def numpy(self) -> np.dtype[Any]:
        if self is DType.BF16:
            import ml_dtypes  # slow to import, and only bfloat16 needs it

            return np.dtype(ml_dtypes.bfloat16)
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
        return _GE_CODES[self]

    @staticmethod
    def of_ge_code(code: int) -> DType:
        return _BY_GE_CODE[code]

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value of an integer or boolean type."""
        bits = 1 if self is DType.BOOL else 8 * self.size
        least = 0 if self.is_unsigned or self is DType.BOOL else -(1 << bits - 1)
        return least, least + (1 << bits) - 1

    def holds(self, value: int) -> bool:
        least, greatest = self.bounds
        return least <= value <= greatest

    @staticmethod
    def named(mlir_name: str) -> DType | None:
        return _BY_MLIR_NAME.get(mlir_name)


_BY_MLIR_NAME = {dtype.mlir_name: dtype for dtype in DType}
_GE_CODES = dict(zip(DType, (12, 2, 6, 3, 9, 4, 7, 8, 10, 1, 27, 0, 11), strict=True))
_BY_GE_CODE = {code: dtype for dtype, code in _GE_CODES.items()}


class DTypes(Enum):
    """A family of element types that a port accepts."""

    ANY = ("any element type", frozenset(DType))
    NUMBER = ("a numeric type", frozenset(DType) - {DType.BOOL})
    FLOAT = ("a floating-point type", frozenset(d for d in DType if d.is_float))
    INTEGER = ("an integer type", frozenset(d for d in DType if d.is_integer))
    INDEX = ("i32 or i64", frozenset({DType.I32, DType.I64}))
    BOOL = ("i1", frozenset({DType.BOOL}))

    def __init__(self, description: str, members: frozenset[DType]) -> None:
        self.description = description
        self.members = members
