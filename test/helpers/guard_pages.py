"""Running a dynamic program with every buffer against a page that may not be touched."""

import ctypes
import mmap
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

import ge_mlir
from ge_mlir.driver.compiler import memory_plan
from ge_mlir.runtime import cpu_machine

_libc = ctypes.CDLL(None)


def guarded(shape, dtype, *, at_end):
    """An array full of set bits, which starts or ends where memory does. Both neighbours fault."""
    size, page = prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    memory[:] = 0xFF
    for start in (0, page + inner):
        assert not _libc.mprotect(
            ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0
        )
    return np.ndarray(shape, dtype, memory, page + (inner - size) * at_end)


def _copy(array, at_end):
    copy = guarded(array.shape, array.dtype, at_end=at_end)
    copy[...] = array
    return copy


def compile_apart(module, **options):
    """Compile so that each tensor has an arena to itself, of exactly its size."""
    place = memory_plan.MemoryPlan._place_in_arena

    def apart(plan, spans, phase):
        for part in ({root: span} for root, span in spans.items()) if plan.is_dynamic else [spans]:
            with patch.object(memory_plan, "ALIGNMENT", 1 if plan.is_dynamic else 64):
                place(plan, part, phase)

    with patch.object(memory_plan.MemoryPlan, "_place_in_arena", apart):
        return ge_mlir.compile(module, **{"jobs": 1, "cache": False} | options).require_program()


@contextmanager
def _guarded_memory(at_end):
    def pages(size):
        return guarded([size], np.uint8, at_end=at_end)

    def reserve(workspace, number, size):
        workspace._set_arena(number, pages(size))

    numpy = SimpleNamespace(
        **vars(np)
        | {"empty": lambda *a: guarded(np.ravel(a[0]).astype(int).tolist(), a[1], at_end=at_end)}
    )
    with (
        patch.multiple(cpu_machine, _pages=pages, np=numpy),
        patch.object(cpu_machine.Workspace, "_reserve", reserve),
    ):
        yield


def run_guarded(program, inputs, threads=1, *, at_end=True):
    """Run with the inputs, outputs, weights, arenas and scratch memory all guarded."""
    executable = program._executable
    constants = [_copy(constant, at_end) for constant in executable.constants]
    twin = type(program)(replace(executable, constants=constants), program._services)
    twin._by_shapes = program._by_shapes
    with _guarded_memory(at_end):
        outputs = twin.run([_copy(x, at_end) for x in inputs], threads)
    program._has_evaluated |= twin._has_evaluated
    return [*map(np.array, outputs)]
