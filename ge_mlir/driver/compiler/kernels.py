"""From groups to kernels: one task per distinct group, and a result slot for every group."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ge_mlir.analysis.groups import group_title, groups_in, kind_of
from ge_mlir.backends.backend import Backend
from ge_mlir.backends.emit.interface import KernelInterface, is_kernel
from ge_mlir.dialects import ge
from ge_mlir.dialects.ge.location import error_at, location_of
from ge_mlir.dialects.ge.signature import functions
from ge_mlir.driver.compilation import CompilationStage, CompilationStatus, GroupResult
from ge_mlir.driver.compiler.dumps import StageDumps
from ge_mlir.driver.compiler.instructions import check_interface
from ge_mlir.driver.compiler.refusals import refuse_opaque_ops
from ge_mlir.driver.jobs.scheduling import Scheduler
from ge_mlir.driver.jobs.tasks import Outcome, Task, kernel_symbol, run_task, task_text
from ge_mlir.formats.mlir.printer import print_mlir
from ge_mlir.support.errors import GeError, counted, require


def take_kernels(module: ModuleOp) -> dict[str, FuncOp]:
    """Take the kernels out of a module that was dumped after lowering, and return them by name."""
    kernels = {
        function.sym_name.data: function for function in functions(module) if is_kernel(function)
    }
    for kernel in kernels.values():
        kernel.detach()
    return kernels


class GroupKernels:
    """The kernels of a function's groups.

    `edited` gives, by group number, the file and text of a kernel to use in place of its own.
    `lowered` has the kernels that groups name, by symbol.
    """

    def __init__(
        self,
        function: FuncOp,
        backend: Backend,
        stage: CompilationStage,
        edited: Mapping[int, tuple[str, str]],
        lowered: Mapping[str, FuncOp],
        *,
        keeps_text: bool,
        tile: Callable[..., Any] | None = None,
    ) -> None:
        own_backend = backend if tile is None else backend.with_tiles(tile)
        self.groups = list(groups_in(function.body.block))
        self.results = [
            GroupResult(i, group_title(g), location_of(g)) for i, g in enumerate(self.groups)
        ]
        self.interfaces: dict[ge.FusionGroup, KernelInterface] = {}
        self._stage = stage
        self._tasks: dict[str, Task] = {}
        self._members: dict[str, list[int]] = {}
        self._outcomes: dict[str, Outcome] = {}
        for index in edited:
            require(
                0 <= index < len(self.groups),
                f"the number of one of {counted(len(self.groups), 'group')}",
                index,
            )
        for index, group in enumerate(self.groups):
            if index in edited:
                file, text = edited[index]
            elif group.kernel is not None and group.kernel in lowered:
                file, text = f"@{group.kernel}", print_mlir(lowered[group.kernel])
            elif backend.can_lower(group):
                file, text = Task.file, task_text(group)
                if stage.includes(CompilationStage.LOWERING) and _needs_users_code(group, tile):
                    file, text = "<kernel>", _lowered_here(own_backend, group)
            else:
                continue
            group.kernel = None
            self.results[index].kernel = symbol = kernel_symbol(group, text)
            self._tasks.setdefault(symbol, Task(symbol, text, backend, stage, keeps_text, file))
            self._members.setdefault(symbol, []).append(index)

    def compile(
        self,
        scheduler: Scheduler,
        dumps: StageDumps | None,
        progress: Callable[[int, int], None] | None,
    ) -> None:
        if not self._stage.includes(CompilationStage.LOWERING):
            for result in self.results:
                result.status = CompilationStatus.SUCCESS
            return
        for group, result in zip(self.groups, self.results, strict=True):
            if result.kernel is None:
                result.stage = CompilationStage.LOWERING
                _record(
                    result, CompilationStatus.LOWERING_FAILED, partial(refuse_opaque_ops, group)
                )
        finished = scheduler.run(list(self._tasks.values()))
        for done, (task, outcome, is_cached) in enumerate(finished, 1):
            self._outcomes[task.symbol] = outcome
            for index in self._members[task.symbol]:
                group, result = self.groups[index], self.results[index]
                _fill(result, task, outcome, is_cached)
                if outcome.status is CompilationStatus.SUCCESS and outcome.interface is not None:
                    self.interfaces[group] = outcome.interface
                    if task.file != Task.file:
                        _record(
                            result,
                            CompilationStatus.INSTRUCTIONS_FAILED,
                            partial(check_interface, group, outcome.interface),
                        )
                if dumps:
                    dumps.texts(result, outcome.texts)
            if progress:
                progress(done, len(self._tasks))

    def objects(self) -> list[bytes]:
        return [self._outcomes[symbol].object_code or b"" for symbol in self._tasks]

    def lowered_texts(self) -> list[str]:
        return [self._outcomes[symbol].texts["lowered_function.mlir"] for symbol in self._tasks]


def _needs_users_code(group: ge.FusionGroup, tile: object) -> bool:
    """Workers cannot call a user's function, and the cache cannot tell when it has changed."""
    return any(
        isinstance(op, ge.Proxy) or (tile and kind_of(op) is ge.FusionKind.CONTRACTION)
        for op in group.walk()
    )


def unedited_symbol(backend: Backend, group: ge.FusionGroup) -> str:
    """The name that compiling `group` gives its kernel."""
    is_own = _needs_users_code(group, None) and backend.can_lower(group)
    return kernel_symbol(group, _lowered_here(backend, group) if is_own else task_text(group))


def _lowered_here(backend: Backend, group: ge.FusionGroup) -> str:
    try:
        return print_mlir(backend.lower(group, "kernel"))
    except GeError as error:
        own = next((op for op in group.walk() if isinstance(op, ge.Proxy)), group)
        raise GeError(f"{group_title(group)}: {error.message}", location_of(own)) from error


def _record(result: GroupResult, failure: CompilationStatus, check: Callable[[], None]) -> None:
    try:
        check()
        result.status = CompilationStatus.SUCCESS
    except GeError as error:
        result.status, result.message = failure, error.message
        result.location = (
            error.location if error.location.file or error.location.node else result.location
        )


def _fill(result: GroupResult, task: Task, outcome: Outcome, is_cached: bool) -> None:
    result.status, result.stage, result.message = outcome.status, outcome.stage, outcome.message
    result.location = outcome.location or result.location
    result.object_code, result.is_cached = outcome.object_code, is_cached
    if task.keeps_text or outcome.status is CompilationStatus.WORKER_FAILED:
        result._text = outcome.texts.get
    else:
        texts = cache(lambda: run_task(replace(task, keeps_text=True)).texts)
        result._text = lambda name: texts().get(name)


def program_kernels(
    module: ModuleOp, program: ge.Program, backend: Backend, scheduler: Scheduler
) -> tuple[list[GroupResult], Sequence[bytes]]:
    """Compile the kernels of a dumped `program.mlir`."""
    kernels = take_kernels(module)
    results: list[GroupResult] = []
    tasks: dict[str, Task] = {}
    for launch in program.walk():
        if not isinstance(launch, ge.Launch):
            continue
        symbol = launch.kernel.string_value()
        title = symbol if launch.title is None else launch.title.data
        results.append(
            GroupResult(
                launch.group.value.data, title, location_of(launch), CompilationStatus.SUCCESS
            )
        )
        if launch.numpy is None:
            _match_launch(launch, kernels.get(symbol))
            results[-1].kernel = symbol
            if symbol not in tasks:
                tasks[symbol] = Task(
                    symbol, print_mlir(kernels[symbol]), backend, file=f"@{symbol}"
                )
    outcomes = {task.symbol: (task, *rest) for task, *rest in scheduler.run(list(tasks.values()))}
    for result in results:
        if result.kernel is not None:
            _fill(result, *outcomes[result.kernel])  # type: ignore[arg-type]
    return results, list({r.kernel: r.object_code for r in results if r.object_code}.values())


def _match_launch(launch: ge.Launch, kernel: FuncOp | None) -> None:
    if kernel is None:
        raise error_at(launch, f"expected a kernel {launch.kernel}, found none")
    interface = KernelInterface.of(kernel)
    expected = interface.types, interface.launch_sizes, *interface.sizes
    found = tuple(map(str, launch.operand_types)), launch.counts, *launch.bindings
    if found != expected:
        raise error_at(launch, f"expected the buffers and sizes {expected}, found {found}")
