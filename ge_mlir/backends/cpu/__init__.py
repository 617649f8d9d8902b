"""Schedules for CPUs: explicit vectors, register tiles, and blocks that fit the cache."""
