"""Printing modules, and saving them with their weights."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any, BinaryIO

from xdsl import printer as xdsl_printer
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
    NoneAttr,
    StringAttr,
    TensorType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from ge_mlir.dialects.ge import WeightAttr
from ge_mlir.dialects.ge.constant import place_of
from ge_mlir.dialects.ge.dense import is_dense, literal
from ge_mlir.formats.mlir import side_file
from ge_mlir.formats.mlir.resources import LongTexts
from ge_mlir.formats.mlir.versions import versioned
from ge_mlir.support.dependents import models_of
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.files import (
    MLIR_SIDE_SUFFIX,
    PathArg,
    file_errors,
    remove_file,
    side_file_of,
    write_text,
)
from ge_mlir.support.links import is_stream
from ge_mlir.support.saving import ModelBytes, save_with_weights
from ge_mlir.tensors.weights import Blob, UnavailableBlob

PlaceWeight = Callable[[Blob], tuple[str, int] | None]
_TEXT = "_ge_text"
_MOST_PORTS_ON_A_LINE = 8


def print_mlir(
    op: Operation,
    *,
    generic: bool = False,
    debuginfo: bool = False,
    place_weight: PlaceWeight = place_of,
    for_reading: bool = False,
) -> str:
    """The text of `op`. Weights print as references to where `place_weight` says they are.

    Text that is only `for_reading` leaves out the long notes of the model's source format.
    """
    stream = StringIO()
    printer = _Printer(stream, print_generic_format=generic, print_debuginfo=debuginfo)
    printer.start(place_weight, texts := LongTexts(op, elides=for_reading))
    printer.print_op(op)
    return f"{stream.getvalue()}\n{texts.section()}"


def save_mlir(
    module: ModuleOp,
    path: PathArg,
    *,
    generic: bool = False,
    debuginfo: bool = False,
    header: str = "",
) -> None:
    """Write `module` to `path`, and its weights, if it has any, to `<path>.weights`."""
    blobs = list(weights_in(module))
    target = Path(path)
    text_of = partial(print_mlir, module, generic=generic, debuginfo=debuginfo)
    if not blobs or is_stream(target):
        with versioned(module):
            write_text(path, header + text_of())
        return

    def write_weights(file: BinaryIO) -> ModelBytes:
        offsets, digest = side_file.write_weights(file, blobs)

        def text_naming(side: str) -> bytes:
            with versioned(module, {side_file.DIGEST_ATTR: StringAttr(digest)}):
                return (header + text_of(place_weight=lambda blob: (side, offsets[blob]))).encode()

        return text_naming

    save_with_weights(target, side_file_of(target, MLIR_SIDE_SUFFIX), write_weights)


class DumpWriter:
    """Writes many states of a module, which share one growing file of weights."""

    def __init__(self, weights_path: Path) -> None:
        self._path = weights_path
        self._offsets: dict[Blob, int] = {}
        remove_dumped_weights(weights_path)

    def place(self, blob: Blob) -> tuple[str, int] | None:
        if isinstance(blob, UnavailableBlob):
            return blob.reference
        if blob not in self._offsets:
            with file_errors(self._path, "write the file"), self._path.open("ab") as file:
                self._offsets[blob] = file.tell()
                file.writelines(blob.chunks())
        return self._path.name, self._offsets[blob]


def remove_dumped_weights(path: Path) -> None:
    """Remove a dump's weights, unless a loaded model needs them. Its texts must be gone already."""
    for model in filter(None, models_of(path)):
        message = f"a dump would replace this file, which holds the weights of '{model}'"
        raise GeError(message, Location.of_file(path))
    with file_errors(path, "write the file"):
        remove_file(path)


def weights_in(root: Operation) -> Iterator[Blob]:
    for op in root.walk():
        for attribute in (*op.properties.values(), *op.attributes.values()):
            yield from _weights_of(attribute)


def _weights_of(attribute: Attribute) -> Iterator[Blob]:
    if isinstance(attribute, WeightAttr):
        yield attribute.data
    elif isinstance(attribute, ArrayAttr | DictionaryAttr):
        for item in attribute.data.values() if isinstance(attribute, DictionaryAttr) else attribute:
            yield from _weights_of(item)


class _Printer(xdsl_printer.Printer):
    """A printer that keeps unique names as they were written, and stays linear in the regions."""

    def start(self, place_weight: PlaceWeight, long_texts: LongTexts) -> None:
        self.place_weight, self._long_texts = place_weight, long_texts
        self._ports_per_line = False
        self._taken: set[str] = set()
        self._next_suffix: dict[str, int] = {}
        self._scopes: list[list[tuple[str, str, int]]] = [[]]

    def print_ssa_value(self, value: SSAValue) -> str:
        name = self._ssa_values.get(value)
        if name is None:
            hint = value.name_hint
            name = self._unique(hint) if hint else self._get_new_valid_name_id()
            self._ssa_values[value] = name
        self.print_string(f"%{name}")
        return name

    def _unique(self, hint: str) -> str:
        name = hint
        first = suffix = self._next_suffix.get(hint, 1)
        while name in self._taken:
            name, suffix = f"{hint}_{suffix}", suffix + 1
        self._next_suffix[hint] = suffix
        self._taken.add(name)
        self._scopes[-1].append((name, hint, first))
        return name

    def enter_scope(self) -> None:
        super().enter_scope()
        self._scopes.append([])

    def exit_scope(self) -> None:
        super().exit_scope()
        for name, hint, suffix in reversed(self._scopes.pop()):
            self._taken.remove(name)
            self._next_suffix[hint] = suffix

    def print_op(self, op: Operation) -> None:
        is_wide = isinstance(op, FuncOp) and op.arg_attrs is not None
        self._ports_per_line = is_wide and len(op.arg_attrs) > _MOST_PORTS_ON_A_LINE  # type: ignore[attr-defined]
        super().print_op(op)

    def print_list(self, elems: Any, print_fn: Any, delimiter: str = ", ") -> None:
        if self._ports_per_line and isinstance(elems, zip):  # xDSL pairs each with its attributes
            delimiter = ",\n    "
        super().print_list(elems, print_fn, delimiter)

    def print_string_literal(self, string: str) -> None:
        # The name of a file need not be valid Unicode.
        super().print_string_literal(string.encode(errors="backslashreplace").decode())

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, StringAttr) and (key := self._long_texts.reference(attribute)):
            return self.print_string(key)
        if is_dense(attribute):
            self.print_string(f"{literal(attribute, bit_patterns=True)} : ")
            attribute = attribute.type
        if isinstance(attribute, TensorType) and isinstance(attribute.encoding, NoneAttr):
            # A graph has few types, and xDSL is slow to print one.
            if (text := attribute.__dict__.get(_TEXT)) is None:
                text = attribute.__dict__[_TEXT] = str(attribute)
            return self.print_string(text)
        return super().print_attribute(attribute)
