"""What each op computes, for any target. Importing this package fills the tables."""

from ge_mlir.backends.fused.rules import (
    assertion,
    caches,
    foreign,
    formulas,
    movement,
    quantization,
    reductions,
)

__all__ = ["assertion", "caches", "foreign", "formulas", "movement", "quantization", "reductions"]
