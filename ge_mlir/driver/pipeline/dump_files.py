"""Writing the text files of a dump, and clearing them without losing what a person has edited."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from shutil import copyfile
from zlib import crc32

from ge_mlir.support import reporting
from ge_mlir.support.dependents import models_of
from ge_mlir.support.errors import Location
from ge_mlir.support.files import file_errors, make_folder, write_text
from ge_mlir.support.links import entry_of

_CHECKSUMS = ".checksums"
_WEIGHTS_NAME = re.compile(rb'<"([^"/]+)", offset = ')
_DUMPED_WEIGHTS = {"group.weights", "program.weights", "weights.bin"}


class DumpFiles:
    """Writes and clears the files of a dump, and tells by checksums which ones were edited."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._list = folder / _CHECKSUMS
        self._keep: Path | None = None
        self._has_unlisted = False
        self._sums: dict[str, str] = {}
        make_folder(folder)
        with suppress(OSError):
            lines = self._list.read_text("utf-8", "replace").splitlines()
            self._sums = {name: total for total, _, name in (n.partition(" ") for n in lines)}

    def clear(self, paths: Iterable[Path]) -> None:
        """Remove these files, but move those that were edited to a folder of their own.

        So do copies beside them, which would be left with the next dump's weights.
        """
        listed = set(paths)
        beside = (each for folder in {p.parent for p in listed} for each in folder.glob("*.mlir"))
        copies = {
            each
            for each in set(beside) - listed
            for name in _DUMPED_WEIGHTS & _weights_named_by(each)
            if entry_of(each) not in models_of(each.with_name(name))  # or the dump is refused
        }
        for path in sorted(filter(Path.is_file, listed | copies)):
            with file_errors(path, "clear the file"):
                written = self._sums.pop(self._name(path), None)
                if written == _checksum(path.read_bytes()):
                    path.unlink()
                    continue
                kept = self._set_aside(path)
            if written or path in copies:
                reporting.warn(f"this file was edited, and is now '{kept}'", Location.of_file(path))
            elif not self._has_unlisted:
                self._has_unlisted = True
                message = f"files with no checksum may hold edits, and are now in '{self._keep}'"
                reporting.warn(message, Location.of_file(self.folder))
        self.tidy()

    def write(self, path: Path, text: str) -> None:
        self._sums[self._name(path)] = total = _checksum(text.encode())
        with file_errors(self._list, "write the file"), self._list.open("ab") as file:
            file.write(f"{total} {self._name(path)}\n".encode())
        write_text(path, text)

    def tidy(self) -> None:
        """Sort the list, so that a dump does not depend on the order in which kernels finish."""
        lines = (f"{total} {name}\n" for name, total in sorted(self._sums.items()))
        write_text(self._list, "".join(lines))

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _set_aside(self, path: Path) -> Path:
        if self._keep is None:
            names = (self.folder / f"edited{number or ''}" for number in count())
            self._keep = next(name for name in names if not os.path.lexists(name))
        make_folder((kept := self._keep / self._name(path)).parent)
        for name in _weights_named_by(path):
            with suppress(FileNotFoundError):
                if not kept.with_name(name).exists():
                    copyfile(path.with_name(name), kept.with_name(name))
        return path.rename(kept)


def _weights_named_by(path: Path) -> set[str]:
    with suppress(OSError):
        return set(map(os.fsdecode, _WEIGHTS_NAME.findall(path.read_bytes())))
    return set()


def _checksum(data: bytes) -> str:
    return f"{crc32(data):08x}"
