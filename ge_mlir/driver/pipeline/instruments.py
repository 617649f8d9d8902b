"""Ways to watch a pipeline: printing, dumping, timing and counting."""

from __future__ import annotations

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from ge_mlir.driver.pipeline.dump_files import DumpFiles
from ge_mlir.driver.pipeline.runner import Instrument, PassRun
from ge_mlir.formats.mlir.printer import DumpWriter, print_mlir
from ge_mlir.support import reporting
from ge_mlir.support.errors import Diagnostic
from ge_mlir.support.files import make_folder

if TYPE_CHECKING:
    from ge_mlir.driver.compilation import CompilationResult
    from ge_mlir.driver.pictures.report.content import Finding


class DumpIR(Instrument):
    """Writes `passes/00_input.mlir`, `passes/NN_<pass>.mlir` after each pass, and `index.html`."""

    def __init__(self, dump_dir: Path) -> None:
        from ge_mlir.driver.pictures.report import page
        from ge_mlir.driver.pictures.report.content import Content

        self._folder = dump_dir / "passes"
        self._number = 0
        make_folder(self._folder)
        self.files = DumpFiles(dump_dir)
        earlier = self._folder.glob("*.mlir")
        self.files.clear(path for path in earlier if re.match(r"\d\d+_", path.name))
        self._writer = DumpWriter(self._folder / "weights.bin")
        self._content = Content()
        self._page = dump_dir / "index.html"
        self._has_page = page.claim(self._page)

    def dump(
        self, module: ModuleOp, name: str, seconds: float = 0, remarks: Sequence[Diagnostic] = ()
    ) -> None:
        stem = re.sub(r"[^\w.-]", "_", name)
        file = f"{self._number:02}_{stem}.mlir"
        text = print_mlir(module, place_weight=self._writer.place)
        self.files.write(self._folder / file, text)
        self._content.add_pass(name, file, text, module, seconds, remarks)
        self._number += 1

    @contextmanager
    def around(self, run: PassRun) -> Iterator[None]:
        remarks: list[Diagnostic] = []
        start = time.perf_counter()
        with self._noting_failure(run, remarks), reporting.recording(remarks):
            yield
        self.dump(run.module, run.pass_.name, time.perf_counter() - start, remarks)

    @contextmanager
    def around_group(self, run: PassRun) -> Iterator[None]:
        with self._noting_failure(run, ()):
            yield

    @contextmanager
    def _noting_failure(self, run: PassRun, remarks: Sequence[Diagnostic]) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except BaseException as error:
            if not self._content.has_failed_pass:  # or a member of this group has the blame
                failure, seconds = reporting.failure_of(error), time.perf_counter() - start
                self._content.add_failed_pass(run.pass_.name, failure, seconds, remarks)
            raise

    def add_finding(self, finding: Finding, error: Diagnostic | None) -> None:
        """Record what the check of numerics found after the pass that was dumped last."""
        self._content.add_finding(finding, error)

    def report(
        self,
        module: ModuleOp | None,
        result: CompilationResult | None = None,
        stages: Mapping[int, Mapping[str, str]] | None = None,
        error: Diagnostic | None = None,
    ) -> None:
        """Write the page. `stages` gives the dumped files of each of the result's groups."""
        from ge_mlir.driver.pictures.report import page

        self.files.tidy()
        if self._content.has_failed_pass:
            module = None  # it may not be valid
        if self._has_page:
            data = self._content.data(module, result, stages or {}, error)
            page.write(self._page, data, self._content.times)


@dataclass
class Timing(Instrument):
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @contextmanager
    def measure(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - start

    @contextmanager
    def around(self, run: PassRun) -> Iterator[None]:
        with self.measure(run.pass_.name):
            yield

    def report(self) -> str:
        total = sum(self.seconds.values())
        rows = [
            f"  {seconds:8.4f} ({100 * seconds / (total or 1):5.1f}%)  {name}"
            for name, seconds in (*self.seconds.items(), ("Total", total))
        ]
        summary = [f"  Total Execution Time: {total:.4f} seconds", ""]
        return _report("Execution time", [*summary, "  ----Wall Time----  ----Name----", *rows])


@dataclass
class Statistics(Instrument):
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    @contextmanager
    def around(self, run: PassRun) -> Iterator[None]:
        counts = reporting.reporter().counts
        counts.clear()
        yield
        self.counts[run.pass_.name].update(counts)

    def report(self) -> str:
        lines = []
        for name, counts in self.counts.items():
            lines += [name, *(f"  (S) {number} {what}" for what, number in counts.items())]
        return _report("Pass statistics", lines)


def _report(title: str, lines: list[str]) -> str:
    rule = f"==={'-' * 73}==="
    return "\n".join([rule, f"... {title} report ...".center(len(rule)).rstrip(), rule, *lines])


class UserPasses(Instrument):
    """Notes the passes that changed the module and are not ge-mlir's own."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}

    @contextmanager
    def around(self, run: PassRun) -> Iterator[None]:
        yield
        is_ours = type(run.pass_).__module__.startswith("ge_mlir.")
        if run.changed and (not is_ours or getattr(run.pass_, "is_plugin", False)):
            self.names[run.pass_.name] = None
