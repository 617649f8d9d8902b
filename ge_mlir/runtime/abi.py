"""The contract between kernels and the runtime. `.gem` files depend on it.

A kernel is the C function

    int32_t kernel(void **table, int64_t begin, int64_t end, void *scratch);

`table` holds a pointer to the first element of each tensor; strides are compiled in. The kernel
does the work items in [begin, end), and returns 0 or a `KernelFault`.

A GPU kernel is a PTX entry that takes those pointers, and then one to an int32_t for the fault.
"""

from enum import IntEnum

ALIGNMENT = 64
"""Of the arena's tensors, of constants and of scratch memory. Kernels do not depend on it."""

SEED = "<seed>"
"""The name of a last input, hidden from callers, from which a program's random numbers come."""

PTX_TRIPLE = "nvptx64-nvidia-cuda"


class KernelFault(IntEnum):
    INDEX_OUT_OF_RANGE = 1
    DIVISION_BY_ZERO = 2
    CHECK_FAILED = 7
    # Only the emulator of GPU kernels finds these.
    OUT_OF_BOUNDS = 3
    MISALIGNED = 4
    SHARED_RACE = 5
    SHARED_UNWRITTEN = 6


_FAULTS = {
    1: "an index is out of range",
    2: "an integer is divided by zero",
    3: "a thread reaches outside a buffer",
    4: "a vector in shared memory is not aligned to its size",
    5: "two threads race for shared memory, with no barrier between them",
    6: "a thread reads shared memory that none has written",
    7: "a check fails",
}


def fault_message(status: int, step: str) -> str:
    """The error message for a step whose kernel returned a status other than 0."""
    return f"{_FAULTS.get(status, f'the kernel returned {status}')} in {step}"


def fault_cause(status: int) -> str:
    return _FAULTS.get(status, "the kernel has failed")
