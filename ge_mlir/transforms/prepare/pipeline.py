"""What the compiler does to an optimised graph before it fuses."""

from __future__ import annotations

from dataclasses import dataclass

from ge_mlir.transforms.optimize.cleanup import DeadCodeElimination
from ge_mlir.transforms.optimize.fold_constants import FoldConstants
from ge_mlir.transforms.optimize.fold_shapes import FoldShapes
from ge_mlir.transforms.optimize.infer_shapes import InferShapes
from ge_mlir.transforms.optimize.inline import InlineComposites
from ge_mlir.transforms.prepare.decompose import Decompose
from ge_mlir.transforms.prepare.expand import ExpandOps
from ge_mlir.transforms.prepare.flatten_control import FlattenControlFlow
from ge_mlir.transforms.prepare.layout import AssignLayouts
from ge_mlir.transforms.prepare.lower_quantized import LowerQuantized
from ge_mlir.transforms.prepare.merge_matmuls import MergeMatMuls
from ge_mlir.transforms.prepare.narrow_weights import NarrowWeights
from ge_mlir.transforms.prepare.widen_halves import WidenHalves
from ge_mlir.transforms.rewrite.derived import NO_LIMIT
from ge_mlir.transforms.rewrite.passes import PassGroup, Schedule


@dataclass(frozen=True)
class SettleShapes(PassGroup):
    """Inline calls, and fold until no more is known of any shape."""

    name = "settle-shapes"
    verifies_members = False

    def schedule(self) -> Schedule:
        yield InlineComposites()
        yield FlattenControlFlow()
        # A shape that becomes known may fix a region's, and that may let more fold.
        converged = False
        while not converged:
            yield InferShapes()
            has_folded = yield FoldShapes(keeps_checks=True)
            has_folded |= yield FoldConstants(NO_LIMIT)
            has_folded |= yield ExpandOps()
            converged = not ((yield FlattenControlFlow()) or has_folded)
        yield DeadCodeElimination()


@dataclass(frozen=True)
class PrepareWeights(PassGroup):
    """Give weights the form in which kernels take them. It needs ranks, but no sizes."""

    name = "prepare-weights"
    verifies_members = False

    narrows: bool = False
    """For a program with state, whose steps cost little more than reading the weights."""

    def schedule(self) -> Schedule:
        if (yield LowerQuantized()):
            yield FoldConstants(NO_LIMIT)
        yield MergeMatMuls()
        if self.narrows:
            yield NarrowWeights()


@dataclass(frozen=True)
class PrepareForKernels(PassGroup):
    """Fix shapes, decompose ops, prepare weights and assign layouts, as compiling does."""

    name = "prepare-for-kernels"
    verifies_members = False

    settles_shapes: bool = True
    """False for a graph whose sizes are bound, of which nothing more can be learnt."""

    def schedule(self) -> Schedule:
        if self.settles_shapes:
            yield from SettleShapes().schedule()
        yield Decompose()
        yield from PrepareWeights().schedule()
        yield WidenHalves()
        yield AssignLayouts()
        yield FoldConstants(NO_LIMIT, dequantizes=True)
        yield DeadCodeElimination()
