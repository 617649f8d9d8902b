"""Replacing a model and its file of weights together.

No system call renames two files at once. So the new model first takes its place naming an interim
copy of the new weights. Nothing then names the old weights, which can be replaced, and last comes
the model that names those. A hard link could not stand for the copy: ONNX refuses such a file.
"""

from __future__ import annotations

import os
import re
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock
from pathlib import Path
from shutil import copyfile
from typing import BinaryIO

from ge_mlir.support.dependents import models_of, release, spare_weights
from ge_mlir.support.files import atomic_write, file_errors, partial_file, remove_file
from ge_mlir.support.links import entry_of, is_stream

_TRIES_AT_LOCK, _SECONDS_BETWEEN_TRIES = 500, 0.01

ModelBytes = Callable[[str], bytes]
"""Gives the model, naming a file of weights of this name."""


def save_with_weights(
    target: Path, side: Path, write_weights: Callable[[BinaryIO], ModelBytes]
) -> None:
    """Save a model and its weights, so that `target` always has its own, old or new."""
    spare_weights(target, side)
    with file_errors(target, "write the file"), ExitStack() as stack:
        if is_stream(target):
            with atomic_write(target) as file, atomic_write(side) as weights_file:
                file.write(write_weights(weights_file)(side.name))
            return
        model = stack.enter_context(partial_file(target))
        with file_errors(side, "write the file"):
            weights = stack.enter_context(partial_file(side))
            with weights.open("wb") as file:
                model_naming = write_weights(file)
        model.write_bytes(model_naming(side.name))
        moves = [(weights, side), (model, target)]
        interim = side.with_name(f"{_interim_stem(side)}{os.urandom(4).hex()}.interim")
        if target.exists():
            copy, first = (stack.enter_context(partial_file(each)) for each in (side, target))
            copyfile(weights, copy)
            first.write_bytes(model_naming(interim.name))
            moves = [(copy, interim), (first, target), *moves]
        with _turn_in(target.parent):
            release(side)
            release(target)
            try:
                _move_all(moves)
            finally:
                if not model.exists():
                    _remove_interim_files(target, side)


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Do the renames, and finish them even at Ctrl-C, so that each file ends with its own name."""
    interruption = None
    for source, destination in moves:
        while source.exists():
            try:
                source.replace(destination)
            except KeyboardInterrupt as error:
                interruption = error
    if interruption:
        raise interruption


def _interim_stem(side: Path) -> str:
    """The start of an interim file's name: short enough for any file system, and yet distinct."""
    return f"{side.name[:48]}.{zlib.crc32(side.name.encode()):08x}"


def _remove_interim_files(target: Path, side: Path) -> None:
    """Remove this save's interim file, and those that a killed save has left."""
    names = re.compile(re.escape(_interim_stem(side)) + r"[0-9a-f]{8}\.interim")
    with suppress(OSError):
        for path in side.parent.iterdir():
            if names.fullmatch(path.name) and set(models_of(path)) <= {entry_of(target), None}:
                remove_file(path)


@contextmanager
def _turn_in(folder: Path) -> Iterator[None]:
    """Lock a folder, so that two saves do not mix their renames. A long-held lock is ignored."""
    with ExitStack() as stack:
        with suppress(OSError):  # not every file system has locks
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            for _ in range(_TRIES_AT_LOCK):
                with suppress(BlockingIOError):
                    flock(descriptor, LOCK_EX | LOCK_NB)
                    stack.callback(flock, descriptor, LOCK_UN)  # a forked child shares the lock
                    break
                time.sleep(_SECONDS_BETWEEN_TRIES)
        yield
