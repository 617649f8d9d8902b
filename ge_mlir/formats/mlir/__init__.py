"""MLIR's textual form, with weights in a side file."""
