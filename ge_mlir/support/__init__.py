"""Errors, element types, shapes, weights and files. Nothing here imports xDSL."""
