"""A small research compiler on ge-mlir, for networks with the periodic Snake activation."""
