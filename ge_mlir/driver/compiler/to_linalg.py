"""The way from a graph to upstream MLIR."""

from __future__ import annotations

from dataclasses import dataclass

from ge_mlir.backends.linalg.passes import EmitLinalg, ExpandQuantized, RequireFormulas
from ge_mlir.formats.onnx.resolving import ResolveOpaque
from ge_mlir.transforms.optimize.cleanup import CommonSubexpressionElimination, DeadCodeElimination
from ge_mlir.transforms.optimize.fold_constants import FoldConstants
from ge_mlir.transforms.optimize.inline import InlineCalls
from ge_mlir.transforms.prepare.decompose import Decompose
from ge_mlir.transforms.prepare.layout import AssignLayouts
from ge_mlir.transforms.prepare.pipeline import SettleShapes
from ge_mlir.transforms.prepare.seeding import DrawFromSeed
from ge_mlir.transforms.prepare.widen_halves import WidenHalves
from ge_mlir.transforms.rewrite.adopting import AdoptForeignOps
from ge_mlir.transforms.rewrite.passes import PassGroup, Schedule
from ge_mlir.transforms.sizing.binding import BindSizes


@dataclass(frozen=True)
class ConvertGeToLinalg(PassGroup):
    """Convert the graph to upstream's func, tensor, linalg, arith, math and scf."""

    name = "convert-ge-to-linalg"
    verifies_members = False

    asserts: bool = False
    """Whether to check the conditions on dynamic sizes, with `cf.assert`."""

    def schedule(self) -> Schedule:
        yield InlineCalls()
        yield AdoptForeignOps()
        yield SettleShapes()
        if (yield ResolveOpaque()):
            yield SettleShapes()
        if (yield DrawFromSeed()) | (yield ExpandQuantized()):
            yield SettleShapes()
        yield CommonSubexpressionElimination()
        yield BindSizes(for_kernels=False)
        yield RequireFormulas()
        yield Decompose()
        yield WidenHalves()
        yield AssignLayouts()
        yield FoldConstants()
        yield DeadCodeElimination()
        yield EmitLinalg(self.asserts)
