"""Checks that are too long for `make test`, or that need a GPU or a fresh install."""
