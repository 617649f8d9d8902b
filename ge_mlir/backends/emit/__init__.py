"""Building a kernel's IR: values, indices, memory accesses and elementary functions."""
