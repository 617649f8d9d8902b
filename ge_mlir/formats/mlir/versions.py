"""The version of saved text, and reading the text of earlier ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from ge_mlir.dialects.ge import GeOp, NonZero, spec_of
from ge_mlir.dialects.ge.fields import INT
from ge_mlir.dialects.ge.location import error_at
from ge_mlir.dialects.ge.types import is_modelled
from ge_mlir.support.errors import GeError
from ge_mlir.support.file_kinds import check_format_version

FORMAT_VERSION = 2
VERSION_ATTR = "ge.format_version"


@contextmanager
def versioned(module: ModuleOp, others: dict[str, Attribute] | None = None) -> Iterator[None]:
    """Give the module the attribute of its version, and these others, while it is printed.

    One that has nothing of ours gets none, so that it stays so for other tools.
    """
    attributes = module.attributes
    if attributes or any(op.name.startswith("ge.") for op in module.walk()):
        module.attributes = attributes | {VERSION_ATTR: INT.encode(FORMAT_VERSION)}
    module.attributes = module.attributes | (others or {})
    try:
        yield
    finally:
        module.attributes = attributes


def migrate(module: ModuleOp, ops: Iterable[GeOp], name: str) -> None:
    """Take the version off a parsed module, and give these of its ops their present form."""
    stored = module.attributes.pop(VERSION_ATTR, None)
    version = 1 if stored is None else INT.decode(stored)
    check_format_version(version, FORMAT_VERSION, name)
    for op in ops:
        try:
            op.bring_up_to_date(is_current=version != 1 or _lists_rows(op))
        except GeError as error:
            raise error_at(op, error.message) from None


def _lists_rows(op: GeOp) -> bool:
    """Whether it is a NonZero whose type has a row for each element, unlike that of version 1."""
    if not isinstance(op, NonZero) or len(op.results) != 1 or not is_modelled(op.y.type):
        return False
    return [isinstance(size, int) for size in spec_of(op.y).shape or ()] == [False, True]
