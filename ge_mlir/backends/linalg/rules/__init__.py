"""How each op becomes upstream's. Importing this package fills the tables."""

from ge_mlir.backends.linalg.rules import control, elements, movement, products, recurrence, scans

__all__ = ["control", "elements", "movement", "products", "recurrence", "scans"]
