"""The compiler's stages, from an optimised graph to a linked program, and their dumps."""
