"""Whole programs on disk, by the model's contents, so that a second start compiles nothing."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path

from ge_mlir.driver.jobs.fingerprint import source_digest
from ge_mlir.driver.jobs.folder import default_folder, limit_of, trim
from ge_mlir.driver.programs import load_program
from ge_mlir.runtime.host import host_architecture, host_features
from ge_mlir.runtime.program import Program
from ge_mlir.support.errors import GeError, errors_in
from ge_mlir.support.files import atomic_write, file_errors
from ge_mlir.tensors.weights import weight_files_opened

DEFAULT_LIMIT = 4 << 30


def _contents(source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return sha256(source).hexdigest()
    with file_errors(source, "read the file"), source.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _stamp(path: Path) -> list[int]:
    """What changes with a file, even if its time of modification is set back."""
    status = path.stat()
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class _Entry:
    """A model's files of weights are not hashed: a list of them lies beside its program."""

    def __init__(self, source: Path | bytes) -> None:
        self.contents = _contents(source)
        place = "" if isinstance(source, bytes) else source.absolute()
        self._key = repr(
            (self.contents, place, source_digest(), host_architecture(), sorted(host_features()))
        )
        self.listing = self._path((), ".files")

    def _path(self, stamps: object, suffix: str) -> Path:
        return default_folder() / (sha256(ascii((self._key, stamps)).encode()).hexdigest() + suffix)

    def program_path(self, files: list[Path]) -> Path:
        return self._path([(file, _stamp(file)) for file in files], ".gem")


def compiled(source: Path | bytes) -> Program:
    """The program for a model: from the cache, or else compiled and left there."""
    entry = _Entry(source)
    with suppress(OSError, GeError, ValueError):  # a damaged entry is only a miss
        path = entry.program_path([*map(Path, json.loads(entry.listing.read_bytes()))])
        program = load_program(path)
        with suppress(OSError):
            os.utime(path)
            os.utime(entry.listing)
        return program
    from ge_mlir.driver.api import load
    from ge_mlir.driver.compiler.stages import compile
    from ge_mlir.formats import is_mlir

    with weight_files_opened() as opened:
        # onnxruntime reads a file of any name as ONNX.
        if isinstance(source, Path) and is_mlir(source) and source.suffix.lower() != ".mlir":
            with errors_in(source):
                module = load(source.read_bytes())
        else:
            module = load(source)
    own = None if isinstance(source, bytes) else source.absolute()
    files = sorted({file.absolute() for file in opened} - {own})
    path = entry.program_path(files)
    program = compile(module).require_program()
    limit = limit_of("GE_MLIR_PROGRAM_CACHE_BYTES", DEFAULT_LIMIT)
    with suppress(OSError, GeError):
        if limit and (_contents(source), entry.program_path(files)) == (entry.contents, path):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            program.save(path)
            with atomic_write(entry.listing) as file:
                file.write(json.dumps([*map(str, files)]).encode())
            trim(path.parent, (".gem", ".files"), limit)
    return program
