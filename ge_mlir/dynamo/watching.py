"""Noticing that a packed weight has changed.

Nothing announces a write through a raw pointer, a DLPack view or another process's mapping, so
every byte is read at every call. A compiled hash does that as fast as the memory can give them.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.types import type_of_spec
from ge_mlir.driver.compiler.stages import compile
from ge_mlir.formats.torch.weights import memory_of
from ge_mlir.runtime.program import Program
from ge_mlir.support.files import PathArg
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.shapes import Spec
from ge_mlir.tensors.symbolic import unknown_size

_WORDS = 1024
"""The 32-bit words in a row. Their keys stay in the first-level cache."""
_MOST_COMPARED_BYTES = 16 << 10
_AT_ONCE = 8
"""The weights that one run of the hash takes."""


@functools.cache
def _hasher(cache: bool | str) -> Program:
    """A program that hashes rows: it sums each one's words times random odd keys, modulo 2**64.

    A change of one word always changes that sum, and any other does but for a chance of 2**-32.
    """
    block = Block(arg_types=[type_of_spec(Spec(DType.U32, (unknown_size(), _WORDS)))] * _AT_ONCE)
    keys = ge.Const(np.random.default_rng().integers(2**64, size=_WORDS, dtype=np.uint64) | 1)
    block.add_ops([keys, axes := ge.Const.of_ints([1])])
    sums = []
    for words in block.args:
        terms = ge.Mul(wide := ge.Cast(words, dst_type=DType.U64), keys)
        block.add_ops([wide, terms, total := ge.ReduceSum(terms, axes)])
        sums.append(total.y)
    block.add_op(ReturnOp(*sums))
    function = FuncOp("main", (block.arg_types, [y.type for y in sums]), Region(block))
    return compile(ModuleOp([function]), passes=[], jobs=1, cache=cache).require_program()


def _parts(memory: Array) -> tuple[Array, list[Array]]:
    """The rows of aligned words to hash, and the bytes around them, which are compared."""
    start = -memory.ctypes.data % 4
    count = (memory.size - start) // (4 * _WORDS) if memory.size > _MOST_COMPARED_BYTES else 0
    end = start + 4 * _WORDS * count
    rows = memory[start:end].view(np.uint32).reshape(count, _WORDS)
    return rows, [part for part in (memory[:start], memory[end:]) if part.size]


class Watch:
    def __init__(self, tensors: Sequence[Any], *, cache: bool | PathArg) -> None:
        """Record the tensors' contents. `cache` is for the hash's kernels, as in `compile`."""
        parts = list(enumerate(_parts(memory_of(tensor.detach())) for tensor in tensors))
        hashed = [(index, rows) for index, (rows, _) in parts if rows.size]
        compared = [(index, each) for index, (_, others) in parts for each in others]
        self._owners = [index for index, _ in hashed + compared]
        arrays = [rows for _, rows in hashed]
        arrays += [np.empty((0, _WORDS), np.uint32)] * (-len(hashed) % _AT_ONCE)
        self._runs = [arrays[n : n + _AT_ONCE] for n in range(0, len(arrays), _AT_ONCE)]
        self._cache = cache if isinstance(cache, bool) else str(cache)
        self._compared = [each for _, each in compared]
        self._first = self._state(1)

    def _state(self, threads: int) -> list[bytes]:
        hashes = (y for rows in self._runs for y in _hasher(self._cache).run(rows, threads))
        return [array.tobytes() for array in (*hashes, *self._compared) if array.size]

    def changed(self, threads: int = 1) -> list[int]:
        """Which tensors differ from what they were. Each must still lie where it did."""
        if (state := self._state(threads)) == self._first:
            return []
        states = zip(self._owners, self._first, state, strict=True)
        return sorted({index for index, first, now in states if first != now})
