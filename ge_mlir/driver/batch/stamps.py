"""Telling whether a program is up to date, so that compiling many models can be resumed."""

from __future__ import annotations

import json
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from ge_mlir.driver.jobs.fingerprint import source_digest
from ge_mlir.runtime.gem import HEADER_BYTES, read_gem
from ge_mlir.support.errors import GeError
from ge_mlir.support.files import file_errors, make_folder, write_text
from ge_mlir.support.links import entry_of

Stamps: TypeAlias = dict[str, list[int | str] | None]

_FOLDER = ".receipts"  # users have such folders, so the name stays


class StampFile:
    """What a program was made from, kept beside it so that a rerun can tell that it is done."""

    def __init__(self, program: Path, model: str, settings: str) -> None:
        self._program = program
        self._path = program.parent / _FOLDER / f"{program.stem}.json"
        self._request = {
            "compiler": source_digest(),
            "model": str(entry_of(Path(model))),
            "settings": settings,
        }

    def current_note(self) -> str | None:
        """The note stored with the stamps, if the program is up to date; otherwise None."""
        with suppress(OSError, ValueError, LookupError, TypeError, GeError):
            stored = json.loads(self._path.read_bytes())
            if stored == self._contents(stamps(stored["sources"]), note := str(stored["note"])):
                read_gem(self._program, maps=True)  # it checks the sum of all the bytes
                return note
        return None

    def write(self, sources: Stamps, note: str) -> None:
        """Save the stamp file. `sources` are the stamps of the inputs, taken before compiling."""
        make_folder(self._path.parent)
        with file_errors(self._program, "read the file"):
            contents = self._contents(sources, note)
        write_text(self._path, json.dumps(contents, indent=2) + "\n")

    def _contents(self, sources: Stamps, note: str) -> dict[str, Any]:
        with self._program.open("rb") as file:
            header = file.read(HEADER_BYTES)
        return self._request | {"sources": sources, "program": header.hex(), "note": note}


def stamps(paths: Iterable[str | Path]) -> Stamps:
    """The size and time of each file, and where its links lead; None for one that is not there."""
    found: Stamps = {}
    for path in map(Path, paths):
        found[str(path.absolute())] = None
        with suppress(OSError):
            status = path.stat()
            found[str(path.absolute())] = [status.st_size, status.st_mtime_ns, str(path.resolve())]
    return found


def imported_files() -> Iterator[str]:
    """The code in this process that a plug-in may depend on, but for Python's and ours.

    An installed package changes as a whole, so its first file stands for it.
    """
    installed = sysconfig.get_path("purelib"), sysconfig.get_path("platlib")
    python = os.path.realpath(sysconfig.get_path("stdlib")), sysconfig.get_path("stdlib")
    ours = f"{Path(__file__).parents[2]}{os.sep}"
    for name, module in list(sys.modules.items()):
        # Not by getattr, which would make a lazy module load itself.
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or file.startswith(ours):
            continue
        if "." not in name if file.startswith(installed) else not file.startswith(python):
            yield file
