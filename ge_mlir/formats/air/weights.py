"""The weights of an AIR model: within its file, beside it, or left out of a dump."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path, PurePosixPath

from ge_mlir.dialects.ge.types import is_modelled, spec_of_type
from ge_mlir.formats.air.schema import Message
from ge_mlir.formats.air.values import NO_WEIGHTS, read_type, value_in
from ge_mlir.graph_view.attributes import TensorValue
from ge_mlir.graph_view.enums import DTYPES, DataType
from ge_mlir.support.errors import GeError, require
from ge_mlir.support.files import atomic_write, make_folder
from ge_mlir.support.links import weights_path
from ge_mlir.tensors.shapes import Spec, check_limits
from ge_mlir.tensors.weights import Blob, UnavailableBlob, WeightFile

CONSTANT_TYPES = ("Const", "Constant", "FileConstant")
PLACE = ("location", "length", "offset")
"""The attributes that say where a constant's bytes are."""


class WeightReader:
    """Opens the files that a model names, all of which must be within its folder."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self._files: dict[Path, WeightFile] = {}

    def _blob(self, name: str, offset: int, size: int) -> Blob:
        path = weights_path(self._model, name)
        if path not in self._files:
            try:
                self._files[path] = WeightFile(path, len(self._files))
            except GeError as error:
                raise GeError(f"'{name}': {error.message}") from None
        return self._files[path].blob(offset, size)

    def constant(self, node: Message) -> TensorValue | None:
        """The tensor of a Const; None if it is of a type that the dialect lacks."""
        value = value_in(node, "value", TensorValue)
        if value is None and "value" not in node.attr and node.output_desc:
            type = read_type(node.output_desc[0], scalars=True)
            if is_modelled(type) and (spec := spec_of_type(type)).is_static:
                value = TensorValue(spec, UnavailableBlob(spec.nbytes, NO_WEIGHTS))
        name = value_in(node, "location", str)
        if value is None or not name or not isinstance(value.blob, UnavailableBlob):
            return value
        size, length = value.spec.nbytes, value_in(node, "length", int)
        require(length in (None, size), f"a 'length' of {size} bytes for {value.spec}", length)
        return TensorValue(value.spec, self._blob(name, 0, size))

    def file_constant(self, node: Message) -> TensorValue:
        """The tensor of a FileConstant. Raises a `GeError` if it cannot be had."""
        shape, number = value_in(node, "shape", list), value_in(node, "dtype", int)
        require(number in DTYPES, "a 'dtype' that ops compute on", getattr(number, "name", number))
        is_static = shape is not None and all(isinstance(n, int) and n >= 0 for n in shape)
        require(is_static, "a static 'shape'", shape)
        check_limits(shape)
        spec = Spec(DTYPES[DataType(number)], tuple(shape))
        if name := value_in(node, "location", str):
            length = value_in(node, "length", int) or spec.nbytes
            require(length == spec.nbytes, f"a 'length' of {spec.nbytes} bytes for {spec}", length)
            return TensorValue(spec, self._blob(name, value_in(node, "offset", int) or 0, length))
        if not (name := value_in(node, "file_path", str)):
            raise GeError("only a compile option of GE's says which file its 'file_id' stands for")
        found = next(self._moved(name, spec.nbytes), name)
        return TensorValue(spec, self._blob(found, 0, spec.nbytes))

    def _moved(self, name: str, size: int) -> Iterator[str]:
        """The ends of a path that name its file here. torchair puts its folder in front."""
        parts = PurePosixPath(name).parts
        for tail in (PurePosixPath(*parts[start:]) for start in range(len(parts))):
            with suppress(OSError, ValueError):
                path, is_inside = self._model.parent / tail, not tail.is_absolute()
                is_whole = str(tail) == name or path.stat().st_size == size
                is_other = os.path.isabs(name) and os.path.exists(name) and not path.samefile(name)  # noqa: PTH110, PTH117
                if (
                    is_inside
                    and ".." not in tail.parts
                    and is_whole
                    and not is_other
                    and path.is_file()
                ):
                    yield str(tail)

    def embed(self, node: Message) -> None:
        """Read the side file of an unmodelled constant into its node, which may go elsewhere."""
        name, length = value_in(node, "location", str), value_in(node, "length", int)
        is_constant = node.type in CONSTANT_TYPES[:2] and "value" in node.attr
        if is_constant and name and length and not node.attr["value"].t.data:
            node.attr["value"].t.data = b"".join(self._blob(name, 0, length).chunks())
            for key in PLACE:
                node.attr.pop(key, None)


def write_side_file(blob: Blob, model: Path) -> str:
    """Write a weight beside the model, and return its `location`.

    It is named after its contents, so a model that is being replaced never loses its own.
    """
    digest = sha256()
    for chunk in blob.chunks():
        digest.update(chunk)
    location = PurePosixPath("air_weight", f"{digest.hexdigest()[:32]}_file")
    make_folder(model.parent / location.parent)
    with atomic_write(model.parent / location) as file:
        file.writelines(blob.chunks())
    return str(location)
