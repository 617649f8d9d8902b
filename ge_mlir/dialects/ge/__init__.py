"""The `ge` dialect. Every public op class in a module of this package is also an attribute of it.

from ge_mlir.dialects import ge
relu = ge.Relu(value)
"""

# mypy: implicit-reexport
# ruff: noqa: F403, F405

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from xdsl.ir import Dialect, Operation

from ge_mlir.dialects.ge.base import FusionKind, dims_of, shape_of, spec_of
from ge_mlir.dialects.ge.constant import WeightAttr, constant_of
from ge_mlir.dialects.ge.layer_norm import NormPorts
from ge_mlir.dialects.ge.opaque import OpaqueType
from ge_mlir.dialects.ge.origin import onnx_opset
from ge_mlir.dialects.ge.slicing import Cut
from ge_mlir.dialects.ge.types import SizesAttr

# For type checkers and editors. At run time these would also bring in each module's own imports.
if TYPE_CHECKING:
    from ge_mlir.dialects.ge.activation import *
    from ge_mlir.dialects.ge.assertion import *
    from ge_mlir.dialects.ge.base import *
    from ge_mlir.dialects.ge.block_weights import *
    from ge_mlir.dialects.ge.boxes import *
    from ge_mlir.dialects.ge.caches import *
    from ge_mlir.dialects.ge.concat import *
    from ge_mlir.dialects.ge.constant import *
    from ge_mlir.dialects.ge.control import *
    from ge_mlir.dialects.ge.convolution import *
    from ge_mlir.dialects.ge.elementwise import *
    from ge_mlir.dialects.ge.foreign import *
    from ge_mlir.dialects.ge.functions import *
    from ge_mlir.dialects.ge.fusion_group import *
    from ge_mlir.dialects.ge.generators import *
    from ge_mlir.dialects.ge.indexing import *
    from ge_mlir.dialects.ge.integer_products import *
    from ge_mlir.dialects.ge.layer_norm import *
    from ge_mlir.dialects.ge.logic import *
    from ge_mlir.dialects.ge.matmul import *
    from ge_mlir.dialects.ge.movement import *
    from ge_mlir.dialects.ge.normalization import *
    from ge_mlir.dialects.ge.opaque import *
    from ge_mlir.dialects.ge.pooling import *
    from ge_mlir.dialects.ge.program import *
    from ge_mlir.dialects.ge.quantization import *
    from ge_mlir.dialects.ge.random import *
    from ge_mlir.dialects.ge.ranking import *
    from ge_mlir.dialects.ge.recurrent import *
    from ge_mlir.dialects.ge.reduction import *
    from ge_mlir.dialects.ge.regions import *
    from ge_mlir.dialects.ge.resize import *
    from ge_mlir.dialects.ge.rotary import *
    from ge_mlir.dialects.ge.sizes import *
    from ge_mlir.dialects.ge.slicing import *
    from ge_mlir.dialects.ge.split import *
    from ge_mlir.dialects.ge.views import *
    from ge_mlir.dialects.ge.window import *

_CLASSES = {
    name: member
    for module in iter_modules(__path__, f"{__name__}.")
    for name, member in sorted(vars(import_module(module.name)).items())
    if isinstance(member, type) and Operation in member.__mro__  # an ABC's issubclass is slow
    if member.__module__ == module.name and not name.startswith("_")
}
globals().update(_CLASSES)

_OPS = [op for op in _CLASSES.values() if "name" in vars(op)]
GE = Dialect("ge", _OPS, [WeightAttr, SizesAttr, OpaqueType])

__all__ = ["GE", "Cut", "FusionKind", "NormPorts", "OpaqueType", "SizesAttr", "WeightAttr"]
__all__ += ["constant_of", "dims_of", "onnx_opset", "shape_of", "spec_of", *_CLASSES]
