"""Passes that give a graph the ops that GE has, or that its front ends would make."""
