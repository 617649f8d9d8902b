"""The functions that test a pass, for pytest and for the command."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ge_mlir.cann.plugins import load_plugins
from ge_mlir.driver.api import load
from ge_mlir.support.collector import rare_collections
from ge_mlir.support.errors import counted, require
from ge_mlir.support.files import PathArg
from ge_mlir.testing.gaps import unreached
from ge_mlir.testing.loading import Named, is_path, named_passes
from ge_mlir.testing.report import PassReport
from ge_mlir.testing.reproducers import write_test
from ge_mlir.testing.search import Search
from ge_mlir.testing.triage import faults_of
from ge_mlir.testing.verdicts import Kind

DEFAULT_COUNT = 2000
DEFAULT_SECONDS = 45
"""For all the passes of one call, unless a count is given."""

Progress: TypeAlias = Callable[[str, int, int], None]
"""Told what is being done, and how many steps are done of how many."""


def search_pass(
    target: Any,
    examples: Sequence[PathArg | ModuleOp] = (),
    *,
    count: int | None = None,
    seed: int = 0,
    output: PathArg | None = None,
    only: Sequence[str] = (),
    plugins: Sequence[PathArg] = (),
    options: Mapping[str, str] | None = None,
) -> list[PassReport]:
    """Look for graphs on which a pass is wrong, and give a report for each pass of the target.

    `target` is a file or a folder of passes, a pipeline as text, the class of a registered GE
    pass, a `ModulePass` or a `RewritePattern`. `output` is the folder for the faults' lit tests.
    """
    passes = named_passes(
        [target], plugins, [only] if isinstance(only, str) else only, options or {}
    )
    listed = [examples] if isinstance(examples, str | Path | ModuleOp) else examples
    try:
        return list(reports(passes, listed, count, seed, output))
    finally:
        if plugins or is_path(target):  # or the next test could not register those names
            load_plugins([])


def check_pass(
    target: Any, examples: Sequence[PathArg | ModuleOp] = (), **options: Any
) -> list[PassReport]:
    """Like `search_pass`, but raise an `AssertionError` unless every report is `ok`."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    found = search_pass(target, examples, **options)
    if failed := [report for report in found if not report.ok]:
        raise AssertionError("\n".join(map(str, failed)))
    return found


def reports(
    passes: Sequence[Named],
    examples: Sequence[PathArg | ModuleOp],
    count: int | None,
    seed: int,
    output: PathArg | None,
    progress: Progress = lambda *_: None,
) -> Iterator[PassReport]:
    require(count is None or count >= 1, "a count of at least 1", count)
    require(seed >= 0, "a seed of 0 or more", seed)
    end = time.monotonic() + DEFAULT_SECONDS
    modules = [each if isinstance(each, ModuleOp) else load(each) for each in examples]
    for index, (subject, arguments) in enumerate(passes):
        now = time.monotonic()
        deadline = None if count else now + max(end - now, 1) / (len(passes) - index)
        with np.errstate(all="ignore"), rare_collections():
            report = _report(
                Search(subject, seed, deadline), modules, count or DEFAULT_COUNT, progress
            )
        for fault in report.faults if output is not None else ():
            fault.path = write_test(fault, subject.name, arguments, Path(output or "."))
        yield report


def _report(
    search: Search, examples: Sequence[ModuleOp], count: int, progress: Progress
) -> PassReport:
    name = search.subject.name
    search.explore(
        examples, count, lambda done: progress(f"{name}: searching", min(done, count - 1), count)
    )
    progress(f"{name}: searching", count, count)
    kinds = search.kinds
    rewritten = kinds.total() - kinds[Kind.UNCHANGED]
    report = PassReport(
        name, kinds.total(), search.matched, rewritten, rewritten - kinds[Kind.UNCHECKED]
    )
    report.faults = faults_of(search, lambda *steps: progress(f"{name}: shrinking", *steps))
    report.unreached = list(unreached(search))
    for reason, number in search.doubts.most_common(2):
        if number > rewritten / 10:
            advice = "; give it a meaning with custom_op or decomposition" * ("no NumPy" in reason)
            report.notes.append(f"{counted(number, 'rewrite')} went unchecked: {reason}{advice}")
    if search.is_cut_short:
        report.notes.append(f"the time ran out; --count {count} takes as long as it needs")
    if not (report.faults or search.subject.counts_matches or examples):
        advice = "give a model that it changes with --example"
        report.notes.append(f"its graphs were guessed from the ops that it names; {advice}")
    return report
