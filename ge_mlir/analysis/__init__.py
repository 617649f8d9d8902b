"""Read-only queries over the IR, and the reference interpreter."""
