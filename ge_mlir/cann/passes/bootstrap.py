"""Finding and importing the files that hold passes."""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from ge_mlir.cann.alias import as_ge
from ge_mlir.cann.errors import user_code
from ge_mlir.support.errors import GeError, Location
from ge_mlir.support.files import PathArg, file_errors, plugin_paths

__all__ = ["ENV_PY_PASS_PATH", "load_pass_plugins"]

ENV_PY_PASS_PATH = "ASCEND_GE_PY_PASS_PATH"

loaded: dict[Path, ModuleType | None] = {}
"""By resolved path. None stands for the running script, which must not run again."""


class _MissingPlugin(GeError, FileNotFoundError):
    pass


class _NotAPlugin(GeError, ValueError):
    pass


class _Loader(SourceFileLoader):
    """Loads source without cached bytecode, which is stale after an edit within a second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def load_pass_plugins(paths: Iterable[PathArg] | None = None) -> list[ModuleType]:
    """Import files and folders of passes, by default those of `ASCEND_GE_PY_PASS_PATH`.

    A file is imported only once.
    """
    modules = []
    for path in map(Path, plugin_paths() if paths is None else paths):
        with file_errors(path, "read the pass plug-in"):
            exists, entries = path.exists(), sorted(path.iterdir()) if path.is_dir() else None
        if not exists:
            raise _MissingPlugin(
                "there is no such file or folder of passes", Location.of_file(path)
            )
        if entries is not None:
            with _on_search_path(path):
                modules += [_load(entry) for entry in entries if _is_plugin(entry)]
        elif path.suffix == ".py":
            modules.append(_load(path))
        else:
            raise _NotAPlugin("expected a .py file or a folder of passes", Location.of_file(path))
    return [module for module in modules if module is not None]


def _is_plugin(entry: Path) -> bool:
    is_code = (entry / "__init__.py").is_file() or (entry.suffix == ".py" and entry.is_file())
    return is_code and not entry.name.startswith(("_", "."))


@contextmanager
def _on_search_path(folder: Path) -> Iterator[None]:
    entry = str(folder.absolute())
    sys.path.insert(0, entry)
    sys.path_importer_cache.pop(entry, None)
    try:
        yield
    finally:
        with suppress(ValueError):
            sys.path.remove(entry)


def _load(path: Path) -> ModuleType | None:
    resolved = path.resolve()
    if resolved not in loaded:
        loaded[resolved] = _imported_by_sibling(path) or _import(path)
    return loaded[resolved]


def _source(path: Path) -> Path:
    return path / "__init__.py" if path.is_dir() else path


def _imported_by_sibling(path: Path) -> ModuleType | None:
    """The module, if another plug-in has imported it. A second run would register twice."""
    module = sys.modules.get(path.stem)
    file = getattr(module, "__file__", None)
    return module if file and Path(file).resolve() == _source(path).resolve() else None


def _import(path: Path) -> ModuleType:
    digest = zlib.crc32(os.fsencode(path.resolve()))
    name = path.name if path.is_dir() else f"_ge_py_pass_{path.stem.replace('.', '_')}_{digest:08x}"
    if path.is_dir() and name in sys.modules:
        message = f"the package cannot be imported: another module is called '{name}'"
        raise _NotAPlugin(message, Location.of_file(path))
    source = str(_source(path).absolute())
    spec = spec_from_file_location(name, source, loader=_Loader(name, source))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        with as_ge(), user_code("loading the plug-in", Location.of_file(path)):
            spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def unload_all() -> None:
    """Forget the loaded plug-ins, so that their files can be imported again."""
    for module in filter(None, loaded.values()):
        for name in [n for n in sys.modules if n.partition(".")[0] == module.__name__]:
            del sys.modules[name]
    loaded.clear()
