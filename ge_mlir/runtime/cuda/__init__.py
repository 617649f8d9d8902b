"""Running the PTX target's programs, through NVIDIA's driver and nothing else of CUDA."""
