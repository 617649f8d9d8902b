"""The dialects that ge-mlir defines."""
