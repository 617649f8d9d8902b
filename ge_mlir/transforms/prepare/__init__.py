"""The passes that bring an optimised graph into the form that kernels are generated from."""
