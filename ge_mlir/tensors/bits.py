"""Elements of fewer than eight bits, as files and kernels pack them: the lowest bits first."""

from __future__ import annotations

from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import ceil_div


def packed_bits(codes: Array, bits: int) -> Array:
    """Pack the low `bits` of each byte along the last axis. Spare bits of a last byte are 0."""
    count, codes = 8 // bits, codes.view(np.uint8)
    packed = np.zeros((*codes.shape[:-1], ceil_div(codes.shape[-1], count)), np.uint8)
    for place in range(count):
        part = codes[..., place::count]
        packed[..., : part.shape[-1]] |= (part & (1 << bits) - 1) << place * bits
    return packed


def unpacked_bits(packed: Array, bits: int) -> Array:
    """Give each code of `bits` along the last axis a byte of its own."""
    count = 8 // bits
    codes = np.empty((*packed.shape[:-1], packed.shape[-1] * count), np.uint8)
    for place in range(count):
        codes[..., place::count] = packed >> place * bits & (1 << bits) - 1
    return codes
