"""The commands. Each has a module with a `main`, which `entry` starts."""
