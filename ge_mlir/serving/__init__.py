"""onnxruntime's Python interface, on compiled programs."""
