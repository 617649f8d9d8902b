"""The pass plug-ins of a command. Without any, `ge_mlir.cann` is never imported."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ge_mlir.cli.common import add_repeated
from ge_mlir.support.files import listed_paths, plugin_paths

if TYPE_CHECKING:
    from xdsl.passes import ModulePass


def add_plugin_option(parser: argparse.ArgumentParser) -> None:
    help = "a Python file or a folder of passes, besides those of ASCEND_GE_PY_PASS_PATH"
    add_repeated(parser, "--load-pass-plugin", help, metavar="PATH")
    help = "a header of REG_OP prototypes or a folder of them, besides those of GE_MLIR_OP_PROTOS"
    add_repeated(parser, "--op-protos", help, metavar="PATH")


def load_headers(given: Sequence[str]) -> None:
    """Read the headers now, so that a fault in one is reported whether or not it is needed."""
    if given or listed_paths("GE_MLIR_OP_PROTOS"):
        from ge_mlir.graph_view.protos.library import load_op_protos

        load_op_protos(given)


def compiler_passes(options: argparse.Namespace) -> list[ModulePass] | None:
    """Load the plug-ins, and give the `passes` for `compile`: None if there are none.

    Call it before reading a model or a program, which may hold their custom ops.
    """
    load_headers(options.op_protos)
    if not (paths := plugin_paths(options.load_pass_plugin)):
        return None
    from ge_mlir.cann import RunGePasses, load_plugins

    load_plugins(paths)
    return [RunGePasses.for_compiler()]


def _values_of(name: str, argv: Sequence[str]) -> list[str]:
    return [
        following if flag[1] is None else flag[1]
        for argument, following in zip(argv, [*argv[1:], ""], strict=False)
        if (flag := re.fullmatch(f"--?{name}(?:=(.*))?", argument, re.DOTALL))
    ]


def offer_passes(argv: Sequence[str]) -> None:
    """Load the plug-ins of a `ge-opt` command line, and let the registry find their passes."""
    from ge_mlir.driver.pipeline.registry import PLUGIN_PASSES

    load_headers(_values_of("op-protos", argv))
    paths = plugin_paths(_values_of("load-pass-plugin", argv))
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
