"""mlir-opt's ways to see what a pipeline does: printing the IR, and reproducing a failure."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ge_mlir.driver.pipeline.runner import Instrument, PassRun
from ge_mlir.formats.mlir.printer import print_mlir, save_mlir
from ge_mlir.support import reporting
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.reporting import StrictFailure
from ge_mlir.transforms.rewrite.editing import clone_module

ALL = "*"
_ENTRIES = re.compile(r'mlir_reproducer\s*:\s*\{((?:"(?:[^"\\]|\\.)*"|[^"}])*)\}')
_PIPELINE = re.compile(r'\bpipeline\s*:\s*"((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")


@dataclass
class PrintIR(Instrument):
    """Prints around the passes of these names. `ALL` is each pass, and no group of them."""

    before: Collection[str]
    after: Collection[str]
    text_of: Callable[[ModuleOp], str]
    only_changes: bool = False
    after_failure: bool = False

    def around(self, run: PassRun) -> Any:
        return self._printing(run, {run.pass_.name, ALL})

    def around_group(self, run: PassRun) -> Any:
        return self._printing(run, {run.pass_.name})

    @contextmanager
    def _printing(self, run: PassRun, names: set[str]) -> Iterator[None]:
        if not names.isdisjoint(self.before):
            self._print(run, "Before", self.text_of(run.module))
        is_wanted = not names.isdisjoint(self.after)
        old = self.text_of(run.module) if is_wanted and self.only_changes else None
        try:
            yield
        except (Exception, StrictFailure):
            if self.after_failure:  # an op that is not valid may not print in its own syntax
                self._print(
                    run, "After", print_mlir(run.module, generic=True, for_reading=True), " Failed"
                )
            self.after_failure = False  # nor again for the group that it is in
            raise
        if is_wanted and (new := self.text_of(run.module)) != old:
            self._print(run, "After", new)

    @staticmethod
    def _print(run: PassRun, when: str, text: str, outcome: str = "") -> None:
        title = f"IR Dump {when} {type(run.pass_).__name__}{outcome} ({run.pass_.name})"
        print(f"// -----// {title} //----- //", text, sep="\n", file=sys.stderr)


class CrashReproducer(Instrument):
    """Saves a failing pipeline with its input. If it `is_local`, only the failing pass."""

    def __init__(self, path: str, *, is_local: bool, verifies_numerics: bool) -> None:
        self._path, self._is_local, self._verifies = path, is_local, verifies_numerics
        self._start: tuple[ModuleOp, Sequence[ModulePass]] | None = None

    @contextmanager
    def watching(self, module: ModuleOp, passes: Sequence[ModulePass]) -> Iterator[None]:
        self._start = clone_module(module), passes
        try:
            yield
        except (Exception, StrictFailure):
            try:
                self._save(*self._start)
            except GeError as error:  # the pass's own error is the one to end on
                with suppress(StrictFailure):
                    reporting.warn(f"no reproducer was written: {error.message}", error.location)
            raise

    @contextmanager
    def around(self, run: PassRun) -> Iterator[None]:
        whole = self._start
        if self._is_local:
            self._start = clone_module(run.module), [run.pass_]
        yield
        self._start = whole

    def _save(self, module: ModuleOp, passes: Sequence[ModulePass]) -> None:
        pipeline = f"builtin.module({','.join(map(pass_text, passes))})"
        entries = [f"pipeline: {json.dumps(pipeline, ensure_ascii=False)}", "verify_each: true"]
        entries += ["verify_numerics: true"] * self._verifies
        section = f"external_resources: {{ mlir_reproducer: {{ {', '.join(entries)} }} }}"
        save_mlir(module, self._path, debuginfo=True, header=f"{{-#\n  {section}\n#-}}\n")
        reporting.note("the reproducer is here; run it with --run-reproducer", Location(self._path))


def pass_text(pass_: ModulePass) -> str:
    """The pass as a pipeline names it. Options that are not words or numbers are left out."""
    try:
        return str(pass_.spec())
    except (TypeError, ValueError, AssertionError):
        return pass_.name


def reproducer_in(text: str, name: str) -> tuple[str, bool]:
    """The pipeline that a reproducer holds, and whether it checked the numbers."""
    entries = _ENTRIES.search(text)
    if entries is None or (pipeline := _PIPELINE.search(entries[1])) is None:
        raise GeError("expected a reproducer, with an 'mlir_reproducer' section", Location(name))
    plain = _ESCAPE.sub(
        lambda x: x[1] if len(x[1]) == 1 else bytes.fromhex(x[1].decode()), pipeline[1].encode()
    )
    return plain.decode(errors="replace"), bool(
        re.search(r"verify_numerics\s*:\s*true", entries[1])
    )
