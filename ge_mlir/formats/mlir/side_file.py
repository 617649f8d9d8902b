"""The file of weights beside a saved `.mlir`.

The `.mlir` repeats the digest in its header, so that weights from another save are noticed at once.
Damage is noticed when a weight is read, by a table of checksums at the end.
See docs/reference/formats.md.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.dialects.ge.fields import STRING
from ge_mlir.support.dependents import note_model
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.file_kinds import check_format_version, refuse_lfs_pointer
from ge_mlir.support.links import weights_path
from ge_mlir.tensors.shapes import round_up
from ge_mlir.tensors.weights import Blob, WeightFile

FORMAT_VERSION = 1
"""Of the file of weights. The text has its own, in `versions`."""
DIGEST_ATTR = "ge.weights_id"

_MAGIC = b"GEWEIGHT"
_HEADER = struct.Struct("<8sI16sIQQ16x")
"""The magic, the version, the digest, and the table's checksum, offset and size."""
_ENTRY = struct.Struct("<QQI")
"""A weight's offset, size and checksum."""
_ALIGNMENT = 64


def write_weights(file: BinaryIO, blobs: Iterable[Blob]) -> tuple[dict[Blob, int], str]:
    """Stream the blobs into `file`; give the offset of each, and the digest."""
    from hashlib import sha256

    offsets: dict[Blob, int] = {}
    digest, table = sha256(), bytearray()
    end = file.write(bytes(_HEADER.size))
    for blob in dict.fromkeys(blobs):
        offsets[blob] = round_up(end, _ALIGNMENT)
        file.write(bytes(offsets[blob] - end))
        digest.update(struct.pack("<Q", blob.size))
        checksum = 0
        for chunk in blob.chunks():
            digest.update(chunk)
            checksum = zlib.crc32(chunk, checksum)
            file.write(chunk)
        table += _ENTRY.pack(offsets[blob], blob.size, checksum)
        end = offsets[blob] + blob.size
    file.write(table)
    file.seek(0)
    place = zlib.crc32(table), end, len(table)
    file.write(_HEADER.pack(_MAGIC, FORMAT_VERSION, digest.digest(), *place))
    return offsets, digest.hexdigest()[:32]


class WeightFinder:
    """Opens the files that one module's `#ge.weight` attributes name."""

    def __init__(self, model: Path | None) -> None:
        self._model = model
        self._files: dict[str, WeightFile] = {}

    def find(self, name: str, offset: int, size: int) -> Blob:
        if name not in self._files:
            path = Path(name) if self._model is None else weights_path(self._model, name)
            try:
                self._files[name] = WeightFile(path, len(self._files))
            except GeError as error:
                raise GeError(f"'{name}': {error.message}") from None
            note_model(self._model, path)
            refuse_lfs_pointer(self._files[name].head(), f"weights in '{name}'")
            self._files[name].checksums = _checksums(self._files[name])
        return self._files[name].blob(offset, size)

    def check_against(self, module: ModuleOp, name: str) -> None:
        """Check the module's digest of the weights, and remove that attribute."""
        stored = module.attributes.pop(DIGEST_ATTR, None)
        if stored is None:
            return
        for file in self._files.values():
            magic, version, digest, *_ = _header(file)
            if magic == _MAGIC:
                check_format_version(version, FORMAT_VERSION, str(file.path))
            if magic != _MAGIC or digest.hex() != STRING.decode(stored):
                message = f"the weights file '{file.path}' was not saved with this IR"
                raise GeError(message, Location(name))


def _header(file: WeightFile) -> tuple[Any, ...]:
    return _HEADER.unpack_from(file.head().ljust(_HEADER.size, b"\0"))


def _checksums(file: WeightFile) -> dict[tuple[int, int], int]:
    """The file's checksums, by offset and size; none if it has no table, as a dump's has not."""
    magic, version, _, checksum, offset, size = _header(file)
    if (magic, version) != (_MAGIC, FORMAT_VERSION):
        return {}
    if offset + size > file.size:
        found = f"expected {offset + size} bytes, found {file.size}"
        raise GeError(f"the weights file '{file.path}' is too short: {found}")
    table = b"".join(file.blob(offset, size).chunks())
    if zlib.crc32(table) != checksum or size % _ENTRY.size:
        raise GeError(f"the weights file '{file.path}' is damaged: its checksums cannot be read")
    return {(at, length): crc for at, length, crc in _ENTRY.iter_unpack(table)}
