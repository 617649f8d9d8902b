"""Scheduling kernel tasks: from the cache, in this process, or on workers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed

from ge_mlir.driver.compilation import CompilationContext, CompilationStage, CompilationStatus
from ge_mlir.driver.jobs.cache import KernelCache
from ge_mlir.driver.jobs.executors import why_lost
from ge_mlir.driver.jobs.tasks import Outcome, Task, run_task, warm_up
from ge_mlir.driver.jobs.workers import WorkerPool
from ge_mlir.runtime.host import usable_cores

_TASKS_PER_WORKER = 6
"""A worker takes about as long to start as this many tasks do."""


class Scheduler:
    def __init__(self, context: CompilationContext) -> None:
        self.jobs = context.jobs or usable_cores()
        self._context = context
        self._executor = context.executor
        self._pool: WorkerPool | None = None
        self._cache = None
        if context.cache is not False and context.cache is not None:
            self._cache = KernelCache(None if context.cache is True else context.cache)

    def expect(self, tasks: int) -> None:
        """Start workers now if that many tasks call for them, so that they load meanwhile."""
        size = min(self.jobs, tasks // _TASKS_PER_WORKER) - 1  # this process takes tasks too
        if self._executor is None and size > 0:
            self._executor = self._pool = WorkerPool(size, warm_up)

    def close(self) -> None:
        """Stop the workers that were started here."""
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._executor = self._pool = None

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Outcome, bool]]:
        """Each task with its outcome and whether that was cached, in the order of finishing."""
        missing = []
        for task in tasks:
            is_cacheable = not task.keeps_text and task.stage.includes(CompilationStage.CODEGEN)
            if self._cache is not None and is_cacheable and (outcome := self._cache.get(task)):
                yield task, outcome, True
            else:
                missing.append(task)
        self.expect(len(missing))
        for task, outcome in _outcomes(missing, self._executor, helps=self._pool is not None):
            if self._cache is not None and outcome.status is CompilationStatus.SUCCESS:
                self._cache.put(task, outcome)
            yield task, outcome, False
        self.close()
        if self._cache is not None:
            self._cache.trim()


def _outcomes(
    tasks: Sequence[Task], executor: Executor | None, *, helps: bool
) -> Iterator[tuple[Task, Outcome]]:
    if executor is None:
        yield from ((task, run_task(task)) for task in tasks)
        return
    futures: dict[Future[Outcome], Task] = {}
    for task in tasks:
        try:
            futures[executor.submit(run_task, task)] = task
        except Exception as error:
            yield task, _lost(error)
    try:
        for future, task in reversed([*futures.items()]) if helps else ():
            if future.cancel():
                del futures[future]
                yield task, run_task(task)
        for future in as_completed(futures):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = _lost(error)
            yield futures[future], outcome
    finally:
        for future in futures:
            future.cancel()


def _lost(error: Exception) -> Outcome:
    """The outcome of a task whose worker died. Only LLVM aborts, so the message tells the stage."""
    stage = CompilationStage.CODEGEN if "LLVM" in str(error) else CompilationStage.LOWERING
    return Outcome(CompilationStatus.WORKER_FAILED, stage, why_lost(error))
