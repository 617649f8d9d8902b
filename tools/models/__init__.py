"""The makers of the models that benchmarks and tests use."""
