"""The installed commands. Ctrl-C is quiet from the start, even while their modules load."""

from __future__ import annotations

from functools import partial
from importlib import import_module


def _start(command: str) -> int:
    try:
        return import_module(f"ge_mlir.cli.{command}").main()
    except KeyboardInterrupt:
        return 130


opt, compile, run, mine, atc, test, reduce = (
    partial(_start, command)
    for command in ("opt", "compile", "run", "mine", "atc", "test", "reduce")
)
