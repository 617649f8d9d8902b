"""Errors, files and small algorithms that know nothing of tensors. Nothing here imports xDSL."""
