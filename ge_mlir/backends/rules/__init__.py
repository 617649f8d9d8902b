"""What each op computes, for any target. Importing this package fills the tables."""

from ge_mlir.backends.rules import assertion, formulas, movement, reductions

__all__ = ["assertion", "formulas", "movement", "reductions"]
