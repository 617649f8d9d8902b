"""GE's four stages, as one group of passes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field

from xdsl.passes import ModulePass

from ge_mlir.cann.passes import PassContext, PassStage, get_registered_passes
from ge_mlir.cann.passes.context import FusionCount, FusionCounts
from ge_mlir.cann.plugins import xdsl_plugins
from ge_mlir.cann.switches import Switches
from ge_mlir.cann.user_passes import FusionPass
from ge_mlir.transforms.optimize.infer_shapes import InferShapes
from ge_mlir.transforms.optimize.pipeline import Optimize
from ge_mlir.transforms.rewrite.passes import PassGroup, Schedule

_DUMP_NAMES = {
    PassStage.BEFORE_INFER_SHAPE: "RunCustomPassBeforeInfershape",
    PassStage.AFTER_INFER_SHAPE: "RunCustomPass_AfterInferShape",
    PassStage.AFTER_BUILTIN_FUSION_PASS: "RunCustomPassAfterBuiltinFusionPass",
    PassStage.AFTER_ORIGIN_GRAPH_OPTIMIZE: "RunCustomPassAfterOriginGraphOptimize",
}


@dataclass(frozen=True)
class RunGePasses(PassGroup):
    """Run the loaded passes stage by stage, each stage in the order of their names."""

    name = "run-ge-passes"

    builtin: ModulePass | None = None
    """Runs where GE's own fusions do: between the second stage and the third."""
    options: Mapping[str, str] = field(default_factory=dict)
    """What `PassContext.get_option_value` answers from."""
    switches: Switches = field(default_factory=Switches)
    dumps: Callable[[str], list[ModulePass]] = lambda name: []
    """The passes that write the dump which GE calls `name`."""
    counts: FusionCounts = field(default_factory=lambda: defaultdict(FusionCount))
    """Filled in as it runs: the matches and effects of each pass."""

    @staticmethod
    def for_compiler() -> RunGePasses:
        """The stages around the compiler's own passes, for `ge_mlir.compile(passes=[...])`."""
        return RunGePasses(Optimize(goal="compile"))

    def schedule(self) -> Schedule:
        first, second, *late = PassStage
        yield from self._dump("PreRunBegin")
        yield from self._stage(first)
        yield InferShapes()
        yield from self._dump("AfterInfershape")
        if (yield from self._stage(second)):
            yield InferShapes()
        if self.builtin is not None:
            yield self.builtin
        changed = False
        for stage in late:
            if (yield from self._stage(stage)):
                changed = True
                yield InferShapes()
        # Kernels are best made from folded constants. A file keeps what the last pass made.
        if changed and isinstance(self.builtin, Optimize) and self.builtin.goal == "compile":
            yield self.builtin
        yield from self._dump("Build")

    def _stage(self, stage: PassStage) -> Generator[ModulePass, bool, bool]:
        context = PassContext(self.options)
        context._counts = self.counts
        passes = [
            *(
                FusionPass.of(each, context)
                for each in get_registered_passes()
                if each.stage is stage
            ),
            *(each.guarded() for each in xdsl_plugins().values() if each.stage is stage),
        ]
        changed = False
        for pass_ in sorted(passes, key=lambda pass_: pass_.name):
            if self.switches.allow(pass_.name):
                changed |= yield pass_
        yield from self._dump(_DUMP_NAMES[stage])
        return changed

    def _dump(self, name: str) -> Schedule:
        for pass_ in self.dumps(name):  # noqa: UP028 (a list cannot be sent the result)
            yield pass_
