"""Shapes, symbolic sizes, element types and weights. Nothing here imports xDSL."""
