"""Loads and runs compiled programs. Nothing here imports xDSL."""
