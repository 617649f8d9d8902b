"""Translating a kernel to LLVM IR, and that to an object file or assembly."""
