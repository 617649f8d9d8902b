"""The options of a compilation, and its results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from enum import Enum
from numbers import Integral
from typing import TYPE_CHECKING, Any

from ge_mlir.runtime.executable import group_name
from ge_mlir.support.errors import GeError, Location, require
from ge_mlir.support.files import PathArg

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from ge_mlir.runtime.program import Program


class CompilationStage(str, Enum):  # noqa: UP042
    """The stages, in order. A compilation stops after the one that it is given."""

    FUSION = "fusion"
    LOWERING = "lowering"
    CODEGEN = "codegen"
    INSTRUCTIONS = "instructions"
    PROGRAM = "program"

    def includes(self, other: CompilationStage) -> bool:
        stages = list(CompilationStage)
        return stages.index(other) <= stages.index(self)


class CompilationStatus(str, Enum):  # noqa: UP042
    NOT_RUN = "not run"
    SUCCESS = "success"
    LOWERING_FAILED = "lowering failed"
    CODEGEN_FAILED = "codegen failed"
    INSTRUCTIONS_FAILED = "instructions failed"
    WORKER_FAILED = "worker failed"
    """The process or executor that had the group gave no answer."""


@dataclass(frozen=True)
class CompilationContext:
    """The options of a compilation. `ge_mlir.compile` also takes each as a keyword."""

    stage: CompilationStage | str | None = CompilationStage.PROGRAM
    target: str = "cpu"
    jobs: int | None = None
    """Worker processes; by default, one per usable core. With 1, all runs in this process."""
    executor: Executor | None = None
    """Runs the groups' tasks in place of our own workers. It is not shut down."""
    cache: bool | PathArg = True
    """Whether to use the kernel cache, or the folder to keep it in."""
    dump_dir: PathArg | None = None
    entry: str | None = None
    input_shapes: Mapping[str, Sequence[int]] | None = None
    passes: Sequence[ModulePass] | None = None
    """What optimises the graph; by default, `Optimize(goal="compile")`."""
    kernels: Mapping[int, PathArg] | None = None
    """By group number, a `lowered_function.mlir` to use in place of the group's own."""
    progress: Callable[[int, int], None] | None = None
    """Told how many tasks are done, and how many there are."""
    arch: str | None = None
    """The GPU that the `ptx` target is for; by default, `sm_80`."""
    emulate: bool = False
    """Whether to make a program that runs the `ptx` target's kernels on this processor."""
    state: str | Mapping[str, str] | None = None
    """For each input that a session keeps, the output that is its next value; or "auto"."""
    verify_numerics: bool = False
    """Whether to check that each of `passes` keeps the results, and raise if one does not."""
    fusion: Callable[[Any, Any, bool], bool] | None = None
    """`fusion(producer, reader, usual)` decides whether two ops that could share a kernel do."""
    tile: Callable[[list[Any], int, int, int], Any] | None = None
    """`tile(tiles, rows, columns, depth)` chooses a product's register tile; the first is usual."""

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "stage", CompilationStage(self.stage or "program"))
        except ValueError:
            stages = ", ".join(stage.value for stage in CompilationStage)
            raise GeError(f"expected one of the stages {stages}, found {self.stage!r}") from None
        is_valid = self.jobs is None or (isinstance(self.jobs, Integral) and self.jobs >= 1)
        require(is_valid, "at least 1 job", self.jobs)
        is_valid = isinstance(self.state, Mapping) or self.state in (None, "auto")
        require(is_valid, "the state 'auto', or outputs by input name", repr(self.state))

    @property
    def last_stage(self) -> CompilationStage:
        return CompilationStage(self.stage)


@dataclass
class GroupResult:
    """What became of one fusion group. Artefacts of stages that did not run are None."""

    index: int
    title: str
    """The types of its ops."""
    location: Location
    status: CompilationStatus = CompilationStatus.NOT_RUN
    stage: CompilationStage = CompilationStage.FUSION
    """The last stage that it entered."""
    message: str = ""
    kernel: str | None = None
    """The kernel's symbol, which equal groups share; None for a step that runs by NumPy."""
    is_cached: bool = False
    object_code: bytes | None = field(default=None, repr=False)
    _instruction: Callable[[], str | None] = field(default=lambda: None, repr=False)
    _text: Callable[[str], str | None] = field(default=lambda _: None, repr=False)

    @property
    def name(self) -> str:
        return group_name(self.index)

    # Printing costs as much as compiling, so these are made when they are first asked for.

    @property
    def lowered_function(self) -> str | None:
        return self._text("lowered_function.mlir")

    @property
    def source_code(self) -> str | None:
        """The kernel's LLVM IR."""
        return self._text("source_code.ll")

    @property
    def assembly(self) -> str | None:
        """The kernel's assembly; for the `ptx` target, its PTX."""
        return self._text("assembly.s") or self._text("source_ptx.ptx")

    @property
    def instruction(self) -> str | None:
        return self._instruction()

    @property
    def error(self) -> GeError | None:
        if self.status in (CompilationStatus.SUCCESS, CompilationStatus.NOT_RUN):
            return None
        return GeError(
            f"{self.name} ({self.title}): {self.status.value}: {self.message}", self.location
        )


@dataclass
class CompilationResult:
    context: CompilationContext
    module: ModuleOp = field(repr=False)
    """The optimised copy of the graph, with its fusion groups."""
    groups: list[GroupResult] = field(default_factory=list, repr=False)
    program: Program | None = field(default=None, repr=False)
    """None if a group failed, or if the compilation was to stop at an earlier stage."""
    seconds: dict[str, float] = field(default_factory=dict, repr=False)
    """The wall time of `passes`, `fusion`, `kernels`, `instructions` and `program`."""
    left_to_torch: Sequence[str] = field(default=(), repr=False)
    """Under `torch.compile`, the ops of the same graph that torch computes."""

    @property
    def status(self) -> CompilationStatus:
        """The status of the first group that failed, or `SUCCESS`."""
        return next(
            (group.status for group in self.groups if group.error), CompilationStatus.SUCCESS
        )

    @property
    def ok(self) -> bool:
        return self.status is CompilationStatus.SUCCESS

    @property
    def message(self) -> str:
        """A line for each group that failed."""
        return "\n".join(str(group.error) for group in self.groups if group.error)

    @property
    def fallbacks(self) -> list[str]:
        """The steps that run by NumPy, not as native code, and the ops that stay with torch."""
        if self.program is not None or self.left_to_torch:
            return [*(self.program.fallbacks if self.program else ()), *self.left_to_torch]
        return [f"{g.name} ({g.title})" for g in self.groups if g.kernel is None and not g.error]

    def require_program(self) -> Program:
        """The program, or a `GeError` that says why there is none."""
        if self.program is not None:
            return self.program
        errors = [group.error for group in self.groups if group.error]
        if not errors:
            raise GeError(
                f"there is no program: compiling stopped after {self.context.last_stage.value}"
            )
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        raise GeError(errors[0].message + more, errors[0].location)
