"""Giving each dynamic size a formula, so that one program serves every shape."""
