"""The steps that have no kernel, and run by NumPy on the host whatever the target."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ge_mlir.runtime.executable import BufferView, Executable, Pointer, Step
from ge_mlir.support.errors import GeError
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.symbolic import value_at

Evaluate = Callable[[str, Sequence[Array], Mapping[str, int]], Sequence[Array]]
"""Runs a function of the executable's graph by NumPy, given the values of its variables."""


def empty_outputs(executable: Executable) -> list[Array]:
    """Arrays for a run to fill. One of dynamic shape is replaced by the step that makes it."""
    return [
        np.empty(spec.static_shape if spec.is_static else 0, spec.dtype.numpy)
        for _, spec in executable.outputs
    ]


def view_of(memory: Array, offset: int, layout: BufferView, sizes: Mapping[str, int] = {}) -> Array:
    """The tensor that starts `offset` bytes into a contiguous array."""
    assert layout.shape is not None
    shape = [value_at(dim, sizes) for dim in layout.shape]
    if 0 in shape:
        return np.empty(shape, layout.dtype.numpy)
    strides = [value_at(stride, sizes) * layout.dtype.size for stride in layout.strides]
    data = memory.reshape(-1).view(np.uint8)
    return np.ndarray(shape, layout.dtype.numpy, data, offset, strides)


def measured(step: Step, layout: BufferView, result: Array) -> dict[str, int]:
    """The variables that a result's shape defines."""
    axes = zip(map(repr, layout.shape or ()), result.shape, strict=False)
    return {name: size for name, size in axes if name in step.defines}


def evaluate_step(
    step: Step, evaluate: Evaluate, operands: Sequence[Array], sizes: Mapping[str, int] = {}
) -> Iterator[tuple[Pointer, BufferView, Array]]:
    """Each result of the step, with the place that it must be written to."""
    pointers, results = step.pointers[len(step.operands) :], evaluate(step.symbol, operands, sizes)
    for pointer, layout, result in zip(pointers, step.results, results, strict=True):
        known = {**sizes, **measured(step, layout, result)}
        shape = [value_at(dim, known) for dim in layout.shape or ()]
        if layout.shape is not None and [*result.shape] != shape:
            raise GeError(
                f"expected {step.label} to give the shape {shape}, found {[*result.shape]}"
            )
        yield pointer, layout, result
