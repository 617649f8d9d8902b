"""The options of the commands that take many models."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Iterable

from ge_mlir.support import reporting
from ge_mlir.support.errors import Location


def add_many_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model-dirs-file",
        metavar="FILE",
        help="a list of models, one path a line; blank lines and # comments are skipped",
    )
    parser.add_argument(
        "--scheduler",
        type=_address,
        metavar="ADDRESS",
        help="a Dask scheduler, such as tcp://host:8786, whose workers replace the local ones",
    )


def _address(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("expected an address, found none")
    return text.strip()


def warn_of_unused_shapes(given: Iterable[str], input_names: Collection[str]) -> None:
    for name in given:
        if name not in input_names:
            reporting.warn(f"--input-shape: no model has an input '{name}'", Location())
