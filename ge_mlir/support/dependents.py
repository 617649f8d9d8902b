"""Tracking the loaded models and readers that need a file of weights, so that no save loses it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple, Protocol
from weakref import ref

from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.links import entry_of, link_chain


class Stamp(NamedTuple):
    """A file's identity, size and time, which tell it from others and from its earlier contents."""

    device: int
    inode: int
    size: int
    modified: int

    @staticmethod
    def of(file: Path | int) -> Stamp | None:
        """The stamp of a path or a descriptor; None if nothing is there."""
        try:
            status = os.stat(file)  # noqa: PTH116
        except OSError:
            return None
        return Stamp(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)


class Reader(Protocol):
    def hold(self) -> None:
        """Keep the file open from now on, as its name is about to go."""


_models: dict[Path, dict[Path | None, tuple[Stamp | None, Stamp | None]]] = {}
"""For each file of weights, the models that were loaded from it, with the stamps of both."""
_readers: dict[ref[Reader], Stamp] = {}


def note_model(model: Path | None, weights: Path) -> None:
    """Record that `model` refers to `weights`. It is None for text that came from no file."""
    names = [] if model is None else link_chain(model)
    for entry in link_chain(weights):
        # Through a link, the weights belong to the file that they lie beside.
        owners = [*names[:1], *(name for name in names if name.parent == entry.parent)]
        owner = owners[-1] if owners else None
        _models.setdefault(entry, {})[owner] = _stamps(owner, entry)


def note_reader(reader: Reader, stamp: Stamp) -> None:
    """Record a reader that opens its file by name at each read, so that `release` can tell it."""
    _readers[ref(reader, _readers.pop)] = stamp


def models_of(weights: Path) -> list[Path | None]:
    """The models that were loaded from `weights`, under the names that they have now."""
    entry, found = entry_of(weights), []
    for model, (stamp, of_weights) in _models.get(entry, {}).copy().items():
        if of_weights != Stamp.of(weights):
            continue
        if model is None or stamp is None or _is_at(stamp, model):
            found.append(model)
        else:
            found += (path for path in entry.parent.iterdir() if Stamp.of(path) == stamp)
    return found


def _is_at(stamp: Stamp, path: Path) -> bool:
    return (now := Stamp.of(path)) is not None and now[:3] == stamp[:3]  # `touch` changes nothing


def _stamps(model: Path | None, weights: Path) -> tuple[Stamp | None, Stamp | None]:
    return None if model is None else Stamp.of(model), Stamp.of(weights)


def spare_weights(output: Path, side: Path | None = None) -> None:
    """Refuse an output that would take the weights of another model, itself or by its `side`."""
    if models_of(output):
        raise GeError("this output holds the model's weights", Location.of_file(output))
    for model in models_of(side) if side else ():
        # Text from a pipe is taken for the model that is being replaced, if there is one.
        if model != entry_of(output) and (model or not output.exists()):
            owner = f"'{model}'" if model else "another model"
            cause = f"the weights of this output would replace '{side}', which holds those of"
            message = f"{cause} {owner}; choose another name or folder"
            raise GeError(message, Location.of_file(output))


def release(path: Path) -> None:
    """Have loaded modules hold a file open, as it is about to be replaced or removed."""
    stamp = Stamp.of(path)
    for reference, wanted in _readers.copy().items():
        if wanted == stamp and (reader := reference()) is not None:
            reader.hold()
