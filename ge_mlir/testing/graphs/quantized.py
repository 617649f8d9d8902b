"""How to draw the quantisation ops, and the runs of them that become integer kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.dtypes import DType, DTypes
from ge_mlir.tensors.shapes import ceil_div
from ge_mlir.testing.graphs.maker import MAX_ELEMENTS, Maker, Tensor, fits
from ge_mlir.testing.graphs.motifs import motif
from ge_mlir.testing.graphs.recipes import apply, draw_convolution, recipe

_BYTES = (DType.U8, DType.I8)
_CODES = (*_BYTES, *_BYTES, DType.U16, DType.I16, DType.I4, DType.U4)
_BETWEEN = (ge.MaxPoolV3, ge.AvgPoolV2, ge.ConcatV2, ge.Add, ge.Reshape, ge.Transpose, ge.Slice)


def _codes(g: Maker, shape: Sequence[int], dtype: DType) -> Array:
    """Anywhere in the type's range, or only at its ends."""
    fits(np.prod(shape) <= MAX_ELEMENTS)
    least, greatest = dtype.bounds
    ends = g.rng.choice([least, least + 1, greatest], shape)
    array = ends if g.chance(0.3) else g.rng.integers(least, greatest + 1, shape)
    return np.asarray(array).astype(dtype.numpy)


def _stored(g: Maker, shape: Sequence[int], dtype: DType, constant: float = 0.8) -> Tensor:
    """onnxruntime's Python interface takes no input of a storage type."""
    return g.given(_codes(g, shape, dtype), 1 if dtype.is_storage else constant)


def _scales(
    g: Maker, shape: Sequence[int], dtype: DType = DType.F32, constant: float = 0.9
) -> Tensor:
    """Powers of two make ties, and the smallest make every value saturate."""
    sizes = g.pick([2.0 ** g.rng.integers(-6, 1, shape), g.rng.uniform(0.01, 0.3, shape)])
    sizes *= g.pick([1, 1, 1, 1, -1, 1e-3, 50])
    return g.given(np.asarray(sizes).astype(dtype.numpy), constant)


def _grid(
    g: Maker, shape: Sequence[int], dtype: DType, real: DType = DType.F32, axis: Any = None
) -> tuple[Tensor, Tensor | None, dict[str, Any]]:
    """A scale, perhaps a zero point, and the attributes: for a whole tensor, an axis or blocks."""
    tables, attributes = [], {}
    if axis is not None:
        tables, attributes = [shape[axis]], {"axis": axis}
        if g.chance(0.4):
            tables, block = list(shape), g.pick([1, 2, 4, 16])
            tables[axis], attributes["block_size"] = ceil_div(shape[axis], block), block
            fits(tables != [1])
    return (
        _scales(g, tables, real),
        _stored(g, tables, dtype) if g.chance(0.8) else None,
        attributes,
    )


def _any_axis(g: Maker, rank: int) -> int | None:
    return g.axis(rank) if rank and g.chance(0.4) else None


def _floats(g: Maker, least: int = 0, most: int = 5) -> Tensor:
    x = g.some(DTypes.FLOAT, least, most)
    return x if x.dtype is DType.F32 else g.op(ge.Cast, x, dst_type=DType.F32)


def _quantized(g: Maker, x: Tensor, dtype: DType, axis: Any = None) -> tuple[Tensor, Tensor]:
    """The codes of x, and x as they give it back."""
    scale, zero, attributes = _grid(g, x.shape, dtype, x.dtype, axis)
    stated = {} if zero or dtype is DType.U8 else {"output_dtype": str(dtype)}
    codes = g.op(ge.QuantizeLinear, x, scale, zero, **attributes, **stated)
    return codes, g.op(ge.DequantizeLinear, codes, scale, zero, **attributes)


def _weights(g: Maker, shape: Sequence[int], dtype: DType, axis: Any) -> Tensor:
    scale, zero, attributes = _grid(g, shape, dtype, axis=axis)
    return g.op(ge.DequantizeLinear, _stored(g, shape, dtype), scale, zero, **attributes)


@recipe(ge.QuantizeLinear, ge.DequantizeLinear)
def _quantization(g: Maker, cls: Any) -> list[Tensor]:
    x, dtype = _floats(g), g.pick(_CODES)
    if cls is ge.DequantizeLinear and g.chance(0.5):
        return [_weights(g, x.shape, dtype, _any_axis(g, x.rank))]
    x = g.op(ge.Cast, x, dst_type=DType.F16) if g.chance(0.15) else x
    codes, values = _quantized(g, x, dtype, _any_axis(g, x.rank))
    return [values if cls is ge.DequantizeLinear or dtype.is_storage else codes]


@recipe(ge.DynamicQuantizeLinear)
def _dynamic(g: Maker, cls: Any) -> list[Tensor]:
    return g.results(cls, _floats(g))


def _zero_points(g: Maker, left: DType, right: DType, columns: int) -> list[Tensor | None]:
    zeros = _stored(g, (), left), _stored(g, g.pick([(), [columns]]), right)
    return [zero if g.chance(0.7) else None for zero in zeros]


def _full_range(g: Maker, x: Tensor) -> Tensor:
    """Bytes that come from a Cast are small, so most are drawn again."""
    return x if g.chance(0.3) else _stored(g, x.shape, x.dtype, 0.1)


@recipe(ge.MatMulInteger)
def _integer_matmul(g: Maker, cls: Any) -> list[Tensor]:
    x, dtype, columns = _full_range(g, g.some(DTypes.BYTE, 2)), g.pick(_BYTES), g.size()
    batch = g.narrower(x.shape[:-2]) if g.chance(0.3) else []
    weights = _stored(g, [*batch, x.shape[-1], columns], dtype)
    left, right = _zero_points(g, x.dtype, dtype, columns)
    return g.results(cls, x, weights, left, None if batch and right and right.rank else right)


@recipe(ge.ConvInteger)
def _integer_convolution(g: Maker, cls: Any) -> list[Tensor]:
    (x, shape, outputs, attributes), dtype = draw_convolution(g, cls), g.pick(_BYTES)
    zeros = _zero_points(g, x.dtype, dtype, outputs)
    return g.varied(cls, _full_range(g, x), _stored(g, shape, dtype), *zeros, **attributes)


@recipe(ge.MatMulNBits)
def _matmul_in_blocks(g: Maker, cls: Any) -> list[Tensor]:
    a, columns, bits, block = _floats(g, 1), g.size(), g.pick([2, 4, 4, 8]), g.pick([16, 32])
    fits(a.array.size)
    blocks, level = ceil_div(a.shape[-1], block), g.pick([0, 4]) if bits > 2 else 0
    # onnxruntime rounds activations only for constant weights, and takes no bias of open size.
    codes = _stored(g, [columns, blocks, block * bits // 8], DType.U8, 1 if level else 0.8)
    scales = g.const(g.rng.uniform(-0.2, 0.2, [columns, blocks]), DType.F32)
    zeros = _stored(g, [columns, ceil_div(blocks * bits, 8)], DType.U8, 1 if level else 0.8)
    bias = g.const(g.rng.standard_normal([columns]), DType.F32) if g.chance(0.4) else None
    attributes = {"K": a.shape[-1], "N": columns, "bits": bits, "block_size": block}
    optional = zeros if g.chance(0.5) else None, None, bias
    return g.results(cls, a, codes, scales, *optional, accuracy_level=level, **attributes)


@recipe(ge.GatherBlockQuantized)
def _gather_in_blocks(g: Maker, cls: Any) -> list[Tensor]:
    dtype, rows, blocks = g.pick([DType.U8, DType.I4, DType.U4]), g.number(1, 9), g.number(1, 3)
    bits = g.pick([2, 4, 8]) if dtype is DType.U8 else 4
    count = dtype.bits // bits
    # onnxruntime takes no table of open size.
    data = _stored(g, [rows, 16 * blocks // count], dtype, 1)
    zeros = _stored(g, [rows, ceil_div(blocks, count)], dtype, 1) if g.chance(0.5) else None
    scales = _scales(g, [rows, blocks], constant=1)
    indices = g.given(g.rng.integers(-rows - 1, rows + 1, g.shape(g.number(1, 2))), 0.1)
    return g.results(cls, data, indices, scales, zeros, bits=bits, block_size=16)


def _as_bytes(g: Maker, x: Tensor) -> Any:
    return _quantized(g, x, g.pick(_BYTES))[1]


@motif
def _product_between_quantizers(g: Maker) -> list[Tensor]:
    cls: Any
    shape: Sequence[int]
    """Integer kernels, and with a float input or other codes, those that decode their weights."""
    is_integer, dtype = g.chance(0.7), g.pick(_CODES)
    g.pool.append(_floats(g, 2, 4))
    if g.chance(0.5):
        x, shape, outputs, attributes = draw_convolution(g, cls := g.pick([ge.Conv1D, ge.Conv2D]))
        column = attributes["filter_format"].index("N")
    else:
        x, outputs, column = g.pool[-1], g.size(), g.number(0, 1)
        cls, attributes = ge.BatchMatMulV2, {"adj_x2": not column}
        shape = [x.shape[-1], outputs][:: 1 if column else -1]
    fits(x.dtype is DType.F32)
    weights = _weights(
        g,
        shape,
        g.pick(_BYTES) if is_integer else dtype,
        g.pick([None, column, column, 1 - column % 2]),
    )
    bias = g.weights([outputs], DType.F32) if g.chance(0.5) else None
    y = g.op(cls, _as_bytes(g, x) if is_integer else x, weights, bias, **attributes)
    return [_as_bytes(g, g.op(ge.Relu, y) if g.chance(0.3) else y)]


@motif
def _op_between_quantizers(g: Maker) -> list[Tensor]:
    g.pool.append(_as_bytes(g, _floats(g)))
    y, *_ = apply(g, g.pick(_BETWEEN))
    fits(y.dtype is DType.F32)
    return [_as_bytes(g, y)]
