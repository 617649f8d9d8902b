"""All the passes that make a graph smaller or faster, run until none finds more to do."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.passes import ModulePass

from ge_mlir.support.errors import GeError, require, suggestion
from ge_mlir.transforms.optimize.cleanup import CommonSubexpressionElimination, DeadCodeElimination
from ge_mlir.transforms.optimize.collapse_casts import CollapseCasts
from ge_mlir.transforms.optimize.collapse_clips import CollapseClips
from ge_mlir.transforms.optimize.collapse_moves import CollapseMoves
from ge_mlir.transforms.optimize.collapse_slices import CollapseSlices
from ge_mlir.transforms.optimize.fold_constants import FoldConstants
from ge_mlir.transforms.optimize.fold_pads import FoldPads
from ge_mlir.transforms.optimize.fold_scales import FoldScales
from ge_mlir.transforms.optimize.fold_shapes import FoldShapes
from ge_mlir.transforms.optimize.form_gemm import FormGemm
from ge_mlir.transforms.optimize.hoist import HoistBeforeConcat
from ge_mlir.transforms.optimize.hoist_relu import MoveReluBeforeConcatPass
from ge_mlir.transforms.optimize.infer_shapes import InferShapes
from ge_mlir.transforms.optimize.inline import InlineBranches, InlineCalls, InlineComposites
from ge_mlir.transforms.optimize.merge_weights import MergeWeights
from ge_mlir.transforms.optimize.no_ops import RemoveNoOps
from ge_mlir.transforms.optimize.recognize_gelu import RecognizeGelu
from ge_mlir.transforms.optimize.recognize_norms import RecognizeNorms
from ge_mlir.transforms.optimize.recognize_rotary import RecognizeRotary
from ge_mlir.transforms.rewrite.derived import MAX_GROWTH, NO_LIMIT
from ge_mlir.transforms.rewrite.passes import PassGroup, Schedule, to_fixed_point

_GOALS = ("file", "compile")
_ALIASES = {"hoisting": ("move-relu-before-concat", "hoist-before-concat")}


@dataclass(frozen=True)
class Optimize(PassGroup):
    """Run the optimising passes to a fixed point, for a small file or for the compiler."""

    name = "optimize"
    verifies_members = False  # it would take as long as the passes themselves

    disable: tuple[str, ...] = ()
    """Names of passes to leave out; `hoisting` stands for both that move ops above a concat."""
    goal: str = "file"
    """`file` or `compile`."""
    max_growth: int = MAX_GROWTH
    """The bytes that one fold may add to a file. The compiler folds whatever the size."""

    def __post_init__(self) -> None:
        require(self.goal in _GOALS, "the goal 'file' or 'compile'", repr(self.goal))
        known = dict.fromkeys(p.name for goal in _GOALS for p in self._passes(goal)) | _ALIASES
        for name in self.disable:
            if name not in known:
                hint = suggestion(name, known) or f"; it runs {', '.join(known)}"
                raise GeError(f"cannot disable '{name}': 'optimize' has no such pass{hint}")

    def schedule(self) -> Schedule:
        disabled = {each for name in self.disable for each in _ALIASES.get(name, (name,))}
        passes = [pass_ for pass_ in self._passes(self.goal) if pass_.name not in disabled]
        return to_fixed_point(passes)

    def _passes(self, goal: str) -> list[ModulePass]:
        is_file = goal == "file"
        max_growth = self.max_growth if is_file else NO_LIMIT
        moves_relu = "move-relu-before-concat" not in self.disable
        return [
            *([] if is_file else [InlineCalls(keep_callees=True), InlineComposites()]),
            DeadCodeElimination(),
            InferShapes(),
            FoldShapes(keeps_checks=not is_file),
            # Before folding, so that weights which are transposed twice have one reader.
            CommonSubexpressionElimination(),
            FoldConstants(max_growth),
            InlineBranches(),
            RemoveNoOps(),
            CollapseCasts(),
            CollapseMoves(),
            CollapseSlices(),
            CollapseClips(),
            # Before scales are folded, which would take the formulas apart.
            RecognizeNorms(any_opset=not is_file),
            RecognizeGelu(any_opset=not is_file),
            *([] if is_file else [RecognizeRotary()]),
            FoldPads(),
            FoldScales(max_growth),
            HoistBeforeConcat("free" if is_file else "fusible", moves_relu),
            *([FormGemm(), MergeWeights()] if is_file else [MoveReluBeforeConcatPass()]),
        ]
