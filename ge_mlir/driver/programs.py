"""Loading `.gem` files. The compiler is imported only if the program turns out to need it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from ge_mlir.runtime.abi import PTX_TRIPLE
from ge_mlir.runtime.executable import Executable, PackedWeight
from ge_mlir.runtime.gem import read_gem
from ge_mlir.runtime.machines import check_machine
from ge_mlir.runtime.program import Program
from ge_mlir.support.errors import GeError, Location, errors_in
from ge_mlir.support.files import PathArg
from ge_mlir.support.lazy import Array
from ge_mlir.tensors.weights import Blob, ComputedBlob

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from ge_mlir.driver.compilation import CompilationContext
    from ge_mlir.driver.compiler.stages import GraphRunner


def load_program(
    path: PathArg | bytes, *, emulate: bool = False, mmap: bool = False, index: int | None = None
) -> Program:
    """Open a `.gem` file or its bytes. It holds machine code, so open only those that you trust.

    With `emulate`, a program for the `ptx` target runs on this processor. With `mmap`, processes
    share the file's pages, and nothing may write into the file while the program lives. `index`
    picks a program of a bundle.
    """
    return StoredProgram(path, maps=mmap, index=index).program(emulate=emulate)


class StoredProgram:
    def __init__(
        self, path: PathArg | bytes, *, maps: bool = False, index: int | None = None
    ) -> None:
        self._path = "<bytes>" if isinstance(path, bytes) else path
        self._executable = read_gem(path, maps=maps, index=index)

    @property
    def unchecked_passes(self) -> Sequence[str]:
        return self._executable.unchecked_passes

    def program(self, *, emulate: bool = False) -> Program:
        with errors_in(self._path):
            if emulate:
                return self._emulated()
            if self._executable.steps is not None:
                check_machine(self._executable)
        return Program(self._executable, self)

    def _emulated(self) -> Program:
        """Compile the stored graph for the emulator, since the file holds only the kernels' PTX."""
        from ge_mlir.driver.compiler.stages import compile

        context = replace(self._context(), entry=self.entry)
        if self._executable.triple == PTX_TRIPLE and self._has_edited_kernels():
            raise GeError(
                "its kernels were edited, or read from a dump, so they cannot be emulated; give "
                "--emulate the model, or its dump folder"
            )
        return compile(self.module, context, emulate=True).require_program()

    def _has_edited_kernels(self) -> bool:
        """A kernel is named after the text that it was made from."""
        from ge_mlir.backends.targets import find_backend
        from ge_mlir.dialects import ge
        from ge_mlir.dialects.ge.migration import MIGRATIONS
        from ge_mlir.driver.compiler.kernels import unedited_symbol
        from ge_mlir.formats.mlir.versions import VERSION_ATTR

        stored, backend = self._executable, find_backend(self._executable.target)
        groups = [op for op in self.module.walk() if isinstance(op, ge.FusionGroup)]
        own = {unedited_symbol(backend, group) for group in groups}
        symbols = {step.symbol for step in stored.steps or () if step.kind == "kernel"}
        migrated = 0
        if VERSION_ATTR not in stored.graph().text:  # migrating a group changes its text too
            migrated = sum(any(op.name in MIGRATIONS for op in group.walk()) for group in groups)
        return len(symbols - own) > migrated

    @cached_property
    def module(self) -> ModuleOp:
        from ge_mlir.formats.mlir.parser import parse_with

        graph = self._executable.graph()

        def find(_: str, number: int, size: int) -> Blob:
            weight = graph.weights[number]
            if isinstance(weight, PackedWeight):
                return ComputedBlob(partial(_unpack, self._executable, weight), size)
            return weight

        try:
            return parse_with(graph.text, str(self._path), find)
        except GeError as error:
            reason = error.message.partition(";")[0]
            if reason.startswith("unknown op"):
                reason += "; a custom op needs its plug-in, given by --load-pass-plugin"
            raise GeError(
                f"cannot read the graph: {reason}", Location.of_file(self._path)
            ) from None

    @property
    def entry(self) -> str:
        """The function of `module` that is the whole graph."""
        if (entry := self._executable.graph().entry) is None:
            with errors_in(self._path):
                raise GeError("the program was built from its instructions, and holds no graph")
        return entry

    @cached_property
    def _runner(self) -> GraphRunner:
        from ge_mlir.driver.compiler.stages import GraphRunner

        return GraphRunner(self.module, self._context())

    def _context(self) -> CompilationContext:
        from ge_mlir.driver.compilation import CompilationContext
        from ge_mlir.driver.pipeline.registry import parse_pipeline

        executable = self._executable
        passes = None if executable.passes is None else parse_pipeline(executable.passes)
        entry = executable.graph().entry
        return CompilationContext(target=executable.target, entry=entry, passes=passes)

    def evaluate(
        self, function: str, arguments: Sequence[Array], sizes: Mapping[str, int]
    ) -> Sequence[Array]:
        return self._runner.evaluate(function, arguments, sizes)

    def specialize(self, shapes: dict[str, tuple[int, ...]]) -> Program:
        return self._runner.specialize(shapes)


def _unpack(executable: Executable, weight: PackedWeight) -> Array:
    return weight.packing.undo(executable.constants[weight.constant], weight.spec)
