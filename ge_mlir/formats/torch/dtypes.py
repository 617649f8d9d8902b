"""torch's element types."""

from __future__ import annotations

from typing import Any

import torch

from ge_mlir.support.errors import GeError
from ge_mlir.tensors.dtypes import COMPUTED_TYPES, DType

TORCH_TYPES = {dtype: getattr(torch, dtype.numpy_name) for dtype in COMPUTED_TYPES}
CODES = dict(zip(COMPUTED_TYPES, (11, 1, 2, 3, 4, 0, 27, 28, 29, 5, 15, 6, 7), strict=True))
"""The number that stands for each type in TorchScript."""

PART_TYPES = {torch.complex64: torch.float32, torch.complex128: torch.float64, 9: 6, 10: 7}
"""The type of the parts of each complex type, for Python and for TorchScript."""

_OURS = {key: dtype for table in (TORCH_TYPES, CODES) for dtype, key in table.items()}


def dtype_of(given: Any) -> DType:
    """Our element type for a `torch.dtype`, or for its number in TorchScript."""
    if given not in _OURS:
        name = f"the type numbered {given}" if isinstance(given, int) else given
        raise GeError(f"expected a boolean, integer or floating-point type, found {name}")
    return _OURS[given]
