"""Random graphs, run in every way that ge-mlir has, and checked against onnxruntime."""
