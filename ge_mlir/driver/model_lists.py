"""Lists of models, and the folders that they may name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar

from ge_mlir.support.errors import GeError, Location, errors_in
from ge_mlir.support.files import file_errors, read_text
from ge_mlir.support.inputs import UnknownInput

T = TypeVar("T")
Shapes: TypeAlias = Mapping[str, Sequence[int]]

_MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".mlir", ".air", ".pt", ".pth", ".pt2", ".tsir")


class ListedModel:
    """`given` is the path as the user wrote it, and `path` is where that leads from here."""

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
    """One path a line, from the current folder or else from the list's own."""
    models, folder = [], Path(path).parent
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if "\0" in line:
            raise GeError("expected a path, found a NUL character", Location(path, number, 1))
        if (line := line.strip()) and not line.startswith("#"):
            # A `#` or a quote may be part of a name, so the line itself has the first claim.
            if not (model := ListedModel(line, folder)).exists:
                quoted = re.fullmatch(r"""(["'])(.+?)\1(\s+#.*)?""", line)
                model = ListedModel(quoted[2] if quoted else re.split(r"\s+#", line)[0], folder)
            models.append(model)
    if not models:
        raise GeError("expected one path a line, found none", Location.of_file(path))
    return models


def only_model_in(folder: Path, alternatives: str = "") -> Path:
    """The model that a folder stands for. `alternatives` is what else the caller would take."""
    with file_errors(folder, "read the folder"):
        found = sorted(p for p in folder.iterdir() if p.suffix.lower() in _MODEL_SUFFIXES)
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        message = f"expected a folder with {alternatives}one model file, found {names}"
        raise GeError(message, Location.of_file(folder))
    return found[0]


def with_own_shapes(load: Callable[[Shapes], T], shapes: Shapes) -> T:
    """Load a model with those shapes that name its inputs. The rest are for other models."""
    try:
        return load(shapes)
    except UnknownInput as error:
        return load({name: shape for name, shape in shapes.items() if name in error.known})


def attempt(path: str, work: Callable[[], T]) -> T | GeError:
    """The result of the work on one model, or why there is none. No fault stops the others."""
    try:
        with errors_in(path), file_errors(path, "read the model"):
            return work()
    except GeError as error:
        return error.with_traceback(None)  # its frames hold the whole model
    except RecursionError:
        message = "the graph is nested too deeply"
    except MemoryError:
        message = "out of memory"
    except BrokenPipeError:
        raise
    except Exception as error:
        message = f"internal error: {error!r}"
    return GeError(message, Location(path))
