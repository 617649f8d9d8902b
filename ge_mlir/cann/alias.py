"""Making `import ge` mean this package, for a while.

No top-level `ge` is installed, so a real CANN stays what `import ge` means everywhere else.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from types import ModuleType

_PACKAGE = "ge_mlir.cann"


@cache
def _aliases() -> dict[str, ModuleType]:
    """Map each `ge.*` name to our module. A submodule left out would be imported twice."""
    package = import_module(_PACKAGE)
    names = [each.name for each in walk_packages(package.__path__, f"{_PACKAGE}.")]
    return {
        "ge" + name.removeprefix(_PACKAGE): import_module(name)
        for name in (_PACKAGE, *names)
        if not name.endswith("__main__")
    }


@contextmanager
def ge_alias() -> Iterator[None]:
    """Inside this block, `import ge` and `from ge.passes import ...` give `ge_mlir.cann`."""
    aliases = _aliases()
    hidden = _take_out()
    sys.modules.update(aliases)
    try:
        yield
    finally:
        _take_out()
        sys.modules.update(hidden)


def _take_out() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name == "ge" or name.startswith("ge.")]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def as_ge() -> Iterator[None]:
    """Run a plug-in's code with the `ge` alias, and with its prints sent to stderr."""
    with ge_alias(), redirect_stdout(sys.stderr):
        yield
