"""Loading one model of many, with options that were given for all of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.dialects.ge.signature import entry_function, input_names
from ge_mlir.driver.api import load
from ge_mlir.formats import is_torch
from ge_mlir.transforms.infer_shapes import set_input_shapes

Shapes: TypeAlias = Mapping[str, Sequence[int]]


def own_shapes(module: ModuleOp, shapes: Shapes, entry: str | None = None) -> Shapes:
    """Those that name an input of this model. The rest are for other models."""
    names = input_names(entry_function(module, entry)) if shapes else []
    return {name: shape for name, shape in shapes.items() if name in names}


def load_listed(path: Path, shapes: Shapes, entry: str | None) -> ModuleOp:
    if is_torch(path):  # it may have no types without the shapes
        return load(path, shapes, entry=entry)
    module = load(path, entry=entry)
    if own := own_shapes(module, shapes):
        set_input_shapes(module, own)
    return module
