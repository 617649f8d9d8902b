"""The fuzzers. docs/reference/fuzzing.md says how to run them."""
