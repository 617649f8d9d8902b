"""The public names for passes and ops of your own. GE's style of pass is in `ge_mlir.cann`."""

from ge_mlir.analysis.constants import ints_of, scalar_of, small_array, splat_of
from ge_mlir.analysis.shapes import Specs
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.tensors.shapes import Spec
from ge_mlir.transforms.optimize.pipeline import Optimize
from ge_mlir.transforms.rewrite.derived import derive
from ge_mlir.transforms.rewrite.meanings import element_formula, kernel, reference, shape_rule
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import forward, missed, replace

__all__ = [
    "Optimize",
    "PatternPass",
    "Spec",
    "Specs",
    "derive",
    "element_formula",
    "error_at",
    "forward",
    "ints_of",
    "kernel",
    "missed",
    "reference",
    "replace",
    "scalar_of",
    "shape_rule",
    "small_array",
    "splat_of",
]
