"""Convolution and pooling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ge_mlir.building.values import Tracer, op
from ge_mlir.building.windows import places_of_maxima
from ge_mlir.dialects import ge
from ge_mlir.formats.torch.moves import joined, per_axis, reshaped, sliced, squeezed, unsqueezed
from ge_mlir.formats.torch.table import Absent, Unsupported, rule
from ge_mlir.support.errors import require
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import ceil_div

Ints = Sequence[int] | int

_LAYOUTS = ("NCW", "NCHW", "NCDHW")
_CONVOLUTIONS = (ge.Conv1D, ge.Conv2D, ge.Conv3D)
_TRANSPOSED = (ge.Conv1DTranspose, ge.Conv2DTranspose, ge.Conv3DTranspose)
_MAX_POOLS = (ge.MaxPool1D, ge.MaxPoolV3, ge.MaxPool3D)
_AVERAGE_POOLS = (ge.AvgPool1D, ge.AvgPoolV2, ge.AvgPool3D)
_INDICES = Absent("the indices of adaptive max pooling")


def _batched(x: Tracer, count: int, apply: Callable[[Tracer], Tracer]) -> Tracer:
    """Apply a window op, with a batch axis added for it if `x` has none, as torch allows."""
    require(x.rank - count in (1, 2), f"a tensor of rank {count + 1} or {count + 2}", x.spec)
    return apply(x) if x.rank == count + 2 else squeezed(apply(unsqueezed(x, 0)), 0)


def _window(count: int, stride: Ints, padding: Ints, dilation: Ints) -> dict[str, Any]:
    return {
        "strides": (1, 1, *per_axis(stride, count)),
        "pads": [amount for amount in per_axis(padding, count) for _ in range(2)],
        "dilations": (1, 1, *per_axis(dilation, count)),
        "data_format": _LAYOUTS[count - 1],
    }


@rule("conv1d conv2d conv3d convolution _convolution _convolution_mode")
def _convolution(
    x: Tracer,
    weight: Tracer,
    bias: Tracer | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
    transposed: bool = False,
    output_padding: Ints = 0,
) -> Tracer:
    count = weight.rank - 2
    require(1 <= count <= 3, "a weight of rank 3, 4 or 5", weight.spec)
    window = _window(count, stride, 0 if isinstance(padding, str) else padding, dilation)
    if padding == "same":
        spans = zip(weight.spec.static_shape[2:], window["dilations"][2:], strict=True)
        totals = [(size - 1) * step for size, step in spans]
        window["pads"] = [n for total in totals for n in (total // 2, total - total // 2)]
    if not transposed:
        cls = _CONVOLUTIONS[count - 1]
        return _batched(x, count, lambda x: op(cls, x, weight, bias, groups=groups, **window))
    window |= {"groups": groups, "output_padding": (0, 0, *per_axis(output_padding, count))}
    computed = x.constant([0] * (count + 2), DType.I32)
    return _batched(
        x, count, lambda x: op(_TRANSPOSED[count - 1], computed, x, weight, bias, **window)
    )


rule("conv_transpose1d conv_transpose2d conv_transpose3d")(partial(_convolution, transposed=True))


def _adaptive(cls: type[ge.GeOp], x: Tracer, sizes: Sequence[int]) -> Tracer:
    """Adaptive pooling, one axis at a time: the windows of a mean or a maximum are separable."""
    if all(size == 1 for size in sizes):
        return op(cls, x, list(range(x.rank - len(sizes), x.rank)), keep_dims=True)
    y = x.widened()
    for axis, size in enumerate(sizes, x.rank - len(sizes)):
        shape, length = y.shape, y.size(axis)
        if size == 0:
            y = sliced(y, axis, 0, 0)
        elif isinstance(length, int) and length % size == 0:
            windows = reshaped(y, [*shape[:axis], size, length // size, *shape[axis + 1 :]])
            y = op(cls, windows, [axis + 1])
        else:
            bounds = [(length * i // size, ceil_div(length * (i + 1), size)) for i in range(size)]  # type: ignore[type-var]
            parts = [op(cls, sliced(y, axis, *ends), [axis], keep_dims=True) for ends in bounds]
            y = joined(parts, axis)
    return y.to(x.dtype)


def _pools(count: int) -> None:
    def pooled(
        cls: type[ge.GeOp], x: Tracer, kernel: Ints, stride: Ints, *more: Ints, **extra: Any
    ) -> Tracer:
        window = _window(count, stride or kernel, *more)
        ksize = (1, 1, *per_axis(kernel, count))
        return _batched(x, count, lambda x: op(cls, x, ksize=ksize, **window, **extra))

    @rule(f"max_pool{count}d")
    def max_pool(
        x: Tracer,
        kernel_size: Ints,
        stride: Ints = (),
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
    ) -> Tracer:
        cls = _MAX_POOLS[count - 1]
        return pooled(cls, x, kernel_size, stride, padding, dilation, ceil_mode=ceil_mode)

    @rule(f"max_pool{count}d_with_indices")
    def max_pool_with_indices(
        x: Tracer,
        kernel_size: Ints,
        stride: Ints = (),
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
    ) -> list[Tracer]:
        y = max_pool(x, kernel_size, stride, padding, dilation, ceil_mode)
        settings = (
            per_axis(n, count) for n in (kernel_size, stride or kernel_size, dilation, padding)
        )
        slides, maxima = (
            list(zip(*settings, strict=True)),
            unsqueezed(y, *[0][x.rank - count - 1 :]),
        )
        return [y, _batched(x, count, lambda x: places_of_maxima(x, maxima, slides))]

    @rule(f"avg_pool{count}d")
    def average_pool(
        x: Tracer,
        kernel_size: Ints,
        stride: Ints = (),
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tracer:
        if not x.dtype.is_float or (divisor_override or 0) < 0:
            raise Unsupported("of integers, or with a negative divisor")
        extra = {"exclusive": not count_include_pad, "divisor_override": divisor_override or 0}
        cls = _AVERAGE_POOLS[count - 1]
        return pooled(cls, x, kernel_size, stride, padding, 1, ceil_mode=ceil_mode, **extra)

    @rule(f"adaptive_avg_pool{count}d _adaptive_avg_pool{count}d")
    def adaptive_average_pool(x: Tracer, output_size: Ints) -> Tracer:
        sizes = per_axis(output_size, count)
        pairs = zip(x.dims[-count:], sizes, strict=True)
        divides = all(
            size == 1 or (isinstance(n, int) and size and n % size == 0) for n, size in pairs
        )
        if count == 2 and divides:
            return op(ge.AdaptiveAvgPool2d, x, output_size=sizes)
        return _adaptive(ge.ReduceMean, x, sizes)

    @rule(f"adaptive_max_pool{count}d")
    def adaptive_max_pool(x: Tracer, output_size: Ints) -> list[Any]:
        return [_adaptive(ge.ReduceMax, x, per_axis(output_size, count)), _INDICES]


for _count in (1, 2, 3):
    _pools(_count)
