"""Compiled kernels on disk, by group, target and compiler.

An entry appears by an atomic rename and starts with its own digest, so any number of processes can
share the folder, and a damaged entry is only a miss. A cache that cannot be used is never an error.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import fields
from hashlib import sha256
from pathlib import Path

from ge_mlir.backends.emit.interface import KernelArgument, KernelInterface
from ge_mlir.driver.compilation import CompilationStage, CompilationStatus
from ge_mlir.driver.jobs.fingerprint import source_digest
from ge_mlir.driver.jobs.folder import default_folder, limit_of, trim
from ge_mlir.driver.jobs.tasks import Outcome, Task
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.files import PathArg, atomic_write
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.size_text import parse_size

DEFAULT_LIMIT = 256 << 20
_SUFFIX = ".kernel"
_DIGEST_BYTES = 32


class KernelCache:
    def __init__(self, folder: PathArg | None = None) -> None:
        self._folder = default_folder() if folder is None else Path(folder)
        self._limit = limit_of("GE_MLIR_CACHE_BYTES", DEFAULT_LIMIT)
        self._has_grown = False

    def _path(self, task: Task) -> Path:
        key = repr((source_digest(), task.target, task.symbol, task.text))
        return self._folder / f"{sha256(key.encode()).hexdigest()}{_SUFFIX}"

    def get(self, task: Task) -> Outcome | None:
        path = self._path(task)
        try:
            data = path.read_bytes()
        except OSError:
            return None
        body = data[_DIGEST_BYTES:]
        if _digest(path, body) != data[:_DIGEST_BYTES]:
            message = "this cache entry is damaged, so its kernel is compiled again"
            reporting.warn(message, Location.of_file(path))
            return None
        with suppress(OSError):
            os.utime(path)
        header, _, object_code = body.partition(b"\n")
        arguments, types, *counts, block_size, sizes = json.loads(header)
        listed = tuple(
            KernelArgument(index, is_result, Packing(tuple(steps)))
            for index, is_result, steps in arguments
        )
        work_items, scratch_bytes = (parse_size(str(count)) for count in counts)
        interface = KernelInterface(
            task.symbol, listed, tuple(types), work_items, scratch_bytes, block_size, tuple(sizes)
        )
        return Outcome(
            CompilationStatus.SUCCESS,
            CompilationStage.CODEGEN,
            interface=interface,
            object_code=object_code,
        )

    def put(self, task: Task, outcome: Outcome) -> None:
        interface, path = outcome.interface, self._path(task)
        if interface is None or outcome.object_code is None:
            return
        arguments = [(a.index, a.is_result, a.packing.steps) for a in interface.arguments]
        _, _, *rest = (getattr(interface, field.name) for field in fields(interface))
        header = json.dumps([arguments, *rest], default=repr)
        body = header.encode() + b"\n" + outcome.object_code
        with suppress(OSError, GeError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with atomic_write(path) as file:
                file.write(_digest(path, body) + body)
            self._has_grown = True

    def trim(self) -> None:
        """Remove the entries used longest ago, until the rest fit the limit."""
        if self._has_grown:
            trim(self._folder, [_SUFFIX], self._limit)


def _digest(path: Path, body: bytes) -> bytes:
    return sha256(path.name.encode() + body).digest()
