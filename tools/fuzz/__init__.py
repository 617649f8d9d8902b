"""The fuzzers. docs/fuzzing.md says how to run them."""
