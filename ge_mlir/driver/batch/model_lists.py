"""Lists of models, and the folders that they may name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TypeVar

from ge_mlir.support.errors import GeError, Location, errors_in
from ge_mlir.support.file_kinds import MODEL_SUFFIXES
from ge_mlir.support.files import file_errors, read_text
from ge_mlir.support.links import entry_of
from ge_mlir.tensors.inputs import InputShapes, UnknownInput

T = TypeVar("T")

MODEL_FILE, NAMES_FILE = _SAMPLE_FILES = "model.py", "op_names.txt"


class ListedModel:
    """A model in a list: `given` as the user wrote it, and `path` as it is reached from here."""

    def __init__(self, given: str, list_folder: Path | None = None) -> None:
        self.given = given
        self.path = os.path.expanduser(given)  # noqa: PTH111
        if list_folder is not None and not self.exists:
            beside = str(list_folder / self.path)
            self.path = beside if os.path.lexists(beside) else self.path

    @property
    def exists(self) -> bool:
        return os.path.lexists(self.path)


def read_model_list(path: str) -> list[ListedModel]:
    """Read a list of one path a line, relative to the current folder or else to the list's own."""
    models, folder = [], Path(path).parent
    for line in read_text(path).split("\n"):
        if (line := line.strip()) and not line.startswith("#"):
            # A `#` or a quote may be part of a name, so the line itself has the first claim.
            if not (model := ListedModel(line, folder)).exists:
                quoted = re.fullmatch(r"""(["'])(.+?)\1(\s+#.*)?""", line)
                model = ListedModel(quoted[2] if quoted else re.split(r"\s+#", line)[0], folder)
            models.append(model)
    if not models:
        raise GeError("expected one path a line, found none", Location.of_file(path))
    return models


def source_file(path: str) -> Path:
    """The file that holds the ops of the model at `path`. In a folder, a model file comes first."""
    if not (folder := Path(path)).is_dir():
        return Path(path)
    with file_errors(folder, "read the folder"):
        found = sorted(p for p in folder.iterdir() if p.suffix.lower() in MODEL_SUFFIXES)
        found = found or [folder / name for name in _SAMPLE_FILES if (folder / name).exists()][:1]
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        others = "" if found else f"{', '.join(_SAMPLE_FILES)} or "
        message = f"expected a folder with {others}one model file, found {names}"
        raise GeError(message, Location.of_file(folder))
    return found[0]


def is_model_file(file: Path) -> bool:
    return file.name not in _SAMPLE_FILES


def distinct_models(listed: Iterable[ListedModel]) -> list[ListedModel]:
    """Each model once. Links to one file are different models, as each has its own weights."""
    found: dict[Path, ListedModel] = {}
    for model in listed:
        file = attempt(model.path, partial(source_file, model.path))
        found.setdefault(entry_of(Path(model.path) if isinstance(file, GeError) else file), model)
    return list(found.values())


def with_own_shapes(load: Callable[[InputShapes], T], shapes: InputShapes) -> T:
    """Load a model with those shapes that name its inputs. The rest are for other models."""
    try:
        return load(shapes)
    except UnknownInput as error:
        return load({name: shape for name, shape in shapes.items() if name in error.known})


def attempt(path: str, work: Callable[[], T]) -> T | GeError:
    """Run `work` for one model, and return any error, so that it does not stop the others."""
    try:
        with errors_in(path), file_errors(path, "read the model"):
            return work()
    except GeError as error:
        return error.with_traceback(None)  # its frames hold the whole model
    except BrokenPipeError:
        raise
    except Exception as error:
        return GeError(f"internal error: {error!r}", Location(path))
