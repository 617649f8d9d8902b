"""`ge-compile`: from a model to a `.gem` program."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ge_mlir.cli.common import new_parser, run_command
from ge_mlir.cli.compile_options import add_compile_options, compile_source, read_source
from ge_mlir.support.errors import counted

if TYPE_CHECKING:
    from ge_mlir.driver.compilation import CompilationResult

_STAGES = ("fusion", "lowering", "codegen", "instructions")


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("ge-compile", "Compile a model to native code.")
    parser.add_argument(
        "model", help="a model, a dumped stage, or a whole dump folder to resume from"
    )
    parser.add_argument(
        "-o",
        dest="output",
        metavar="FILE.gem",
        help="by default, the model's name with .gem, in the current folder",
    )
    parser.add_argument(
        "--stage", choices=_STAGES, help="stop after this stage, and write no program"
    )
    add_compile_options(parser)
    parser.add_argument("--timing", action="store_true", help="report the time of each stage")
    parser.add_argument("--quiet", action="store_true", help="print no summary")
    options = parser.parse_args(argv)
    output = options.output or f"{Path(options.model).absolute().stem}.gem"
    if Path(output).resolve() == Path(options.model).resolve():
        parser.error(f"the output '{output}' is the model itself")

    def body() -> int:
        result = compile_source(read_source(options), options, "ge-compile", options.stage)
        if result.program is not None:
            result.program.save(output)
        if options.timing:
            print(
                *(f"{seconds:8.3f} s  {name}" for name, seconds in result.seconds.items()),
                sep="\n",
                file=sys.stderr,
            )
        if result.ok and not options.quiet:
            print(
                _summary(
                    result, f"stopped after {options.stage}" if options.stage else f"wrote {output}"
                ),
                file=sys.stderr,
            )
        return 0 if result.ok else 1

    return run_command("ge-compile", body)


def _summary(result: CompilationResult, ending: str) -> str:
    if (
        not result.groups
        and result.program
        and not all(port.spec.is_static for port in result.program.inputs)
    ):
        return (
            f"{ending}; its inputs are dynamic, so it compiles for the shapes that it is run with"
        )
    kernels = {group.kernel: group.is_cached for group in result.groups if group.kernel}
    cached = f" ({sum(kernels.values())} cached)" if any(kernels.values()) else ""
    lines = [
        f"{counted(len(result.groups), 'group')}, {counted(len(kernels), 'kernel')}{cached}; "
        f"{ending}"
    ]
    return "\n".join(lines + [f"runs by NumPy: {label}" for label in result.fallbacks])


if __name__ == "__main__":
    sys.exit(main())
