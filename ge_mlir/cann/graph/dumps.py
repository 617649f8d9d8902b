"""Graphs as the text files that GE dumps, under its names and in its folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from enum import IntEnum
from itertools import count
from pathlib import Path

from ge_mlir.graph_view.finalize import copy_net, finalize
from ge_mlir.graph_view.net import Net
from ge_mlir.graph_view.readable import readable
from ge_mlir.support.errors import GeError
from ge_mlir.support.files import make_folder, write_text


class DumpFormat(IntEnum):
    kOnnx = 0
    kTxt = 1
    kReadable = 2


_FILE_KINDS = {
    DumpFormat.kOnnx: ("onnx", "pbtxt"),
    DumpFormat.kTxt: ("proto", "txt"),
    DumpFormat.kReadable: ("readable", "txt"),
}
_numbers = count()


def dump_folder(*, own: bool = False) -> Path:
    """The folder that GE would dump to. With `own`, always one for this process alone."""
    variables = ("ASCEND_DUMP_PATH", "DUMP_GRAPH_PATH", "ASCEND_WORK_PATH")
    root = next(filter(None, map(os.environ.get, variables)), "")
    return Path(root, f"pid_{os.getpid()}_deviceid_0") if root or own else Path()


def typed_if_possible(net: Net) -> Net:
    """A typed copy of a draft; or the graph itself, if it is typed or cannot be typed yet."""
    if not net.is_draft:
        return net
    try:
        copy = copy_net(net)
        finalize(copy)
    except GeError:
        return net
    return copy


def dump_text(net: Net, format: DumpFormat, *, weights: bool = True) -> str:
    if format is DumpFormat.kReadable:
        return readable(net)
    from ge_mlir.formats.air import writing

    if format is DumpFormat.kTxt:
        return writing.proto_text(typed_if_possible(net), weights=weights)
    from ge_mlir.formats.air.onnx_view import onnx_text

    return onnx_text(writing.model_of(typed_if_possible(net), weights=False))


def write_dumps(
    net: Net, formats: Iterable[DumpFormat], suffix: str, *, weights: bool = True
) -> None:
    """Write one file for each format, all under the next sequence number."""
    folder, number = dump_folder(), next(_numbers)
    make_folder(folder)
    name = re.sub(r"[^\w.-]", "_", f"{number:08}_graph_0_{suffix}".rstrip("_"))
    for format in formats:
        kind, extension = _FILE_KINDS[format]
        write_text(
            folder / f"ge_{kind}_{name}.{extension}", dump_text(net, format, weights=weights)
        )
