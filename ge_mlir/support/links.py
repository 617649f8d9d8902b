"""Where symbolic links lead, and which of them a model may read its weights through."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from ge_mlir.support.errors import GeError

_MOST_LINKS = 40  # as in Linux


def entry_of(path: Path) -> Path:
    """The canonical path of a folder entry. If that is a link, it is not followed."""
    return Path(os.path.realpath(path.parent), path.name)


def link_chain(path: Path) -> list[Path]:
    """The entry of `path`, then that of each link's target, down to the real file."""
    chain = [entry_of(path)]
    with suppress(OSError):
        while len(chain) <= _MOST_LINKS:
            chain.append(entry_of(chain[-1].parent / chain[-1].readlink()))
    return chain


def is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe or a descriptor, which is written to and not replaced."""
    if path.exists() and not path.is_file():
        return True
    folders = (entry.parent for entry in link_chain(path))
    return any(folder.name == "fd" and folder.parts[1] in ("proc", "dev") for folder in folders)


def weights_path(model: Path, name: str) -> Path:
    """The file that `model` refers to as `name`, which must not lead out of the model's folder."""
    folder = model.parent.absolute()
    joined = Path(os.path.normpath(folder / name))
    if "\0" in name or not joined.is_relative_to(os.path.normpath(folder)):
        raise GeError(f"the weights file '{name}' is outside the model's folder")
    inner = joined.relative_to(os.path.normpath(folder))
    real, home = Path(os.path.realpath(folder / inner)), Path(os.path.realpath(model)).parent
    is_linked = real != Path(os.path.realpath(folder), inner)
    if is_linked and not real.is_relative_to(home) and real.parent not in _blob_stores(home):
        raise GeError(
            f"the weights file '{name}' is a link to '{real}', which is outside the model's "
            f"folder '{home}'; copy the file there"
        )
    return folder / inner


def _blob_stores(folder: Path) -> list[Path]:
    """Where a model cache keeps the files that its revision in `folder` links to.

    The model there is a link into the store too, until a save or an editor replaces it.
    """
    roots = [folder, *(above for above in folder.parents if above.name == "snapshots")]
    return [root.parent / "blobs" for root in roots]
