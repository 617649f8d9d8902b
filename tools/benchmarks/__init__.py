"""Time and memory, measured beside a peer. docs/performance.md has the figures."""
