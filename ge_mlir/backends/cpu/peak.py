"""Measuring how fast this processor multiplies bytes, by the instructions that kernels use."""

from __future__ import annotations

import ctypes
import time
from functools import partial
from typing import Any

from ge_mlir.backends.cpu.backend import CpuBackend
from ge_mlir.backends.cpu.byte_dot import SAFE_MAGNITUDE, ByteDot
from ge_mlir.backends.cpu.frame import RangeFrame
from ge_mlir.backends.cpu.target import CPU_TARGETS, NO_WINOGRAD, Target, find_target
from ge_mlir.backends.emit.indexing import Index, lane_index
from ge_mlir.backends.emit.values import Val, constant, fold
from ge_mlir.runtime.host import usable_cores
from ge_mlir.runtime.jit import Library
from ge_mlir.support.threads import in_threads
from ge_mlir.tensors.dtypes import DType

_ROWS, _VECTORS, _STEPS = 5, 2, 64
_ITEMS, _TRIALS = 8000, 5
KERNEL = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, *[ctypes.c_int64] * 2, ctypes.c_void_p)


def int8_peak(name: str, threads: int | None) -> float | None:
    """The operations a second, at two for a multiply-add. None unless the target is a CPU."""
    if name.removesuffix(NO_WINOGRAD) not in CPU_TARGETS:
        return None
    target, threads = find_target(name), threads or usable_cores()
    frame = _busy_loop(target)
    library = Library([CpuBackend(target).generate(frame.finish("peak"))], ["peak"])
    kernel = KERNEL(library.address("peak"))
    scratches: list[Any] = [(ctypes.c_char * frame.scratch_bytes)() for _ in range(threads)]  # type: ignore[operator]
    seconds = []
    for _ in range(_TRIALS):
        start = time.perf_counter()
        in_threads(threads, [partial(kernel, None, 0, _ITEMS, each) for each in scratches])
        seconds.append(time.perf_counter() - start)
    products = threads * _ITEMS * _STEPS * _ROWS * _VECTORS * target.vector_bytes
    return 2 * products / min(seconds)


def _busy_loop(target: Target) -> RangeFrame:
    """A kernel whose every work item is one register tile, on operands in the nearest cache."""
    frame, dot, lanes = RangeFrame(), ByteDot(target), target.lanes(DType.I32)
    left = frame.scratch(DType.I32, [_STEPS, _ROWS])
    right, out = (frame.scratch(DType.I32, [_STEPS, _VECTORS, lanes]) for _ in range(2))

    def step(k: Index, sums: list[Val]) -> list[Val]:
        vectors, old = [right[k, n, lane_index(lanes)] for n in range(_VECTORS)], iter(sums)
        words = (left[k, row] for row in range(_ROWS))
        return [dot.add(next(old), [(b, a)], 255 * SAFE_MAGNITUDE) for a in words for b in vectors]

    for _ in frame.work([_ITEMS]):
        zeros = [constant(frame.builder, 0, DType.I32).splat(lanes)] * (_ROWS * _VECTORS)
        for number, total in enumerate(fold(frame.builder, _STEPS, zeros, step)):
            out[number, 0, lane_index(lanes)] = total
    return frame
