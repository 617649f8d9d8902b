"""PyTorch in: TorchScript and FX graphs, through one table of ops."""

from __future__ import annotations

from importlib.util import find_spec

from ge_mlir.support.errors import GeError


def require_torch() -> None:
    """To be called before any module of this package that imports torch."""
    if find_spec("torch") is None:
        raise GeError(
            "PyTorch models need torch, which is not installed; run 'pip install torch', "
            "or install ge-mlir with its 'torch' extra"
        )
