"""Compiling kernels in parallel: the tasks, the workers or cluster that run them, and the cache."""
