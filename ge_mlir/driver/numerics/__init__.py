"""Checking that a pass leaves a graph's results as they were."""
