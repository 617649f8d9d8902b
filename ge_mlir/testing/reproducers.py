"""A fault as a lit test, which holds the graph and its inputs."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np

from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.signature import entry_function
from ge_mlir.driver.api import load
from ge_mlir.formats.mlir.printer import save_mlir
from ge_mlir.support.errors import GeError, Location, require
from ge_mlir.support.files import PathArg, make_folder, read_text, write_text
from ge_mlir.support.lazy import Array
from ge_mlir.testing.examples import seeded_case
from ge_mlir.testing.graphs.case import Case
from ge_mlir.testing.report import Fault

_INPUT = re.compile(r"^// INPUT: (.*)$", re.MULTILINE)
_CONFIGURATION = """import lit.formats

config.name = "ge-test"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
"""


def write_test(fault: Fault, name: str, arguments: Sequence[str | Path], folder: Path) -> Path:
    """`arguments` name the pass to `ge-test`. No file that holds another test is replaced."""
    make_folder(folder)
    command = " ".join(_word(each, folder) for each in arguments)
    said = [" ".join(text.split()) for text in (f"{name}: {fault.summary}", fault.detail)]
    lines = [
        f'// RUN: ge-test {command} --replay "%s"',
        "// END.",  # lit reads no further, so nothing that the pass has said can be a command
        *(f"// {text}" for text in said),
        *(f"// INPUT: {json.dumps([x.shape, _numbers(x)])}" for x in fault.inputs),
    ]
    stem, header = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)[:80], "\n".join(lines) + "\n"
    paths = (folder / f"{stem}-{number}.mlir" for number in count(1))
    path = next(p for p in paths if not p.exists() or p.read_bytes().startswith(header.encode()))
    if not path.exists():
        save_mlir(fault.module, path, header=header)
    homes = (folder.absolute(), *folder.absolute().parents)
    if not any((home / each).exists() for home in homes for each in ("lit.cfg", "lit.cfg.py")):
        write_text(folder / "lit.cfg", _CONFIGURATION)
    return path


def _word(argument: str | Path, folder: Path) -> str:
    text = (
        os.path.relpath(argument.resolve(), folder.resolve())
        if isinstance(argument, Path)
        else argument
    )
    require(text.isprintable(), "a name that one line of a test can hold", repr(text))
    return '"%S"/' * isinstance(argument, Path) + shlex.quote(text).replace("%", "%%")


def _numbers(array: Array) -> Sequence[object]:
    return (array if array.dtype.kind in "biu" else array.astype(np.float64)).ravel().tolist()


def read_test(path: PathArg) -> Case:
    """The graph of a test, with its inputs; or of any other model, with seeded ones."""
    function = entry_function(module := load(path))
    stored = _INPUT.findall(read_text(path)) if Path(path).suffix.lower() == ".mlir" else []
    if not stored:
        return seeded_case(module)
    try:
        pairs = zip(function.args, map(json.loads, stored), strict=True)
        arrays = [
            np.array(xs).reshape(shape).astype(ge.spec_of(x).dtype.numpy)
            for x, (shape, xs) in pairs
        ]
    except (ValueError, TypeError):
        expected = "one INPUT line for each input, with its shape and its elements"
        raise GeError(f"expected {expected}", Location.of_file(path)) from None
    return Case(module, arrays)
