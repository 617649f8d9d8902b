"""Random graphs, and shrinking them. `ge-test` and the project's own fuzzer share these."""
