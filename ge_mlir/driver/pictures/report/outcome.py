"""Adding to a report what happens outside the compiler: a command's error, or measured times."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from ge_mlir.support import reporting
from ge_mlir.support.errors import Diagnostic, GeError, Location
from ge_mlir.support.files import make_folder

if TYPE_CHECKING:
    from ge_mlir.runtime.program import GroupProfile


class Outcome:
    """Keeps the report of `dump_dir`, if there is one, true to the run that starts now."""

    def __init__(self, dump_dir: Path | None, model: str = "") -> None:
        self._path = None if dump_dir is None else dump_dir / "index.html"
        self._model = PurePath(model).name
        self._earlier = self._stamp()

    @contextmanager
    def watching(self) -> Iterator[Outcome]:
        """Show in the report any error that leaves the block."""
        try:
            yield self
        except BrokenPipeError:
            raise  # whoever reads the output has seen enough
        except BaseException as error:
            self.fail(reporting.failure_of(error))
            raise

    def fail(self, error: Diagnostic) -> None:
        """Add the error to this run's report. An earlier run's gives way to the error alone."""
        if self._path is None:
            return
        from ge_mlir.driver.pictures.report import page

        with suppress(GeError):  # the first error is the one to tell
            if self._is_written() and (parts := page.read(self._path)):
                added = {"model": parts.data["model"] or self._model, "error": str(error)}
                page.write(self._path, parts.data | added, parts.times)
            elif page.is_free(self._path):
                make_folder(self._path.parent)
                data = {"model": self._model, "error": str(error), "passes": [], "groups": []}
                page.write(self._path, data, None)

    def add_profile(self, profile: Sequence[GroupProfile]) -> None:
        """Add each group's seconds and FLOPs to the times of this run's report."""
        if self._path is None or not self._is_written():
            return
        from ge_mlir.driver.pictures.report import page

        if (parts := page.read(self._path)) is None or parts.times is None:
            return
        titles = dict(enumerate(group["title"] for group in parts.data["groups"]))
        if any(titles.get(step.group) != step.title for step in profile):
            message = "the report gets no times, as these inputs ran on other groups than it shows"
            reporting.warn(f"{message}; give their shapes with --input-shape", Location())
            return
        measured = {
            step.group: {"seconds": round(step.seconds, 9), "flops": step.flops} for step in profile
        }
        page.write(self._path, parts.data, parts.times | {"groups": measured})

    def _is_written(self) -> bool:
        return self._stamp() not in (None, self._earlier)

    def _stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            if self._path is not None:
                status = self._path.stat()
                return status.st_ino, status.st_mtime_ns
        return None
