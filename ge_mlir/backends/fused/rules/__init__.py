"""What each op computes, for any target. Importing this package fills the tables."""

from ge_mlir.backends.fused.rules import assertion, formulas, movement, reductions

__all__ = ["assertion", "formulas", "movement", "reductions"]
