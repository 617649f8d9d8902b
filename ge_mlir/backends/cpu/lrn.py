"""Local response normalisation: a window that slides along the channels of each pixel."""

from __future__ import annotations

from ge_mlir.backends.cpu.loops import distribute, spans
from ge_mlir.backends.cpu.target import Target
from ge_mlir.backends.emit.indexing import Index, Indices
from ge_mlir.backends.emit.mathlib import power
from ge_mlir.backends.emit.memory import computed_as
from ge_mlir.backends.emit.values import constant, fold
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.normalization import channel_axis


def lower_lrn(elements: Elements, op: ge.LRN, target: Target) -> None:
    builder, shape, dtype = elements.builder, ge.dims_of(op.x), computed_as(ge.spec_of(op.x).dtype)
    axis, lanes = channel_axis(op.data_format, len(shape)), target.lanes(dtype)
    channels = shape[axis]
    radius = min(op.depth_radius, channels) if isinstance(channels, int) else op.depth_radius
    squares = elements.kernel.frame.scratch(dtype, [channels + 2 * radius]).memory
    zero = constant(builder, 0, dtype)

    def normalise(pixel: Indices, _: Index) -> None:
        for span in spans(builder, radius, lanes):
            squares.store(span, zero)
            squares.store(span + radius + channels, zero)
        for span in spans(builder, channels, lanes):
            x = elements.read(op.x, (*pixel[:axis], span, *pixel[axis:]))
            squares.store(span + radius, x * x)
        for span in spans(builder, channels, lanes):
            (total,) = fold(
                builder,
                2 * radius + 1,
                [zero.splat(span.lanes)],
                lambda tap, sums, span=span: [sums[0] + squares.load(span + tap)],  # type: ignore[misc]
            )
            indices = (*pixel[:axis], span, *pixel[axis:])
            divisor = power(total.fma(op.alpha, op.bias), op.beta)
            elements.finish(op.y, indices, elements.read(op.x, indices) / divisor)

    distribute(elements.kernel, shape[:axis] + shape[axis + 1 :], 1, 1, 1, normalise)
