"""What compiling many models needs beyond compiling one: shared kernels, names and receipts."""

from __future__ import annotations

import json
import os
import sys
import sysconfig
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from ge_mlir.driver.fingerprint import source_digest
from ge_mlir.driver.model_lists import identity
from ge_mlir.mining.report import model_name
from ge_mlir.runtime.gem import read_gem
from ge_mlir.support.errors import GeError
from ge_mlir.support.files import file_errors, make_folder, write_text

Stamps: TypeAlias = dict[str, list[int | str] | None]

_RECEIPTS = ".receipts"
_GEM_HEADER_BYTES = 64


class SharedJobs(Executor):
    """Runs a job once however often it is submitted, unless its worker gave no answer."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._futures: dict[Hashable, Future[Any]] = {}
        self.submitted = 0
        """How many jobs have gone to the executor."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        key = fn, args, *kwargs.items()
        known = self._futures.get(key)
        if known is None or known.cancelled() or (known.done() and known.exception()):
            self._futures[key] = self._executor.submit(fn, *args, **kwargs)
            self.submitted += 1
        return self._futures[key]


def output_names(paths: Sequence[str]) -> list[str]:
    """A name for each model's files: its own, with as much more of its path as tells it apart."""
    choices = [_names_for(path) for path in paths]
    levels = [0] * len(paths)
    for _ in range(max(map(len, choices), default=0)):
        names = [each[level] for each, level in zip(choices, levels, strict=True)]
        takers = Counter(name.casefold() for name in names)
        for index, name in enumerate(names):
            if takers[name.casefold()] > 1:
                levels[index] = min(levels[index] + 1, len(choices[index]) - 1)
    taken: dict[str, str] = {}
    for each, level in zip(choices, levels, strict=True):
        name = each[level]
        while name.casefold() in taken:
            name += "_"
        taken[name.casefold()] = name
    return list(taken.values())


def _names_for(path: str) -> list[str]:
    whole = Path(os.path.abspath(path))  # noqa: PTH100
    _, *folders = whole.parent.parts
    stem = model_name(path) or "model"
    names = [stem, "-".join([*folders[-1:], stem]), whole.name]
    return names + ["-".join([*folders[start:], whole.name]) for start in range(len(folders))[::-1]]


class Receipt:
    """What a program was made from, kept beside it so that a rerun can tell that it is done."""

    def __init__(self, program: Path, model: str, settings: str) -> None:
        self._program = program
        self._path = program.parent / _RECEIPTS / f"{program.stem}.json"
        self._request = {
            "compiler": source_digest(),
            "model": str(identity(Path(model))),
            "settings": settings,
        }

    def current_note(self) -> str | None:
        """The note that it was written with; None if the program is out of date."""
        with suppress(OSError, ValueError, LookupError, TypeError, GeError):
            stored = json.loads(self._path.read_bytes())
            if stored == self._contents(stamps(stored["sources"]), note := str(stored["note"])):
                read_gem(self._program)  # it checks the sum of all the bytes
                return note
        return None

    def write(self, sources: Stamps, note: str) -> None:
        """`sources` are the stamps of the files that were read, from before the compilation."""
        make_folder(self._path.parent)
        with file_errors(self._program, "read the file"):
            contents = self._contents(sources, note)
        write_text(self._path, json.dumps(contents, indent=2) + "\n")

    def _contents(self, sources: Stamps, note: str) -> dict[str, Any]:
        with self._program.open("rb") as file:
            header = file.read(_GEM_HEADER_BYTES)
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
    ours = f"{Path(__file__).parents[1]}{os.sep}"
    for name, module in list(sys.modules.items()):
        # Not by getattr, which would make a lazy module load itself.
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or file.startswith(ours):
            continue
        if "." not in name if file.startswith(installed) else not file.startswith(python):
            yield file
