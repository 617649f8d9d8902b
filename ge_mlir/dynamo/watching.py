"""Noticing that a packed weight has changed, without reading all the weights at every call.

A tensor's version counter misses writes through `.data`. So each weight has a cheap alarm that any
write sets off, and is compared with its checksum only then.
"""

from __future__ import annotations

import mmap
import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch

from ge_mlir.formats.torch.weights import memory_of
from ge_mlir.support.lazy import Array, np

Alarm = Callable[[], bool]
"""Whether there may have been a write since it was made or last asked."""

_MOST_COMPARED_BYTES = 16 << 10
_SAMPLES = 61
_PAGEMAP = "/proc/self/pagemap"
_PRESENT, _SWAPPED, _FROM_FILE = 0x80, 0x40, 0x20

_generations: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
"""How often each storage has been marked, since several graphs may watch one."""


def _generation(tensor: Any) -> int:
    """torch clears a storage's copy-on-write mark when it hands out a pointer to write through.

    The clone is dropped at once, so that clearing the mark copies nothing.
    """
    storage = tensor.untyped_storage()
    if not torch._C._is_cow_tensor(tensor):
        torch._lazy_clone(tensor)
        _generations[storage] = _generations.get(storage, 0) + 1
    return _generations.get(storage, 0)


def _mark_alarm(tensor: Any) -> Alarm:
    """For memory that torch has allocated. For any other, this raises a RuntimeError."""

    def state() -> tuple[int, int]:
        return _generation(tensor), 0 if tensor.is_inference() else tensor._version

    last = state()

    def has_rung() -> bool:
        nonlocal last
        before = last
        try:
            last = state()
        except RuntimeError:  # it has moved to shared memory
            return True
        # NumPy may hold an array on a storage that cannot be resized, and writes unseen.
        return last != before or not tensor.untyped_storage().resizable()

    return has_rung


def _private_file_mappings() -> list[range]:
    """Where files are mapped copy-on-write, as safetensors and `torch.load(mmap=True)` map them."""
    found = []
    with suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, permissions, _, _, inode, *_ = line.split()
            if permissions.endswith(b"p") and inode != b"0":
                found.append(range(*(int(bound, 16) for bound in span.split(b"-"))))
    return found if found and _shows_written_pages() else []


def _has_own_pages(address: int, size: int) -> bool:
    """Linux gives a process its own copy of a mapped page at the first write."""
    first, last = address // mmap.PAGESIZE, (address + size - 1) // mmap.PAGESIZE
    try:
        descriptor = os.open(_PAGEMAP, os.O_RDONLY)
        try:
            entries = os.pread(descriptor, 8 * (last - first + 1), 8 * first)
        finally:
            os.close(descriptor)
    except OSError:
        return True
    flags = np.frombuffer(entries, np.uint8)[7::8] & (_PRESENT | _SWAPPED | _FROM_FILE)
    return len(flags) <= last - first or bool(((flags != 0) & (flags & _FROM_FILE == 0)).any())


def _shows_written_pages() -> bool:
    """Some sandboxes report every page as absent."""
    written = np.ones(1, np.uint8)
    return _has_own_pages(written.ctypes.data, 1)


class Watch:
    def __init__(self, tensors: Sequence[Any]) -> None:
        mappings = _private_file_mappings()
        self._checks = [_check(tensor.detach(), mappings) for tensor in tensors]

    def changed(self) -> list[int]:
        """Which tensors differ from what they were. Each must still lie where it did."""
        return [index for index, has_changed in enumerate(self._checks) if has_changed()]


def _check(tensor: Any, mappings: Sequence[range]) -> Callable[[], bool]:
    memory = memory_of(tensor)
    # A sample is compared every time, for writes through a pointer that was taken earlier.
    sampled: Array = (
        memory if memory.size <= _MOST_COMPARED_BYTES else memory[:: memory.size // _SAMPLES | 1]
    )
    sample = sampled.tobytes()
    if sampled is memory:
        return lambda: sampled.tobytes() != sample
    alarm, checksum = _alarm(tensor, memory, mappings), zlib.crc32(memory.data)
    return lambda: sampled.tobytes() != sample or (alarm() and zlib.crc32(memory.data) != checksum)


def _alarm(tensor: Any, memory: Array, mappings: Sequence[range]) -> Alarm:
    address = memory.ctypes.data
    if any(address in span and address + memory.size <= span.stop for span in mappings):
        return lambda: _has_own_pages(address, memory.size)
    try:
        return _mark_alarm(tensor)
    except RuntimeError:
        return lambda: True
