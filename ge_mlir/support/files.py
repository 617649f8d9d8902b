"""Reading text as people save it, and writing files whole or not at all."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, TypeAlias

from ge_mlir.support.dependents import release, spare_weights
from ge_mlir.support.errors import GeError, Location, errors_in, require
from ge_mlir.support.file_kinds import HEAD_BYTES, check_binary_head, refuse_other_kinds
from ge_mlir.support.links import is_stream

PathArg: TypeAlias = str | os.PathLike[str]

MLIR_SIDE_SUFFIX, ONNX_SIDE_SUFFIX = ".weights", ".data"
"""What `side_file_of` adds to a model's name."""

_partial_files: set[Path] = set()


@contextmanager
def file_errors(path: PathArg, action: str) -> Iterator[None]:
    """Report what the operating system refuses as `cannot <action>: <reason>`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or str(error)
        raise GeError(f"cannot {action}: {reason}", Location.of_file(path)) from None


@contextmanager
def open_binary(path: PathArg, expected: str) -> Iterator[BufferedReader]:
    """Open a file of a binary format, unless it is plainly of another kind. Errors name it."""
    with errors_in(path), file_errors(path, "read the file"), Path(path).open("rb") as file:
        check_binary_head(file.peek()[:HEAD_BYTES], expected)
        yield file


def read_text(path: PathArg, expected: str = "") -> str:
    """Read a text file. `expected` says what it should hold, if being blank is an error."""
    with errors_in(path), file_errors(path, "read the file"), Path(path).open("rb") as file:
        return read_text_stream(file, os.fspath(path), expected)


def read_text_stream(stream: BinaryIO, name: str, expected: str = "") -> str:
    head = stream.read(HEAD_BYTES)
    with errors_in(name):
        refuse_other_kinds(head, expected or "text")
        require(not head or any(head), expected or "text", "zero bytes")
        text = _checked_text(head + stream.read(), name)
        require(not expected or (text and not text.isspace()), expected, "an empty file")
    return text


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32. Any other encoding is an error, and is never guessed at."""
    from json import detect_encoding  # it looks only at the first bytes, and needs no JSON

    return data.decode(detect_encoding(data), errors)


def _checked_text(data: bytes, name: str) -> str:
    """The text with LF for every line end, or an error at the first thing that is not text."""
    try:
        text, fault = decode_text(data), ""
    except UnicodeDecodeError as error:
        text = error.object[: error.start].decode(error.encoding)
        found = f"the byte 0x{error.object[error.start]:02X}"
        fault = f"expected {error.encoding[:6].upper()} text, found {found}"
        if "truncated" in error.reason or "end of data" in error.reason:
            fault += "; the file is cut short"
        elif error.encoding == "utf-8":
            fault += "; if it is text in another encoding, such as GBK, save it as UTF-8"
    # Files that were joined bring their marks along.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").lstrip("\ufeff")
    if "\0" in text:
        text, fault = text.partition("\0")[0], "expected text, found a NUL character"
    if fault:
        raise GeError(fault, Location(name, text.count("\n") + 1, len(text) - text.rfind("\n")))
    return text


@contextmanager
def atomic_write(path: PathArg) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an exception.

    A link is replaced, since other models may share the file that it leads to.
    """
    with file_errors(path, "write the file"):
        target = Path(path)
        if is_stream(target):
            with target.open("wb") as file:
                yield file
            return
        spare_weights(target)
        with partial_file(target) as temporary:
            with temporary.open("wb") as file:
                yield file
            release(target)
            temporary.replace(target)


@contextmanager
def partial_file(target: Path) -> Iterator[Path]:
    """An empty hidden file with the permissions of `target`, which goes unless it is renamed."""
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if target.exists() and not target.is_symlink() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))  # a rename would not ask
    temporary = target.with_name(f".{os.urandom(8).hex()}.part")
    _partial_files.add(temporary)
    try:
        temporary.touch(exist_ok=False)
        if target.is_file():
            temporary.chmod(stat.S_IMODE(target.stat().st_mode) | stat.S_IRUSR | stat.S_IWUSR)
        yield temporary
    finally:
        _partial_files.remove(temporary)
        temporary.unlink(missing_ok=True)


def remove_partial_files() -> None:
    """Remove the files of unfinished writes, for a process that must end without unwinding."""
    for path in _partial_files.copy():
        with suppress(OSError):
            path.unlink()


def write_text(path: PathArg, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def side_file_of(path: Path, suffix: str) -> Path:
    """The file for the weights of `path`. Its name is written in the model, so it must be text."""
    name = re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 0xFF:X}", path.name)
    return path.with_name(name + suffix)


def make_folder(path: Path) -> None:
    with file_errors(path, "make the folder"):
        path.mkdir(parents=True, exist_ok=True)


def remove_file(path: Path) -> None:
    release(path)
    path.unlink(missing_ok=True)


def remove_files(folder: Path, names: re.Pattern[str]) -> None:
    """Remove what an earlier run wrote in `folder`, and nothing else."""
    with file_errors(folder, "clear the folder"):
        for path in folder.iterdir():
            if names.fullmatch(path.name) and path.is_file():
                remove_file(path)


def listed_paths(variable: str) -> list[str]:
    """The paths in an environment variable, which separates them by colons."""
    # A blank, as from an unset shell variable, must not stand for the working directory.
    return list(filter(None, map(str.strip, os.environ.get(variable, "").split(os.pathsep))))


def plugin_paths(given: Sequence[str] = ()) -> list[str]:
    """The plug-ins: GE's custom packages that hold Python, its passes, then the `given` ones."""
    packages = (
        path
        for path in listed_paths("ASCEND_CUSTOM_OPP_PATH")
        if any(Path(path).glob("*.py")) or any(Path(path).glob("*/__init__.py"))
    )
    return [*packages, *listed_paths("ASCEND_GE_PY_PASS_PATH"), *filter(None, given)]
