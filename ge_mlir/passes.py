"""The public names for writing a pass of your own. The GE style of pass is in `ge_mlir.cann`."""

from ge_mlir.analysis.constants import ints_of, scalar_of, small_array, splat_of
from ge_mlir.analysis.shapes import Specs
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.transforms.optimize.pipeline import Optimize
from ge_mlir.transforms.rewrite.derived import derive
from ge_mlir.transforms.rewrite.passes import PatternPass
from ge_mlir.transforms.rewrite.patterns import forward, missed, replace

__all__ = [
    "Optimize",
    "PatternPass",
    "Specs",
    "derive",
    "error_at",
    "forward",
    "ints_of",
    "missed",
    "replace",
    "scalar_of",
    "small_array",
    "splat_of",
]
