"""Partitioning a prepared graph into fusion groups, each of which becomes one kernel."""
