"""Time and memory, measured beside a peer. docs/reference/performance.md has the figures."""
