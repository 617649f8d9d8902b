"""Narrowing a module of several graphs to one."""

from __future__ import annotations

from xdsl.dialects.builtin import MemRefType, ModuleOp, StringAttr

from ge_mlir.analysis.calls import callees_first
from ge_mlir.dialects.ge.signature import entry_function, functions
from ge_mlir.transforms.rewrite.editing import erase


def keep_entry(module: ModuleOp, entry: str) -> None:
    """Make the function `entry` the graph, by removing the graphs that it does not call."""
    chosen = entry_function(module, entry)
    by_name = {function.sym_name.data: function for function in functions(module)}
    needed = set(callees_first(chosen))
    for function in by_name.values():
        if function is chosen or any(isinstance(a.type, MemRefType) for a in function.args):
            continue  # a lowered kernel is no graph
        if function in needed:
            function.sym_visibility = StringAttr("private")
        else:
            erase(function)
