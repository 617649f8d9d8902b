"""The bytes of large constants, read or computed only when something needs them."""

from __future__ import annotations

import os
import resource
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, SupportsIndex

from ge_mlir.support.dependents import Stamp, note_reader
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.file_kinds import HEAD_BYTES
from ge_mlir.support.files import file_errors
from ge_mlir.support.lazy import Array, np
from ge_mlir.tensors.shapes import Spec

_CHUNK_BYTES = 4 << 20
_MOST_HELD_FILES = 64


_opened: ContextVar[list[Path] | None] = ContextVar("opened", default=None)


@contextmanager
def weight_files_opened() -> Iterator[list[Path]]:
    """A list that gains the path of each file of weights that is opened meanwhile."""
    paths: list[Path] = []
    token = _opened.set(paths)
    try:
        yield paths
    finally:
        _opened.reset(token)


def bytes_of(array: Array) -> Array:
    """The array's elements in row-major order, as a flat uint8 array."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Blob(ABC):
    """Immutable bytes. Two blobs are equal only if they are known to be without reading them."""

    size: int

    @abstractmethod
    def read(self) -> Array:
        """All the bytes, as a flat uint8 array that the caller must not change."""

    def array(self, spec: Spec) -> Array:
        return self.read().view(spec.dtype.numpy).reshape(spec.static_shape)

    def chunks(self) -> Iterator[memoryview]:
        """The bytes in order, holding as few in memory as possible."""
        yield self.read().data

    def __deepcopy__(self, _: object) -> Blob:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A pickle holds the bytes themselves, since a file may not be there when it is read."""
        if isinstance(self, RepeatedBlob | UnavailableBlob):
            return super().__reduce_ex__(protocol)
        return ComputedBlob.holding, (self.read(),)


class WeightFile:
    """A file of weights, which any threads and forked processes may read at once.

    It is held open, so that it stays readable when it is replaced or removed. It is opened for
    each read instead if its model has many `earlier` files, or half of the descriptors are taken.
    """

    def __init__(self, path: Path, earlier: int = 0) -> None:
        self.path = path
        if (opened := _opened.get()) is not None:
            opened.append(path)
        self._real_path = os.path.realpath(path)
        self._held: int | None = None
        with file_errors(path, "read the weights file"), path.open("rb", buffering=0) as file:
            stamp = Stamp.of(descriptor := os.dup(file.fileno()))
        assert stamp is not None
        # Descriptors are given out lowest first, so a number tells how many are in use.
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if earlier < _MOST_HELD_FILES and descriptor < limit // 2:
            self._keep(descriptor)
        else:
            os.close(descriptor)
            note_reader(self, stamp)
        self.stamp, self.size = stamp, stamp.size
        self.checksums: dict[tuple[int, int], int] = {}
        """The CRC-32 of some ranges, by offset and size. One is compared when it is read whole."""

    def blob(self, offset: int, size: int) -> FileBlob:
        if min(offset, size) < 0 or offset + size > self.size:
            raise GeError(
                f"the weights file '{self.path}' is too short: expected {size} bytes "
                f"at offset {offset}, found {self.size} bytes in all"
            )
        return FileBlob(self, offset, size)

    def head(self) -> bytes:
        """The file's first bytes, which tell what kind of file it is."""
        head = bytearray(min(self.size, HEAD_BYTES))
        self.read_into(0, memoryview(head))
        return bytes(head)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        with file_errors(self.path, "read the weights file"), self._descriptor() as descriptor:
            # Not by seeking, since a forked process shares the file's position.
            while buffer and (count := os.preadv(descriptor, [buffer], offset)):
                buffer, offset = buffer[count:], offset + count
            if buffer or Stamp.of(descriptor) != self.stamp:
                message = "the weights file has changed since the model was loaded"
                raise GeError(message, Location.of_file(self.path))

    def hold(self) -> None:
        if self._held is None:
            self._keep(os.open(self._real_path, os.O_RDONLY))

    def _keep(self, descriptor: int) -> None:
        self._held = descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False

    @contextmanager
    def _descriptor(self) -> Iterator[int]:
        if self._held is not None:
            yield self._held
            return
        with Path(self._real_path).open("rb", buffering=0) as file:
            yield file.fileno()


@dataclass(frozen=True)
class FileBlob(Blob):
    """A range of a file. It is read, not mapped, so that it leaves memory after each use."""

    file: WeightFile
    offset: int
    size: int

    def read(self) -> Array:
        data = np.empty(self.size, np.uint8)
        self.file.read_into(self.offset, data.data)
        self._check(self._summed(data.data, 0))
        return data

    def chunks(self) -> Iterator[memoryview]:
        checksum = 0
        for start in range(0, self.size, _CHUNK_BYTES):
            chunk = memoryview(bytearray(min(_CHUNK_BYTES, self.size - start)))
            self.file.read_into(self.offset + start, chunk)
            checksum = self._summed(chunk, checksum)
            if start + len(chunk) == self.size:  # a reader need not ask for more than there is
                self._check(checksum)
            yield chunk

    def _summed(self, data: memoryview, checksum: int) -> int:
        return zlib.crc32(data, checksum) if (self.offset, self.size) in self.file.checksums else 0

    def _check(self, checksum: int) -> None:
        if self.file.checksums.get((self.offset, self.size), checksum) != checksum:
            raise GeError(
                f"the weights file is damaged: the {self.size} bytes at offset {self.offset} "
                "are not those that were saved",
                Location.of_file(self.file.path),
            )


@dataclass(frozen=True, eq=False)
class ComputedBlob(Blob):
    """The bytes of the array that `compute` returns, which is called at every read."""

    compute: Callable[[], Array]
    size: int

    @staticmethod
    def holding(array: Array) -> ComputedBlob:
        return ComputedBlob(lambda: array, array.nbytes)

    def read(self) -> Array:
        data = bytes_of(self.compute())
        assert data.size == self.size, f"computed {data.size} bytes of weights, not {self.size}"
        return data


@dataclass(frozen=True)
class RepeatedBlob(Blob):
    """The bytes of a splat: one element, repeated."""

    element: bytes
    size: int

    def read(self) -> Array:
        word = np.frombuffer(self.element, f"u{len(self.element)}")
        return np.full(self.size // word.itemsize, word[0]).view(np.uint8)

    def chunks(self) -> Iterator[memoryview]:
        chunk = memoryview(self.element * (_CHUNK_BYTES // len(self.element)))
        for start in range(0, self.size, _CHUNK_BYTES):
            yield chunk[: self.size - start]


@dataclass(frozen=True, eq=False)
class UnavailableBlob(Blob):
    """Weights that the IR names but that we cannot read. The graph can still be rewritten."""

    size: int
    reason: str
    reference: tuple[str, int] | None = None
    """The file and offset as they were written, so that they print back unchanged."""

    def read(self) -> Array:
        raise GeError(self.reason)
