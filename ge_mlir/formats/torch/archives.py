"""Checking the zip files that torch saves. It checks neither their checksums nor their sizes."""

from __future__ import annotations

import io
import pickle
import zipfile
import zlib
from typing import Any, BinaryIO

import torch

from ge_mlir.support.errors import GeError

_CHUNK_BYTES = 4 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, UnicodeDecodeError, NotImplementedError, EOFError)


class Archive:
    def __init__(self, file: BinaryIO) -> None:
        """List the records of `file`; there are none if it is no zip file."""
        self.records: dict[str, zipfile.ZipInfo] = {}
        """By name, without the folder that holds them all."""
        try:
            self._zip = zipfile.ZipFile(file)
        except _DAMAGE:
            return
        self.records = {info.filename.split("/", 1)[-1]: info for info in self._zip.infolist()}

    def check_sums(self) -> None:
        for name, info in self.records.items():
            if info.CRC == 0:  # torch can be told to leave them out
                continue
            try:
                with self._zip.open(info) as record:
                    while record.read(_CHUNK_BYTES):
                        pass
            except (*_DAMAGE, RuntimeError):
                raise GeError(
                    f"the file is damaged: its record '{name}' fails its checksum"
                ) from None

    def _read(self, info: zipfile.ZipInfo) -> bytes:
        with self._zip.open(info) as record:
            record._expected_crc = None  # type: ignore[attr-defined]
            return record.read()

    def check_storages(self) -> None:
        """Refuse a TorchScript record that is too short, as torch would read beyond its end."""
        for folder in ("data", "constants"):
            if (info := self.records.get(f"{folder}.pkl")) is None:
                continue
            for key, size in _Storages(self._read(info)).sizes().items():
                record = self.records.get(f"{folder}/{key}")
                if (found := record.file_size if record else 0) < size:
                    raise GeError(
                        f"the weights in '{folder}/{key}' are short: expected {size} bytes, "
                        f"found {found}"
                    )


class _Inert:
    """Stands for every class and function that a pickle names, so that reading it runs nothing."""

    def __init__(self, *_: Any) -> None:
        pass

    __setstate__ = __setitem__ = append = extend = __init__


class _Storages(pickle.Unpickler):
    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self._sizes: dict[str, int] = {}

    def sizes(self) -> dict[str, int]:
        """The bytes that each storage must have, by its key."""
        try:
            self.load()
        except (pickle.UnpicklingError, EOFError, TypeError, ValueError, LookupError) as error:
            raise GeError(
                f"the file is damaged: cannot read its list of tensors: {error}"
            ) from None
        return self._sizes

    def find_class(self, module: str, name: str) -> Any:
        return type(name, (_Inert,), {})

    def persistent_load(self, identity: Any) -> _Inert:
        _, kind, key, _, count = identity
        dtype = torch.storage._storage_type_to_dtype_map().get(kind.__name__, torch.uint8)
        self._sizes[key] = count * dtype.itemsize
        return _Inert()
