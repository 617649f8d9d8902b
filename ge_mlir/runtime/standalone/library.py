"""Writing a program as an object file or a shared library, with its header."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from ge_mlir.runtime.abi import ALIGNMENT
from ge_mlir.runtime.codegen import CodeGenerator
from ge_mlir.runtime.executable import Executable
from ge_mlir.runtime.host import architecture, host_architecture
from ge_mlir.runtime.standalone.header import header_text, prefix_of
from ge_mlir.runtime.standalone.host import FUNCTIONS, WEIGHTS, host_source
from ge_mlir.runtime.standalone.merging import Merger
from ge_mlir.runtime.standalone.ports import stored_defaults
from ge_mlir.support.dependents import spare_weights
from ge_mlir.support.errors import GeError, counted
from ge_mlir.support.files import PathArg, file_errors, partial_file
from ge_mlir.tensors.shapes import round_up

MOST_WEIGHT_BYTES = (2 << 30) - (64 << 20)
"""Code reaches its data by offsets of 32 bits, and the weights lie between the two."""
_PLAINEST = {"x86_64": "x86-64", "aarch64": "generic"}
"""The host's own code must run on a processor that cannot run the kernels, in order to say so."""


def check_linker(path: PathArg, triple: str) -> list[str]:
    """The command of the C compiler that `path` needs; none for an object file."""
    if Path(path).suffix.lower() != ".so":
        return []
    is_native = architecture(triple) == host_architecture()
    usual = "cc" if is_native else f"{architecture(triple)}-linux-gnu-gcc"
    try:
        command = shlex.split(os.environ.get("CC", "")) or [usual]
    except ValueError as error:
        raise GeError(f"expected a command in CC: {str(error).lower()}") from None
    if shutil.which(command[0]) is None:
        raise GeError(
            f"linking a .so needs the C compiler '{command[0]}', which was not found; install it, "
            "name another in CC, or write a .o, which needs none"
        )
    return command


def _obstacle(executable: Executable) -> str:
    if not executable.target.startswith("cpu") or architecture(executable.triple) not in _PLAINEST:
        return f"it is for '{executable.target}', and a library is for x86-64 or AArch64"
    if executable.steps is None:
        return "it compiles for each shape as it runs; give its inputs' shapes with --input-shape"
    if slow := [step.label for step in executable.steps if step.kind == "numpy"]:
        steps = counted(len(slow), "step")
        return f"it runs {steps} by NumPy, first {slow[0]}; ge-opt --check-target says why"
    if not any(b"ge_calculate" in each for each in executable.objects[:1]):
        return "an earlier release compiled it; compile the model again"
    arrays = *executable.constants, *executable.defaults.values()
    if (size := sum(round_up(x.nbytes, ALIGNMENT) for x in arrays)) > MOST_WEIGHT_BYTES:
        return f"its weights take {size} bytes, and at most {MOST_WEIGHT_BYTES} can be linked"
    return ""


def write_library(executable: Executable, path: PathArg) -> None:
    """Write a `.so` or a `.o`, and the `.h` beside it. Both are whole before either appears."""
    if obstacle := _obstacle(executable):
        raise GeError(f"the program cannot be a C library: {obstacle}")
    target, compiler = Path(path), check_linker(path, executable.triple)
    prefix, header = prefix_of(target.stem), target.with_suffix(".h")
    spare_weights(target, header)
    with (
        file_errors(target, "write the file"),
        partial_file(target) as code,
        partial_file(header) as text,
    ):
        text.write_text(header_text(executable, prefix), "ascii")
        _write_object(executable, prefix, code)
        if compiler:
            with partial_file(target) as linked:
                _link(compiler, code, linked)
                linked.replace(code)
        text.replace(header)
        code.replace(target)


def _write_object(executable: Executable, prefix: str, path: Path) -> None:
    arrays = *executable.constants, *stored_defaults(executable).values()

    def weights() -> Iterator[Any]:
        for array in arrays:
            yield from (array.data, bytes(-array.nbytes % ALIGNMENT))

    offsets = [0, *accumulate(round_up(x.nbytes, ALIGNMENT) for x in arrays)]
    generator = CodeGenerator(executable.triple, _PLAINEST[architecture(executable.triple)])
    host = generator.object_code(host_source(executable, prefix, offsets))
    with path.open("wb") as file:
        exported = [f"{prefix}_{name}" for name in FUNCTIONS]
        Merger([host, *executable.objects], WEIGHTS).write(file, exported, weights())


def _link(compiler: list[str], source: Path, target: Path) -> None:
    flags = "-shared", "-static-libgcc", "-Wl,--no-undefined,--as-needed,-Bsymbolic,-z,relro"
    files = "-o", target.absolute(), "-Xlinker", source.absolute()
    command = [*compiler, *flags, *files, "-lm", "-lpthread"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)  # type: ignore[arg-type]
    if done.returncode:
        cause = next(iter(done.stderr.strip().splitlines()), f"status {done.returncode}")
        raise GeError(f"'{compiler[0]}' could not link the library: {cause}")
