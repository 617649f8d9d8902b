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
from ge_mlir.support import reporting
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
    process = f"pid_{os.getpid()}_deviceid_0"
    if collected := os.environ.get("NPU_COLLECT_PATH"):
        return Path(collected, "extra-info", "graph", f"{os.getpid()}_0")
    if root := os.environ.get("DUMP_GRAPH_PATH"):
        return Path(root, process)
    return Path(os.environ.get("ASCEND_WORK_PATH", ""), process * own)


def typed_if_possible(net: Net, *, warns: bool = False) -> Net:
    """A typed copy of a draft; or the graph itself, if it is typed or cannot be typed yet."""
    if not net.is_draft:
        return net
    try:
        copy = copy_net(net)
        finalize(copy)
    except GeError as error:
        if warns:
            reporting.warn(f"the graph is written without types: {error.message}", error.location)
        return net
    return copy


def dump_text(net: Net, format: DumpFormat, *, weights: bool = True) -> str:
    if format is DumpFormat.kReadable:
        return readable(net)
    from google.protobuf import text_format

    from ge_mlir.formats.air.onnx_view import onnx_text
    from ge_mlir.formats.air.writing import dumped_model

    model = dumped_model(typed_if_possible(net), weights=weights)
    return text_format.MessageToString(model) if format is DumpFormat.kTxt else onnx_text(model)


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
