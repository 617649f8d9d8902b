"""What the compiler does to an optimised graph before it fuses."""

from __future__ import annotations

from dataclasses import dataclass

from ge_mlir.transforms.cleanup import DeadCodeElimination
from ge_mlir.transforms.decompose import Decompose
from ge_mlir.transforms.derived import NO_LIMIT
from ge_mlir.transforms.flatten_control import FlattenControlFlow
from ge_mlir.transforms.fold_constants import FoldConstants
from ge_mlir.transforms.fold_shapes import FoldShapes
from ge_mlir.transforms.infer_shapes import InferShapes
from ge_mlir.transforms.inline import InlineComposites
from ge_mlir.transforms.layout import AssignLayouts
from ge_mlir.transforms.merge_matmuls import MergeMatMuls
from ge_mlir.transforms.passes import PassGroup, Schedule
from ge_mlir.transforms.widen_halves import WidenHalves


@dataclass(frozen=True)
class PrepareForKernels(PassGroup):
    """Fix shapes, decompose ops, merge matmuls and assign layouts, as compiling does."""

    name = "prepare-for-kernels"
    verifies_members = False

    def schedule(self) -> Schedule:
        yield InlineComposites()
        yield FlattenControlFlow()
        # A shape that becomes known may fix a region's, and that may let more fold.
        is_settled = False
        while not is_settled:
            yield InferShapes()
            has_folded = (yield FoldShapes()) | (yield FoldConstants(NO_LIMIT))
            is_settled = not ((yield FlattenControlFlow()) or has_folded)
        yield DeadCodeElimination()
        yield Decompose()
        yield MergeMatMuls()
        yield WidenHalves()
        yield AssignLayouts()
        yield FoldConstants(NO_LIMIT)
        yield DeadCodeElimination()
