"""Reading and writing ONNX. Each family of ops has a module with its import and export rules."""
