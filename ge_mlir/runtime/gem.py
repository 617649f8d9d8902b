"""The `.gem` file: a header, aligned sections of bytes, and a JSON manifest that describes them.

The header is the magic, then little-endian: the format version (32 bits), the CRC-32 of all that
follows the header (32), and the manifest's offset and size (64 each).
"""

from __future__ import annotations

import json
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from io import BytesIO
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, BinaryIO

from ge_mlir.runtime.abi import ALIGNMENT
from ge_mlir.runtime.executable import (
    Allocation,
    BufferView,
    Definition,
    Executable,
    PackedWeight,
    Pointer,
    Port,
    Reading,
    Requirement,
    Statement,
    StatePair,
    Step,
    StoredGraph,
    aligned_bytes,
)
from ge_mlir.support.errors import GeError
from ge_mlir.support.file_kinds import check_format_version
from ge_mlir.support.files import PathArg, atomic_write, open_binary
from ge_mlir.support.lazy import Array, np
from ge_mlir.support.threads import in_threads
from ge_mlir.support.version import VERSION
from ge_mlir.tensors.dtypes import DType
from ge_mlir.tensors.packing import Packing
from ge_mlir.tensors.shapes import Shape, Spec
from ge_mlir.tensors.size_text import parse_size
from ge_mlir.tensors.symbolic import Dim, named_size, unknown_size
from ge_mlir.tensors.weights import Blob, ComputedBlob, bytes_of

FORMAT_VERSION = 2

_MAGIC = b"\x89GEM\r\n\x1a\n"
_HEADER = struct.Struct("<8sIIQQ32x")
HEADER_BYTES = _HEADER.size
_CHUNK_BYTES = 1 << 20
_EXPECTED = "a program written by ge-compile"
_BAD_CHECKSUM = "the program is damaged: its checksum does not match"


class _Sections:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._end = file.write(bytes(_HEADER.size))
        self.checksum = 0

    def add(self, chunks: Iterable[Any]) -> tuple[int, int]:
        """Write a section, and return its offset and size."""
        self._write(bytes(-self._end % ALIGNMENT))
        start = self._end
        for chunk in chunks:
            self._write(chunk)
        return start, self._end - start

    def _write(self, chunk: Any) -> None:
        def add_to_sum() -> None:
            self.checksum = zlib.crc32(chunk, self.checksum)

        def write() -> None:
            self._end += self._file.write(chunk)

        # Summing takes about as long as writing, and neither holds the GIL.
        in_threads(1 if len(chunk) < _CHUNK_BYTES else 2, [add_to_sum, write])


def write_gem(executable: Executable, path: PathArg) -> None:
    write_bundle([executable], path)


def write_bundle(executables: Sequence[Executable], path: PathArg) -> None:
    """Write several programs as one file. That of a single program is an ordinary one."""
    with atomic_write(path) as file:
        _write(executables, file)


def gem_bytes(executable: Executable) -> bytes:
    _write([executable], file := BytesIO())
    return file.getvalue()


def is_gem(head: bytes) -> bool:
    return head.startswith(_MAGIC[:4])


def gem_size(executables: Sequence[Executable]) -> int:
    with Path(os.devnull).open("wb") as file:
        return _write(executables, file)


def _write(executables: Sequence[Executable], file: BinaryIO) -> int:
    sections = _Sections(file)
    first, *others = manifests = [_add_program(each, sections) for each in executables]
    manifest = {"bundle": manifests} if others else first
    place = sections.add([json.dumps(manifest, default=str).encode()])
    file.seek(0)
    file.write(_HEADER.pack(_MAGIC, FORMAT_VERSION, sections.checksum, *place))
    return sum(place)


def _add_program(executable: Executable, sections: _Sections) -> dict[str, Any]:
    """Write the program's sections, and return its manifest."""

    def array(values: Array) -> tuple[int, int]:
        return sections.add([bytes_of(values).data])

    def weight(entry: Blob | PackedWeight) -> dict[str, Any]:
        if isinstance(entry, Blob):
            return {"section": sections.add(entry.chunks())}
        return {
            "constant": entry.constant,
            "type": _spec_json(entry.spec),
            "packing": entry.packing.steps,
        }

    graphs: list[StoredGraph] = []
    constants: list[tuple[int, int]] = []
    jobs = [  # printing holds the GIL, and writing does not
        lambda: graphs.append(executable.graph()),
        lambda: constants.extend(map(array, executable.constants)),
    ]
    in_threads(1 + (sum(x.nbytes for x in executable.constants) > _CHUNK_BYTES), jobs)
    (graph,), steps = graphs, executable.steps
    return {
        "producer": f"ge-mlir {VERSION}",
        "target": executable.target,
        "triple": executable.triple,
        "features": executable.features,
        "inputs": [(name, _spec_json(spec)) for name, spec in executable.inputs],
        "outputs": [(name, _spec_json(spec)) for name, spec in executable.outputs],
        "arena_bytes": executable.arena_bytes,
        "steps": None if steps is None else list(map(_step_json, steps)),
        "objects": [sections.add([image]) for image in executable.objects],
        "constants": constants,
        "defaults": {
            name: (_spec_json(Spec.of_array(a)), array(a))
            for name, a in executable.defaults.items()
        },
        "passes": executable.passes,
        "unchecked_passes": executable.unchecked_passes,
        "input_shapes": executable.input_shapes,
        "keeps_open_graph": executable.keeps_open_graph,
        "state": executable.state,
        "metadata": executable.metadata,
        "entry": graph.entry,
        "graph": sections.add([graph.text.encode()]),
        "weights": list(map(weight, graph.weights)),
    }


def read_gem(path: PathArg | bytes, *, maps: bool = False, index: int | None = None) -> Executable:
    """Read a `.gem` into a private copy, or with `maps`, map it and see later writes to it."""
    maps &= not isinstance(path, bytes)
    with BytesIO(path) if isinstance(path, bytes) else open_binary(path, _EXPECTED) as file:
        checksum, offset, size = _check_header(file)
        if maps:
            data = np.frombuffer(mmap(file.fileno(), 0, access=ACCESS_READ), np.uint8)
        else:
            data = aligned_bytes(offset + size)
        if _read_body(file, None if maps else data) != checksum:
            raise GeError(_BAD_CHECKSUM)
        data.flags.writeable = False
        try:
            manifest = json.loads(data[offset : offset + size].tobytes())
            programs = [_executable(each, data) for each in manifest.get("bundle", [manifest])]
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            OverflowError,
            GeError,
        ) as error:
            raise GeError(
                f"the program is damaged: its manifest is not valid ({error!r})"
            ) from None
        if index is None and len(programs) > 1:
            raise GeError(f"it is a bundle of {len(programs)} programs; pick one by its index")
        if (index or 0) not in range(len(programs)):
            raise GeError(f"expected an index below {len(programs)}, found {index}")
        return programs[index or 0]


def _check_header(file: BinaryIO) -> tuple[int, int, int]:
    """Check the header, and return the checksum and the manifest's offset and size."""
    header = file.read(_HEADER.size)
    if not header.startswith(_MAGIC):
        was_converted = header.startswith(_MAGIC[:4]) and len(header) >= len(_MAGIC)
        found = "one whose line ends were converted" if was_converted else "other data"
        raise GeError(f"expected {_EXPECTED}, found {found}")
    _, version, expected, offset, size = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
    if len(header) == _HEADER.size:
        check_format_version(version, FORMAT_VERSION)
    whole, found_size = max(offset + size, _HEADER.size), file.seek(0, os.SEEK_END)
    file.seek(_HEADER.size)
    if found_size < whole:
        raise GeError(f"the program is cut short: expected {whole} bytes, found {found_size}")
    if found_size != offset + size or any(header[32:]):
        raise GeError(_BAD_CHECKSUM)
    return expected, offset, size


def _read_body(file: BinaryIO, copy: Array | None) -> int:
    """Read the body, into `copy` if given, and sum it. Summing a map would leave it resident."""
    rest = memoryview(bytearray(_CHUNK_BYTES)) if copy is None else copy[_HEADER.size :].data
    checksum = 0
    while count := file.readinto(rest[:_CHUNK_BYTES]):  # type: ignore[attr-defined]
        checksum = zlib.crc32(rest[:count], checksum)
        rest = rest if copy is None else rest[count:]
    return checksum


def _executable(manifest: dict[str, Any], data: Array) -> Executable:
    def section(place: list[int]) -> Array:
        offset, size = place
        return data[offset : offset + size]

    def weight(entry: dict[str, Any]) -> Blob | PackedWeight:
        if "section" in entry:
            return ComputedBlob.holding(section(entry["section"]))
        return PackedWeight(
            entry["constant"], _spec(entry["type"]), Packing(tuple(entry["packing"]))
        )

    def default(spec: Spec, place: list[int]) -> Array:
        return section(place).view(spec.dtype.numpy).reshape(spec.static_shape)

    graph = StoredGraph(
        section(manifest["graph"]).tobytes().decode(),
        list(map(weight, manifest["weights"])),
        manifest["entry"],
    )
    shapes = manifest.get("input_shapes")
    return Executable(
        inputs=[Port(name, _spec(spec)) for name, spec in manifest["inputs"]],
        outputs=[Port(name, _spec(spec)) for name, spec in manifest["outputs"]],
        graph=lambda: graph,
        defaults={
            name: default(_spec(spec), place)
            for name, (spec, place) in manifest["defaults"].items()
        },
        steps=None if manifest["steps"] is None else list(map(_step, manifest["steps"])),
        objects=[section(place).tobytes() for place in manifest["objects"]],
        constants=list(map(section, manifest["constants"])),
        passes=manifest.get("passes"),
        unchecked_passes=list(map(str, manifest.get("unchecked_passes", ()))),
        input_shapes=None if shapes is None else list(map(_sizes, shapes)),
        keeps_open_graph=manifest.get("keeps_open_graph", False),
        metadata=dict(manifest.get("metadata", {})),
        state=[StatePair(*pair) for pair in manifest.get("state", ())],
        **{key: manifest[key] for key in ("target", "triple", "features", "arena_bytes")},
    )


def _step_json(step: Step) -> dict[str, Any]:
    """A step for the manifest, without the fields that are empty. A formula becomes its text."""
    values = {field.name: getattr(step, field.name) for field in fields(step)}
    entry = {f.name: values[f.name] for f in fields(step) if values[f.name] != f.default}
    plan = [(type(statement).__name__, *statement) for statement in step.plan]
    return entry | ({"plan": plan} if plan else {})


def _size(entry: int | str) -> Dim:
    return entry if isinstance(entry, int) else parse_size(entry)


def _sizes(entries: list[int | str]) -> Shape:
    return tuple(map(_size, entries))


def _pointer(entry: list[Any]) -> Pointer:
    space, number, offset = entry
    return Pointer(space, number, _size(offset))


def _view(entry: list[Any]) -> BufferView:
    dtype, shape, strides = entry
    return BufferView(_dtype(dtype), None if shape is None else _sizes(shape), _sizes(strides))


def _statement(entry: list[Any]) -> Statement:
    match entry:
        case ["Definition", name, value]:
            return Definition(name, _size(value))
        case ["Reading", pointer, names]:
            return Reading(_pointer(pointer), tuple(names))
        case ["Requirement", left, relation, right, is_assumed, needed_by]:
            return Requirement(_size(left), relation, _size(right), is_assumed, needed_by)
        case ["Allocation", space, number, *sizes]:
            return Allocation(space, number, *map(_sizes, sizes))
    raise ValueError(f"unknown statement {entry[:1]}")


def _step(entry: dict[str, Any]) -> Step:
    lists: dict[str, Callable[[Any], Any]] = {
        "pointers": _pointer,
        "operands": _view,
        "results": _view,
        "sizes": lambda pair: _statement(["Definition", *pair]),
        "defines": str,
        "plan": _statement,
    }
    entry |= {key: tuple(map(read, entry.get(key, ()))) for key, read in lists.items()}
    entry |= {key: _size(entry.get(key, 0)) for key in ("work_items", "flops", "scratch_bytes")}
    return Step(**entry)


def _spec_json(spec: Spec) -> tuple[str, list[int | str] | None]:
    """A spec for the manifest. A dynamic dimension is its name, or "" if it has none."""
    dims = [
        dim if isinstance(dim, int) else "" if "?" in str(dim) else str(dim)
        for dim in spec.shape or ()
    ]
    return str(spec.dtype), None if spec.shape is None else dims


def _spec(entry: list[Any]) -> Spec:
    dtype, shape = entry
    dims = shape and [
        dim if isinstance(dim, int) else named_size(dim) if dim else unknown_size() for dim in shape
    ]
    return Spec(_dtype(dtype), None if dims is None else tuple(dims))


def _dtype(name: str) -> DType:
    if (dtype := DType.named(name)) is None:
        raise ValueError(f"unknown element type {name}")
    return dtype
