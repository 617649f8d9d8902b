"""PyTorch in: TorchScript and FX graphs, through one table of ops."""

from __future__ import annotations

from importlib.util import find_spec

from ge_mlir.support.errors import GeError


def require_torch() -> None:
    """Raise a `GeError` unless torch is installed. Call it before any import of torch."""
    if find_spec("torch") is None:
        raise GeError(
            "PyTorch models need torch, which is not installed; run 'pip install torch', "
            "or install ge-mlir with its 'torch' extra"
        )
