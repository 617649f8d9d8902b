"""The commands. Each module's `main` is an entry point."""
