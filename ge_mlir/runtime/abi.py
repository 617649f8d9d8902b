"""The contract between kernels and the runtime. `.gem` files depend on it.

A kernel is the C function

    int32_t kernel(void **table, int64_t begin, int64_t end, void *scratch);

`table` holds a pointer to the first element of each tensor; strides are compiled in. The kernel
does the work items in [begin, end), and returns 0 or a `KernelFault`.
"""

from enum import IntEnum

ALIGNMENT = 64
"""Of the arena's tensors, of constants and of scratch memory. Kernels do not depend on it."""


class KernelFault(IntEnum):
    INDEX_OUT_OF_RANGE = 1
    DIVISION_BY_ZERO = 2

    @property
    def description(self) -> str:
        return {1: "an index is out of range", 2: "an integer is divided by zero"}[self]
