"""The pass plug-ins of a command. Without any, `ge_mlir.cann` is never imported."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ge_mlir.cli.common import add_repeated
from ge_mlir.support.files import plugin_paths

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

_FLAG = re.compile(r"--?load-pass-plugin(?:=(.*))?", re.DOTALL)


def add_plugin_option(parser: argparse.ArgumentParser) -> None:
    help = "a Python file or a folder of passes, besides those of ASCEND_GE_PY_PASS_PATH"
    add_repeated(parser, "--load-pass-plugin", help, metavar="PATH")


def compiler_passes(given: Sequence[str]) -> list[ModulePass] | None:
    """Load the plug-ins, and give the `passes` for `compile`: None if there are none.

    Call it before reading a model or a program, which may hold their custom ops.
    """
    if not (paths := plugin_paths(given)):
        return None
    from ge_mlir.cann import RunGePasses, load_plugins

    load_plugins(paths)
    return [RunGePasses.for_compiler()]


def offer_passes(argv: Sequence[str]) -> None:
    """Load the plug-ins of a `ge-opt` command line, and let the registry find their passes."""
    from ge_mlir.driver.pipeline.registry import PLUGIN_PASSES

    given = [
        following if flag[1] is None else flag[1]
        for argument, following in zip(argv, [*argv[1:], ""], strict=False)
        if (flag := _FLAG.fullmatch(argument))
    ]
    paths = plugin_paths(given)
    PLUGIN_PASSES.clear()
    if paths or any("run-ge-passes" in argument for argument in argv):
        from ge_mlir.cann import load_plugins
        from ge_mlir.cann.command_line import passes_by_name

        load_plugins(paths)
        PLUGIN_PASSES.update(passes_by_name())


def scheduled(passes: list[ModulePass]) -> list[ModulePass]:
    """The passes that a command line names, with those of the plug-ins in their places."""
    from ge_mlir.driver.pipeline.registry import PLUGIN_PASSES

    if not PLUGIN_PASSES:
        return passes
    from ge_mlir.cann.command_line import with_plugins

    return with_plugins(passes)
