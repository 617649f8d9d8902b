"""A program as a C library: its kernels, its weights, and native code for what Python does."""
