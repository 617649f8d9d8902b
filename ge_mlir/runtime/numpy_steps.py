"""The steps that have no kernel, and run by NumPy on the host whatever the target."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ge_mlir.runtime.executable import BufferView, Executable, Pointer, Step
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np

Evaluate = Callable[[str, Sequence[Array]], Sequence[Array]]
"""Runs a function of the executable's graph by NumPy."""


def empty_outputs(executable: Executable) -> list[Array]:
    """Arrays for a run to fill. One of dynamic shape is replaced by the step that makes it."""
    return [
        np.empty(spec.static_shape if spec.is_static else 0, spec.dtype.numpy)
        for _, spec in executable.outputs
    ]


def view_of(memory: Array, offset: int, layout: BufferView) -> Array:
    """The tensor that starts `offset` bytes into a contiguous array."""
    assert layout.shape is not None
    if 0 in layout.shape:
        return np.empty(layout.shape, layout.dtype.numpy)
    strides = [stride * layout.dtype.size for stride in layout.strides]
    data = memory.reshape(-1).view(np.uint8)
    return np.ndarray(layout.shape, layout.dtype.numpy, data, offset, strides)


def evaluate_step(
    step: Step, evaluate: Evaluate, operands: Sequence[Array]
) -> Iterator[tuple[Pointer, BufferView, Array]]:
    """Each result of the step, with the place that it must be written to."""
    pointers, results = step.pointers[len(step.operands) :], evaluate(step.symbol, operands)
    for pointer, layout, result in zip(pointers, step.results, results, strict=True):
        if layout.shape is not None and result.shape != layout.shape:
            raise GeError(
                f"expected {step.label} to give the shape {[*layout.shape]}, found "
                f"{[*result.shape]}"
            )
        yield pointer, layout, result
