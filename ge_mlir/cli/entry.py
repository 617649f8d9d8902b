"""The installed commands. Ctrl-C is quiet from the start, even while their modules load."""

from __future__ import annotations

import os
import sys
from functools import partial
from importlib import import_module


def _start(command: str) -> int:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller has closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    try:
        return import_module(f"ge_mlir.cli.{command}").main()
    except KeyboardInterrupt:
        return 130


opt, compile, run, mine, atc = (
    partial(_start, command) for command in ("opt", "compile", "run", "mine", "atc")
)
