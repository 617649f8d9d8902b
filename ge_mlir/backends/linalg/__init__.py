"""Converting a graph to upstream MLIR: `linalg` on tensors."""
