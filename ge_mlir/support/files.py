"""Reading text as people save it, and writing files whole or not at all."""

from __future__ import annotations

import codecs
import os
import re
import stat
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from ge_mlir.support.errors import GeError, Location, require

PathArg: TypeAlias = str | os.PathLike[str]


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


def refuse_lfs_pointer(head: bytes, expected: str) -> None:
    """`head` is the start of a file: 64 bytes, or all that it has."""
    is_pointer = head.startswith(b"version https://git-lfs")
    require(not is_pointer, expected, "a Git LFS pointer; fetch it with 'git lfs pull'")


def read_text(path: PathArg) -> str:
    with file_errors(path, "read the file"):
        return decode_text(Path(path).read_bytes(), os.fspath(path))


def decode_text(data: bytes, name: str) -> str:
    """Decode UTF-8, or UTF-16 with a byte order mark, and turn every line end into LF."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        column = error.start - data.rfind(b"\n", 0, error.start)
        raise GeError(
            f"expected UTF-8 text, found the byte 0x{data[error.start]:02X}",
            Location(name, line, column),
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def atomic_write(path: PathArg) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends without an exception."""
    with file_errors(path, "write the file"):
        target = Path(path)
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            with target.open("wb") as file:
                yield file
            return
        target = target.resolve()
        temporary = target.with_name(f".{os.urandom(8).hex()}.part")
        try:
            with temporary.open("xb") as file:
                yield file
            with suppress(FileNotFoundError):
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def write_text(path: PathArg, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def make_folder(path: Path) -> None:
    with file_errors(path, "make the folder"):
        path.mkdir(parents=True, exist_ok=True)


def remove_files(folder: Path, names: re.Pattern[str], spared: Container[Path] = ()) -> None:
    """Remove what an earlier run wrote in `folder`, and nothing else."""
    with file_errors(folder, "clear the folder"):
        for path in folder.iterdir():
            if names.fullmatch(path.name) and path.is_file() and path.resolve() not in spared:
                path.unlink()


def plugin_paths(given: Sequence[str] = ()) -> list[str]:
    """Where pass plug-ins are: at those of `ASCEND_GE_PY_PASS_PATH`, and at the `given` paths."""
    listed = os.environ.get("ASCEND_GE_PY_PASS_PATH", "").split(os.pathsep)
    # A blank, as from an unset shell variable, must not stand for the working directory.
    return [path for path in (*map(str.strip, listed), *given) if path]


def path_inside(folder: Path, name: str) -> Path:
    """The file that a model in `folder` refers to as `name`, which must not lead elsewhere.

    The check is on the spelling: links are followed, as model caches keep their files that way.
    """
    path = Path(os.path.normpath(folder.absolute() / name))
    if "\0" in name or not path.is_relative_to(os.path.normpath(folder.absolute())):
        raise GeError(f"the weights file '{name}' is outside the model's folder")
    return path
