"""Ops on weights that are quantised in blocks and packed into bytes, as onnxruntime defines them.

Neighbouring codes share a byte, the lowest bits first.
"""

from __future__ import annotations

from ge_mlir.dialects.ge.base import FusionKind, GeOp
from ge_mlir.dialects.ge.fields import INT, attr, operand, optional_operand, result
from ge_mlir.dialects.ge.matmul import check_bias
from ge_mlir.dialects.ge.quantization import check_scale, nudged
from ge_mlir.support.errors import require
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.bits import unpacked_bits
from ge_mlir.tensors.conditions import differ
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import Shape, Spec, ceil_div, normal_axis, same_dtype
from ge_mlir.tensors.symbolic import product

_LEAST_BLOCK = 16
_INT8_LEVEL = 4
TINY_BLOCK = 2.0**-120
"""A block of activations with no larger magnitude rounds to zeros: its inverse may overflow."""


def check_block_size(size: int, name: str = "block_size") -> None:
    is_valid = size >= _LEAST_BLOCK and size.bit_count() == 1
    require(is_valid, f"'{name}' to be a power of two from {_LEAST_BLOCK}", size)


def _check_table(table: Spec, name: str, shape: Shape) -> None:
    """A table has this shape, or is flat."""
    flat = table.with_shape([product(shape)] if table.rank == 1 else shape)
    require(table.agrees_with(flat), f"'{name}' to be {table.with_shape(shape)}", table)


def _rounded_in_blocks(x: Array, block: int) -> Array:
    depth = x.shape[-1]
    count = ceil_div(depth, block)
    whole = np.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, count * block - depth)])
    blocks = whole.reshape(*x.shape[:-1], count, block)
    largest = abs(blocks).max(-1, keepdims=True)
    codes = np.rint(nudged(blocks * np.where(largest > TINY_BLOCK, 127 / largest, 0)))
    return (codes * (largest / 127)).reshape(whole.shape)[..., :depth]


class MatMulNBits(GeOp):
    """a @ weights + bias, where weights[k, n] = (b[n, k] - zero point) * scale, by blocks of k.

    b is ui8 [N, blocks, bytes of a block], and `scales` is [N, blocks]. Zero points are packed as b
    is, with each row padded to a byte, or are floats; without them, the middle code is 0. `g_idx`
    names the block of each k. At an `accuracy_level` of 4, and with neither `g_idx` nor float zero
    points, each block of each row of `a` is first rounded to 8 bits.
    """

    name = "ge.MatMulNBits"
    extension = True
    kind = FusionKind.CONTRACTION
    reads_rounded = True

    a = operand(DTypes.SCALE)
    b = operand(DTypes.BYTE)
    scales = operand(DTypes.SCALE)
    zero_points = optional_operand(DTypes.NUMBER)
    g_idx = optional_operand(DTypes.INDEX)
    bias = optional_operand(DTypes.SCALE)
    y = result()
    K = attr(INT)
    N = attr(INT)
    bits = attr(INT, 4, choices=(2, 4, 8))
    block_size = attr(INT)
    accuracy_level = attr(INT, 0, choices=range(_INT8_LEVEL + 1))

    @property
    def blocks(self) -> int:
        return ceil_div(self.K, self.block_size)

    @property
    def rounds_activations(self) -> bool:
        _, _, _, zero_points, g_idx, _ = self.port_specs()
        is_plain = g_idx is None and not (zero_points and zero_points.dtype.is_float)
        return is_plain and self.accuracy_level == _INT8_LEVEL

    def infer(self, a: Spec, b: Spec, scales: Spec, *optional: Spec | None) -> Spec:
        zero_points, g_idx, bias = optional
        check_block_size(self.block_size)
        require(min(self.K, self.N) > 0, "'K' and 'N' to be positive", f"{self.K} and {self.N}")
        same_dtype(a, scales, bias)
        codes = Spec(DType.U8, (self.N, self.blocks, self.block_size * self.bits // 8))
        require(b.agrees_with(codes), f"'b' to be {codes}", b)
        _check_table(scales, "scales", (self.N, self.blocks))
        if zero_points is not None:
            fits = zero_points.dtype in (DType.U8, a.dtype)
            require(fits, f"'zero_points' to hold ui8 or {a.dtype}", zero_points)
            bits = 8 if zero_points.dtype.is_float else self.bits
            _check_table(zero_points, "zero_points", (self.N, ceil_div(self.blocks * bits, 8)))
        if g_idx is not None:
            (length,) = g_idx.dims(1, "g_idx")
            fits = length == self.blocks * self.block_size or not differ(length, self.K)
            require(fits, f"{self.K} elements in 'g_idx'", g_idx)
        check_bias(bias, self.N)
        if a.shape is None:
            return a.with_shape(None)
        require(a.shape and not differ(a.shape[-1], self.K), f"a last axis of {self.K} in 'a'", a)
        return a.with_shape((*a.shape[:-1], self.N))

    def check(self) -> None:
        super().check()
        check_scale(self.scales, "scales")
        check_scale(self.zero_points, "zero_points")

    def check_places(self, g_idx: Array) -> None:
        block = g_idx[: self.K]
        outside = block[(block < -self.blocks) | (block >= self.blocks)]
        require(not outside.size, f"'g_idx' to name one of {self.blocks} blocks", outside[:1])

    def evaluate(self, a: Array, b: Array, scales: Array, *optional: Array | None) -> Array:
        zero_points, g_idx, bias = optional
        block = np.arange(self.K) // self.block_size if g_idx is None else g_idx[: self.K]
        self.check_places(block)
        steps = unpacked_bits(b.reshape(self.N, -1), self.bits)[:, : self.K].astype(np.float32)
        if zero_points is None:
            steps -= 1 << self.bits - 1
        else:
            zeros = zero_points.reshape(self.N, -1)
            zeros = unpacked_bits(zeros, self.bits) if zeros.dtype == np.uint8 else zeros
            steps -= zeros[:, : self.blocks][:, block]
        a = _rounded_in_blocks(a, self.block_size) if self.rounds_activations else a
        y = a @ (steps * scales.reshape(self.N, -1)[:, block]).T
        return y if bias is None else y + bias


class GatherBlockQuantized(GeOp):
    """The slices of `data` at `indices` along `gather_axis`, dequantised. A bad index gives zeros.

    Blocks lie along `quantize_axis`. `data` is i4 or ui4, and its zero points are 0 if absent. Or
    it is ui8, with codes of `bits` packed along its last axis, as in MatMulNBits.
    """

    name = "ge.GatherBlockQuantized"
    extension = True
    reads_rounded = True

    data = operand(DTypes.QUANTIZED)
    indices = operand(DTypes.INDEX)
    scales = operand(DTypes.SCALE)
    zero_points = optional_operand(DTypes.QUANTIZED)
    y = result()
    gather_axis = attr(INT, 0)
    quantize_axis = attr(INT, 1)
    block_size = attr(INT, 128)
    bits = attr(INT, 4, choices=(2, 4, 8))

    def infer(self, data: Spec, indices: Spec, scales: Spec, zero_points: Spec | None) -> Spec:
        check_block_size(self.block_size)
        is_packed = data.dtype is DType.U8
        fits = is_packed or (data.dtype in (DType.I4, DType.U4) and self.bits == 4)
        require(fits, f"'data' to hold ui8{', i4 or ui4' * (self.bits == 4)}", data)
        same_dtype(data, zero_points)
        if data.shape is None:
            return scales.with_shape(None)
        shape, count = list(data.shape), 8 // self.bits if is_packed else 1
        gathered, axis = (
            normal_axis(n, len(shape)) for n in (self.gather_axis, self.quantize_axis)
        )
        require(count == 1 or axis == len(shape) - 1, "packed blocks along the last axis", axis)
        shape[-1] *= count
        blocks = [*shape[:axis], ceil_div(shape[axis], self.block_size), *shape[axis + 1 :]]
        expected = scales.with_shape(blocks)
        require(scales.agrees_with(expected), f"'scales' to be {expected}", scales)
        expected = data.with_shape([*blocks[:-1], ceil_div(blocks[-1], count)])
        fits = zero_points is None or zero_points.agrees_with(expected)
        require(fits, f"'zero_points' to be {expected}", zero_points)
        if indices.shape is None:
            return scales.with_shape(None)
        return scales.with_shape((*shape[:gathered], *indices.shape, *shape[gathered + 1 :]))

    def check(self) -> None:
        super().check()
        check_scale(self.scales, "scales")

    def evaluate(self, data: Array, indices: Array, scales: Array, zeros: Array | None) -> Array:
        middle = 0
        if data.dtype == np.uint8:
            data, middle = unpacked_bits(data, self.bits), 1 << self.bits - 1
            zeros = None if zeros is None else unpacked_bits(zeros, self.bits)
        axis, size = self.gather_axis % data.ndim, data.shape[self.gather_axis]
        block = np.arange(data.shape[self.quantize_axis]) // self.block_size
        is_inside = (indices >= -size) & (indices < size)

        def picked(array: Array, *, is_blocked: bool = True) -> Array:
            whole = array.take(block, self.quantize_axis) if is_blocked else array
            return whole.take(np.where(is_inside, indices, 0), axis).astype(np.float32)

        steps = picked(data, is_blocked=False) - (middle if zeros is None else picked(zeros))
        mask = is_inside.reshape((*indices.shape, *[1] * (data.ndim - 1 - axis)))
        return np.where(mask, steps * picked(scales), np.float32(0))


class RoundBlocks(GeOp):
    """x, with each block along its last axis rounded to a multiple of its largest magnitude / 127.

    The compiler puts it before a matrix product that may be summed in 8-bit integers.
    """

    name = "ge.round_blocks"
    extension = True
    kind = FusionKind.INJECTIVE
    mixes_elements = True

    x = operand(DTypes.FLOAT)
    y = result()
    block_size = attr(INT)

    def infer(self, x: Spec) -> Spec:
        check_block_size(self.block_size)
        require(x.dtype is DType.F32 and x.rank != 0, "'x' to hold f32, and to have an axis", x)
        last = (x.shape or (0,))[-1]
        fits = isinstance(last, int) and not last % self.block_size
        require(fits, f"whole blocks of {self.block_size}", x)
        return x.with_shape(x.shape)

    def evaluate(self, x: Array) -> Array:
        return _rounded_in_blocks(x, self.block_size)
