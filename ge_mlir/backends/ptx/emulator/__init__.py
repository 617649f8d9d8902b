"""Running GPU kernels on the CPU, with every memory access checked."""
