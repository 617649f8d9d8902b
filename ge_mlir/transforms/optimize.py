"""All the passes that make a graph smaller or faster, run until none finds more to do."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import cycle

from xdsl.passes import ModulePass

from ge_mlir.support.errors import GeError, require, suggestion
from ge_mlir.transforms.cleanup import CommonSubexpressionElimination, DeadCodeElimination
from ge_mlir.transforms.derived import MAX_GROWTH, NO_LIMIT
from ge_mlir.transforms.fold_constants import FoldConstants
from ge_mlir.transforms.fold_scales import FoldScales
from ge_mlir.transforms.hoist_relu import MoveReluBeforeConcatPass
from ge_mlir.transforms.infer_shapes import InferShapes
from ge_mlir.transforms.no_ops import RemoveNoOps
from ge_mlir.transforms.passes import PassGroup, Schedule

_GOALS = ("file", "compile")
_ALIASES = {"hoisting": ("move-relu-before-concat", "hoist-before-concat")}


@dataclass(frozen=True)
class Optimize(PassGroup):
    """Run the optimising passes to a fixed point, for a small file or for the compiler."""

    name = "optimize"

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
        # Each pass reaches its own fixed point, so one that changed something counts as settled.
        settled = 0
        for pass_ in cycle(passes):
            if settled == len(passes):
                return
            settled = 1 if (yield pass_) else settled + 1

    def _passes(self, goal: str) -> list[ModulePass]:
        is_file = goal == "file"
        max_growth = self.max_growth if is_file else NO_LIMIT
        return [
            DeadCodeElimination(),
            InferShapes(),
            RemoveNoOps(),
            CommonSubexpressionElimination(),
            FoldConstants(max_growth),
            FoldScales(max_growth),
            *([] if is_file else [MoveReluBeforeConcatPass()]),
        ]
