"""Reading images between their pixels, and cutting them into windows and back."""

from __future__ import annotations

from collections.abc import Sequence

from ge_mlir.building import sampling, windows
from ge_mlir.building.arrays import merge, take, unsqueeze
from ge_mlir.building.values import Extent, Tracer, where
from ge_mlir.formats.torch.moves import per_axis
from ge_mlir.formats.torch.table import ResultLayout, rule
from ge_mlir.support.errors import require

_MODES = ("linear", "nearest", "cubic")
_PADDINGS = ("zeros", "border", "reflection")


@rule("grid_sampler grid_sampler_2d grid_sampler_3d", ResultLayout.DENSE)
def _grid_sample(
    x: Tracer, grid: Tracer, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tracer:
    modes = _MODES[interpolation_mode], _PADDINGS[padding_mode]
    return sampling.grid_sample(x, grid, *modes, align_corners)


def _windows(*settings: Sequence[int]) -> list[tuple[int, int, int, int]]:
    size, stride, dilation, padding = (per_axis(each, 2) for each in settings)
    return list(zip(size, stride, dilation, padding, strict=True))


@rule("im2col", ResultLayout.DENSE)
def _unfold(
    x: Tracer,
    kernel_size: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
) -> Tracer:
    require(x.rank in (3, 4), "a tensor of rank 3 or 4", x.spec)
    slides, lengths = _windows(kernel_size, stride, dilation, padding), x.shape[-2:]
    steps = [
        (length + 2 * margin - apart * (size - 1) - 1) // step + 1
        for length, (size, step, apart, margin) in zip(lengths, slides, strict=True)
    ]
    places, is_inside = windows.positions(x, lengths, slides, steps)
    return merge(where(is_inside, take(merge(x, -2), places, -1), x.constant(0)), -3, -1)


@rule("col2im", ResultLayout.DENSE)
def _fold(
    x: Tracer,
    output_size: Sequence[Extent],
    kernel_size: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
) -> Tracer:
    require(x.rank in (2, 3), "a tensor of rank 2 or 3", x.spec)
    slides, batch = (
        _windows(kernel_size, stride, dilation, padding),
        unsqueeze(x, *[0][x.rank - 2 :]),
    )
    y = windows.fold_columns(batch, output_size, slides, per_axis(padding, 2))
    return y if x.rank == 3 else take(y, 0)
