"""Estimating how well loads coalesce: a warp's are one transaction only if they are adjacent."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from ge_mlir.backends.emit.indexing import ZERO, Index, Indices
from ge_mlir.backends.emit.values import Val, select
from ge_mlir.backends.fused.elements import Elements
from ge_mlir.backends.fused.window_input import WindowInput
from ge_mlir.backends.ptx.grid import Grid
from ge_mlir.tensors.symbolic import Dim, fixed

SCATTERED = 8
"""Floats this far apart share no sector of memory, so no greater distance costs more."""


def scatter(elements: Elements, value: SSAValue, here: Indices, there: Indices) -> int:
    """The cost of neighbouring threads reading `value` at these constant indices.

    Each operand adds the distance between its two addresses, up to `SCATTERED`.
    """
    trial = elements.trial()
    trial.read(value, here)
    first, trial.addresses = trial.addresses, []
    trial.read(value, there)
    pairs = zip(first, trial.addresses, strict=False)
    return sum(min(abs(fixed(a.constant - b.constant)), SCATTERED) for a, b in pairs)


def second(size: Dim) -> Index:
    """The index after the first, if there is one."""
    return Index.of(min(1, fixed(size) - 1))


def scatter_along(elements: Elements, value: SSAValue, shape: Sequence[int], axis: int) -> int:
    origin = (ZERO,) * len(shape)
    step = (*origin[:axis], second(shape[axis]), *origin[axis + 1 :])
    return scatter(elements, value, origin, step)


def filled(element: Val, is_real: Val | None, fill: float) -> Val:
    return element if is_real is None else select(is_real, element, fill)


def padded_position(
    grid: Grid, source: WindowInput, step: Indices, tap: Indices
) -> tuple[Indices, Val | None]:
    """The pixel that a window's tap reads, clamped to the input, and whether it was inside."""
    axes = zip(source.seen_by(step, tap), source.slides, source.lengths, strict=True)
    pairs = [(at - slide.before, length) for at, slide, length in axes]
    return tuple(at.clamp(0, length - 1) for at, length in pairs), grid.within(*pairs)
