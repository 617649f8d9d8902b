"""Schedules for NVIDIA GPUs, their way to PTX, and an emulator that runs them on the CPU."""
