"""`python -m ge_mlir.cann script.py [arguments]`: run a script that imports `ge`."""

from __future__ import annotations

import runpy
import sys
from itertools import takewhile
from pathlib import Path

from ge_mlir.cann.alias import ge_alias
from ge_mlir.cann.errors import user_code
from ge_mlir.cann.passes import bootstrap
from ge_mlir.support.errors import Diagnostic, GeError, Location
from ge_mlir.support.reporting import Reporter, StrictFailure

_USAGE = "usage: python -m ge_mlir.cann [--remarks] [--strict] script.py [arguments]"


def main(arguments: list[str]) -> object:
    flags = list(takewhile(lambda word: word in ("--remarks", "--strict"), arguments))
    arguments = arguments[len(flags) :]
    if not arguments or arguments[0].startswith("-"):
        is_help = arguments[:1] in (["-h"], ["--help"])
        print(_USAGE, file=sys.stdout if is_help else sys.stderr)
        return 0 if is_help else 2
    try:
        with Reporter(_fail if "--strict" in flags else _show, "--remarks" in flags).active():
            return _run(Path(arguments[0]), arguments)
    except (GeError, StrictFailure) as error:
        _show(error.diagnostic)
        return 1


def _run(script: Path, arguments: list[str]) -> object:
    if not script.is_file():
        raise GeError("there is no such script", Location.of_file(script))
    sys.argv, sys.path[0] = arguments, str(script.resolve().parent)
    bootstrap.loaded[script.resolve()] = None
    bootstrap.load_pass_plugins()  # now, so that the script can import their custom ops
    with ge_alias(), user_code("the script", Location.of_file(script)):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as exit:
            return exit.code
    return 0


def _fail(diagnostic: Diagnostic) -> None:
    if diagnostic.severity == "warning":
        raise StrictFailure(diagnostic)
    _show(diagnostic)


def _show(diagnostic: Diagnostic) -> None:
    print(diagnostic, file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))  # type: ignore[arg-type]
