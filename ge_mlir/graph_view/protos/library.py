"""The prototypes that this process knows: those of the given headers, and of an installed CANN."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from ge_mlir.graph_view.protos.headers import read_header
from ge_mlir.graph_view.protos.proto import OpProto
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.files import PathArg, decode_text, file_errors, listed_paths
from ge_mlir.tensors.shapes import Spec

CUSTOM_PACKAGES = "ASCEND_CUSTOM_OPP_PATH"
_VARIABLES = ("GE_MLIR_OP_PROTOS", CUSTOM_PACKAGES, "ASCEND_HOME_PATH")
_FOLDERS = ("op_graph", "op_proto")
_SUFFIXES = (".h", ".hpp", ".cc", ".cpp")

_given: list[str] = []

REGISTERED: dict[str, OpProto] = {}
"""The prototypes that Python files have registered. A header's comes first."""

SHAPE_RULES: dict[str, Callable[..., Sequence[Spec]]] = {}
"""By type. A rule takes a spec, None or a list for each input, and the attributes as keywords."""


def load_op_protos(paths: PathArg | Iterable[PathArg] = ()) -> None:
    """Read the `REG_OP` headers in these files and folders, in the place of any given before.

    Those of `GE_MLIR_OP_PROTOS` and of an installed CANN are known in any case.
    """
    before = _given.copy()
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    _given[:] = [os.fspath(path) for path in listed]
    _read.cache_clear()
    try:
        _named(tuple(_given))
    except GeError:
        _given[:] = before
        raise


def op_protos() -> Mapping[str, OpProto]:
    """By type. An installed CANN has thousands, so they are read when they are first needed."""
    found = _read(tuple(_given), *map(os.environ.get, _VARIABLES))
    return REGISTERED | found if REGISTERED else found


def find_op_proto(type: str) -> OpProto | None:
    return _read(tuple(_given), *map(os.environ.get, _VARIABLES)).get(type) or REGISTERED.get(type)


@lru_cache(maxsize=1)
def _read(given: tuple[str, ...], *_: str | None) -> dict[str, OpProto]:
    protos = _named(given, warns=False)
    for found in _prototypes(_installed()):
        if isinstance(found, GeError):  # the user cannot mend these
            reporting.warn(f"a prototype is skipped: {found.message}", found.location)
        else:
            protos.setdefault(found.type, found)
    return protos


def _named(given: tuple[str, ...], *, warns: bool = True) -> dict[str, OpProto]:
    protos: dict[str, OpProto] = {}
    for path in map(Path, filter(None, (*given, *listed_paths(_VARIABLES[0])))):
        if not os.path.exists(path):  # noqa: PTH110 (a name may be too long for Path)
            raise GeError("there is no such header or folder of headers", Location.of_file(path))
        listed = list(_prototypes([path]))
        if warns and not listed:
            reporting.warn("it holds no REG_OP prototype", Location.of_file(path))
        for found in listed:
            if isinstance(found, GeError):
                raise found
            protos.setdefault(found.type, found)
    return protos


def _installed() -> list[Path]:
    """The folders of headers that GE would use, those of custom packages first."""
    vendors, built_in = list(map(Path, listed_paths(CUSTOM_PACKAGES))), []
    if home := os.environ.get("ASCEND_HOME_PATH", "").strip():
        vendors += sorted(Path(home, "opp", "vendors").glob("*"))
        built_in = [Path(home, "opp", "built-in")]
    folders = (each / kind / "inc" for each in (*vendors, *built_in) for kind in _FOLDERS)
    return list(filter(os.path.isdir, folders))


def _prototypes(paths: Iterable[Path]) -> Iterator[OpProto | GeError]:
    for path in paths:
        inside = sorted(path.rglob("*")) if path.is_dir() else None
        files = [path] if inside is None else [p for p in inside if p.suffix.lower() in _SUFFIXES]
        for file in (each for each in files if not each.is_dir()):
            try:
                with file_errors(file, "read the header"):
                    # Only comments hold other than ASCII, and some are in GBK.
                    text = decode_text(file.read_bytes(), "replace")
            except GeError as error:
                yield error
            else:
                yield from read_header(text, str(file)) if "REG_OP" in text else ()
